//! The whole engine, on a toy puzzle and devices that misbehave on request.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::engine::in_flight::InFlight;
use crate::engine::pacer::Pacer;
use crate::engine::rest::Rest;
use crate::engine::watchdog::HangAction;
use crate::engine::worker::{Step, Worker};
use crate::engine::*;

const PACE: Pace = Pace {
    launch_time: Duration::from_millis(1),
    fixed_size: None,
    check_budget: 0.01,
    is_gpu: false,
};

/// Multiples of `every` win.
struct Multiples {
    indexes: std::ops::Range<Index>,
    every: u32,
}

impl Job for Multiples {
    type Proof = Index;

    fn space(&self) -> Space {
        Space { indexes: self.indexes.clone(), row: 1000 }
    }

    fn index_of(proof: &Index) -> Index {
        *proof
    }

    /// Understates the odds, so that only overflow can make launches small enough.
    fn threshold(&self, _odds: f64) -> ReportThreshold {
        ReportThreshold { value: self.every, odds: 1e-9 }
    }

    fn check(&self, proof: &Index, _threshold: ReportThreshold) -> Result<Score, String> {
        let mut hash = [0; 32];
        hash[..16].copy_from_slice(&proof.to_be_bytes());
        let score =
            Score { wins: true, difficulty: *proof as f64, hash, block: None, ..Score::default() };
        proof.is_multiple_of(self.every.into()).then_some(score).ok_or("not a multiple".into())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    /// Adds a wrong result, a repeat and one from outside the lease to every launch.
    Lies,
    /// Fails with launches in flight.
    Dies,
    /// The same, but is sound once it has been opened again.
    DiesOnce,
    /// Never answers, with launches in flight. It then fails to open once, and is sound after that.
    HangsOnce,
    /// Has a space of its own.
    Disk,
    /// Prepares jobs of multiples of 13 until it is cancelled.
    SlowToPrepare,
    /// Has no room for jobs of multiples of 13.
    Small,
}

static HAS_HUNG: AtomicBool = AtomicBool::new(false);

struct Card {
    fault: Fault,
    launches: usize,
    in_flight: VecDeque<Vec<Index>>,
}

impl Searcher<Multiples> for Card {
    fn limits(&self) -> LaunchLimits {
        LaunchLimits { depth: 2, granule: 64, largest: 500 }
    }

    fn prepare(&mut self, job: &Multiples, preparation: &Preparation) -> Result<()> {
        while self.fault == Fault::SlowToPrepare && job.every == 13 && !(preparation.is_cancelled)()
        {
            std::thread::yield_now();
        }
        ensure!(self.fault != Fault::Small || job.every != 13, TooLarge("no room".into()));
        Ok(())
    }

    fn own_space(&self) -> Option<Space> {
        (self.fault == Fault::Disk).then_some(Space { indexes: 0..1000, row: 1000 })
    }

    fn launch(&mut self, _job: &Multiples, lease: Lease, threshold: ReportThreshold) -> Result<()> {
        let every = Index::from(threshold.value);
        let mut found: Vec<_> = (lease.start..lease.end()).filter(|i| i % every == 0).collect();
        self.launches += 1;
        if self.fault == Fault::Lies && self.launches > 1 && !found.is_empty() {
            found.extend([found[0], found[0] + 1, lease.end() * every]);
        }
        self.in_flight.push_back(found);
        Ok(())
    }

