//! Decides which files `plot create` writes.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::catalog::{Catalog, Entry, State, overlaps};
use super::disks::{check_room, disk_of, free_space};
use super::layout::pieces;
use super::mill::ALIGNED_NONCES;
use super::{Layout, Plot, Purpose, unfinished};
use crate::chains::signum::{NONCE_BYTES, Poc};

const MOST_FILES: u64 = 100_000;
/// `--fill` leaves this, and a ten-thousandth of the space, for marks and the file system's records.
const FILL_MARGIN: u64 = 1 << 20;
const BYTES_PER_FILE: u64 = 8 << 10;

pub struct Wishes {
    pub account: u64,
    pub folders: Vec<PathBuf>,
    /// Further plots to stay clear of.
    pub others: Vec<PathBuf>,
    pub start: Option<u64>,
    pub shard: Option<Shard>,
    /// In each folder. None fills it.
    pub nonces: Option<u64>,
    pub file_nonces: Option<u64>,
    pub stagger: Option<u64>,
    pub poc: Poc,
    /// Whether the files will not be written, so that neither space nor what exists matters.
    pub is_pretence: bool,
}

#[derive(Clone, Copy)]
pub struct Shard {
    pub index: u64,
    pub count: u64,
}

impl Shard {
    /// There is one more range than shards, so that they may be counted from 0 or from 1. All are
    /// below 2^63, which some programs take for negative.
    fn nonces(self) -> std::ops::Range<u128> {
        let width = (1 << 63) / (u128::from(self.count) + 1);
        u128::from(self.index) * width..(u128::from(self.index) + 1) * width
    }
}

#[derive(Default)]
pub struct Plan {
    /// What is to be written or resumed in each folder.
    pub disks: Vec<(PathBuf, Vec<Plot>)>,
    pub finished: Vec<Plot>,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    /// While this file exists, the empty unfinished files may be only part of a plan.
    beginning: Option<PathBuf>,
}

impl Plan {
    pub fn new(wishes: &Wishes) -> Result<Self> {
        let folders = distinct_folders(&wishes.folders)?;
        let listing = Catalog::of(&[&folders[..], &wishes.others].concat())?;
        let mut seen = if wishes.is_pretence { Vec::new() } else { listing.entries };
        seen.retain(|entry| entry.plot.layout.account == wishes.account);
        let mut plan = Self { warnings: listing.warnings, ..Self::default() };

        plan.beginning =
            folders.first().map(|folder| folder.join(format!("{}.planning", wishes.account)));
        if plan.beginning.as_ref().is_some_and(|path| path.exists()) {
            seen.retain(|entry| {
                !unfinished::data_path(&entry.plot).metadata().is_ok_and(|file| file.len() == 0)
            });
        }
        let finished: HashSet<_> = seen
            .iter()
            .filter(|entry| entry.state == State::Finished)
            .map(|entry| entry.plot.path.clone())
            .collect();
        for left_over in seen.extract_if(.., |entry| {
            entry.state != State::Finished && finished.contains(&entry.plot.path)
        }) {
            let path = unfinished::data_path(&left_over.plot);
            plan.warnings.push(format!(
                "{} is beside its finished plot, and can be removed",
                path.display()
            ));
        }

        let is_resumable = |entry: &&Entry| {
            matches!(entry.state, State::Unfinished(mark) if mark.purpose == Purpose::Create)
                && folders.iter().any(|folder| folder == entry.plot.folder())
        };
        let is_exact = wishes.start.is_some() && wishes.nonces.is_some();
        // The command alone does not say which files it made the last time, but the disks do.
        let plots: Vec<_> = if !is_exact && seen.iter().any(|entry| is_resumable(&entry)) {
            plan.notes.push(
                "resuming the unfinished plots; to add more, run this again afterwards".into(),
            );
            seen.iter().filter(is_resumable).map(|entry| entry.plot.clone()).collect()
        } else {
            lay_out(wishes, &folders, &seen, &mut plan.notes)?
        };

        let states: HashMap<_, _> = seen.iter().map(|entry| (&entry.plot.path, entry)).collect();
        let mut to_write = Vec::new();
        for plot in plots {
            match states.get(&plot.path).map(|entry| (&entry.state, entry.fault())) {
                Some((State::Finished, _)) => plan.finished.push(plot),
                Some((State::WrongSize(_), Some(fault))) => {
                    bail!("{fault}; remove it, or if it is too short use `plot repair`")
                }
                _ => to_write.push(plot),
            }
        }
        let mut all: Vec<_> = seen.iter().map(|entry| &entry.plot).chain(&to_write).collect();
        all.sort();
        all.dedup();
        plan.warnings.extend(overlaps(all.into_iter()).iter().take(20).map(ToString::to_string));
        if !wishes.is_pretence {
            check_room(&to_write)?;
        }
        let own = |folder: &PathBuf| {
            to_write.iter().filter(|plot| plot.folder() == folder).cloned().collect()
        };
        plan.disks = folders.iter().map(|folder| (folder.clone(), own(folder))).collect();
        plan.disks.retain(|(_, plots)| !plots.is_empty());
        Ok(plan)
    }

