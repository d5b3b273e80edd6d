pub mod fuzz;
#[cfg(test)]
pub mod known_answers;
#[cfg(test)]
mod sessions;

#[cfg(test)]
pub use super::stratum::sessions as stratum_sessions;
