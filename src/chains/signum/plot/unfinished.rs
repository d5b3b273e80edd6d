//! A plot that is being written: `NAME.unfinished` holds its data, and `NAME.progress` says how
//! much of that is on the disk. docs/signum.md gives the format, which every release must read.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};

use super::file::{PlotFile, Scratch};
use super::layout::{ALIGNED_NONCES, Plot};
use super::sample;
use crate::chains::signum::nonces::NonceBuffer;
use crate::chains::signum::{NONCE_BYTES, SCOOPS};
use crate::os::files::{has_other_hard_link, sync_folder};
use crate::reference::signum as reference;

pub const DATA_ENDING: &str = "unfinished";
pub const MARK_ENDING: &str = "progress";
const MAGIC: [u8; 8] = *b"orecart1";
/// Ends a file that signum-plotter or Engraver has not finished.
const FOREIGN_MAGIC: [u8; 4] = [0xaf, 0xfe, 0xaf, 0xfe];

pub fn data_path(plot: &Plot) -> PathBuf {
    plot.path.with_extension(DATA_ENDING)
}

pub fn mark_path(plot: &Plot) -> PathBuf {
    plot.path.with_extension(MARK_ENDING)
}

impl Plot {
    /// Whether there is a file for it, finished or not.
    pub fn is_begun(&self) -> bool {
        self.path.exists() || data_path(self).exists()
    }

    /// Whether the plot has data but no valid mark to say which command wrote it. Any may resume it.
    pub fn has_lost_mark(&self) -> bool {
        data_path(self).metadata().is_ok_and(|file| file.len() > 0) && Mark::load(self).is_none()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Mark {
    /// How many nonces, from the first, have been written to every row.
    pub done: u64,
    pub purpose: Purpose,
}

/// The command that is writing a file, and so resumes it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Purpose {
    #[default]
    Create,
    Convert,
    Repair,
}

impl Mark {
    fn encode(self, plot: &Plot) -> Vec<u8> {
        let mut bytes =
            [MAGIC, self.done.to_le_bytes(), (self.purpose as u64).to_le_bytes()].concat();
        let checksum =
            Sha256::new_with_prefix(plot.layout.to_string()).chain_update(&bytes).finalize();
        bytes.extend(&checksum[..8]);
        bytes
    }

    /// Reads a plot's mark. None if it is missing or damaged, which only means redoing that work.
    pub fn load(plot: &Plot) -> Option<Self> {
        let mut fields = [[0; 8]; 4];
        File::open(mark_path(plot)).ok()?.read_exact(fields.as_flattened_mut()).ok()?;
        let [_, done, purpose, _] = fields.map(u64::from_le_bytes);
        let purpose =
            *[Purpose::Create, Purpose::Convert, Purpose::Repair].get(purpose as usize)?;
        let mark = Self { done, purpose };
        (mark.encode(plot) == fields.as_flattened() && done <= plot.layout.count).then_some(mark)
    }

    /// Writes the mark in place and within one sector, so it works on a full disk and cannot be torn.
    pub fn store(self, plot: &Plot) -> io::Result<()> {
        let mut file =
            File::options().write(true).create(true).truncate(false).open(mark_path(plot))?;
        file.write_all(&self.encode(plot))?;
        file.sync_data()
    }

    /// Stores a file's first mark, which needs a free block, and explains the error on a full disk.
    fn store_first(self, plot: &Plot) -> Result<()> {
        match self.store(plot) {
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
                ) =>
            {
                if Self::load(plot).is_none() {
                    let _ = fs::remove_file(mark_path(plot));
                }
                let bytes = fs4::allocation_granularity(plot.folder())?;
                bail!(
                    "the disk has no room for its progress mark; free {bytes} bytes, and run this again"
                )
            }
            outcome => outcome.context("could not write its progress mark"),
        }
    }
}

/// The nonces that another plotter has finished, if it left this file, of the right size, unfinished.
pub fn foreign_progress(plot: &Plot) -> io::Result<Option<u64>> {
    let mut file = File::open(&plot.path)?;
    let mut tail = [[0; 4]; 2];
    file.seek(SeekFrom::End(-8))?;
    file.read_exact(tail.as_flattened_mut())?;
    let done = u64::from(u32::from_le_bytes(tail[0]));
    Ok((tail[1] == FOREIGN_MAGIC && done < plot.layout.count).then_some(done))
}

/// Whether a run of `plot create` was killed between naming this plot and removing its mark.
pub fn has_leftover_mark(plot: &Plot) -> bool {
    Mark::load(plot) == Some(Mark { done: plot.layout.count, purpose: Purpose::Create })
        && !data_path(plot).exists()
}

/// Removes a finished plot's mark, except a conversion's, which lets `plot convert` remove the source.
pub fn tidy(plot: &Plot) {
    if Mark::load(plot).is_some_and(|mark| mark.purpose != Purpose::Convert)
        && !data_path(plot).exists()
    {
        let _ = fs::remove_file(mark_path(plot));
    }
}

pub fn reserve(plot: &Plot) -> io::Result<()> {
    if !plot.path.exists() {
        File::options().append(true).create(true).open(data_path(plot))?;
    }
    Ok(())
}

/// Fails for a symbolic or hard link, whose other name would no longer match the rewritten data.
pub fn expect_one_name(path: &Path) -> Result<()> {
    let metadata = path.symlink_metadata()?;
    ensure!(!metadata.is_symlink(), "it is a symbolic link; name the file itself");
    ensure!(!has_other_hard_link(path, &metadata), "it has another hard link; remove that first");
    Ok(())
}

