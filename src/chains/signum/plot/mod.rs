//! Plot files: writing, resuming, checking, repairing and converting them.

pub mod catalog;
pub mod check;
mod compare;
pub mod convert;
pub mod create;
pub mod disks;
mod file;
pub mod folders;
mod layout;
pub mod overlaps;
mod pipeline;
pub mod plan;
mod ranges;
pub mod rewrite;
pub mod sample;
mod unfinished;

pub use self::file::{PlotFile, Scratch};
pub use self::layout::{Layout, MAX_SPAN, Plot};
pub use self::pipeline::{PlotPipeline, Resources};
pub use self::ranges::Shard;
pub use self::unfinished::{Purpose, tidy};
