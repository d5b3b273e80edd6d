//! Keeps the devices filling buffers ahead of each disk, within that disk's share of the memory.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow, ensure};

use super::layout::{ALIGNED_NONCES, pieces};
use crate::chains::signum::NONCE_BYTES;
use crate::chains::signum::nonces::{
    Batch, Confirmation, Hashers, Meter, NonceBuffer, NonceDevice, PostedOrder, Speeds,
};
use crate::engine::{Reporter, Watchdog};
use crate::os::memory;

/// The host memory that the devices may use on top of `--mem`.
const FREE_OVERHEAD: u64 = 64 << 20;
const MAX_DEFAULT_MEMORY: u64 = 32 << 30;
const MAX_BUFFERS: u64 = 16;
/// The first buffer is this many times narrower than the others. With a narrower one, a fast disk
/// would finish it before the second is made.
const HEAD_START: u64 = 4;

pub struct Resources {
    pub devices: Vec<NonceDevice>,
    /// For [`Confirmation::ByCpu`], where `devices` has no CPU. It starts when it is first needed.
    pub spare_cpu: Option<NonceDevice>,
    pub memory: Option<u64>,
    /// How many disks share the memory.
    pub disks: usize,
    pub watchdog: Watchdog,
}

pub struct PlotPipeline {
    resources: Resources,
    reporter: Reporter,
    speeds: Arc<Speeds>,
    /// The device threads, started when first needed.
    hashers: OnceLock<Result<Hashers>>,
    spare_cpu_start: OnceLock<Result<()>>,
    nonces_per_disk: u64,
}

impl PlotPipeline {
    pub fn new(mut resources: Resources, reporter: &Reporter) -> Result<Self> {
        let available = memory::available();
        let bytes = resources.memory.unwrap_or(MAX_DEFAULT_MEMORY.min(available / 2));
        ensure!(bytes <= available, "--mem is {bytes} bytes, and only {available} are available");
        let mut overhead = 0;
        for device in resources.devices.iter_mut().chain(&mut resources.spare_cpu) {
            let each = device.overhead(bytes);
            let NonceDevice { info, backend } = device;
            let affordable = (FREE_OVERHEAD + bytes / 4) / each.max(1);
            if backend.is_cpu() && info.threads as u64 > affordable {
                info.threads = affordable as usize;
                info.name += &format!(", {affordable} of them for lack of --mem");
            }
            overhead += info.threads as u64 * each;
        }
        let for_buffers = bytes.saturating_sub(overhead.saturating_sub(FREE_OVERHEAD));
        let nonces_per_disk = for_buffers / resources.disks.max(1) as u64 / NONCE_BYTES;
        ensure!(nonces_per_disk >= 2, "--mem is too small: each disk needs at least 512 KiB");
        Ok(Self {
            resources,
            reporter: reporter.clone(),
            speeds: Arc::default(),
            hashers: OnceLock::new(),
            spare_cpu_start: OnceLock::new(),
            nonces_per_disk,
        })
    }

    pub fn reporter(&self) -> &Reporter {
        &self.reporter
    }

    /// A progress meter for the disk with this number.
    pub fn meter(&self, disk: usize) -> Arc<Meter> {
        Meter::new(&self.speeds, disk)
    }

    /// The most columns in a buffer, when one is filled while another is used.
    pub fn widest(&self) -> u64 {
        self.nonces_per_disk / 2
    }

    /// [`Self::widest`], rounded down to whole batches of the largest device and to whole sectors.
    pub fn best_width(&self) -> u64 {
        let batches = self.resources.devices.iter().map(|device| device.largest_batch());
        let round_down = |width: u64, unit: u64| {
            if width > unit && unit > 0 { width / unit * unit } else { width }
        };
        round_down(round_down(self.widest(), batches.max().unwrap_or(1) as u64), ALIGNED_NONCES)
    }

    fn hashers(&self, confirmation: Confirmation) -> Result<&Hashers> {
        let Resources { devices, spare_cpu, watchdog, .. } = &self.resources;
        let start = || Hashers::start(devices, *watchdog, &self.speeds, &self.reporter);
        let hashers =
            self.hashers.get_or_init(start).as_ref().map_err(|error| anyhow!("{error:#}"))?;
        if let Some(cpu) = spare_cpu.as_ref().filter(|_| confirmation == Confirmation::ByCpu) {
            let started = self.spare_cpu_start.get_or_init(|| hashers.add(cpu.clone()));
            started.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        }
        Ok(hashers)
    }

    /// Makes each batch, of at most `width` nonces, and passes it to `take` with its `T`.
    pub fn run<T>(
        &self,
        width: u64,
        confirmation: Confirmation,
        mut batches: impl Iterator<Item = Result<(Batch, T)>>,
        meter: &Arc<Meter>,
        mut take: impl FnMut(T, &PostedOrder) -> Result<()>,
    ) -> Result<()> {
        let hashers = self.hashers(confirmation)?;
        meter.set_buffers(width, confirmation == Confirmation::ByCpu);
        let max_buffers = (self.nonces_per_disk / width).clamp(2, MAX_BUFFERS) as usize;
        let mut ordered = VecDeque::new();
        let mut spare: Option<Arc<NonceBuffer>> = None;
        loop {
            while ordered.len() < max_buffers
                && let Some((batch, purpose)) = batches.next().transpose()?
            {
                // Size a new buffer to its batch, since with huge pages unused columns cost memory too.
                let fitting = spare.take().filter(|buffer| buffer.width() >= batch.count);
                let new = || {
                    NonceBuffer::new(batch.count).map(Arc::new).inspect(NonceBuffer::claim_memory)
                };
                let buffer = fitting.map_or_else(new, Ok)?;
                ordered.push_back((hashers.order(batch, &buffer, confirmation, meter), purpose));
            }
            let Some((order, purpose)) = ordered.pop_front() else { return Ok(()) };
            order.wait()?;
            take(purpose, &order)?;
            spare = Some(order.buffer.clone());
        }
    }
}

/// Splits `columns` into buffers of `width`. With a head start the first is narrower, so that the disk
/// starts soon and its speed is known early.
pub fn passes(
    columns: Range<u64>,
    width: u64,
    has_head_start: bool,
) -> impl Iterator<Item = Range<u64>> {
    let head =
        if has_head_start { width / HEAD_START / ALIGNED_NONCES * ALIGNED_NONCES } else { 0 };
    let split = columns.end.min(columns.start + head);
    pieces(columns.start..split, width).chain(pieces(split..columns.end, width))
}
