//! An epoch's cache: built once for all who need it, and kept on disk.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bytemuck::must_cast;
use parking_lot::Mutex;
use sha3::{Digest, Keccak512};

use super::epoch::Epoch;
use super::{Node, keccak};
use crate::cache::{Cache, Entry};
use crate::engine::Preparation;
use crate::memory::Slab;
use crate::simd::{Lanes, Routine, Simd, prefetch};

/// This epoch and the next, for two chains.
const KEPT_ON_DISK: usize = 4;
/// The first fills the cache, and the others stir it.
const PASSES: usize = 4;
/// About 10 ms of work between looks for a cancellation.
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

    /// Allocates nothing yet.
    pub fn of(&self, epoch: Epoch) -> Arc<Light> {
        let mut known = self.known.lock();
        known.retain(|light| light.strong_count() > 0);
        let found = known.iter().filter_map(Weak::upgrade).find(|light| light.epoch == epoch);
        found.unwrap_or_else(|| {
            let inputs = [hex::encode(epoch.seed()), epoch.cache_nodes.to_string()];
            let entry = self.disk.entry("ethash", &[&inputs[0], &inputs[1]]);
            let light = Arc::new(Light { entry: Some(entry), ..Light::unsaved(epoch) });
            known.push(Arc::downgrade(&light));
            light
        })
    }
}

pub struct Light {
    pub epoch: Epoch,
    entry: Option<Entry>,
    nodes: OnceLock<Slab<Node>>,
    /// Whoever holds the lock builds, and leaves what it has done for the next.
    unfinished: Mutex<Option<Unfinished>>,
    is_in_background: AtomicBool,
}

struct Unfinished {
    nodes: Slab<Node>,
    steps_done: usize,
}

impl Light {
    pub fn unsaved(epoch: Epoch) -> Self {
        let (nodes, unfinished, is_in_background) = Default::default();
        Self { epoch, entry: None, nodes, unfinished, is_in_background }
    }

    pub fn if_built(&self) -> Option<&[Node]> {
        self.nodes.get().map(|nodes| &nodes[..])
    }

    /// Builds it first if need be.
    pub fn nodes(&self) -> Result<&[Node]> {
        self.build(&Preparation::UNWATCHED)?.context("the cache was not finished")
    }

    /// None if it was cancelled. A later call goes on from there.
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
        preparation.figure("cache_seconds", began.elapsed().as_secs_f64());
        Ok(self.if_built())
    }

    /// Starts a thread for it, which gives up once nobody else holds it.
    pub fn build_in_background(self: &Arc<Self>) {
        if !self.is_in_background.swap(true, Ordering::Relaxed) {
            let light = self.clone();
            // If this fails, the first job of the epoch builds it.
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
        let nodes = self.nodes.get_or_init(|| unfinished.nodes);
        if let Some(entry) = &self.entry {
            match entry.store(bytemuck::cast_slice(nodes)) {
                Ok(()) => entry.prune_kind(KEPT_ON_DISK),
                Err(error) => {
                    preparation.note(&format!("could not keep the cache on disk: {error}"))
                }
            }
        }
        Ok(())
    }

    fn start(&self, slot: &mut Option<Unfinished>, preparation: &Preparation) -> Result<()> {
        let mut nodes = Slab::<Node>::new(self.epoch.cache_nodes as usize)?;
        if self
            .entry
            .as_ref()
            .is_some_and(|entry| entry.load_into(bytemuck::cast_slice_mut(&mut nodes)))
        {
            self.nodes.get_or_init(|| nodes);
        } else {
            preparation.note(&format!("building the cache of epoch {}", self.epoch.number));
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
                // A later node names its partner by a word that it already has.
                prefetch(&nodes[partner_of(&nodes[(place + 2).min(count - 1)])]);
                let partner = &nodes[partner_of(&nodes[place])];
                input = std::array::from_fn(|word| input[word] ^ partner[word]);
            }
            nodes[place] = keccak::of_node(input);
        }
    }
}
