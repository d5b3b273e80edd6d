#[cfg(test)]
pub mod conformance;
pub mod fuzz;
#[cfg(all(test, target_arch = "x86_64"))]
mod instruction_counts;
#[cfg(test)]
pub mod portability;
