pub mod fuzz;
#[cfg(test)]
pub mod known_answers;
