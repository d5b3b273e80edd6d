//! Making nonces on any mix of devices, and laying them out as a plot's rows.

mod cpu;
pub mod gpu;
mod hashers;
mod sheet;
mod worker;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

pub use self::hashers::{Hashers, Tally, measure};
pub use self::sheet::Sheet;
use super::{NONCE_BYTES, Poc, SCOOPS, Scoop, shabal};
use crate::engine::Reporter;
use crate::opencl;
use crate::simd::Simd;

/// Consecutive nonces of one account.
#[derive(Clone, Copy, Debug)]
pub struct Batch {
    pub account: u64,
    pub first: u64,
    pub count: usize,
    pub poc: Poc,
}

/// Takes a row's number, and its scoop from each nonce of a batch.
pub type Put<'a> = dyn Fn(usize, &[Scoop]) + Sync + 'a;

/// Makes nonces on one device or CPU thread.
pub trait Generator {
    /// How many batches may be in flight.
    fn depth(&self) -> usize;

    fn start(&mut self, batch: Batch) -> Result<()>;

    /// Whether the oldest batch is ready for [`Self::finish`].
    fn is_ready(&self) -> Result<bool>;

    /// Hands over each row of the oldest batch, in any order.
    fn finish(&mut self, put: &Put) -> Result<()>;
}

#[derive(Clone)]
pub struct Maker {
    pub label: String,
    pub name: String,
    pub means: Means,
}

#[derive(Clone)]
pub enum Means {
    Cpu { simd: Simd, threads: usize },
    OpenCl(Box<opencl::Device>, opencl::Options),
}

impl Means {
    fn threads(&self) -> usize {
        if let Self::Cpu { threads, .. } = self { *threads } else { 1 }
    }

    /// The most nonces that a generator takes at once. Fewer take about as long.
    pub fn largest_batch(&self) -> usize {
        match self {
            Self::Cpu { simd, .. } => shabal::width(*simd),
            Self::OpenCl(device, options) => gpu::largest_batch(device, options),
        }
    }

    /// The host memory that it needs beside the sheets, when they have this many bytes in all.
    pub fn overhead(&self, sheet_bytes: u64) -> u64 {
        match self {
            Self::Cpu { threads, .. } => (threads * self.largest_batch()) as u64 * NONCE_BYTES,
            Self::OpenCl(..) => gpu::staging_bytes(sheet_bytes / 2),
        }
    }

    /// A generator that has passed its self-test, and how it works.
    pub fn open(&self, reporter: &Reporter) -> Result<(Box<dyn Generator>, String)> {
        let tested = |mut generator: Box<dyn Generator>, method: String| {
            self_test(&mut *generator).map(|()| (generator, method))
        };
        match self {
            Self::Cpu { simd, .. } => {
                tested(Box::new(cpu::Lanes::new(*simd)?), simd.lanes().level().to_string())
            }
            Self::OpenCl(device, options) => {
                ensure!(
                    self.largest_batch() > 0,
                    "it has too little memory to make nonces; see --gpu-mem"
                );
                let test = |compiler: &_, variant: &opencl::Variant| {
                    tested(Box::new(gpu::Kernels::new(compiler, variant)?), variant.to_string())
                };
                opencl::open_untuned(
                    &[gpu::SOURCE],
                    &gpu::knobs(device),
                    test,
                    device,
                    options,
                    reporter,
                )
            }
        }
    }
}

/// All of a batch's rows, one after the other. For small batches.
pub fn make_whole(generator: &mut dyn Generator, batch: Batch) -> Result<Vec<Scoop>> {
    let rows = Mutex::new(vec![[0; 16]; SCOOPS * batch.count]);
    generator.start(batch)?;
    generator.finish(&|row, scoops| {
        rows.lock()[row * batch.count..][..batch.count].copy_from_slice(scoops)
    })?;
    Ok(rows.into_inner())
}

fn self_test(generator: &mut dyn Generator) -> Result<()> {
    // Of the plot 0_0_1, as other plotters write it.
    const SHA_256: &str = "167da248c3f9afda52c3984ae0b82b7fdf944cbdafd782b285f6d1f56f957063";
    let plot = make_whole(generator, Batch { account: 0, first: 0, count: 1, poc: Poc::Two })?;
    let is_right = hex::encode(Sha256::digest(bytemuck::cast_slice(&plot))) == SHA_256;
    ensure!(is_right, "self-test failed: a known nonce came out wrong");
    Ok(())
}
