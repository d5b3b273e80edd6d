//! Reads and writes a plot's bytes, past the system's cache where the file system allows.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::thread;

use parking_lot::Mutex;

use super::layout::{LARGEST_SPAN, Layout, Span};
use crate::chains::signum::nonces::Sheet;
use crate::chains::signum::{SCOOP_BYTES, SCOOPS, Scoop};
use crate::memory::Slab;

/// Direct I/O needs addresses, offsets and lengths in whole sectors, and none is larger.
const SECTOR: usize = 4096;
/// Below this, the cache's gathering of writes is worth more than passing it by.
const SHORTEST_DIRECT_WRITE: usize = 64 << 10;
/// A direct write waits for the disk, which idles between two of them unless more are queued.
const WRITES_IN_FLIGHT: usize = 4;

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

    pub fn write(&self, offset: u64, scoops: &[Scoop]) -> io::Result<()> {
        let bytes: &[u8] = bytemuck::cast_slice(scoops);
        let is_aligned =
            (bytes.as_ptr().addr() | bytes.len() | offset as usize).is_multiple_of(SECTOR);
        let direct =
            self.direct.as_ref().filter(|_| is_aligned && bytes.len() >= SHORTEST_DIRECT_WRITE);
        match direct.map(|file| write_at(file, offset, bytes)) {
            Some(outcome) if !outcome.as_ref().is_err_and(is_refusal) => outcome,
            _ => write_at(&self.plain, offset, bytes),
        }
    }

    /// Writes the first columns of `sheet` as these of the file. `wrote` hears of each span's bytes.
    pub fn write_sheet(
        &self,
        layout: Layout,
        columns: &Range<u64>,
        sheet: &Sheet,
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
        let write_row = |span: Span| write(&span, &sheet.row(span.rows.start)[part_of(&span)]);

        let spans = layout.spans(0..SCOOPS, columns.clone());
        // Whole groups are written strictly in order, as shingled disks need.
        let is_strided = columns.end - columns.start < layout.stagger;
        if is_strided && self.direct.is_some() {
            return side_by_side(spans, write_row);
        }
        for span in spans {
            if span.rows.len() == 1 {
                write_row(span)?;
            } else {
                let gathered = &mut bytemuck::cast_slice_mut(scratch)[..span.scoops()];
                for (row, place) in span.rows.clone().zip(gathered.chunks_mut(span.width())) {
                    place.copy_from_slice(&sheet.row(row)[part_of(&span)]);
                }
                write(&span, gathered)?;
            }
        }
        Ok(())
    }
}

/// Several threads may call it at once wherever there is direct I/O.
fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::write_all_at(file, bytes, offset);
    #[cfg(not(unix))]
    {
        let mut file = file;
        file.seek(SeekFrom::Start(offset))?;
        io::Write::write_all(&mut file, bytes)
    }
}

/// Starts the spans in order, [`WRITES_IN_FLIGHT`] at a time, and no more once one has failed.
fn side_by_side(
    spans: impl Iterator<Item = Span> + Send,
    write: impl Fn(Span) -> io::Result<()> + Sync,
) -> io::Result<()> {
    let rest = Mutex::new(Ok(spans));
    let next = || rest.lock().as_mut().ok()?.next();
    let work = || {
        if let Err(error) = std::iter::from_fn(next).try_for_each(&write) {
            *rest.lock() = Err(error);
        }
    };
    thread::scope(|scope| {
        for _ in 1..WRITES_IN_FLIGHT {
            // If there is no thread for it, the others do its part.
            let _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    rest.into_inner().map(drop)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    use super::*;
    use crate::chains::signum::{NONCE_BYTES, Poc};

    fn layout(count: u64) -> Layout {
        Layout::new(1, 0, count, None, Poc::Two).unwrap()
    }

    #[test]
    fn a_sheet_wide_enough_for_direct_writes_lands_in_its_columns_only() {
        let width = SHORTEST_DIRECT_WRITE / SCOOP_BYTES;
        let (layout, columns) = (layout(width as u64 + 128), 64..64 + width as u64);
        let scoop = |row: usize, column: u64| [(row as u32) << 16 | column as u32; 16];
        let sheet = Sheet::new(width).unwrap();
        for row in 0..SCOOPS {
            let mut scoops = sheet.row_mut(row);
            columns.clone().zip(&mut *scoops).for_each(|(column, to)| *to = scoop(row, column));
        }

        let path = tempfile::NamedTempFile::new().unwrap();
        let mut file = PlotFile::open(path.path(), true).unwrap();
        let (mut scratch, written) = (Scratch::new().unwrap(), AtomicU64::new(0));
        file.allocate(layout.bytes()).unwrap();
        let wrote = |bytes| _ = written.fetch_add(bytes, Relaxed);
        file.write_sheet(layout, &columns, &sheet, &mut scratch, wrote).unwrap();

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

    #[test]
    fn one_failed_write_fails_the_whole_sheet() {
        for bad_row in [0, 1, SCOOPS / 2, SCOOPS - 1] {
            let outcome = side_by_side(layout(2).spans(0..SCOOPS, 0..1), |span| {
                if span.rows.start == bad_row {
                    Err(io::ErrorKind::StorageFull.into())
                } else {
                    Ok(())
                }
            });
            assert_eq!(outcome.unwrap_err().kind(), io::ErrorKind::StorageFull);
        }
    }
}
