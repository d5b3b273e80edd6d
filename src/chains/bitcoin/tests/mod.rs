pub mod fuzz;
#[cfg(test)]
mod known_answers;
#[cfg(test)]
mod stratum_v2;
