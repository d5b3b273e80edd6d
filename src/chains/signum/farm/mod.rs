//! Farming: each disk is a device of the engine, and each round a job.

mod api;
mod disk;
mod disks;
mod history;
mod inventory;
mod ledger;
mod lister;
pub mod practice;
mod reader;
mod round;
pub mod scan;
mod source;
mod spot_check;
mod survey;
#[cfg(any(test, fuzzing))]
pub mod tests;
mod waker;

pub use self::api::Passphrases;
pub use self::disks::Farm;
pub use self::ledger::Ledger;
pub use self::round::Round;
pub use self::scan::scan_rate;
pub use self::source::{SourceSettings, source};
