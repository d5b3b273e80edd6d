pub mod fuzz;
#[cfg(test)]
mod known_answers;
