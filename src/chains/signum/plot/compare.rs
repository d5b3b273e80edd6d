//! Finds where a file differs from a buffer of fresh nonces, has the reference code say which of the
//! two is right, and rewrites the file.

use std::io;
use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::file::{PlotFile, Scratch};
use super::layout::Layout;
use crate::chains::signum::nonces::{Meter, PostedOrder};
use crate::chains::signum::{SCOOPS, Scoop};
use crate::reference::signum as reference;
use crate::util::parallel;

/// With more rows than this to recheck, computing the whole nonce is about as quick.
const MAX_ROWS_RECHECKED_SINGLY: usize = SCOOPS / 4;

#[derive(Clone)]
struct RowSet([u64; SCOOPS / 64]);

impl RowSet {
    const EMPTY: Self = Self([0; SCOOPS / 64]);

    fn insert(&mut self, row: usize) {
        self.0[row / 64] |= 1 << (row % 64);
    }

    fn contains(&self, row: usize) -> bool {
        self.0[row / 64] >> (row % 64) & 1 == 1
    }

    fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    fn iter(&self) -> impl Iterator<Item = usize> {
        (0..SCOOPS).filter(|&row| self.contains(row))
    }
}

/// How some columns of a file differ from an order's buffer.
pub struct Differences<'a> {
    layout: Layout,
    columns: Range<u64>,
    order: &'a PostedOrder<'a>,
    /// The rows that differ or cannot be read, by column of the buffer.
    rows: Vec<Option<Box<RowSet>>>,
    /// The rows that differ or cannot be read in any column.
    any_rows: RowSet,
    pub unreadable_scoops: u64,
    /// The file's last scoop differs only in that its last eight bytes are zero.
    pub has_zero_tail: bool,
}

/// Differences for which the reference has confirmed the buffer. Only these may be written.
pub struct Rechecked<'a>(Differences<'a>);

impl<'a> Differences<'a> {
    /// Compares these rows of the order's columns. `read` is called with each span's count of scoops.
    pub fn find(
        layout: Layout,
        file: &mut PlotFile,
        order: &'a PostedOrder<'a>,
        rows: impl IntoIterator<Item = Range<usize>>,
        scratch: &mut Scratch,
        read: impl Fn(usize),
    ) -> Self {
        let first = order.batch().first - layout.start;
        let mut found = Self {
            layout,
            columns: first..first + order.batch().count as u64,
            order,
            rows: vec![None; order.batch().count],
            any_rows: RowSet::EMPTY,
            unreadable_scoops: 0,
            has_zero_tail: false,
        };
        let columns = found.columns.clone();
        for span in rows.into_iter().flat_map(|rows| layout.spans(rows, columns.clone())) {
            // Treat unreadable data as damaged: a disk replaces a bad sector when it is written.
            let stored = file.read(&span, scratch).ok();
            let width = span.width();
            for (nth, row) in span.rows.clone().enumerate() {
                let stored = stored.as_ref().map(|stored| &stored[nth * width..][..width]);
                found.compare_row(row, span.columns.clone(), stored);
            }
            read(span.scoops());
        }
        found
    }

    fn compare_row(&mut self, row: usize, columns: Range<u64>, stored: Option<&[Scoop]>) {
        let first = (columns.start - self.columns.start) as usize;
        let expected =
            &self.order.buffer.row(row)[first..][..(columns.end - columns.start) as usize];
        if stored == Some(expected) {
            return;
        }
        self.any_rows.insert(row);
        for (place, expected) in expected.iter().enumerate() {
            if stored.is_none_or(|stored| stored[place] != *expected) {
                self.rows[first + place].get_or_insert_with(|| Box::new(RowSet::EMPTY)).insert(row);
            }
        }
        match stored.and_then(<[_]>::last).zip(expected.last()) {
            None => self.unreadable_scoops += expected.len() as u64,
            Some((stored, expected)) if row == SCOOPS - 1 && columns.end == self.layout.count => {
                self.has_zero_tail =
                    stored != expected && stored[..14] == expected[..14] && stored[14..] == [0, 0];
            }
            Some(_) => {}
        }
    }

    fn suspects(&self) -> impl Iterator<Item = (usize, &RowSet)> {
        self.rows.iter().enumerate().filter_map(|(column, rows)| Some((column, rows.as_deref()?)))
    }

