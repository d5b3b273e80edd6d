//! Decides which files `plot create` writes.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::catalog::{Catalog, Entry, Listing, State};
use super::disks::{bytes_wanted, check_room, free_space};
use super::layout::{ALIGNED_NONCES, Layout, Plot, pieces};
use super::overlaps::overlaps;
use super::ranges::{Shard, random_start};
use super::unfinished::{self, Purpose};
use crate::chains::signum::{NONCE_BYTES, Poc};
use crate::os::files::{disk_of, is_on_system_disk, sync_folder};

const MAX_OVERLAPS_SHOWN: usize = 20;
const MAX_FILES: u64 = 100_000;
/// `--fill` leaves this, and a ten-thousandth of the space, for marks and the file system's records.
const FILL_MARGIN: u64 = 1 << 20;
const BYTES_PER_FILE: u64 = 8 << 10;

pub struct PlotRequest {
    pub account: u64,
    pub folders: Vec<PathBuf>,
    /// Paths of other plots, whose nonces the new ones must not repeat.
    pub others: Vec<PathBuf>,
    pub start: Option<u64>,
    pub shard: Option<Shard>,
    /// The nonces to plot in each folder. None fills the folder's disk.
    pub nonces: Option<u64>,
    pub file_nonces: Option<u64>,
    pub stagger: Option<u64>,
    pub poc: Poc,
    /// Whether the files will not be written, so that neither space nor what exists matters.
    pub discard: bool,
}

#[derive(Default)]
pub struct Plan {
    /// What is to be written or resumed in each folder.
    pub disks: Vec<(PathBuf, Vec<Plot>)>,
    pub finished: Vec<Plot>,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    /// A marker file in each folder. While any exists, the plan on disk may be incomplete.
    planning_files: Vec<PathBuf>,
    /// The empty files that an incomplete plan left, which are to be removed.
    abandoned: Vec<PathBuf>,
}

impl Plan {
    pub fn new(request: &PlotRequest) -> Result<Self> {
        let folders = distinct_folders(&request.folders)?;
        let listing = match request.discard {
            true => Listing::default(),
            false => Catalog::of(&[&folders[..], &request.others].concat())?,
        };
        let planning_file = |folder: &PathBuf| folder.join(format!("{}.planning", request.account));
        let mut plan = Self {
            warnings: listing.complaints().cloned().collect(),
            planning_files: folders.iter().map(planning_file).collect(),
            ..Self::default()
        };
        let (mut seen, others): (Vec<_>, Vec<_>) = listing
            .entries
            .into_iter()
            .partition(|entry| entry.plot.layout.account == request.account);
        let is_here = |entry: &Entry| folders.iter().any(|folder| folder == entry.plot.folder());
        plan.drop_leftovers(&mut seen, is_here);

        let is_resumable = |entry: &&Entry| {
            is_here(entry)
                && match entry.state {
                    State::Unfinished(mark) => mark.purpose == Purpose::Create,
                    State::Finished => unfinished::has_leftover_mark(&entry.plot),
                    State::WrongSize(_) => false,
                }
        };
        let resumable =
            Vec::from_iter(seen.iter().filter(is_resumable).map(|entry| entry.plot.clone()));
        let is_exact = request.start.is_some() && request.nonces.is_some();
        // Without an exact range, the command does not determine its files, so resume those on disk.
        let plots = if is_exact || resumable.is_empty() {
            lay_out(request, &folders, &seen, &others, &mut plan.notes)?
        } else {
            plan.notes.push(
                "resuming an earlier run; to add more plots, run this again afterwards".into(),
            );
            resumable
        };

        let to_write = plan.sort_out(plots, &seen)?;
        if !request.discard {
            check_room(&to_write)?;
        }
        let own = |folder: &PathBuf| {
            to_write.iter().filter(|plot| plot.folder() == folder).cloned().collect()
        };
        plan.disks = folders.iter().map(|folder| (folder.clone(), own(folder))).collect();
        plan.disks.retain(|(_, plots)| !plots.is_empty());
        Ok(plan)
    }

    /// Takes out of `seen` the unfinished files that are not to be resumed.
    fn drop_leftovers(&mut self, seen: &mut Vec<Entry>, is_here: impl Fn(&Entry) -> bool) {
        if self.planning_files.iter().any(|path| path.exists()) {
            let is_empty = |entry: &mut Entry| {
                is_here(entry)
                    && unfinished::data_path(&entry.plot)
                        .metadata()
                        .is_ok_and(|file| file.len() == 0)
            };
            self.abandoned.extend(
                seen.extract_if(.., is_empty).map(|entry| unfinished::data_path(&entry.plot)),
            );
        }
        let finished = seen.iter().filter(|entry| entry.state == State::Finished);
        let finished: HashSet<_> = finished.map(|entry| entry.plot.path.clone()).collect();
        let is_beside = |entry: &mut Entry| {
            entry.state != State::Finished && finished.contains(&entry.plot.path)
        };
        for entry in seen.extract_if(.., is_beside) {
            let path = unfinished::data_path(&entry.plot);
            self.warnings.push(format!(
                "{} is beside its finished plot, and can be removed",
                path.display()
            ));
        }
    }

