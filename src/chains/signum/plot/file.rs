//! Reads and writes a plot's bytes, past the system's cache where the file system allows.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use super::layout::{LARGEST_SPAN, Layout, Span};
use crate::chains::signum::nonces::Sheet;
use crate::chains::signum::{SCOOP_BYTES, SCOOPS, Scoop};
use crate::memory::Slab;

/// Direct I/O needs addresses, offsets and lengths in whole sectors, and none is larger.
const SECTOR: usize = 4096;
/// Below this, the cache's gathering of writes is worth more than passing it by.
const SHORTEST_DIRECT_WRITE: usize = 64 << 10;

/// Room for any span, and for the sectors that its ends lie in.
pub struct Scratch(Slab<u8>);

impl Scratch {
    pub fn new() -> anyhow::Result<Self> {
        Slab::new(LARGEST_SPAN * SCOOP_BYTES + 2 * SECTOR).map(Self)
    }
}

pub struct PlotFile {
    pub plain: File,
    direct: Option<File>,
}

fn open_direct(path: &Path, options: &mut OpenOptions) -> Option<File> {
    #[cfg(target_os = "linux")]
    return std::os::unix::fs::OpenOptionsExt::custom_flags(options, libc::O_DIRECT)
        .open(path)
        .ok();
    #[cfg(not(target_os = "linux"))]
    None
}

/// How a file system that opened a file for direct I/O refuses it after all.
fn is_refusal(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported)
}

impl PlotFile {
    pub fn open(path: &Path, may_write: bool) -> io::Result<Self> {
        let mut options = File::options();
        options.read(true).write(may_write);
        Ok(Self { plain: options.open(path)?, direct: open_direct(path, &mut options) })
    }

    /// Opens it to write, and keeps other runs from doing so until it is dropped.
    pub fn lock(path: &Path) -> anyhow::Result<Self> {
        let file = Self::open(path, true)?;
        match file.plain.try_lock() {
            Err(std::fs::TryLockError::WouldBlock) => anyhow::bail!("another run is writing it"),
            // Some network file systems have no locks.
            _ => Ok(file),
        }
    }

    /// Reserves the space where the file system can, and sets the size in any case.
    pub fn allocate(&self, bytes: u64) -> io::Result<()> {
        match fs4::FileExt::allocate(&self.plain, bytes) {
            Err(error) if !is_refusal(&error) => Err(error),
            _ => self.plain.set_len(bytes),
        }
    }

    pub fn read<'a>(
        &mut self,
        span: &Span,
        Scratch(scratch): &'a mut Scratch,
    ) -> io::Result<&'a mut [Scoop]> {
        let lead = (span.offset % SECTOR as u64) as usize;
        let wanted = lead..lead + span.scoops() * SCOOP_BYTES;
        let sectors = &mut scratch[..wanted.end.next_multiple_of(SECTOR)];
        let mut read_from = |mut file: &File| {
            file.seek(SeekFrom::Start(span.offset - lead as u64))?;
            file.read_exact(sectors)
        };
        match self.direct.as_ref().map(&mut read_from) {
            Some(Err(error)) if !is_refusal(&error) => return Err(error),
            Some(Ok(())) => {}
            _ => {
                self.direct = None;
                read_from(&self.plain)?;
            }
        }
        Ok(bytemuck::cast_slice_mut(&mut scratch[wanted]))
    }

    pub fn write(&mut self, offset: u64, scoops: &[Scoop]) -> io::Result<()> {
        let bytes: &[u8] = bytemuck::cast_slice(scoops);
        let write_to = |mut file: &File| {
            file.seek(SeekFrom::Start(offset)).and_then(|_| file.write_all(bytes))
        };
        let is_aligned =
            (bytes.as_ptr().addr() | bytes.len() | offset as usize).is_multiple_of(SECTOR);
        match self
            .direct
            .as_ref()
            .filter(|_| is_aligned && bytes.len() >= SHORTEST_DIRECT_WRITE)
            .map(write_to)
        {
            Some(Err(error)) if is_refusal(&error) => self.direct = None,
            Some(outcome) => return outcome,
            None => {}
        }
        write_to(&self.plain)
    }

    /// Writes the first columns of `sheet` as these of the file. `wrote` hears of each span's bytes.
    pub fn write_sheet(
        &mut self,
        layout: Layout,
        columns: &Range<u64>,
        sheet: &Sheet,
        Scratch(scratch): &mut Scratch,
        wrote: impl Fn(u64),
    ) -> io::Result<()> {
        for span in layout.spans(0..SCOOPS, columns.clone()) {
            let first = (span.columns.start - columns.start) as usize;
            let part = first..first + span.width();
            if span.rows.len() == 1 {
                self.write(span.offset, &sheet.row(span.rows.start)[part])?;
            } else {
                let gathered = &mut bytemuck::cast_slice_mut(scratch)[..span.scoops()];
                for (row, place) in span.rows.clone().zip(gathered.chunks_mut(span.width())) {
                    place.copy_from_slice(&sheet.row(row)[part.clone()]);
                }
                self.write(span.offset, gathered)?;
            }
            wrote((span.scoops() * SCOOP_BYTES) as u64);
        }
        Ok(())
    }
}
