//! A device that makes nonces: what it needs, and opening it.

use anyhow::{Result, ensure};

use super::generator::{Generator, self_test};
use super::{cpu, gpu};
use crate::chains::signum::{NONCE_BYTES, shabal};
use crate::engine::{DeviceInfo, Reporter};
use crate::hardware::{Backend, Processor};
use crate::opencl;

#[derive(Clone)]
pub struct NonceDevice {
    pub info: DeviceInfo,
    pub backend: Backend,
}

impl From<&Processor> for NonceDevice {
    fn from(processor: &Processor) -> Self {
        Self { info: processor.info.clone(), backend: processor.backend.clone() }
    }
}

impl NonceDevice {
    /// The most nonces that a generator takes at once. Fewer take about as long.
    pub fn largest_batch(&self) -> usize {
        match &self.backend {
            Backend::Cpu(simd) => shabal::width(*simd),
            Backend::OpenCl(device, options) => gpu::largest_batch(device, options),
        }
    }

    /// The host memory that one of its threads needs beside the buffers, when they have this many bytes in all.
    pub fn overhead(&self, buffer_bytes: u64) -> u64 {
        match &self.backend {
            Backend::Cpu(_) => self.largest_batch() as u64 * NONCE_BYTES,
            Backend::OpenCl(..) => gpu::staging_bytes(buffer_bytes / 2),
        }
    }

    /// Opens and self-tests a generator. Also returns the name of its kernel or SIMD level.
    pub fn open(&self, reporter: &Reporter) -> Result<(Box<dyn Generator>, String)> {
        let tested = |mut generator: Box<dyn Generator>, method: String| {
            self_test(&mut *generator).map(|()| (generator, method))
        };
        match &self.backend {
            Backend::Cpu(simd) => {
                tested(Box::new(cpu::Lanes::new(*simd)?), simd.lanes().level().to_string())
            }
            Backend::OpenCl(device, options) => {
                ensure!(
                    self.largest_batch() > 0,
                    "it has too little memory to make nonces; see --gpu-mem"
                );
                let test = |compiler: &_, variant: &opencl::Variant| {
                    tested(Box::new(gpu::Kernels::new(compiler, variant)?), variant.to_string())
                };
                opencl::open_untuned(
                    &[gpu::SOURCE],
                    &gpu::params(device),
                    test,
                    device,
                    options,
                    reporter,
                )
            }
        }
    }
}
