//! The real board, workers, leases, handles and quota on one thread, among devices and sources that
//! misbehave at random. A seed decides everything, so a failure replays.
//!
//! Nothing unchecked may be sent, no lease searched twice, and no winner lost.
//! `ORECART_SEEDS=FIRST..END` chooses the seeds.

mod card;
mod lottery;
mod source;

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use fastrand::Rng;
use futures_util::FutureExt;

use self::card::{Behaviour, Card, Crash, Holdings};
use self::lottery::Lottery;
use self::source::Source;
use crate::engine::pacer::Pacer;
use crate::engine::rest::Rest;
use crate::engine::work::Work;
use crate::engine::worker::{Step, Worker};
use crate::engine::{
    DeviceInfo, JobBoard, Pace, Quota, Reporter, Searcher, SourceHandle, Verdict, Verified,
};

const DEFAULT_SEEDS: &str = "0..1000";
/// How often each thing has happened.
type Tally = BTreeMap<&'static str, u64>;

struct World {
    rng: RefCell<Rng>,
    board: Arc<JobBoard<Work<Lottery>>>,
    reporter: Reporter,
    rest: Arc<Rest>,
    quota: Quota,
    /// Of shares, and of blocks.
    limits: [Option<u64>; 2],
    accepted: Cell<[u64; 2]>,
    /// By rank.
    sources: Vec<RefCell<Source>>,
    workers: RefCell<Vec<Rc<SimulatedWorker>>>,
    jobs: Cell<usize>,
    /// How slow the sources are, and how seldom things change.
    source_slowness: usize,
    steadiness: usize,
    /// In the end nothing more goes wrong, and all that was begun must finish.
    is_calm: Cell<bool>,
    tally: RefCell<Tally>,
}

/// What would be a thread.
struct SimulatedWorker {
    holdings: Rc<Holdings>,
    /// Borrowed while it is in a step.
    worker: RefCell<(Worker<Lottery>, Card)>,
    /// The board's revision when it went to sleep.
    asleep: Cell<Option<u64>>,
    slowness: usize,
    is_hung: Cell<bool>,
    is_sound: bool,
}

impl World {
    fn new(seed: u64) -> Rc<Self> {
        let mut rng = Rng::with_seed(seed);
        let limits = [300, 20].map(|most| (rng.u8(..5) == 0).then(|| rng.u64(1..most)));
        let board = JobBoard::shared();
        let reporter = Reporter::new(drop);
        let quota = Quota::new(limits[0], limits[1]);
        let handle = |rank| SourceHandle::new(rank, board.clone(), reporter.clone(), quota.clone());
        let sources = (0..rng.usize(1..=3))
            .map(|rank| Source::new(handle(rank), rng.bool()).into())
            .collect();
        let source_slowness = rng.usize(1..20);
        let steadiness = rng.usize(1..10);
        let (accepted, workers, jobs, is_calm, tally) = Default::default();
        let rng = rng.into();
        Rc::new(Self {
            rng,
            board,
            reporter,
            rest: Arc::default(),
            quota,
            limits,
            accepted,
            sources,
            workers,
            jobs,
            source_slowness,
            steadiness,
            is_calm,
            tally,
        })
    }

    fn below(&self, end: usize) -> usize {
        self.rng.borrow_mut().usize(..end)
    }

    fn has_mishap(&self, one_in: usize) -> bool {
        !self.is_calm.get() && self.below(one_in) == 0
    }

    fn count(&self, what: &'static str) {
        *self.tally.borrow_mut().entry(what).or_default() += 1;
    }