    /// Leaves an empty unfinished file for each plot, so that the disks remember the whole plan.
    /// One that cannot be made fails later, when its disk comes to it.
    pub fn record(&self) {
        let Some(beginning) = &self.beginning else { return };
        let _ = std::fs::File::create(beginning);
        self.disks
            .iter()
            .flat_map(|(_, plots)| plots)
            .for_each(|plot| drop(unfinished::reserve(plot)));
        self.disks.iter().for_each(|(folder, _)| unfinished::sync_folder(folder));
        let _ = std::fs::remove_file(beginning);
    }
}

fn distinct_folders(given: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for path in given {
        // It is not made, since a missing folder is often a disk that is not mounted.
        ensure!(path.is_dir(), "{} is not a folder", path.display());
        let folder = path.canonicalize()?;
        ensure!(!folders.contains(&folder), "{} is named twice", path.display());
        folders.push(folder);
    }
    Ok(folders)
}

/// Folders on one file system share its space equally.
fn nonces_that_fill(folder: &Path, folders: &[PathBuf], wishes: &Wishes) -> Result<u64> {
    let sharers = folders.iter().filter(|other| {
        *other == folder || disk_of(other).is_some_and(|disk| Some(disk) == disk_of(folder))
    });
    let free = free_space(folder)? / sharers.count() as u64;
    let files = wishes.file_nonces.map_or(1, |nonces| free / NONCE_BYTES / nonces + 1);
    let nonces =
        free.saturating_sub(FILL_MARGIN + free / 10_000 + files * BYTES_PER_FILE) / NONCE_BYTES;
    let unit = wishes.stagger.unwrap_or(if nonces < ALIGNED_NONCES { 1 } else { ALIGNED_NONCES });
    Ok(nonces / unit * unit)
}

/// Consecutive ranges, folder after folder.
fn lay_out(
    wishes: &Wishes,
    folders: &[PathBuf],
    seen: &[Entry],
    notes: &mut Vec<String>,
) -> Result<Vec<Plot>> {
    let count_in = |folder: &PathBuf| {
        wishes.nonces.map_or_else(|| nonces_that_fill(folder, folders, wishes), Ok)
    };
    let counts = folders.iter().map(count_in).collect::<Result<Vec<_>>>()?;
    let total: u128 = counts.iter().copied().map(u128::from).sum();
    let mut next = wishes
        .start
        .map_or_else(|| free_start(total, wishes.shard, seen), |start| Ok(start.into()))?;
    ensure!(
        next + total <= 1 << 64,
        "{total} nonces from {next} run past the last nonce, 2^64 - 1"
    );

    let mut plots = Vec::new();
    for (folder, count) in folders.iter().zip(counts) {
        if count == 0 {
            let full = format!("{} has no room for another plot", folder.display());
            ensure!(seen.iter().any(|entry| entry.plot.folder() == folder), full);
            notes.push(full);
            continue;
        }
        let file_nonces = wishes.file_nonces.unwrap_or(count);
        ensure!(
            count.div_ceil(file_nonces) <= MOST_FILES,
            "that is over {MOST_FILES} files in a folder; raise --file-size"
        );
        for piece in pieces(0..count, file_nonces) {
            let count = piece.end - piece.start;
            plots.push(Plot::new(
                folder,
                Layout::new(wishes.account, next as u64, count, wishes.stagger, wishes.poc)?,
            ));
            next += u128::from(count);
        }
    }
    Ok(plots)
}

/// After the last plot if there is room, since a gap may be a disk that is elsewhere.
fn free_start(total: u128, shard: Option<Shard>, seen: &[Entry]) -> Result<u128> {
    let allowed = shard.map_or(0..1 << 63, Shard::nonces);
    let (mut gaps, mut from) = (Vec::new(), allowed.start);
    for layout in seen
        .iter()
        .map(|entry| entry.plot.layout)
        .filter(|layout| u128::from(layout.start) < allowed.end)
    {
        gaps.push(from..layout.start.into());
        from = from.max(u128::from(layout.last()) + 1);
    }
    gaps.push(from..allowed.end);
    let gap = gaps.into_iter().rfind(|gap| gap.start + total <= gap.end);
    Ok(gap.with_context(|| format!("there is no free range of {total} nonces"))?.start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chosen_range_overlaps_nothing_and_stays_in_its_shard() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut found = 0;
        for _ in 0..2000 {
            // Each has 127 nonces.
            let (shard, total) = (Shard { index: rng.u64(..3), count: 1 << 56 }, rng.u128(1..60));
            let layout =
                |_| Layout::new(1, rng.u64(..400), rng.u64(1..80), None, Poc::Two).unwrap();
            let mut layouts: Vec<_> = (0..4).map(layout).collect();
            layouts.sort();
            let entry = |&layout: &Layout| Entry {
                plot: Plot::new(Path::new(""), layout),
                state: State::Finished,
            };
            let is_free = |start: u128| {
                layouts.iter().all(|layout| {
                    start + total <= layout.start.into() || start > layout.last().into()
                }) && start >= shard.nonces().start
                    && start + total <= shard.nonces().end
            };
            match free_start(total, Some(shard), &Vec::from_iter(layouts.iter().map(entry))) {
                Ok(start) => found += u32::from(is_free(start).then_some(true).unwrap()),
                Err(_) => assert!(!shard.nonces().any(is_free)),
            }
        }
        assert!((1000..2000).contains(&found), "{found}");
    }
}
