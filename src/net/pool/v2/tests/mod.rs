pub mod client;
pub mod fuzz;
pub mod pool;
#[cfg(test)]
mod wire;

#[cfg(test)]
pub use super::codec::Frame;
#[cfg(test)]
pub use super::{memory::MIN_IGNORED, messages::Message, session::Session, shares::MAX_OPEN};

/// A key pair that was made up for tests. The secret is 32 bytes of 0x11.
pub const KEY: &str = "9bETSCePTP78FSzHkRDjnqAh1rd3ZDKa9w39aU35hzrcLDvVKLS";
