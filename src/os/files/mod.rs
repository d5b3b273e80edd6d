//! Files and the disks that they are on.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::fs::File;
use std::path::Path;

pub use self::system::{
    MAX_SPARSE_BYTES, allocate, create_private, file_id, has_other_hard_link, open_direct,
    try_lock, write_at,
};
#[cfg(unix)]
use self::unix as system;
#[cfg(windows)]
use self::windows as system;

/// Equal for paths on one file system, where the system tells.
pub fn disk_of(path: &Path) -> Option<u64> {
    file_id(path, &path.metadata().ok()?).map(|(disk, _)| disk)
}

/// Whether the folder is on a file system that the system itself needs room on. So is a mount point
/// with nothing mounted.
pub fn is_on_system_disk(folder: &Path) -> bool {
    let disk = disk_of(folder);
    disk.is_some() && system::system_folders().iter().any(|system| disk_of(system) == disk)
}

/// Makes a rename or a removal outlast a power cut, on the systems that have a call for it.
pub fn sync_folder(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}

/// The disk, and the file on it. Equal for two names of one file.
pub type FileId = (u64, u64);
