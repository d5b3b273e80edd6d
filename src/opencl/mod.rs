//! OpenCL devices, programs and launches. The library is loaded at run time, and may be absent.

#![allow(unsafe_code)]

mod device;
mod launches;
mod pinned;
mod program;
mod queue;
mod tuning;

pub use device::{Device, PciAddress, Vendor, discover};
pub use launches::{Launches, Slot};
pub use pinned::Pinned;
pub(crate) use program::source_file;
pub use program::{
    Compiler, GROUP_SIZE, MAX_REGISTERS, Options, Program, SourceFile, Tune, Variant,
};
pub use queue::{Allocator, Argument, Buffer, Kernel, Queue, Running};
pub use tuning::{KernelSpec, TuningParam, open, open_untuned};