    fn source(&self, rank: usize) -> RefMut<'_, Source> {
        self.sources[rank].borrow_mut()
    }

    /// The job that the devices should be on.
    fn current(&self) -> Option<Arc<Lottery>> {
        self.sources.iter().find_map(|source| source.borrow().live.clone())
    }

    /// What other threads do while a worker is in a call to its device.
    fn meddle(self: &Rc<Self>) {
        if self.has_mishap(8) {
            (0..self.below(12)).for_each(|_| self.act());
        }
    }

    fn act(self: &Rc<Self>) {
        let rank = self.below(self.sources.len());
        let seat = {
            let workers = self.workers.borrow();
            workers.get(self.below(workers.len().max(1))).cloned()
        };
        match (self.below(100), seat) {
            (0..60, Some(seat)) if self.has_mishap(seat.slowness) => _ = self.step(&seat),
            (60..75, _) if self.has_mishap(self.source_slowness) => {
                (0..self.below(100)).for_each(|_| _ = self.receive(rank))
            }
            (75..85, _) => (0..self.below(30)).for_each(|_| _ = self.answer(rank)),
            (85..90, _) if self.has_mishap(self.steadiness) => self.post(rank),
            (90..92, _) if self.has_mishap(self.steadiness) => {
                self.count("a connection drops");
                self.source(rank).disconnect();
            }
            (92, Some(seat)) if self.has_mishap(self.steadiness) => seat.is_hung.set(true),
            (93..96, Some(seat)) if seat.is_hung.get() || seat.worker.try_borrow_mut().is_err() => {
                self.abandon(&seat)
            }
            (96..99, _) if self.workers.borrow().len() < 6 => {
                use Behaviour::{AlwaysOverflows, Babbles, Crashes, Fails, Lies, Sound};
                self.seat(
                    [Sound, Sound, Lies, Babbles, AlwaysOverflows, Fails, Crashes][self.below(7)],
                );
            }
            (99, _) => self.set_paused(self.has_mishap(5)),
            _ => {}
        }
    }

    fn set_paused(&self, is_paused: bool) {
        self.rest.is_paused.store(is_paused, SeqCst);
        self.board.wake();
    }

    fn post(&self, rank: usize) {
        let number = self.jobs.replace(self.jobs.get() + 1);
        let mut source = self.source(rank);
        let repeated = source.live.as_ref().filter(|_| self.has_mishap(3));
        let puzzle = repeated.map_or_else(|| self.rng.borrow_mut().u64(..), |job| job.puzzle);
        source.post(Lottery::new(number, puzzle, rank));
    }

    fn seat(self: &Rc<Self>, behaviour: Behaviour) {
        let reporter = self.reporter.add_device(&DeviceInfo::new("card", "toy"));
        let holdings = Holdings::new();
        let card = Card::new(self.clone(), reporter.device(), holdings.clone(), behaviour);
        // A fixed size keeps the clock out of it.
        let fixed_size = Some(1 + self.below(100) as u64);
        let pace = Pace {
            launch_time: Duration::from_millis(1),
            fixed_size,
            check_budget: 0.01,
            is_gpu: false,
        };
        let pacer = Pacer::new(pace, card.limits());
        let worker = Worker::new(
            self.board.clone(),
            reporter,
            pacer,
            holdings.launches.clone(),
            self.rest.clone(),
        );
        self.workers.borrow_mut().push(Rc::new(SimulatedWorker {
            holdings,
            worker: RefCell::new((worker, card)),
            asleep: Cell::new(None),
            slowness: [1, 1, 2, 20][self.below(4)],
            is_hung: Cell::new(false),
            is_sound: behaviour == Behaviour::Sound,
        }));
    }

    /// One turn of [`Worker::run`]. False if its thread would not be running.
    fn step(&self, seat: &Rc<SimulatedWorker>) -> bool {
        let is_asleep = seat.asleep.get() == Some(self.board.revision());
        let Ok(mut worker) = seat.worker.try_borrow_mut() else { return false };
        if is_asleep || seat.is_hung.get() {
            return false;
        }
        let (worker, card) = &mut *worker;
        match catch_unwind(AssertUnwindSafe(|| worker.step(card))) {
            Ok(Ok(step)) => {
                card.stepped();
                let Step::Idle { seen } = step else { return true };
                seat.asleep.set(Some(seen));
                if self.current().is_some_and(|job| self.source(job.rank).is_behind()) {
                    self.count("a device waits for its source");
                }
                return true;
            }
            Ok(Err(_)) => self.count("a device fails"),
            Err(panic) if panic.is::<Crash>() => self.count("a device crashes"),
            Err(panic) => resume_unwind(panic),
        }
        card.failed();
        self.unseat(seat);
        true
    }

    /// As the watchdog does. A hung thread never ends, so its worker must not be dropped for that.
    fn abandon(&self, seat: &Rc<SimulatedWorker>) {
        self.count("a device is abandoned");
        seat.holdings.launches.abandon();
        assert_eq!(seat.holdings.launches.count(), 0, "a hung worker keeps its leases");
        seat.holdings.forfeit();
        self.unseat(seat);
    }

    fn unseat(&self, seat: &Rc<SimulatedWorker>) {
        self.workers.borrow_mut().retain(|other| !Rc::ptr_eq(other, seat));
    }

    fn receive(&self, rank: usize) -> bool {
        let has_received = self.source(rank).receive(self);
        let mut possible = self.accepted.get();
        for source in self.sources.iter().filter(|_| self.limits != [None; 2]) {
            source.borrow().out.iter().for_each(|winner| add(&mut possible, winner));
        }
        let is_over =
            (0..2).any(|kind| self.limits[kind].is_some_and(|most| possible[kind] > most));
        assert!(!is_over, "more is sent than the quota needs");
        has_received
    }

    fn answer(&self, rank: usize) -> bool {
        let is_refused = self.has_mishap(5);
        let verdict = if is_refused { Verdict::Rejected("no".into()) } else { Verdict::Accepted };
        let Some(winner) = self.source(rank).settle(verdict) else { return false };
        if !is_refused {
            let mut accepted = self.accepted.get();
            add(&mut accepted, &winner);
            self.accepted.set(accepted);
        }
        true
    }

    fn run_until_still(&self) {
        for _ in 0..100_000 {
            let workers = self.workers.borrow().clone();
            let revision = self.board.revision();
            let mut moves = workers.iter().filter(|seat| self.step(seat)).count();
            moves += (0..self.sources.len())
                .filter(|&rank| self.receive(rank) | self.answer(rank))
                .count();
            // A handle that only drops repeats delivers nothing, and yet wakes the workers.
            if moves == 0 && self.board.revision() == revision {
                return;
            }
        }
        panic!("the work never ends");
    }

    /// Lets each source in turn be served in full, and then fail over to the next.
    fn wind_down(self: &Rc<Self>) {
        self.is_calm.set(true);
        self.set_paused(false);
        let workers = self.workers.borrow().clone();
        workers.iter().filter(|seat| seat.is_hung.get()).for_each(|seat| self.abandon(seat));
        drop(workers);
        // Only if need be, since a new worker would cover for one that was not woken.
        if !self.workers.borrow().iter().any(|seat| seat.is_sound) {
            self.seat(Behaviour::Sound);
        }
        for rank in 0..self.sources.len() {
            self.run_until_still();
            let accepted = self.accepted.get();
            assert_eq!(self.reporter.snapshot().counts.accepted, accepted[0]);
            let is_met = (0..2).any(|kind| self.limits[kind] == Some(accepted[kind]));
            assert_eq!(self.quota.met().now_or_never().is_some(), is_met);
            if is_met {
                return self.count("a quota is met");
            }
            if rank > 0 && self.source(rank).live.is_some() {
                self.count("a backup is served");
            }
            self.source(rank).assert_served();
            self.source(rank).disconnect();
        }
    }
}

