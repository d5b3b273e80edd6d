//! Which folders share a disk, and the room on it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::layout::Plot;
use super::unfinished;
use crate::os::files::disk_of;
use crate::util::units;

/// Groups things by the file system of their folders, in order, each group named for its first folder.
pub fn by_disk<T>(
    things: impl IntoIterator<Item = T>,
    folder_of: impl Fn(&T) -> &Path,
) -> Vec<(PathBuf, Vec<T>)> {
    let mut disks = Vec::new();
    let mut places = HashMap::new();
    for thing in things {
        let folder = folder_of(&thing);
        let place =
            *places.entry(disk_of(folder).ok_or_else(|| folder.to_owned())).or_insert_with(|| {
                disks.push((folder.to_owned(), Vec::new()));
                disks.len() - 1
            });
        disks[place].1.push(thing);
    }
    disks
}

pub fn free_space(folder: &Path) -> Result<u64> {
    fs4::available_space(folder)
        .with_context(|| format!("could not read the free space of {}", folder.display()))
}

/// The disk space that a plot still needs beyond what its file has allocated.
pub fn bytes_wanted(plot: &Plot) -> u64 {
    let file = std::fs::File::open(unfinished::data_path(plot))
        .or_else(|_| std::fs::File::open(&plot.path));
    plot.layout
        .bytes()
        .saturating_sub(file.and_then(|file| fs4::FileExt::allocated_size(&file)).unwrap_or(0))
}

pub fn check_room(plots: &[Plot]) -> Result<()> {
    for (folder, plots) in by_disk(plots, |plot| plot.folder()) {
        let needed: u128 = plots.iter().map(|plot| u128::from(bytes_wanted(plot))).sum();
        let free = free_space(&folder)?;
        let size = |bytes: u128| {
            format!("{bytes} bytes ({})", units::bytes(bytes.try_into().unwrap_or(u64::MAX)))
        };
        let other = plots.iter().map(|plot| plot.folder()).find(|&other| other != folder);
        let sharing = other.map(|other| {
            format!("; that counts {} too, which is on the same disk", other.display())
        });
        ensure!(
            needed <= free.into(),
            "{} needs {}, and has {} free{}",
            folder.display(),
            size(needed),
            size(free.into()),
            sharing.unwrap_or_default()
        );
    }
    Ok(())
}
