//! Compares a plot with nonces that are made afresh, and rewrites what differs if asked.

use std::io::Read;
use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::create::{self, Manner};
use super::layout::{Span, pieces};
use super::{Meter, Mill, Plot, PlotFile, Purpose, Scratch, disks, unfinished};
use crate::chains::signum::nonces::Sheet;
use crate::chains::signum::{NONCE_BYTES, SCOOP_BYTES, SCOOPS, Scoop, plain};

/// A sample is this many adjacent nonces, in this many rows. Each row costs a seek.
const SAMPLE_NONCES: u64 = 16;
const SAMPLE_ROWS: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Samples(u64),
    Full,
    Repair,
}

#[derive(Default)]
pub struct Findings {
    pub checked_nonces: u64,
    /// Of each of those.
    pub checked_scoops: usize,
    /// Columns, in order.
    pub damaged: Vec<Range<u64>>,
    /// The last eight bytes are zero, as some plotters leave them. That is not counted as damage.
    pub has_scar: bool,
}

impl Findings {
    pub fn damaged_count(&self) -> u64 {
        self.damaged.iter().map(|range| range.end - range.start).sum()
    }

    fn add_damage(&mut self, column: u64) {
        match self.damaged.last_mut() {
            Some(last) if last.end == column => last.end += 1,
            _ => self.damaged.push(column..column + 1),
        }
    }
}

/// `count` places below `all`: the first, the last, and one at random from each part between.
fn spread(count: u64, all: u64) -> impl Iterator<Item = u64> {
    let edge = move |part: u64| (u128::from(all) * u128::from(part) / u128::from(count)) as u64;
    (0..count).map(move |part| match part {
        _ if part == count - 1 => all - 1,
        0 => 0,
        _ => fastrand::u64(edge(part)..edge(part + 1)),
    })
}

pub fn check(mill: &Mill, plot: &Plot, depth: Depth, meter: &Meter) -> Result<Findings> {
    let (layout, mends) = (plot.layout, depth == Depth::Repair);
    let file =
        if mends { PlotFile::lock(&plot.path) } else { Ok(PlotFile::open(&plot.path, false)?) }?;
    let mut checker =
        Checker { plot, file, mends, scratch: Scratch::new()?, findings: Findings::default() };

    let (sample_width, whole) = (SAMPLE_NONCES.min(mill.widest()), 0..layout.count);
    let samples = match depth {
        Depth::Samples(count) if count.saturating_mul(SAMPLE_NONCES) < layout.count => Some(count),
        _ => None,
    };
    let width = samples.map_or(mill.best_width().min(layout.count), |_| sample_width);
    let stretches: Box<dyn Iterator<Item = Range<u64>>> = match samples {
        Some(count) => Box::new(
            spread(count, layout.count.div_ceil(width))
                .map(|nth| nth * width..whole.end.min((nth + 1) * width)),
        ),
        None => Box::new(pieces(whole.clone(), width)),
    };
    meter.expect(samples.map_or(layout.count, |count| count * width) * NONCE_BYTES);
    checker.findings.checked_scoops = samples.map_or(SCOOPS, |_| SAMPLE_ROWS);

    mill.run(
        width,
        stretches.map(|columns| Ok((layout.batch(&columns), columns))),
        meter,
        |columns, sheet| {
            let rows: Vec<_> = match samples {
                Some(_) => spread(SAMPLE_ROWS as u64, SCOOPS as u64)
                    .map(|row| row as usize..row as usize + 1)
                    .collect(),
                None => std::iter::once(0..SCOOPS).collect(),
            };
            checker.compare(&columns, rows, sheet, meter)
        },
    )?;
    if mends {
        create::tidy(plot);
        checker.file.plain.sync_all()?;
    }
    Ok(checker.findings)
}

