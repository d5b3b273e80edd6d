//! Shares jobs out among devices, checks what they find, and keeps the score.
//!
//! Data flows one way: a source posts a [`Job`] on its [`SourceHandle`]; each worker leases part of the
//! job's space and hands it to its [`Searcher`]; the plain check turns what the device claims into
//! a [`Verified`] winner, which goes back to the source. Nothing here knows an algorithm, a socket
//! or an OpenCL call.

mod board;
mod check;
mod event;
mod figure;
mod findings;
mod in_flight;
mod job;
mod leases;
mod pacer;
mod quota;
mod reporter;
mod rest;
mod rig;
mod searcher;
mod self_test;
mod snapshot;
mod source_handle;
mod stats;
mod supervisor;
#[cfg(test)]
mod tests;
mod verdict;
mod verdict_log;
mod watchdog;
mod work;
mod work_done;
mod worker;

pub use board::JobBoard;
pub use check::Verified;
pub use event::{Direction, Event};
pub use figure::Figure;
pub use findings::Finding;
pub use in_flight::{HeldLease, Leased};
pub use job::{Caption, Credit, Index, Job, Lease, ReportThreshold, Score, Space, expected_hashes};
pub use leases::{Leases, SharedLeases};
pub use pacer::Pace;
#[cfg(test)]
pub use pacer::Pacer;
pub use quota::Quota;
pub use reporter::Reporter;
pub use rest::DeviceHandle;
pub use rig::{Device, Rig};
pub use searcher::{Inline, LaunchLimits, LaunchResult, Preparation, Searcher, TooLarge};
pub use self_test::{KnownAnswer, Tested};
pub use snapshot::{
    Counts, DeviceInfo, DeviceSnapshot, DeviceState, Sensors, ServerSnapshot, ServerState, Snapshot,
};
pub use source_handle::SourceHandle;
pub use stats::RATE_WINDOW;
pub use supervisor::{INSPECTION_PERIOD, Supervisor, WorkerContext};
pub use verdict::Verdict;
pub use verdict_log::{Outcome, VerdictLog};
pub use watchdog::{DeviceFailure, WATCHDOG_KEYS, Watchdog};
pub use work::Goal;
pub use work_done::{Grading, RateBasis, WorkDone};
