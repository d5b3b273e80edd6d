#[cfg(test)]
mod flags;
pub mod fuzz;
