//! One disk's searcher. Its space is the round's row of each plot, one plot after the other.

use std::collections::{HashMap, HashSet};
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::round::{Claim, Field, MiningInfo, Round};
use super::{Capacity, scan};
use crate::chains::signum::plot::catalog::Catalog;
use crate::chains::signum::plot::{LARGEST_SPAN, Plot, PlotFile, Scratch};
use crate::chains::signum::{NONCE_BYTES, Poc, SCOOPS, Scoop};
use crate::engine::{Bar, Harvest, Index, Lease, Preparation, Reporter, Searcher, Shape, Space};
use crate::simd::Simd;

/// After this many, a plot is left for the rest of the round.
const MOST_STRIKES: u32 = 3;
/// The runners-up come from other files, and count only if the better ones are damaged.
const CLAIMS_PER_ACCOUNT: usize = 4;
const MOST_WARNINGS: usize = 20;

#[derive(Clone)]
pub struct Disk {
    pub number: usize,
    pub folders: Vec<PathBuf>,
    pub simd: Simd,
    pub wake_period: Option<Duration>,
    pub capacity: Capacity,
    pub reporter: Reporter,
}

impl Disk {
    pub fn label(&self) -> String {
        format!("disk{}", self.number)
    }
}

pub struct Reader {
    disk: Disk,
    catalog: Catalog,
    /// Those of the last look, which are not repeated.
    warnings: HashSet<String>,
    round: Option<MiningInfo>,
    /// Each with its first index.
    fields: Vec<(u64, Arc<Field>)>,
    nonces: u64,
    unreadable: u64,
    began: Instant,
    /// The file that the last read ended in.
    open: Option<(usize, PlotFile)>,
    scratch: Scratch,
    row: Vec<Scoop>,
    claims: Option<Vec<Claim>>,
    /// What is read to keep the disk awake.
    alarm: Arc<Mutex<Option<Plot>>>,
}

impl Reader {
    pub fn new(disk: Disk) -> Result<Self> {
        let alarm = Arc::default();
        if let Some(period) = disk.wake_period {
            let (plot, scratch) = (Arc::downgrade(&alarm), Scratch::new()?);
            std::thread::Builder::new()
                .name("wake".into())
                .spawn(move || keep_awake(&plot, period, scratch))?;
        }
        Ok(Self {
            disk,
            catalog: Catalog::default(),
            warnings: HashSet::new(),
            round: None,
            fields: Vec::new(),
            nonces: 0,
            unreadable: 0,
            began: Instant::now(),
            open: None,
            scratch: Scratch::new()?,
            row: Vec::new(),
            claims: None,
            alarm,
        })
    }

    fn look_for_plots(&mut self) {
        let listing = self.catalog.refresh(&self.disk.folders);
        let faults = listing.entries.iter().filter_map(|entry| entry.fault());
        let warnings: HashSet<_> = faults.chain(listing.warnings.iter().cloned()).collect();
        warnings
            .difference(&self.warnings)
            .take(MOST_WARNINGS)
            .for_each(|text| self.disk.reporter.warn(text));
        self.warnings = warnings;

        (self.fields, self.nonces, self.unreadable, self.open) = (Vec::new(), 0, 0, None);
        for plot in listing.finished() {
            self.fields.push((
                self.nonces,
                Arc::new(Field { plot: plot.clone(), strikes: AtomicU32::new(0) }),
            ));
            self.nonces += plot.layout.count;
        }
        self.publish_capacity();
        *self.alarm.lock() = listing.finished().max_by_key(|plot| plot.layout.count).cloned();
    }

    fn publish_capacity(&self) {
        let (Disk { number, capacity, reporter, .. }, readable) =
            (&self.disk, self.nonces.saturating_sub(self.unreadable));
        capacity.set(*number, readable);
        reporter.set_facts(
            *number,
            &[
                ("plots", self.fields.len() as f64),
                ("plot_bytes", readable as f64 * NONCE_BYTES as f64),
            ],
        );
    }

    /// The lowest hit among some columns of a plot, and its place among them.
    fn scan(
        &mut self,
        round: &Round,
        nth: usize,
        columns: Range<u64>,
    ) -> io::Result<Option<(u64, usize)>> {
        let Plot { layout, path } = &self.fields[nth].1.plot;
        self.open.take_if(|(open, _)| *open != nth);
        let (_, file) = match &mut self.open {
            Some(open) => open,
            closed => closed.insert((nth, PlotFile::open(path, false)?)),
        };
        let spans = |row: usize| layout.spans(row..row + 1, columns.clone());
        self.row.clear();
        for span in spans(round.scoop) {
            self.row.extend_from_slice(file.read(&span, &mut self.scratch)?);
        }
        if layout.poc == Poc::One {
            for span in spans(SCOOPS - 1 - round.scoop) {
                let scoops = self.row[(span.columns.start - columns.start) as usize..].iter_mut();
                scoops
                    .zip(file.read(&span, &mut self.scratch)?)
                    .for_each(|(scoop, other)| scoop[8..].copy_from_slice(&other[8..]));
            }
        }
        Ok(scan::lowest(self.disk.simd, &round.info.signature, &self.row))
    }

