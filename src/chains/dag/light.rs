//! An epoch's cache: built once for all who need it, and kept on disk.
//!
//! It is built with our own Keccak, so that the DAG can start sooner. The reference builds it too, on
//! another thread. Only the reference's copy is stored, and no winner passes until the two agree.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytemuck::must_cast;
use parking_lot::Mutex;
use sha3::{Digest, Keccak512};

use super::epoch::Epoch;
use super::keccak;
use crate::engine::Preparation;
use crate::os::memory::Slab;
use crate::reference::ethash::{self as reference, Node};
use crate::reference::progpow::{self, L1};
use crate::simd::{Lanes, Routine, Simd, prefetch};
use crate::util::cache::{Cache, Entry};

/// The caches kept on disk: this epoch's and the next, for two chains.
const KEPT_ON_DISK: usize = 4;
/// Passes over the cache: the first fills it, and the other three mix it.
const PASSES: usize = 4;
/// About 10 ms of work between checks for cancellation.
const STEPS_AT_A_TIME: usize = 1 << 15;
const TURN_WAIT: Duration = Duration::from_millis(5);

/// Hands out one [`Light`] for an epoch for as long as anyone holds it.
pub struct Lights {
    disk: Cache,
    known: Mutex<Vec<Weak<Light>>>,
}

impl Lights {
    pub fn new(disk: Cache) -> Self {
        Self { disk, known: Mutex::default() }
    }

    /// The shared cache for `epoch`. Its nodes are not allocated or built until they are needed.
    pub fn of(&self, epoch: Epoch) -> Arc<Light> {
        let mut known = self.known.lock();
        known.retain(|light| light.strong_count() > 0);
        let found = known
            .iter()
            .filter_map(Weak::upgrade)
            .find(|light| light.epoch == epoch && !light.is_condemned());
        found.unwrap_or_else(|| {
            let inputs = [hex::encode(epoch.seed()), epoch.cache_nodes.to_string()];
            let entry = self.disk.entry("ethash", &[&inputs[0], &inputs[1], "vouched"]);
            let light = Light::new(epoch, Some(entry));
            known.push(Arc::downgrade(&light));
            light
        })
    }
}

pub struct Light {
    pub epoch: Epoch,
    entry: Option<Entry>,
    nodes: OnceLock<Slab<Node>>,
    l1: OnceLock<Box<L1>>,
    /// A partly built cache. Whichever thread holds the lock continues the build.
    unfinished: Mutex<Option<Unfinished>>,
    is_in_background: AtomicBool,
    /// Whether the reference makes the same nodes.
    verdict: OnceLock<Result<(), String>>,
    this: Weak<Self>,
}

struct Unfinished {
    nodes: Slab<Node>,
    steps_done: usize,
}

impl Light {
    pub fn unsaved(epoch: Epoch) -> Arc<Self> {
        Self::new(epoch, None)
    }

