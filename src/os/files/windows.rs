//! Files on Windows. Each function does what unix.rs says of it.
#![allow(unsafe_code)]

use std::fs::{File, Metadata, OpenOptions, TryLockError};
use std::io;
use std::os::windows::fs::{FileExt, OpenOptionsExt};
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use winapi_util::file::Information;
use windows_sys::Win32::Foundation::ERROR_LOCK_VIOLATION;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_NO_BUFFERING, LockFile,
};
use windows_sys::Win32::System::IO::DeviceIoControl;
use windows_sys::Win32::System::Ioctl::FSCTL_SET_SPARSE;

/// NTFS fills a file with zeros up to each write, unless it is sparse. A sparse one is allocated
/// 64 KiB at a time, and can have about 1.5 million pieces.
pub const MAX_SPARSE_BYTES: Option<u64> = Some(64 << 30);

fn information(path: &Path) -> Option<Information> {
    // The flag allows folders. With no access asked for, no other program is in the way.
    let file = File::options().access_mode(0).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path);
    winapi_util::file::information(file.ok()?).ok()
}

pub fn file_id(path: &Path, _metadata: &Metadata) -> Option<(u64, u64)> {
    information(path).map(|file| (file.volume_serial_number(), file.file_index()))
}

pub fn has_other_hard_link(path: &Path, _metadata: &Metadata) -> bool {
    information(path).is_some_and(|file| file.number_of_links() > 1)
}

pub fn system_folders() -> Vec<PathBuf> {
    Vec::from_iter(std::env::var_os("SystemRoot").map(PathBuf::from))
}

/// The file has its folder's permissions, which under a user's profile admit only that user.
pub fn create_private(path: &Path) -> io::Result<File> {
    File::create_new(path)
}

pub fn open_direct(path: &Path, options: &mut OpenOptions) -> Option<File> {
    options.custom_flags(FILE_FLAG_NO_BUFFERING).open(path).ok()
}

/// A lock here forbids every other handle its bytes, so it takes one far past any file's end.
pub fn try_lock(file: &File) -> Result<(), TryLockError> {
    // SAFETY: the handle is open for as long as `file` is borrowed.
    if unsafe { LockFile(file.as_raw_handle(), 0, 1 << 30, 1, 0) } != 0 {
        return Ok(());
    }
    let error = io::Error::last_os_error();
    let is_held = error.raw_os_error() == Some(ERROR_LOCK_VIOLATION as i32);
    Err(if is_held { TryLockError::WouldBlock } else { TryLockError::Error(error) })
}

/// Where the file cannot be sparse, as on exFAT, its space is reserved.
pub fn allocate(file: &File, bytes: u64) -> io::Result<()> {
    let make_sparse = || {
        let mut returned = 0;
        let handle = file.as_raw_handle();
        // SAFETY: the handle is open, and this request takes no buffers.
        unsafe {
            DeviceIoControl(
                handle,
                FSCTL_SET_SPARSE,
                null(),
                0,
                null_mut(),
                0,
                &mut returned,
                null_mut(),
            ) != 0
        }
    };
    if file.metadata()?.len() >= bytes || (Some(bytes) <= MAX_SPARSE_BYTES && make_sparse()) {
        return Ok(());
    }
    fs4::FileExt::allocate(file, bytes)
}

pub fn write_at(file: &File, mut offset: u64, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        let written = file.seek_write(bytes, offset)?;
        if written == 0 {
            return Err(io::ErrorKind::WriteZero.into());
        }
        bytes = &bytes[written..];
        offset += written as u64;
    }
    Ok(())
}