/// Counts a winner among the shares and the blocks.
fn add([shares, blocks]: &mut [u64; 2], winner: &Verified<Lottery>) {
    *shares += 1;
    *blocks += u64::from(winner.score().block.is_some());
}

fn simulate(seed: u64) -> Tally {
    let outcome = catch_unwind(|| {
        let world = World::new(seed);
        (0..world.below(3000)).for_each(|_| world.act());
        world.wind_down();
        // The cards refer back to the world.
        world.workers.take();
        world.tally.take()
    });
    outcome.unwrap_or_else(|_| panic!("replay this with ORECART_SEEDS={seed}..{}", seed + 1))
}

#[test]
fn nothing_unchecked_is_sent_no_lease_is_searched_twice_and_no_winner_is_lost() {
    let seeds = std::env::var("ORECART_SEEDS").unwrap_or(DEFAULT_SEEDS.into());
    let (first, end) = seeds.split_once("..").expect("ORECART_SEEDS is FIRST..END");
    let mut total = Tally::new();
    for (what, times) in (first.parse().unwrap()..end.parse().unwrap()).flat_map(simulate) {
        *total.entry(what).or_default() += times;
    }
    println!("{total:#?}");
    let has_tried_all = total.len() == 12 && total.values().all(|&times| times >= 50);
    assert!(has_tried_all || seeds != DEFAULT_SEEDS, "something is seldom or never tried");
}

#[test]
fn a_seed_replays() {
    (0..20).for_each(|seed| assert_eq!(simulate(seed), simulate(seed)));
}
