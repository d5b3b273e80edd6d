//! Files on Linux and macOS.

use std::fs::{File, Metadata, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// No file needs to be sparse: reserved space can be written in any order.
pub const MAX_SPARSE_BYTES: Option<u64> = None;

pub fn file_id(_path: &Path, metadata: &Metadata) -> Option<(u64, u64)> {
    Some((metadata.dev(), metadata.ino()))
}

pub fn has_other_hard_link(_path: &Path, metadata: &Metadata) -> bool {
    metadata.nlink() > 1
}

pub fn system_folders() -> Vec<PathBuf> {
    ["/", "/var", "/run"].map(PathBuf::from).into()
}

/// Makes a file that only its owner can read. It fails if the file exists.
pub fn create_private(path: &Path) -> io::Result<File> {
    File::options().mode(0o600).write(true).create_new(true).open(path)
}

/// Opens a file past the system's cache, where that can be done.
#[cfg(target_os = "linux")]
pub fn open_direct(path: &Path, options: &mut OpenOptions) -> Option<File> {
    options.custom_flags(libc::O_DIRECT).open(path).ok()
}

#[cfg(not(target_os = "linux"))]
pub fn open_direct(_path: &Path, _options: &mut OpenOptions) -> Option<File> {
    None
}

/// Keeps others from locking the file, and not from reading or writing it.
pub fn try_lock(file: &File) -> Result<(), TryLockError> {
    file.try_lock()
}

/// Prepares a file for this many bytes, which may come in any order.
pub fn allocate(file: &File, bytes: u64) -> io::Result<()> {
    fs4::FileExt::allocate(file, bytes)
}

/// Several threads may call it at once.
pub fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}
