pub mod fuzz;
#[cfg(test)]
pub mod known_answers;
#[cfg(test)]
mod launches;
#[cfg(test)]
mod races;
