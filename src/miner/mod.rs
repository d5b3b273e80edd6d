//! Runs profiles: starts their devices and servers, takes commands, and judges their health.

mod channels;
mod devices;
mod process;
mod run;

pub use self::process::Process;
pub use self::run::check;