    fn new(epoch: Epoch, entry: Option<Entry>) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            epoch,
            entry,
            nodes: OnceLock::new(),
            l1: OnceLock::new(),
            unfinished: Mutex::default(),
            is_in_background: AtomicBool::new(false),
            verdict: OnceLock::new(),
            this: this.clone(),
        })
    }

    /// Builds the cache if need be, and fails unless the reference agrees with it.
    pub fn wait_until_vouched(&self) -> Result<()> {
        self.nodes()?;
        self.verdict.wait().clone().map_err(anyhow::Error::msg)
    }

    /// Whether the cache failed its check against the reference. If so, it is not handed out again.
    fn is_condemned(&self) -> bool {
        self.verdict.get().is_some_and(Result::is_err)
    }

    /// Builds the reference's cache, stores it on disk and compares ours. Runs on its own thread.
    fn vouch(this: &Weak<Self>, epoch: Epoch, note: impl Fn(&str)) {
        let plain = reference::cache(epoch, || this.strong_count() > 0);
        let Some(light) = this.upgrade() else { return };
        let compare = || {
            let plain = plain?;
            if let Some(entry) = &light.entry {
                match entry.store(bytemuck::cast_slice(&plain)) {
                    Ok(()) => entry.prune_kind(KEPT_ON_DISK),
                    Err(error) => note(&format!("could not keep the cache on disk: {error}")),
                }
            }
            ensure!(
                light.nodes()? == plain,
                "the cache differs from the reference's; check this machine's memory"
            );
            Ok(())
        };
        light.verdict.get_or_init(|| compare().map_err(|error| error.to_string()));
    }

    pub fn if_built(&self) -> Option<&[Node]> {
        self.nodes.get().map(|nodes| &nodes[..])
    }

    /// The cache's nodes, built first if need be.
    pub fn nodes(&self) -> Result<&[Node]> {
        self.build(&Preparation::UNWATCHED)?.context("the cache was not finished")
    }

    /// The DAG's start as the reference makes it, for ProgPoW's plain check.
    pub fn l1(&self) -> Result<&L1> {
        let nodes = self.nodes()?;
        Ok(self.l1.get_or_init(|| progpow::l1(self.epoch, nodes)))
    }

    /// Builds the cache. None if cancelled; a later call resumes the build.
    pub fn build(&self, preparation: &Preparation) -> Result<Option<&[Node]>> {
        let began = Instant::now();
        while self.if_built().is_none() {
            if (preparation.is_cancelled)() {
                return Ok(None);
            }
            if let Some(mut unfinished) = self.unfinished.try_lock_for(TURN_WAIT)
                && self.if_built().is_none()
            {
                self.advance(&mut unfinished, preparation)?;
            }
        }
        preparation.measured("cache_seconds", began.elapsed().as_secs_f64());
        Ok(self.if_built())
    }

    /// Builds the cache on a new thread, which gives up once nobody else holds the cache.
    pub fn build_in_background(self: &Arc<Self>) {
        if !self.is_in_background.swap(true, Ordering::Relaxed) {
            let light = self.clone();
            // If no thread starts, the epoch's first job builds the cache.
            let _ = std::thread::Builder::new().name("cache".into()).spawn(move || {
                let mut preparation = Preparation::UNWATCHED;
                let is_unwanted = || Arc::strong_count(&light) == 1;
                preparation.is_cancelled = &is_unwanted;
                let _ = light.build(&preparation);
            });
        }
    }

    fn advance(&self, slot: &mut Option<Unfinished>, preparation: &Preparation) -> Result<()> {
        let Some(mut unfinished) = slot.take() else { return self.start(slot, preparation) };
        let all_steps = PASSES * unfinished.nodes.len();
        let end = all_steps.min(unfinished.steps_done + STEPS_AT_A_TIME);
        Simd::best().run(Steps { nodes: &mut unfinished.nodes, steps: unfinished.steps_done..end });
        if end < all_steps {
            *slot = Some(Unfinished { steps_done: end, ..unfinished });
            return Ok(());
        }
        self.nodes.get_or_init(|| unfinished.nodes);
        Ok(())
    }

    fn start(&self, slot: &mut Option<Unfinished>, preparation: &Preparation) -> Result<()> {
        let mut nodes = Slab::<Node>::new(self.epoch.cache_nodes as usize)?;
        if self
            .entry
            .as_ref()
            .is_some_and(|entry| entry.load_into(bytemuck::cast_slice_mut(&mut nodes)))
        {
            self.verdict.get_or_init(|| Ok(()));
            self.nodes.get_or_init(|| nodes);
        } else {
            preparation.note(&format!("building the cache of epoch {}", self.epoch.number));
            let this = self.this.clone();
            let epoch = self.epoch;
            let note = preparation.note_sender();
            let vouch = move || Self::vouch(&this, epoch, note);
            std::thread::Builder::new()
                .name("reference".into())
                .spawn(vouch)
                .context("could not start a thread")?;
            nodes[0] = must_cast(<[u8; 64]>::from(Keccak512::digest(self.epoch.seed())));
            *slot = Some(Unfinished { nodes, steps_done: 1 });
        }
        Ok(())
    }
}

/// Each step hashes one node, and needs the step before.
struct Steps<'a> {
    nodes: &'a mut [Node],
    steps: std::ops::Range<usize>,
}

impl Routine for Steps<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Self { nodes, steps } = self;
        let count = nodes.len();
        let partner_of = |node: &Node| (node[0] % count as u32) as usize;
        let mut place = (steps.start - 1) % count;
        for step in steps {
            let mut input = nodes[place];
            place = if place + 1 == count { 0 } else { place + 1 };
            if step >= count {
                // A node's partner depends only on its old first word, so it can be prefetched early.
                prefetch(&nodes[partner_of(&nodes[(place + 2).min(count - 1)])]);
                let partner = &nodes[partner_of(&nodes[place])];
                input = std::array::from_fn(|word| input[word] ^ partner[word]);
            }
            nodes[place] = keccak::of_node(input);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chains::dag::epoch::TINY;

    #[test]
    fn a_cache_that_the_reference_disowns_is_replaced_by_the_references() {
        let folder = tempfile::tempdir().unwrap();
        let lights = Lights::new(Cache::at(folder.path()));
        let light = lights.of(TINY);
        let mut unfinished = light.unfinished.lock();
        light.advance(&mut unfinished, &Preparation::UNWATCHED).unwrap();
        unfinished.as_mut().unwrap().nodes[0][0] ^= 1;
        drop(unfinished);
        assert!(light.wait_until_vouched().unwrap_err().to_string().contains("differs"));

        let next = lights.of(TINY);
        next.wait_until_vouched().unwrap();
        assert_eq!(next.nodes().unwrap(), reference::cache(TINY, || true).unwrap());
    }
}