/// Turns `file`, which the caller has locked, into `plot`'s unfinished file, with nothing done.
pub fn write_over(file: &Path, plot: &Plot, purpose: Purpose) -> Result<()> {
    expect_one_name(file)?;
    let data_path = data_path(plot);
    let _earlier = data_path.exists().then(|| PlotFile::lock(&data_path)).transpose()?;
    Mark { done: 0, purpose }.store_first(plot)?;
    sync_folder(plot.folder());
    Ok(fs::rename(file, data_path)?)
}

pub struct Unfinished {
    pub plot: Plot,
    pub data: PlotFile,
    mark: Mark,
}

impl Unfinished {
    /// Begins, resumes, or takes over from another plotter.
    pub fn open(plot: &Plot, purpose: Purpose, scratch: &mut Scratch) -> Result<Self> {
        let data_path = data_path(plot);
        let (file, done) = if plot.path.exists() {
            let mut file = PlotFile::lock(&plot.path)?;
            let is_whole_size = file.plain.metadata()?.len() == plot.layout.bytes();
            let done = if is_whole_size { foreign_progress(plot)? } else { None };
            let done = done.context("it exists already")?;
            if done > 0 {
                sample::expect_name(plot.layout, &mut file)?;
            }
            let done = done / ALIGNED_NONCES * ALIGNED_NONCES;
            expect_one_name(&plot.path)?;
            Mark { done, purpose }.store_first(plot)?;
            fs::rename(&plot.path, &data_path)?;
            (file, done)
        } else {
            reserve(plot)?;
            let file = PlotFile::lock(&data_path)?;
            let size = file.plain.metadata()?.len();
            if plot.path.exists() {
                if size == 0 {
                    fs::remove_file(&data_path)?;
                }
                bail!("another run has just finished it");
            }
            (
                file,
                Mark::load(plot).filter(|_| size == plot.layout.bytes()).unwrap_or_default().done,
            )
        };
        let mut unfinished = Self { plot: plot.clone(), data: file, mark: Mark { done, purpose } };
        // Other plotters do not sync, and a mark can outlive the file that it was for.
        while unfinished.mark.done > 0 && !unfinished.has_nonce(unfinished.mark.done - 1, scratch) {
            unfinished.mark.done = unfinished.mark.done / 2 / ALIGNED_NONCES * ALIGNED_NONCES;
        }
        unfinished.mark.store_first(plot)?;
        sync_folder(plot.folder());
        unfinished.data.allocate(plot.layout.bytes()).context("could not reserve its space")?;
        Ok(unfinished)
    }

    /// The columns that are still to be written.
    pub fn rest(&self) -> Range<u64> {
        self.mark.done..self.plot.layout.count
    }

    fn has_nonce(&mut self, column: u64, scratch: &mut Scratch) -> bool {
        let layout = self.plot.layout;
        let expected = reference::nonce(layout.account, layout.start + column, layout.poc);
        for span in layout.spans(0..SCOOPS, column..column + 1) {
            // A sector that cannot be read is replaced when it is written again.
            if !self
                .data
                .read(&span, scratch)
                .is_ok_and(|stored| *stored == expected[span.rows.clone()])
            {
                return false;
            }
        }
        true
    }

    /// Writes and syncs these columns. `wrote` is called with the size of each part, in nonces.
    pub fn write(
        &mut self,
        columns: &Range<u64>,
        buffer: &NonceBuffer,
        scratch: &mut Scratch,
        wrote: impl Fn(f64) + Sync,
    ) -> io::Result<()> {
        let wrote = |bytes| wrote(bytes as f64 / NONCE_BYTES as f64);
        self.data.write_buffer(self.plot.layout, columns, buffer, scratch, wrote)?;
        self.data.plain.sync_data()
    }

    /// Records that this many columns, from the first, have been written.
    pub fn set_done(&mut self, columns: u64) -> io::Result<()> {
        self.mark.done = columns;
        self.mark.store(&self.plot)
    }

    /// Gives the file its final name, runs `before_forgetting`, and then removes the mark.
    pub fn finish(&self, before_forgetting: impl FnOnce() -> io::Result<()>) -> Result<()> {
        if self.plot.path.exists() {
            bail!("a file with its name has appeared meanwhile");
        }
        self.data.plain.sync_all()?;
        fs::rename(data_path(&self.plot), &self.plot.path)?;
        sync_folder(self.plot.folder());
        before_forgetting()?;
        Ok(fs::remove_file(mark_path(&self.plot))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chains::signum::plot::Layout;

    #[test]
    fn the_first_format_of_the_mark_is_read_and_a_damaged_one_is_not() {
        let folder = tempfile::tempdir().unwrap();
        let plot = Plot::new(folder.path(), Layout::parse("7_100_128").unwrap().unwrap());
        let stored =
            hex::decode("6f7265636172743140000000000000000000000000000000c08b162f7b5eba56")
                .unwrap();
        fs::write(mark_path(&plot), &stored).unwrap();
        assert_eq!(Mark::load(&plot), Some(Mark { done: 64, purpose: Purpose::Create }));
        for place in 0..stored.len() {
            let mut damaged = stored.clone();
            damaged[place] ^= 1;
            fs::write(mark_path(&plot), damaged).unwrap();
            assert_eq!(Mark::load(&plot), None);
        }
    }
}