    fn claim_in(&mut self, round: &Round, nth: usize, lease: Range<u64>) -> Option<Claim> {
        let (first, field) = self.fields[nth].clone();
        let layout = field.plot.layout;
        let columns = lease.start.saturating_sub(first)..layout.count.min(lease.end - first);
        let is_given_up = field.strikes.load(Ordering::Relaxed) >= MOST_STRIKES;
        let outcome = if is_given_up { None } else { Some(self.scan(round, nth, columns.clone())) };
        if let Some(Ok(lowest)) = outcome {
            let (hit, place) = lowest.filter(|&(hit, _)| round.wants(layout.account, hit))?;
            let column = columns.start + place as u64;
            return Some(Claim {
                hit,
                index: (first + column).into(),
                nonce: layout.start + column,
                field,
            });
        }
        if let Some(Err(error)) = outcome
            && field.strikes.fetch_add(1, Ordering::Relaxed) == 0
        {
            self.disk.reporter.warn(format!("could not read {}: {error}", field.plot));
        }
        (self.open, self.unreadable) = (None, self.unreadable + (columns.end - columns.start));
        self.publish_capacity();
        None
    }
}

/// Reads somewhere at random now and then, since a disk that has spun down takes seconds to answer.
fn keep_awake(alarm: &Weak<Mutex<Option<Plot>>>, period: Duration, mut scratch: Scratch) {
    while let Some(plot) = alarm.upgrade().map(|plot| plot.lock().clone()) {
        if let Some(Plot { layout, path }) = plot
            && let Ok(mut file) = PlotFile::open(&path, false)
        {
            let (row, column) = (fastrand::usize(..SCOOPS), fastrand::u64(..layout.count));
            layout
                .spans(row..row + 1, column..column + 1)
                .for_each(|span| drop(file.read(&span, &mut scratch)));
        }
        std::thread::sleep(period);
    }
}

impl Searcher<Round> for Reader {
    fn shape(&self) -> Shape {
        Shape { depth: 1, granule: 1024, largest: LARGEST_SPAN as u64 }
    }

    fn prepare(&mut self, round: &Round, _preparation: &Preparation) -> Result<()> {
        if self.round.replace(round.info) != Some(round.info) {
            self.look_for_plots();
        }
        Ok(())
    }

    fn self_test(&mut self) -> Option<Result<()>> {
        Some(scan::self_test(self.disk.simd))
    }

    fn own_space(&self) -> Option<Space> {
        Some(Space { indexes: 0..self.nonces.into(), row: Index::MAX })
    }

    /// One bad file must not take its disk out of use. It has its strikes.
    fn was_wrong(&mut self) -> bool {
        true
    }

    fn launch(&mut self, round: &Round, lease: Lease, _bar: Bar) -> Result<()> {
        let indexes = lease.start as u64..lease.end() as u64;
        if indexes.start == 0 {
            (self.began, self.unreadable) = (Instant::now(), 0);
        }
        let first = self.fields.partition_point(|&(first, _)| first <= indexes.start) - 1;
        let end = self.fields.partition_point(|&(first, _)| first < indexes.end);
        let mut claims: Vec<_> =
            (first..end).filter_map(|nth| self.claim_in(round, nth, indexes.clone())).collect();
        claims.sort_unstable();
        let mut counts = HashMap::new();
        claims.retain(|claim| {
            *counts.entry(claim.account()).and_modify(|count| *count += 1).or_insert(1)
                <= CLAIMS_PER_ACCOUNT
        });
        self.claims = Some(claims);

        if indexes.end == self.nonces {
            self.open = None;
            let gib = self.nonces.saturating_sub(self.unreadable) as f64 * NONCE_BYTES as f64
                / f64::from(1 << 30);
            let (label, seconds, plots) =
                (self.disk.label(), self.began.elapsed().as_secs_f64(), self.fields.len());
            self.disk.reporter.set_facts(self.disk.number, &[("scan_seconds", seconds)]);
            self.disk
                .reporter
                .note(format!("{label}: scanned {gib:.3} GiB in {seconds:.2} s; plots: {plots}"));
        }
        Ok(())
    }

    fn collect(&mut self) -> Result<Harvest<Claim>> {
        self.claims.take().map(Harvest::Complete).context("no read is in flight")
    }
}
