//! orecart mines on GPUs and CPUs. docs/architecture.md is the map of this tree.

mod cache;
mod chains;
mod cli;
mod engine;
mod memory;
mod monitor;
mod net;
mod opencl;
mod simd;
#[cfg(test)]
mod vectors;

/// The `orecart` program itself, for `main.rs`. It ends the process.
#[doc(hidden)]
pub fn main() -> ! {
    // Exit handlers must not run: a driver's can crash or hang while a worker is still inside it.
    signal_hook::low_level::exit(cli::run() as i32)
}
