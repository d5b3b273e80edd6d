//! Keeps a device's kernels: this period's, the last few, and the next, which another thread compiles
//! while the device searches.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::{Condvar, Mutex};

use super::kernel::{KernelKey, KernelMaker, SearchKernel};
use crate::engine::Preparation;
use crate::opencl;

/// This period's, the next, and two that a late job or a pool that jumps between chains may want.
const KEPT: usize = 4;
const CANCEL_CHECK_PERIOD: Duration = Duration::from_millis(5);

pub struct PeriodKernels {
    /// The one that was last used comes first.
    kernels: VecDeque<(KernelKey, SearchKernel)>,
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    orders: Mutex<Orders>,
    changed: Condvar,
}

#[derive(Default)]
struct Orders {
    /// Most urgent first. Each job replaces them, so a pool that jumps about leaves no backlog.
    wanted: Vec<KernelKey>,
    made: Vec<(KernelKey, Result<SearchKernel>)>,
    /// Releasing a kernel can wait for the device, so the other thread does that too.
    unwanted: Vec<SearchKernel>,
    is_closed: bool,
}

impl PeriodKernels {
    /// Once `tuning` has worked, a period for which it fails gets the `fallback`.
    pub fn new(
        maker: KernelMaker,
        tuning: opencl::Variant,
        fallback: opencl::Variant,
    ) -> Result<Self> {
        let shared = Arc::<Shared>::default();
        let orders = shared.clone();
        let compile = move || orders.serve(maker, &tuning, &fallback);
        let thread = std::thread::Builder::new().name("compiler".into()).spawn(compile);
        Ok(Self {
            kernels: VecDeque::new(),
            shared,
            thread: Some(thread.context("could not start a thread")?),
        })
    }

    /// Has these compiled, in this order, in place of any that have not been begun.
    pub fn order(&mut self, keys: impl IntoIterator<Item = KernelKey>) {
        let mut orders = self.shared.orders.lock();
        let is_missing = |key: &KernelKey| {
            self.kernels.iter().all(|(held, _)| held != key)
                && orders.made.iter().all(|(made, _)| made != key)
        };
        orders.wanted = keys.into_iter().filter(is_missing).collect();
        self.shared.changed.notify_all();
    }

    /// Waits for a kernel that has been ordered, unless the job is cancelled. Then it is [`Self::current`].
    pub fn select(&mut self, key: KernelKey, preparation: &Preparation) -> Result<()> {
        let mut orders = self.shared.orders.lock();
        loop {
            for (made, kernel) in orders.made.drain(..) {
                match kernel {
                    Ok(kernel) => self.kernels.insert(self.kernels.len().min(1), (made, kernel)),
                    Err(error) if made == key => {
                        return Err(error.context(format!("period {}", key.period)));
                    }
                    // It is tried again, and reported, if its period ever comes.
                    Err(_) => {}
                }
            }
            let place = self.kernels.iter().position(|(held, _)| *held == key);
            if let Some(selected) = place.and_then(|place| self.kernels.remove(place)) {
                self.kernels.push_front(selected);
            }
            let surplus = self.kernels.drain(self.kernels.len().min(KEPT)..);
            orders.unwanted.extend(surplus.map(|(_, kernel)| kernel));
            if place.is_some() || (preparation.is_cancelled)() {
                return Ok(());
            }
            ensure!(
                self.thread.as_ref().is_some_and(|thread| !thread.is_finished()),
                "the compiler crashed"
            );
            self.shared.changed.wait_for(&mut orders, CANCEL_CHECK_PERIOD);
        }
    }

    #[cfg(test)]
    pub fn is_compiling(&self) -> bool {
        !self.shared.orders.lock().wanted.is_empty()
    }

    pub fn current(&self, key: KernelKey) -> Result<&SearchKernel> {
        let (_, kernel) =
            self.kernels.front().filter(|(held, _)| *held == key).context("there is no kernel")?;
        Ok(kernel)
    }
}

impl Drop for PeriodKernels {
    /// Waits for the compiler, since drivers crash if the process ends while one runs.
    fn drop(&mut self) {
        self.shared.orders.lock().is_closed = true;
        self.shared.changed.notify_all();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Shared {
    fn serve(&self, mut maker: KernelMaker, tuning: &opencl::Variant, fallback: &opencl::Variant) {
        let mut has_worked = false;
        loop {
            let mut orders = self.orders.lock();
            self.changed
                .wait_while(&mut orders, |orders| orders.wanted.is_empty() && !orders.is_closed);
            if orders.is_closed {
                return;
            }
            let key = orders.wanted[0];
            let unwanted = std::mem::take(&mut orders.unwanted);
            drop(orders);

            let mut kernel = maker.make(key, tuning);
            if let Err(error) = &kernel
                && has_worked
                && tuning != fallback
            {
                let compiler = maker.compiler();
                let name = &compiler.device.name;
                compiler.reporter().warn(format!(
                    "{name}: using the portable kernel for period {}: {error:#}",
                    key.period
                ));
                kernel = maker.make(key, fallback);
            }
            has_worked |= kernel.is_ok();

            let mut orders = self.orders.lock();
            orders.wanted.retain(|&wanted| wanted != key);
            orders.made.push((key, kernel));
            drop(orders);
            self.changed.notify_all();
            drop(unwanted);
        }
    }
}
