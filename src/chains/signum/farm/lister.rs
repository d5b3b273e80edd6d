//! Lists a disk's plots for each round, and says what is wrong with the listing.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use super::disk::Disk;
use crate::chains::signum::plot::catalog::{Catalog, Entry, Listing, State};
use crate::engine::Reporter;
use crate::os::files::disk_of;

const MAX_WARNINGS: usize = 20;

#[derive(Default)]
pub struct Lister {
    catalog: Catalog,
    /// The last listing's warnings, kept so that they are not repeated.
    warnings: HashSet<String>,
    /// The files of the wrong size in the last listing, if there has been one.
    sizes: Option<HashMap<PathBuf, u64>>,
    has_seen_plots: bool,
}

impl Lister {
    /// The finished plots. `step` is called before each file is looked at.
    pub fn list(&mut self, disk: &Disk, reporter: &Reporter, step: &dyn Fn()) -> Vec<Entry> {
        step();
        // A folder that has gone is a fault only if plots have gone with it, which the inventory tells.
        let mut folders = disk.folders();
        folders.retain(|folder| folder.try_exists().unwrap_or(true));
        let listing = self.catalog.refresh(&folders, step);
        self.has_seen_plots |= !listing.entries.is_empty();
        disk.set_file_system(
            listing.entries.first().and_then(|entry| disk_of(entry.plot.folder())),
        );
        disk.read_errors.fetch_add(listing.errors.len() as u64, Relaxed);
        disk.set_fault("listing", self.fault(&listing, disk));

        let unfinished =
            listing.entries.iter().filter(|entry| matches!(entry.state, State::Unfinished(_)));
        let unfinished =
            unfinished.map(|entry| format!("{} is not farmed until it is finished", entry.plot));
        let warnings = HashSet::from_iter(unfinished.chain(listing.warnings));
        warnings.difference(&self.warnings).take(MAX_WARNINGS).for_each(|text| reporter.warn(text));
        self.warnings = warnings;
        listing.entries.into_iter().filter(|entry| entry.state == State::Finished).collect()
    }

    fn fault(&mut self, listing: &Listing, disk: &Disk) -> Option<String> {
        let last_sizes = self.sizes.take();
        let sizes = self.sizes.insert(HashMap::new());
        let mut faults = listing.errors.clone();
        for entry in &listing.entries {
            if let State::WrongSize(bytes) = entry.state {
                sizes.insert(entry.plot.path.clone(), bytes);
                // A file that has just appeared, or that grows, is being copied in.
                let is_growing = last_sizes
                    .as_ref()
                    .is_some_and(|last| last.get(&entry.plot.path) < Some(&bytes));
                faults.extend(entry.fault().filter(|_| !is_growing));
            }
        }
        match &faults[..] {
            [] if self.has_seen_plots => None,
            [] => Some(format!(
                "there is no plot in {}; is its disk mounted?",
                disk.folders().first()?.display()
            )),
            [only] => Some(only.clone()),
            [first, others @ ..] => Some(format!("{first}; other such files: {}", others.len())),
        }
    }
}
