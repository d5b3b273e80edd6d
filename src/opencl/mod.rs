//! OpenCL devices, programs and launches. The library is loaded at run time, and may be absent.

#![allow(unsafe_code)]

mod device;
mod launches;
mod program;
mod queue;
mod tuning;

pub use device::{Device, PciAddress, Vendor, discover};
pub use launches::Launches;
pub use program::{Compiler, Options, SourceFile, Variant};
pub use queue::{Allocator, Buffer, Kernel, Queue};
pub use tuning::{Design, GROUP_SIZE, Knob, open};
