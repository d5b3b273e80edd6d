//! One disk's searcher. Its space is the round's row of each plot, one plot after the other, and
//! then one more index for the round's spot check.

use std::collections::{HashMap, HashSet};
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::disk::Disk;
use super::inventory::Holding;
use super::ledger::Ledger;
use super::lister::Lister;
use super::round::{Claim, FarmedPlot, Round};
use super::scan;
use super::waker::Waker;
use crate::chains::signum::plot::catalog::Entry;
use crate::chains::signum::plot::{MAX_SPAN, Plot, PlotFile, Scratch};
use crate::chains::signum::{NONCE_BYTES, Poc, SCOOPS, Scoop};
use crate::engine::{
    Figure, Index, LaunchLimits, LaunchResult, Lease, Preparation, ReportThreshold, Reporter,
    Searcher, Space, WorkDone,
};
use crate::simd::Simd;
use crate::util::units;

/// After this many failed reads or wrong claims, a plot is skipped for the rest of the round.
const MAX_STRIKES: u32 = 3;
/// The claims kept per account in a launch. Runners-up count only if better ones prove damaged.
const CLAIMS_PER_ACCOUNT: usize = 4;
const SPOT_CHECKS_PER_ROUND: usize = 2;

pub struct Reader {
    disk: Arc<Disk>,
    ledger: Arc<Ledger>,
    reporter: Reporter,
    simd: Simd,
    lister: Lister,
    waker: Waker,
    round_id: Option<u64>,
    /// The round's finished plots.
    listed: Vec<Entry>,
    /// The plots that are worth reading, each with its first index in the disk's space.
    plots: Vec<(u64, Arc<FarmedPlot>)>,
    nonces: u64,
    scan: Scan,
    last_scan_seconds: Option<f64>,
    /// The plot file that was read last, kept open, with its index in `plots`.
    open: Option<(usize, PlotFile)>,
    scratch: Scratch,
    row: Vec<Scoop>,
    claims: Option<Vec<Claim>>,
    /// The number of scoops that the last launch read.
    scoops_read: u64,
}

/// One pass over the disk.
struct Scan {
    began: Instant,
    unread_nonces: u64,
    first_error: Option<String>,
}

impl Scan {
    fn new() -> Self {
        Self { began: Instant::now(), unread_nonces: 0, first_error: None }
    }
}

impl Reader {
    pub fn new(
        disk: Arc<Disk>,
        ledger: Arc<Ledger>,
        simd: Simd,
        wake_period: Option<Duration>,
        reporter: &Reporter,
    ) -> Result<Self> {
        disk.reader_opened(reporter);
        Ok(Self {
            disk,
            ledger,
            reporter: reporter.clone(),
            simd,
            lister: Lister::default(),
            waker: Waker::start(wake_period)?,
            round_id: None,
            listed: Vec::new(),
            plots: Vec::new(),
            nonces: 0,
            scan: Scan::new(),
            last_scan_seconds: None,
            open: None,
            scratch: Scratch::new()?,
            row: Vec::new(),
            claims: None,
            scoops_read: 0,
        })
    }

    fn look_for_plots(&mut self, preparation: &Preparation) {
        self.open = None;
        self.listed =
            self.lister.list(&self.disk, &self.reporter, &|| preparation.begin_short_step());
        self.plots.clear();
        self.nonces = 0;
        for Entry { plot, .. } in
            self.listed.iter().filter(|entry| !self.disk.damaged.is_worthless(&entry.plot))
        {
            self.plots.push((self.nonces, FarmedPlot::new(plot.clone())));
            self.nonces += plot.layout.count;
        }
        self.waker.watch(
            self.listed.iter().map(|entry| &entry.plot).max_by_key(|plot| plot.layout.count),
        );
        self.publish();
    }

    fn publish(&self) {
        let (worthless, sound) = self
            .listed
            .iter()
            .cloned()
            .partition(|entry| self.disk.damaged.is_worthless(&entry.plot));
        let holding = Holding { sound, worthless, unreadable: self.scan.unread_nonces };
        let plots = self.listed.len();
        let bytes = holding.readable_nonces().saturating_mul(NONCE_BYTES);
        let errors = self.disk.read_errors.load(Relaxed);
        let figures = [
            Figure::new("plots", "Plots", "The finished plots on a disk.").of(plots as f64, plots),
            Figure::new(
                "plot_bytes",
                "Capacity",
                "What could be read of them in the latest round.",
            )
            .of(bytes as f64, units::bytes(bytes)),
            Figure::new("read_errors_total", "Read errors", "Reads of plots that failed.")
                .of(errors as f64, errors),
        ];
        let scan = self.last_scan_seconds.map(|seconds| {
            Figure::new("scan_seconds", "Scan", "How long the latest scan took.")
                .of(seconds, units::duration(seconds))
        });
        self.reporter.set_figures(figures.into_iter().chain(scan).collect());
        self.ledger.listed(&self.disk, holding, &self.reporter);
    }

    /// The lowest hit among some columns of a plot, and its place among them.
    fn lowest_hit(
        &mut self,
        round: &Round,
        nth: usize,
        columns: Range<u64>,
    ) -> io::Result<Option<(u64, usize)>> {
        let Plot { layout, path } = &self.plots[nth].1.plot;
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
        Ok(scan::lowest(self.simd, &round.info.signature, &self.row))
    }

