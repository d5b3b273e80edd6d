//! What each disk holds. This gives the farm's capacity, its overlaps, and the plots that have gone.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk::Disk;
use crate::chains::signum::NONCE_BYTES;
use crate::chains::signum::plot::catalog::Entry;
use crate::chains::signum::plot::overlaps::{distinct_nonces, overlaps};
use crate::chains::signum::plot::{Layout, Plot};
use crate::engine::Reporter;
use crate::util::units;

/// A disk's finished plots, as its reader last saw them.
#[derive(Default, PartialEq)]
pub struct Holding {
    pub sound: Vec<Entry>,
    /// Plots in which no sampled scoop is right.
    pub worthless: Vec<Entry>,
    /// The nonces of sound plots that could not be read in the latest round.
    pub unreadable: u64,
}

impl Holding {
    fn plots(&self) -> impl Iterator<Item = &Plot> {
        self.sound.iter().chain(&self.worthless).map(|entry| &entry.plot)
    }

    pub fn readable_nonces(&self) -> u64 {
        self.sound
            .iter()
            .map(|entry| entry.plot.layout.count)
            .sum::<u64>()
            .saturating_sub(self.unreadable)
    }
}

struct Record {
    disk: Arc<Disk>,
    holding: Holding,
    was_stalled: bool,
    /// The plots that the disk holds or has lost, keyed by the layout they would have once converted.
    known: BTreeMap<Layout, Plot>,
    /// The most nonces that each of its folders has had.
    peaks: BTreeMap<PathBuf, u64>,
}

#[derive(Default)]
pub struct Inventory {
    /// Each disk's record, keyed by its label.
    records: BTreeMap<String, Record>,
    /// How many disks there are, with those that have not reported yet.
    pub disks: usize,
    /// The number of distinct nonces that could be read in the latest round.
    pub nonces: u64,
    /// The most nonces that each account has had.
    pub peak_by_account: BTreeMap<u64, u64>,
}

impl Inventory {
    /// Whether every disk has been listed at least once.
    pub fn is_complete(&self) -> bool {
        self.records.len() == self.disks
    }

    pub fn update(&mut self, disk: &Arc<Disk>, holding: Holding, reporter: &Reporter) {
        let is_new = !self.records.contains_key(&disk.label);
        let record = self.records.entry(disk.label.clone()).or_insert_with(|| Record {
            disk: disk.clone(),
            holding: Holding::default(),
            was_stalled: false,
            known: BTreeMap::new(),
            peaks: BTreeMap::new(),
        });
        let has_changed = is_new || record.holding != holding;
        record.holding = holding;
        if self.note_stalls() || has_changed {
            self.recount(reporter);
        }
    }

    /// Recounts if a disk has stalled or come back. A stalled disk's reader cannot report that itself.
    pub fn look_for_stalls(&mut self, reporter: &Reporter) {
        if self.note_stalls() {
            self.recount(reporter);
        }
    }

    /// True if any disk has stalled or come back.
    fn note_stalls(&mut self) -> bool {
        let mut has_changed = false;
        for record in self.records.values_mut() {
            let is_stalled = record.disk.is_stalled();
            has_changed |= std::mem::replace(&mut record.was_stalled, is_stalled) != is_stalled;
        }
        has_changed
    }

    fn recount(&mut self, reporter: &Reporter) {
        let all = self.records.values().flat_map(|record| record.holding.plots());
        let present = HashSet::from_iter(all.map(|plot| plot.layout.optimized()));
        self.records.values_mut().for_each(|record| record.look_for_losses(&present));

        let holdings = || {
            self.records.values().filter(|record| !record.was_stalled).map(|record| &record.holding)
        };
        let mut files = HashSet::new();
        let entries = holdings().flat_map(|holding| &holding.sound);
        let entries = entries
            .filter(|entry| entry.file.is_none() || files.insert((entry.file, entry.plot.layout)));
        let mut plots = Vec::from_iter(entries.map(|entry| &entry.plot));
        plots.sort();
        let unreadable = holdings().map(|holding| holding.unreadable).sum();
        self.nonces = distinct_nonces(plots.iter().copied()).saturating_sub(unreadable);
        for own in plots.chunk_by(|a, b| a.layout.account == b.layout.account) {
            let peak = self.peak_by_account.entry(own[0].layout.account).or_default();
            *peak = distinct_nonces(own.iter().copied()).max(*peak);
        }

        let is_idle = self.peak_by_account.is_empty() && self.is_complete();
        reporter.set_fault("idle", is_idle.then(|| "there is no finished plot to farm".into()));

        let overlaps = overlaps(plots.into_iter());
        let fault = overlaps.first().map(|first| {
            let wasted = units::bytes(overlaps.iter().map(|overlap| overlap.nonces * NONCE_BYTES).sum());
            format!("overlaps waste {wasted}; `orecart plot list` says which plots to make again. {first}")
        });
        reporter.set_fault("overlap", fault);
    }
}

impl Record {
    /// Sets the disk's fault if plots have gone. A plot is not lost if it was converted or has moved
    /// to another disk, or if its folder has been filled up again.
    fn look_for_losses(&mut self, present: &HashSet<Layout>) {
        let mut nonces = BTreeMap::<&Path, u64>::new();
        self.holding
            .plots()
            .for_each(|plot| *nonces.entry(plot.folder()).or_default() += plot.layout.count);
        for (&folder, &nonces) in &nonces {
            let peak = self.peaks.entry(folder.into()).or_default();
            *peak = nonces.max(*peak);
        }
        let has_shrunk = |folder: &Path| nonces.get(folder) < self.peaks.get(folder);
        self.known.retain(|layout, plot| !present.contains(layout) && has_shrunk(plot.folder()));
        let lost_nonces: u64 = self.known.keys().map(|layout| layout.count).sum();
        let fault = self.known.values().next().map(|first| {
            format!(
                "it has lost {} of plots, such as {first}; is it mounted? If you removed them, restart orecart",
                units::bytes(lost_nonces * NONCE_BYTES)
            )
        });
        self.disk.set_fault("loss", fault);
        self.known.extend(self.holding.plots().map(|plot| (plot.layout.optimized(), plot.clone())));
    }
}
