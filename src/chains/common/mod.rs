//! What the families share: the traits that the commands see, targets, the nonce scan and the
//! practice chain.

pub mod algorithm;
pub mod family;
pub mod hashing;
mod header_input;
pub mod locate;
pub mod practice;
pub mod report;
pub mod scan;
mod solo_settings;
pub mod target;

pub use self::algorithm::{Algorithm, endless_job};
pub use self::family::{Family, SourceFactory, Syntax};
pub use self::header_input::{HeaderInput, Nonces};
pub use self::report::Report;
pub use self::solo_settings::{SOLO_KEYS, SoloSettings};