    /// Returns the plots that are still to be written. Fails if a new one overlaps any known plot.
    fn sort_out(&mut self, plots: Vec<Plot>, seen: &[Entry]) -> Result<Vec<Plot>> {
        let entries: HashMap<_, _> = seen.iter().map(|entry| (&entry.plot.path, entry)).collect();
        let mut to_write = Vec::new();
        for plot in plots {
            match entries
                .get(&plot.path)
                .map(|entry| (&entry.state, entry.fault().unwrap_or_default()))
            {
                Some((State::Finished, _)) => self.finished.push(plot),
                Some((State::WrongSize(_), fault)) => bail!(fault),
                Some((State::Unfinished(mark), fault)) if mark.purpose != Purpose::Create => {
                    bail!(fault)
                }
                _ => to_write.push(plot),
            }
        }
        let mut all = Vec::from_iter(seen.iter().map(|entry| &entry.plot).chain(&to_write));
        all.sort();
        all.dedup();
        let overlaps = overlaps(all.into_iter());
        let is_new = |plot: &&Plot| !entries.contains_key(&plot.path);
        if let Some(overlap) = overlaps.iter().find(|overlap| overlap.plots.iter().any(is_new)) {
            bail!("{overlap}; leave out --start, and a free range is chosen");
        }
        let advice = |overlap| format!("{overlap}; `plot list` says which to make again");
        let is_conversion = |plot: &&Plot| entries[&plot.path].is_conversion();
        let lasting = overlaps.iter().filter(|overlap| !overlap.plots.iter().any(is_conversion));
        self.warnings.extend(lasting.take(MAX_OVERLAPS_SHOWN).map(advice));
        Ok(to_write)
    }

    /// Leaves an empty unfinished file for each plot, so that the disks remember the whole plan.
    /// If one cannot be made, the next run plans afresh.
    pub fn record(&self) -> Result<()> {
        self.abandoned.iter().for_each(|path| drop(fs::remove_file(path)));
        let plots = || self.disks.iter().flat_map(|(_, plots)| plots);
        if !plots().all(Plot::is_begun) {
            self.planning_files.iter().for_each(|path| drop(fs::File::create(path)));
            for plot in plots() {
                unfinished::reserve(plot).with_context(|| format!("could not write {plot}"))?;
            }
            self.disks.iter().for_each(|(folder, _)| sync_folder(folder));
        }
        self.planning_files.iter().for_each(|path| drop(fs::remove_file(path)));
        Ok(())
    }
}

fn distinct_folders(given: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for path in given {
        // Do not create the folder: a missing one is often a disk that is not mounted.
        ensure!(path.is_dir(), "{} is not a folder", path.display());
        let folder = dunce::canonicalize(path)?;
        ensure!(!folders.contains(&folder), "{} is named twice", path.display());
        folders.push(folder);
    }
    Ok(folders)
}

/// The nonces that `--fill` puts in `folder`. Folders on one file system share its space equally.
fn nonces_that_fill<'a>(
    folder: &Path,
    folders: &[PathBuf],
    request: &PlotRequest,
    entries: impl Iterator<Item = &'a Entry>,
) -> Result<u64> {
    ensure!(
        !is_on_system_disk(folder),
        "{} is on the system's disk, which --fill would leave with no room; is its own disk mounted? \
         To plot there all the same, give --size",
        folder.display()
    );
    let sharers = folders.iter().filter(|other| {
        *other == folder || disk_of(other).is_some_and(|disk| Some(disk) == disk_of(folder))
    });
    let here = Vec::from_iter(entries.filter(|entry| entry.plot.folder() == folder));
    let queued = here.iter().filter(|entry| matches!(entry.state, State::Unfinished(_)));
    let promised = queued.map(|entry| bytes_wanted(&entry.plot)).fold(0, u64::saturating_add);
    let free = free_space(folder)?.saturating_sub(promised) / sharers.count() as u64;
    let files = request.file_nonces.map_or(1, |nonces| free / NONCE_BYTES / nonces + 1);
    let nonces =
        free.saturating_sub(FILL_MARGIN + free / 10_000 + files * BYTES_PER_FILE) / NONCE_BYTES;
    let unit = request.stagger.unwrap_or(if nonces < ALIGNED_NONCES && here.is_empty() {
        1
    } else {
        ALIGNED_NONCES
    });
    Ok(nonces / unit * unit)
}

/// Lays out new plots with consecutive ranges of nonces, folder after folder.
fn lay_out(
    request: &PlotRequest,
    folders: &[PathBuf],
    seen: &[Entry],
    of_other_accounts: &[Entry],
    notes: &mut Vec<String>,
) -> Result<Vec<Plot>> {
    let count_in = |folder: &PathBuf| {
        request.nonces.map_or_else(
            || nonces_that_fill(folder, folders, request, seen.iter().chain(of_other_accounts)),
            Ok,
        )
    };
    let counts = folders.iter().map(count_in).collect::<Result<Vec<_>>>()?;
    let total: u128 = counts.iter().copied().map(u128::from).sum();
    let taken = Vec::from_iter(seen.iter().map(|entry| entry.plot.layout));
    let mut next = match request.start {
        Some(start) => start.into(),
        None => random_start(total, request.shard, &taken)?,
    };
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
        let file_nonces = request.file_nonces.unwrap_or(count);
        ensure!(
            count.div_ceil(file_nonces) <= MAX_FILES,
            "that is over {MAX_FILES} files in a folder; raise --file-size"
        );
        for piece in pieces(0..count, file_nonces) {
            let count = piece.end - piece.start;
            plots.push(Plot::new(
                folder,
                Layout::new(request.account, next as u64, count, request.stagger, request.poc)?,
            ));
            next += u128::from(count);
        }
    }
    Ok(plots)
}
