//! Reads and writes a plot's bytes, past the system's cache where the file system allows.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use super::layout::{Layout, MAX_SPAN, Span};
use crate::chains::signum::nonces::NonceBuffer;
use crate::chains::signum::{SCOOP_BYTES, SCOOPS, Scoop};
use crate::os::files::{allocate, open_direct, try_lock, write_at};
use crate::os::memory::Slab;
use crate::util::parallel;

/// The alignment for direct I/O, which needs whole sectors. No disk's sector is larger.
const SECTOR: usize = 4096;
/// Smaller writes go through the page cache, which gains more by merging them.
const MIN_DIRECT_WRITE: usize = 64 << 10;
/// A direct write waits for the disk, which idles between two of them unless more are queued.
const WRITES_IN_FLIGHT: usize = 4;

/// Room for any span, and for the sectors that its ends lie in.
pub struct Scratch(Slab<u8>);

impl Scratch {
    pub fn new() -> anyhow::Result<Self> {
        Slab::new(MAX_SPAN * SCOOP_BYTES + 2 * SECTOR).map(Self)
    }
}

pub struct PlotFile {
    pub plain: File,
    direct: Option<File>,
}

/// Whether an error means that the file system does not support the operation, such as direct I/O.
fn is_refusal(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported)
}

impl PlotFile {
    pub fn open(path: &Path, may_write: bool) -> io::Result<Self> {
        let mut options = File::options();
        options.read(true).write(may_write);
        Ok(Self { plain: options.open(path)?, direct: open_direct(path, &mut options) })
    }

    /// Opens a plot for writing, and locks other runs out until it is dropped.
    pub fn lock(path: &Path) -> anyhow::Result<Self> {
        let file = Self::open(path, true)?;
        match try_lock(&file.plain) {
            Err(std::fs::TryLockError::WouldBlock) => anyhow::bail!("another run is writing it"),
            // Some network file systems have no locks.
            _ => Ok(file),
        }
    }

    /// Prepares the space where the file system can, and sets the size in any case.
    pub fn allocate(&self, bytes: u64) -> io::Result<()> {
        match allocate(&self.plain, bytes) {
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

    pub fn write(&self, offset: u64, scoops: &[Scoop]) -> io::Result<()> {
        let bytes: &[u8] = bytemuck::cast_slice(scoops);
        let is_aligned =
            (bytes.as_ptr().addr() | bytes.len() | offset as usize).is_multiple_of(SECTOR);
        let direct = self.direct.as_ref().filter(|_| is_aligned && bytes.len() >= MIN_DIRECT_WRITE);
        match direct.map(|file| write_at(file, offset, bytes)) {
            Some(outcome) if !outcome.as_ref().is_err_and(is_refusal) => outcome,
            _ => write_at(&self.plain, offset, bytes),
        }
    }

    /// Like [`Self::write`], over bad sectors. Those can only be written whole, so an unreadable
    /// sector at either end is zeroed first. Its other scoops were lost already, and are repaired
    /// later.
    pub fn write_over_damage(
        &self,
        offset: u64,
        scoops: &[Scoop],
        Scratch(scratch): &mut Scratch,
    ) -> io::Result<()> {
        let mut file = self.direct.as_ref().unwrap_or(&self.plain);
        for edge in [offset, offset + size_of_val(scoops) as u64] {
            let start = edge - edge % SECTOR as u64;
            let sector = &mut scratch[..SECTOR];
            file.seek(SeekFrom::Start(start))?;
            if start < edge && file.read_exact(sector).is_err_and(|error| !is_refusal(&error)) {
                sector.fill(0);
                write_at(file, start, sector)?;
            }
        }
        self.write(offset, scoops)
    }

    /// Writes `buffer`'s first columns to the file's `columns`. `wrote` is called with each span's bytes.
    pub fn write_buffer(
        &self,
        layout: Layout,
        columns: &Range<u64>,
        buffer: &NonceBuffer,
        Scratch(scratch): &mut Scratch,
        wrote: impl Fn(u64) + Sync,
    ) -> io::Result<()> {
        let part_of = |span: &Span| {
            let first = (span.columns.start - columns.start) as usize;
            first..first + span.width()
        };
        let write = |span: &Span, scoops: &[Scoop]| {
            self.write(span.offset, scoops).inspect(|()| wrote(size_of_val(scoops) as u64))
        };
        let write_row = |span: Span| write(&span, &buffer.row(span.rows.start)[part_of(&span)]);

        let spans = layout.spans(0..SCOOPS, columns.clone());
        // Whole groups are written strictly in order, as shingled disks need.
        let is_strided = columns.end - columns.start < layout.stagger;
        if is_strided && self.direct.is_some() {
            return parallel::try_for_each(WRITES_IN_FLIGHT, spans, write_row);
        }
        for span in spans {
            if span.rows.len() == 1 {
                write_row(span)?;
            } else {
                let gathered = &mut bytemuck::cast_slice_mut(scratch)[..span.scoops()];
                for (row, place) in span.rows.clone().zip(gathered.chunks_mut(span.width())) {
                    place.copy_from_slice(&buffer.row(row)[part_of(&span)]);
                }
                write(&span, gathered)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU64;
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;
    use crate::chains::signum::{NONCE_BYTES, Poc};

    fn layout(count: u64) -> Layout {
        Layout::new(1, 0, count, None, Poc::Two).unwrap()
    }

    #[test]
    fn a_buffer_wide_enough_for_direct_writes_lands_in_its_columns_only() {
        let width = MIN_DIRECT_WRITE / SCOOP_BYTES;
        let layout = layout(width as u64 + 128);
        let columns = 64..64 + width as u64;
        let scoop = |row: usize, column: u64| [(row as u32) << 16 | column as u32; 16];
        let buffer = NonceBuffer::new(width).unwrap();
        for row in 0..SCOOPS {
            let mut scoops = buffer.row_mut(row);
            columns.clone().zip(&mut *scoops).for_each(|(column, to)| *to = scoop(row, column));
        }

        let path = tempfile::NamedTempFile::new().unwrap();
        let mut file = PlotFile::open(path.path(), true).unwrap();
        let mut scratch = Scratch::new().unwrap();
        let written = AtomicU64::new(0);
        file.allocate(layout.bytes()).unwrap();
        let wrote = |bytes| _ = written.fetch_add(bytes, Relaxed);
        file.write_buffer(layout, &columns, &buffer, &mut scratch, wrote).unwrap();

        assert_eq!(written.into_inner(), width as u64 * NONCE_BYTES);
        for span in layout.spans(0..SCOOPS, 0..layout.count) {
            let stored = file.read(&span, &mut scratch).unwrap();
            for (row, stored) in span.rows.clone().zip(stored.chunks(span.width())) {
                let expected =
                    |column| if columns.contains(&column) { scoop(row, column) } else { [0; 16] };
                assert!(stored.iter().copied().eq((0..layout.count).map(expected)), "row {row}");
            }
        }
    }
}
