//! Shares jobs out among devices, checks what they find, and keeps the score.
//!
//! Data flows one way: a source posts a [`Job`] on its [`Feed`]; each worker leases part of the
//! job's space and hands it to its [`Searcher`]; the plain check turns what the device claims into
//! a [`Verified`] winner, which goes back to the source. Nothing here knows an algorithm, a socket
//! or an OpenCL call.

mod board;
mod check;
mod event;
mod feed;
mod findings;
mod job;
mod launch;
mod leases;
mod pacer;
mod reporter;
mod rig;
mod searcher;
#[cfg(test)]
mod simulation;
mod snapshot;
mod stats;
#[cfg(test)]
mod tests;
mod trial;
mod watchdog;
mod worker;

pub use board::Goal;
pub use check::Verified;
pub use event::{Direction, Event, Verdict};
pub use feed::{Feed, Quota};
pub use findings::Finding;
pub use job::{Bar, Caption, Credit, Index, Job, Lease, Score, Space};
pub use pacer::Pace;
pub use reporter::Reporter;
pub use rig::{Device, Rig};
pub use searcher::{Aim, Harvest, Inline, Preparation, Searcher, Shape, Worth};
pub use snapshot::{
    Counts, DeviceSnapshot, DeviceState, Sensors, ServerSnapshot, ServerState, Snapshot,
};
pub use trial::{KnownAnswer, Tested};
pub use watchdog::{Remedy, Trouble, Watchdog};
