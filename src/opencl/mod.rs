//! OpenCL devices, programs and launches. The library is loaded at run time, and may be absent.

#![allow(unsafe_code)]

mod device;
mod launches;
mod pinned;
mod program;
mod queue;
mod tuning;

pub use device::{Device, PciAddress, Vendor, discover};
pub use launches::Launches;
pub use pinned::Pinned;
pub(crate) use program::source_file;
pub use program::{Compiler, Options, Program, SourceFile, Tune, Variant};
pub use queue::{Allocator, Argument, Buffer, Kernel, Queue, Running};
pub use tuning::{Design, GROUP_SIZE, Knob, open, open_untuned};
