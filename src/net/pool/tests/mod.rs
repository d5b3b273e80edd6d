pub mod client;
pub mod fuzz;
#[cfg(test)]
pub mod replay;
#[cfg(test)]
mod v1;

#[cfg(test)]
pub use super::v1::V1;
