pub mod fuzz;
#[cfg(test)]
mod load;
#[cfg(test)]
mod merging;
#[cfg(test)]
mod secrets;
#[cfg(test)]
mod spellings;