    fn claim_in(&mut self, round: &Round, nth: usize, lease: Range<u64>) -> Option<Claim> {
        let (first, farmed) = self.plots[nth].clone();
        let layout = farmed.plot.layout;
        let columns = lease.start.saturating_sub(first)..layout.count.min(lease.end - first);
        let count = columns.end - columns.start;
        if farmed.strikes.load(Relaxed) < MAX_STRIKES {
            match self.lowest_hit(round, nth, columns.clone()) {
                Ok(lowest) => {
                    self.scoops_read += count;
                    let (hit, place) =
                        lowest.filter(|&(hit, _)| round.wants(layout.account, hit))?;
                    let column = columns.start + place as u64;
                    return Some(Claim {
                        hit,
                        index: (first + column).into(),
                        nonce: layout.start + column,
                        farmed,
                    });
                }
                Err(error) => {
                    farmed.strikes.fetch_add(1, Relaxed);
                    self.read_failed(&farmed.plot, &error);
                }
            }
        }
        self.scan.unread_nonces += count;
        None
    }

    fn read_failed(&mut self, plot: &Plot, error: &io::Error) {
        self.open = None;
        self.disk.read_errors.fetch_add(1, Relaxed);
        let fault =
            self.scan.first_error.get_or_insert_with(|| format!("could not read {plot}: {error}"));
        self.disk.set_fault("read", Some(fault.clone()));
    }

    fn claims_in(&mut self, round: &Round, indexes: Range<u64>) -> Vec<Claim> {
        let first = self.plots.partition_point(|&(first, _)| first <= indexes.start) - 1;
        let end = self.plots.partition_point(|&(first, _)| first < indexes.end);
        let mut claims = Vec::from_iter(
            (first..end).filter_map(|nth| self.claim_in(round, nth, indexes.clone())),
        );
        claims.sort_unstable();
        let mut counts = HashMap::new();
        claims.retain(|claim| {
            let count = counts.entry(claim.account()).or_insert(0);
            *count += 1;
            *count <= CLAIMS_PER_ACCOUNT
        });
        claims
    }

    fn end_scan(&mut self, round: &Round) {
        self.open = None;
        let seconds = self.scan.began.elapsed().as_secs_f64();
        self.last_scan_seconds = Some(seconds);
        self.disk.finished_round();
        self.ledger.scanned(round, &self.disk, seconds, &self.reporter);
        let gib = (self.nonces - self.scan.unread_nonces) as f64 * NONCE_BYTES as f64
            / f64::from(1 << 30);
        self.reporter.device_note(&format!(
            "scanned {gib:.3} GiB in {seconds:.2} s; plots: {}",
            self.plots.len()
        ));
    }

    /// Rechecks known damage, the nonces whose claims were wrong, and a few random scoops.
    fn spot_check(&mut self, round: &Round) {
        self.disk.damaged.recheck(&mut self.scratch);

        let rows_of_round = [round.scoop, SCOOPS - 1 - round.scoop];
        let wrong = self.plots.iter().filter_map(|(_, farmed)| {
            Some((farmed.clone(), *farmed.wrong_column.get()?, rows_of_round.to_vec()))
        });
        let at_random = (0..SPOT_CHECKS_PER_ROUND).filter(|_| self.nonces > 0).map(|_| {
            let index = fastrand::u64(..self.nonces);
            let (first, farmed) =
                &self.plots[self.plots.partition_point(|&(first, _)| first <= index) - 1];
            (farmed.clone(), index - first, vec![fastrand::usize(..SCOOPS)])
        });
        for (farmed, column, rows) in
            Vec::from_iter(wrong.take(SPOT_CHECKS_PER_ROUND).chain(at_random))
        {
            if let Err(error) =
                self.disk.damaged.check(&farmed.plot, column, &rows, &mut self.scratch)
            {
                self.read_failed(&farmed.plot, &error);
            }
        }
        let listed = HashSet::<_>::from_iter(self.listed.iter().map(|entry| &entry.plot.path));
        self.disk.set_fault("data", self.disk.damaged.fault(|plot| listed.contains(&plot.path)));
    }
}

impl Searcher<Round> for Reader {
    fn limits(&self) -> LaunchLimits {
        LaunchLimits { depth: 1, granule: 1024, largest: MAX_SPAN as u64 }
    }

    fn prepare(&mut self, round: &Round, preparation: &Preparation) -> Result<()> {
        if self.round_id.replace(round.id) != Some(round.id) {
            self.disk.clone().call(|| self.look_for_plots(preparation));
        }
        Ok(())
    }

    fn self_test(&mut self) -> Option<Result<()>> {
        Some(scan::self_test(self.simd))
    }

    fn own_space(&self) -> Option<Space> {
        let nonces = Index::from(self.nonces);
        Some(Space { indexes: 0..nonces + 1, row: nonces.max(1) })
    }

    /// Always true, so that one bad file cannot disable its disk. `MAX_STRIKES` limits the file.
    fn was_wrong(&mut self) -> bool {
        true
    }

    fn launch(&mut self, round: &Round, lease: Lease, _threshold: ReportThreshold) -> Result<()> {
        let indexes = lease.start as u64..lease.end() as u64;
        if indexes.start == 0 {
            self.scan = Scan::new();
        }
        self.scoops_read = 0;
        let disk = self.disk.clone();
        if indexes.start < self.nonces {
            self.claims = Some(disk.call(|| self.claims_in(round, indexes)));
        } else {
            self.claims = Some(Vec::new());
            self.end_scan(round);
            disk.call(|| self.spot_check(round));
            disk.set_fault("read", self.scan.first_error.clone());
            self.publish();
        }
        Ok(())
    }

    fn collect(&mut self) -> Result<LaunchResult<Claim>> {
        self.claims.take().map(LaunchResult::Complete).context("no read is in flight")
    }

    fn work_done(&self) -> Option<WorkDone> {
        Some(WorkDone { amount: self.scoops_read as f64, ..WorkDone::default() })
    }
}