    /// Each damaged column of the file, with its count of damaged scoops. A zero tail is left out.
    pub fn damage(&self) -> impl Iterator<Item = (u64, u64)> {
        let counts = self.suspects().map(|(column, rows)| {
            let column = self.columns.start + column as u64;
            let is_tail = self.has_zero_tail && column == self.layout.count - 1;
            (column, rows.count() as u64 - u64::from(is_tail))
        });
        counts.filter(|&(_, scoops)| scoops > 0)
    }

    /// Makes sure that the first few differences are the file's fault, and not a device's.
    pub fn recheck_some(&self, columns: usize, meter: &Meter) -> Result<()> {
        self.recheck(columns, meter, |column, _| self.is_whole_nonce_right(column))
    }

    /// Makes sure that every difference is the file's fault. All rows must have been compared.
    pub fn recheck_all(self, meter: &Meter) -> Result<Rechecked<'a>> {
        self.recheck(usize::MAX, meter, |column, rows| {
            self.do_rows_follow(column, rows) || self.is_whole_nonce_right(column)
        })?;
        Ok(Rechecked(self))
    }

    fn recheck(
        &self,
        columns: usize,
        meter: &Meter,
        is_right: impl Fn(usize, &RowSet) -> bool + Sync,
    ) -> Result<()> {
        let suspects = Vec::from_iter(self.suspects().take(columns));
        let threads = parallel::all_threads().min(suspects.len());
        let recheck = |(column, rows)| match is_right(column, rows) {
            true => Ok(()),
            false => Err(self.order.blame(column)),
        };
        Ok(meter.time_recheck(|| parallel::try_for_each(threads, suspects.into_iter(), recheck))?)
    }

    fn is_whole_nonce_right(&self, column: usize) -> bool {
        let batch = self.order.batch();
        let nonce = reference::nonce(batch.account, batch.first + column as u64, batch.poc);
        nonce.iter().enumerate().all(|(row, scoop)| self.order.buffer.row(row)[column] == *scoop)
    }

    /// Checks the buffer's `rows` by deriving them from the rows on which file and device agree. One
    /// agreed row is derived too, which proves the nonce's key.
    fn do_rows_follow(&self, column: usize, rows: &RowSet) -> bool {
        let batch = self.order.batch();
        let scoop_in = |row| self.order.buffer.row(row)[column];
        let follows = |row| {
            reference::follows(batch.account, batch.first + column as u64, batch.poc, row, scoop_in)
        };
        let agreed = (0..SCOOPS).find(|&row| !rows.contains(row));
        rows.count() <= MAX_ROWS_RECHECKED_SINGLY
            && agreed.into_iter().chain(rows.iter()).all(follows)
    }
}

impl<'a> Rechecked<'a> {
    pub fn differences(&self) -> &Differences<'a> {
        &self.0
    }

    /// Writes the buffer's scoops over those that differ, and reads them back.
    pub fn write_over(&self, file: &mut PlotFile, scratch: &mut Scratch) -> Result<()> {
        let Differences { layout, order, any_rows, .. } = &self.0;
        if any_rows.count() == 0 {
            return Ok(());
        }
        self.write(file, scratch).context("could not write")?;
        let rows = any_rows.iter().map(|row| row..row + 1);
        ensure!(
            Differences::find(*layout, file, order, rows, scratch, |_| ()).any_rows.count() == 0,
            "what was rewritten does not read back right, so the disk is failing"
        );
        Ok(())
    }

    fn write(&self, file: &PlotFile, scratch: &mut Scratch) -> io::Result<()> {
        let Differences { layout, columns, order, any_rows, .. } = &self.0;
        let suspects = Vec::from_iter(self.0.suspects());
        for row in any_rows.iter() {
            let wrong = suspects.iter().filter(|(_, rows)| rows.contains(row));
            let wrong = Vec::from_iter(wrong.map(|&(column, _)| columns.start + column as u64));
            let runs =
                wrong.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len() as u64);
            for span in runs.flat_map(|run| layout.spans(row..row + 1, run)) {
                let first = (span.columns.start - columns.start) as usize;
                let scoops = &order.buffer.row(row)[first..][..span.width()];
                match self.0.unreadable_scoops {
                    0 => file.write(span.offset, scoops)?,
                    _ => file.write_over_damage(span.offset, scoops, scratch)?,
                }
            }
        }
        file.plain.sync_data()
    }
}