    fn collect(&mut self) -> Result<LaunchResult<Index>> {
        ensure!(self.fault != Fault::Dies || self.launches < 6, "fell off the bus");
        if self.fault == Fault::HangsOnce && self.launches >= 6 {
            HAS_HUNG.store(true, Relaxed);
            std::thread::sleep(Duration::MAX);
        }
        let found = self.in_flight.pop_front().unwrap();
        Ok(if found.len() > 20 { LaunchResult::Overflowed } else { LaunchResult::Complete(found) })
    }
}

fn opener(fault: Fault) -> Arc<crate::engine::rig::Open<Multiples>> {
    let openings = AtomicUsize::new(0);
    Arc::new(move |_| {
        let fault = match (fault, openings.fetch_add(1, Relaxed)) {
            (Fault::DiesOnce, 0) => Fault::Dies,
            (Fault::HangsOnce, 1) => anyhow::bail!("it is still being reset"),
            (Fault::HangsOnce, 2..) => Fault::None,
            _ => fault,
        };
        let card = Card { fault, launches: 0, in_flight: VecDeque::new() };
        let answer = KnownAnswer { job: Multiples { indexes: 5..10, every: 7 }, winner: 7 };
        Tested::new(Box::new(card), String::new(), vec![answer])
    })
}

fn start(faults: &[Fault]) -> (Rig<Multiples>, Reporter) {
    let device = |&fault: &Fault| Device {
        info: DeviceInfo::new("card", "toy"),
        pace: PACE,
        open: opener(fault),
    };
    let reporter = Reporter::new(drop);
    (Rig::start(faults.iter().map(device).collect(), &reporter).unwrap(), reporter)
}

async fn search(handle: &mut SourceHandle<Multiples>, job: Multiples, goal: Goal) -> Vec<Index> {
    handle.post(Arc::new(job), goal);
    winners(handle).await
}

async fn winners(handle: &mut SourceHandle<Multiples>) -> Vec<Index> {
    let mut winners = Vec::new();
    while let Finding::Winner(winner) = handle.next().await {
        winners.push(*winner.proof());
        handle.settle(&winner, Verdict::Accepted);
    }
    winners.sort_unstable();
    winners
}

fn multiples(every: u32, end: Index) -> (Multiples, Vec<Index>) {
    (Multiples { indexes: 0..end, every }, (0..end).step_by(every as usize).collect())
}

#[tokio::test]
async fn devices_together_deliver_every_winner_once_even_when_buffers_overflow() {
    for every in [1, 3, 97] {
        let (rig, reporter) = start(&[Fault::None; 3]);
        let (job, expected) = multiples(every, 20_000);
        assert_eq!(
            search(&mut rig.source_handle(0, &Quota::unlimited()), job, Goal::Every).await,
            expected
        );
        let snapshot = reporter.snapshot();
        let checked: u64 = snapshot.devices.iter().map(|device| device.checked).sum();
        assert_eq!((checked, snapshot.counts.hardware_errors), (expected.len() as u64, 0));
    }
}

#[tokio::test]
async fn wrong_results_count_against_their_device_and_go_no_further() {
    let (rig, reporter) = start(&[Fault::Lies]);
    let (job, expected) = multiples(97, 5000);
    assert_eq!(
        search(&mut rig.source_handle(0, &Quota::unlimited()), job, Goal::Every).await,
        expected
    );
    assert!(reporter.snapshot().devices[0].counts.hardware_errors >= 3);
}

#[tokio::test]
async fn the_leases_of_a_failed_device_are_searched_by_the_others() {
    let (rig, reporter) = start(&[Fault::Dies, Fault::None]);
    let mut handle = rig.source_handle(0, &Quota::unlimited());
    for round in 0.. {
        let indexes = round * 97_000..(round + 1) * 97_000;
        let expected: Vec<_> = indexes.clone().step_by(97).collect();
        assert_eq!(
            search(&mut handle, Multiples { indexes, every: 97 }, Goal::Every).await,
            expected
        );
        if reporter.snapshot().devices[0].state == DeviceState::Failed {
            break;
        }
    }
}

#[tokio::test]
async fn a_rig_whose_devices_have_all_failed_says_so() {
    let (rig, _) = start(&[Fault::Dies]);
    let handle = rig.source_handle(0, &Quota::unlimited());
    handle.post(Arc::new(multiples(97, 5000).0), Goal::Every);
    assert_eq!(rig.watch(Watchdog::PATIENT).await, DeviceFailure::NoDeviceLeft);
}

#[tokio::test]
async fn the_lowest_winner_ends_an_endless_search() {
    let (rig, _) = start(&[Fault::None; 3]);
    let job = Multiples { indexes: 1..1 << 100, every: 5003 };
    assert_eq!(
        search(&mut rig.source_handle(0, &Quota::unlimited()), job, Goal::Lowest).await[0],
        5003
    );
}

#[tokio::test]
async fn a_new_job_cancels_slow_preparation() {
    let (rig, _) = start(&[Fault::SlowToPrepare]);
    let mut handle = rig.source_handle(0, &Quota::unlimited());
    rig.opened().await;
    handle.post(Arc::new(multiples(13, 5000).0), Goal::Every);
    tokio::time::sleep(Duration::from_millis(20)).await;
    let (job, expected) = multiples(97, 5000);
    assert_eq!(search(&mut handle, job, Goal::Every).await, expected);
}

#[tokio::test]
async fn a_job_that_is_too_large_stops_only_a_device_that_has_never_worked() {
    let (rig, _) = start(&[Fault::Small]);
    let mut handle = rig.source_handle(0, &Quota::unlimited());
    assert_eq!(search(&mut handle, multiples(97, 200).0, Goal::Every).await, [0, 97, 194]);
    handle.post(Arc::new(multiples(13, 5000).0), Goal::Every);
    tokio::time::sleep(Duration::from_millis(20)).await;
    assert_eq!(search(&mut handle, multiples(97, 300).0, Goal::Every).await, [291]);

    let (rig, _) = start(&[Fault::Small]);
    let handle = rig.source_handle(0, &Quota::unlimited());
    handle.post(Arc::new(multiples(13, 5000).0), Goal::Every);
    assert_eq!(rig.watch(Watchdog::PATIENT).await, DeviceFailure::NoDeviceLeft);
}

#[tokio::test]
async fn a_repeated_job_yields_no_winner_twice() {
    let (rig, _) = start(&[Fault::None]);
    let mut handle = rig.source_handle(0, &Quota::unlimited());
    assert_eq!(search(&mut handle, multiples(97, 200).0, Goal::Every).await, [0, 97, 194]);
    assert_eq!(search(&mut handle, multiples(97, 300).0, Goal::Every).await, [291]);
}

#[tokio::test]
async fn a_quota_lets_out_no_more_winners_than_it_needs() {
    let (rig, _) = start(&[Fault::None]);
    let quota = Quota::new(Some(1), None);
    let mut handle = rig.source_handle(0, &quota);
    handle.post(Arc::new(multiples(3, 30).0), Goal::Every);
    for verdict in [Verdict::Rejected("no".into()), Verdict::Accepted] {
        let Finding::Winner(winner) = handle.next().await else { panic!("spent too soon") };
        assert!(tokio::time::timeout(Duration::from_millis(20), handle.next()).await.is_err());
        handle.settle(&winner, verdict);
    }
    quota.met().await;
}

#[test]
fn a_searcher_that_misses_the_known_answer_is_refused() {
    let blind = Inline::new(1, |_: &Multiples, _, _| Vec::new());
    let answer = KnownAnswer { job: Multiples { indexes: 5..10, every: 7 }, winner: 7 };
    let error = Tested::new(Box::new(blind), String::new(), vec![answer]).err().unwrap();
    assert_eq!(error.to_string(), "self-test failed: the known answer was not found");
}

#[tokio::test]
async fn a_restarted_device_finishes_the_job_that_it_failed_in() {
    let (rig, reporter) = start(&[Fault::DiesOnce]);
    let watchdog = Watchdog { hang_timeout: Duration::from_secs(600), action: HangAction::Restart };
    let (job, expected) = multiples(97, 97_000);
    let mut handle = rig.source_handle(0, &Quota::unlimited());
    tokio::select! {
        trouble = rig.watch(watchdog) => panic!("{trouble:?}"),
        winners = search(&mut handle, job, Goal::Every) => assert_eq!(winners, expected),
    }
    let device = &reporter.snapshot().devices[0];
    assert_eq!((device.state, device.restarts), (DeviceState::Ready, 1));
}

#[tokio::test]
async fn a_paused_rig_finds_nothing_and_loses_nothing() {
    let (rig, _) = start(&[Fault::None]);
    rig.opened().await;
    rig.set_paused(true);
    let (job, expected) = multiples(97, 5000);
    let mut handle = rig.source_handle(0, &Quota::unlimited());
    let mut searching = std::pin::pin!(search(&mut handle, job, Goal::Every));
    assert!(tokio::time::timeout(Duration::from_millis(100), &mut searching).await.is_err());
    rig.set_paused(false);
    assert_eq!(searching.await, expected);
}

#[tokio::test]
async fn a_hung_device_gives_up_its_leases_and_is_restarted_until_it_opens() {
    let (rig, reporter) = start(&[Fault::HangsOnce]);
    let watchdog = |hang_timeout| Watchdog { hang_timeout, action: HangAction::Restart };
    let (job, expected) = multiples(97, 97_000);
    let mut handle = rig.source_handle(0, &Quota::unlimited());
    handle.post(Arc::new(job), Goal::Every);
    while !HAS_HUNG.load(Relaxed) {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    tokio::select! {
        biased;
        () = reporter.until(|states| states == [DeviceState::Hung]) => {}
        trouble = rig.watch(watchdog(Duration::ZERO)) => panic!("{trouble:?}"),
    }
    tokio::select! {
        trouble = rig.watch(watchdog(Duration::from_secs(600))) => panic!("{trouble:?}"),
        winners = winners(&mut handle) => assert_eq!(winners, expected),
    }
    assert_eq!(reporter.snapshot().devices[0].restarts, 2);
}

#[test]
fn a_disk_goes_on_after_a_pause_from_where_it_was() {
    let board = JobBoard::shared();
    let reporter = Reporter::new(drop);
    let handle = SourceHandle::new(0, board.clone(), reporter.clone(), Quota::unlimited());
    let (job, expected) = multiples(97, 1000);
    handle.post(Arc::new(job), Goal::Every);
    let mut disk = Card { fault: Fault::Disk, launches: 0, in_flight: VecDeque::new() };
    let device = reporter.add_device(&DeviceInfo::new("disk", "toy"));
    let pacer = Pacer::new(PACE, disk.limits());
    let rest = Arc::new(Rest::default());
    let mut worker = Worker::new(board, device, pacer, InFlight::new(), rest.clone());
    worker.step(&mut disk).unwrap();
    for is_paused in [true, false] {
        rest.is_paused.store(is_paused, Relaxed);
        while let Step::Worked = worker.step(&mut disk).unwrap() {}
    }
    assert_eq!(reporter.snapshot().devices[0].checked, expected.len() as u64);
}

#[test]
fn a_switch_to_a_backups_old_job_is_timed_from_the_failover() {
    let board = JobBoard::shared();
    let handles = [0, 1].map(|rank| {
        SourceHandle::new(rank, board.clone(), Reporter::new(drop), Quota::unlimited())
    });
    handles[0].post(Arc::new(multiples(97, 1000).0), Goal::Every);
    let posted = board.current_since();
    handles[1].post(Arc::new(multiples(97, 1000).0), Goal::Every);
    assert_eq!(board.current_since(), posted);
    let failed = Instant::now();
    handles[0].withdraw();
    assert!(board.current_since() >= failed);
}