/// Writes a plot that is too short again, or goes on with that. Each row of it has lost its end or more.
pub fn restore(mill: &Mill, plot: &Plot, meter: &Meter) -> Result<Findings> {
    let layout = plot.layout;
    if plot.path.exists() {
        let (file, mut first) = (PlotFile::lock(&plot.path)?, [0; SCOOP_BYTES]);
        let expected = plain::nonce(layout.account, layout.start, layout.poc)[0];
        let is_that_plot =
            (&file.plain).read_exact(&mut first).is_ok() && first == bytemuck::bytes_of(&expected);
        ensure!(
            is_that_plot,
            "it does not begin as that plot would, so it may be some other file, and is left alone"
        );
        disks::check_room(std::slice::from_ref(plot))?;
        unfinished::write_over(&plot.path, plot, Purpose::Repair)?;
    }
    create::write(mill, std::slice::from_ref(plot), Manner::Over(Purpose::Repair), meter, &|_| ())?;
    let damaged = std::iter::once(0..layout.count).collect();
    Ok(Findings { checked_nonces: layout.count, checked_scoops: SCOOPS, damaged, has_scar: false })
}

struct Checker<'a> {
    plot: &'a Plot,
    file: PlotFile,
    mends: bool,
    scratch: Scratch,
    findings: Findings,
}

impl Checker<'_> {
    fn compare(
        &mut self,
        columns: &Range<u64>,
        rows: Vec<Range<usize>>,
        sheet: &Sheet,
        meter: &Meter,
    ) -> Result<()> {
        let layout = self.plot.layout;
        let mut is_damaged = vec![false; (columns.end - columns.start) as usize];
        for span in rows.into_iter().flat_map(|rows| layout.spans(rows, columns.clone())) {
            let first = (span.columns.start - columns.start) as usize;
            self.compare_span(&span, sheet, first, &mut is_damaged[first..][..span.width()])?;
            meter.advance(
                (span.scoops() * SCOOP_BYTES * SCOOPS / self.findings.checked_scoops) as u64,
            );
        }
        self.findings.checked_nonces += is_damaged.len() as u64;
        let damaged = columns.clone().zip(is_damaged).filter(|&(_, is_damaged)| is_damaged);
        damaged.for_each(|(column, _)| self.findings.add_damage(column));
        Ok(())
    }

    /// `first` is the span's first column in the sheet.
    fn compare_span(
        &mut self,
        span: &Span,
        sheet: &Sheet,
        first: usize,
        is_damaged: &mut [bool],
    ) -> Result<()> {
        // What cannot be read is damaged, and a disk replaces a bad sector when it is written.
        let stored = self.file.read(span, &mut self.scratch).ok();
        let width = span.width();
        for (nth, row) in span.rows.clone().enumerate() {
            let expected = &sheet.row(row)[first..][..width];
            let stored = stored.as_ref().map(|stored| &stored[nth * width..][..width]);
            if stored == Some(expected) {
                continue;
            }
            let differs =
                |column: usize| stored.is_none_or(|stored| stored[column] != expected[column]);
            let wrong: Vec<_> = (0..width).filter(|&column| differs(column)).collect();
            let is_at_end = row == SCOOPS - 1 && span.columns.end == self.plot.layout.count;
            let has_scar = is_at_end
                && stored
                    .is_some_and(|stored| is_scarred(&stored[width - 1], &expected[width - 1]));
            self.findings.has_scar |= has_scar;
            wrong
                .iter()
                .for_each(|&column| is_damaged[column] |= !(has_scar && column == width - 1));
            for run in wrong.chunk_by(|a, b| a + 1 == *b).filter(|_| self.mends) {
                let offset = span.offset + ((nth * width + run[0]) * SCOOP_BYTES) as u64;
                self.file
                    .write(offset, &expected[run[0]..][..run.len()])
                    .context("could not write")?;
            }
        }
        Ok(())
    }
}

fn is_scarred(stored: &Scoop, expected: &Scoop) -> bool {
    stored != expected && stored[..14] == expected[..14] && stored[14..] == [0, 0]
}
