//! The real failover, judge, pool driver and outbox on a simulated clock, among servers that turn bad
//! and recover, with the miner killed at any point.
//!
//! No block that a node would take may be lost, and no dead end may keep the devices for long while a
//! good server is listed. `ORECART_SEEDS=FIRST..END` chooses the seeds. A seed decides all that the
//! servers do, but not the order of the miner's steps within one instant.

mod chain;
mod json_pool;
mod nodes;
mod pool;
mod pools;
mod puzzle;
mod servers;
mod v2_pool;
mod wire;

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::Duration;

use tokio::task::LocalSet;
use tokio::time::{Instant, sleep};

use self::nodes::Nodes;
use self::pools::Pools;
use self::puzzle::SimulatedJob;
use self::servers::{Servers, TICK, Tally};
use crate::engine::{Quota, Reporter, Rig};
use crate::net::{Failover, Server};

const DEFAULT_SEEDS: &str = "0..600";
/// In these a node is on a fork when the miner starts, or loses the last block that it shared.
const FORKED_SEEDS: [u64; 2] = [1186, 9500];
const STORMY_TIME: Duration = Duration::from_secs(900);
/// Longer than the longest wait between two attempts to deliver a block.
const CALM_TIME: Duration = Duration::from_secs(150);
/// So much work for a good server shows that the devices have settled there.
const SETTLED: Duration = Duration::from_secs(30);
/// With a good server listed: the longest wait before reconnecting, and a block's rest, twice over.
const MAX_IDLE: Duration = Duration::from_secs(45);

struct World<J> {
    servers: Rc<dyn Servers<J>>,
    count: usize,
    /// The ticks between two changes of a server, and between two kills, on average.
    ticks_per_change: u32,
    ticks_per_kill: u32,
    last_number: Rc<Cell<u64>>,
    began: Instant,
    tally: Rc<Tally>,
}

/// How the device has spent its time since the servers last changed.
#[derive(Default)]
struct Timesheet {
    wasted: Duration,
    useful: Duration,
    idle: Duration,
}

impl<J: SimulatedJob> World<J> {
    async fn run(
        servers: impl Servers<J> + 'static,
        count: usize,
        last_number: Rc<Cell<u64>>,
        tally: &Rc<Tally>,
    ) {
        let world = Self {
            servers: Rc::new(servers),
            count,
            ticks_per_change: fastrand::choice([10, 100, 1000, 2000]).unwrap(),
            ticks_per_kill: fastrand::choice([200, 2000, 20_000]).unwrap(),
            last_number,
            began: Instant::now(),
            tally: tally.clone(),
        };
        while LocalSet::new().run_until(world.live()).await {
            tally.count("the miner is killed");
        }
        world.servers.assert_settled();
    }

    /// Runs a miner until it is killed. False once the simulation is over.
    async fn live(&self) -> bool {
        let reporter = Reporter::new(drop);
        let rig = Rig::by_hand(&reporter);
        let quota = Quota::unlimited();
        let (failover, connections) = Failover::new(&rig, &quota);
        let listed =
            Vec::from_iter((1..=self.count).map(|port| Server::at(&format!("server:{port}"))));
        let source_for = self.servers.clone().start_miner();
        failover
            .set_servers(&listed, false, |server| Ok(source_for(usize::from(server.url.port) - 1)))
            .unwrap();
        tokio::select! {
            biased;
            () = connections => unreachable!(),
            goes_on = self.play(&rig) => goes_on,
        }
    }

    async fn play(&self, rig: &Rig<J>) -> bool {
        let mut timesheet = Timesheet::default();
        let mut searched = self.servers.find_time().mul_f64(fastrand::f64());
        loop {
            sleep(TICK).await;
            self.servers.tick();
            let job = rig.current_job();
            self.account(job.as_deref(), &mut timesheet);
            searched += if job.is_some() { TICK } else { Duration::ZERO };
            let solved = job.filter(|_| searched >= self.servers.find_time());
            if let Some(job) = &solved {
                searched = Duration::ZERO;
                self.last_number.update(|number| number + 1);
                rig.hand_in(job.winner(self.last_number.get()));
            }
            if self.began.elapsed() > STORMY_TIME + CALM_TIME {
                return false;
            }
            if self.began.elapsed() > STORMY_TIME {
                let bad = (0..self.count).filter(|&server| !self.servers.is_good(server));
                bad.for_each(|server| self.servers.change(server, true));
                timesheet.wasted = Duration::ZERO;
                continue;
            }
            // Mishaps cluster around a find, where they can do most harm.
            let boost = if solved.is_some_and(|job| job.is_block()) { 40 } else { 1 };
            if fastrand::u32(..self.ticks_per_change) < boost {
                self.servers.change(fastrand::usize(..self.count), fastrand::u8(..5) < 2);
                timesheet = Timesheet::default();
            }
            if fastrand::u32(..self.ticks_per_kill) < boost {
                sleep(Duration::from_millis(fastrand::u64(..300))).await;
                return true;
            }
        }
    }

    fn account(&self, job: Option<&J>, timesheet: &mut Timesheet) {
        let Some(good) = (0..self.count).find(|&server| self.servers.is_good(server)) else {
            *timesheet = Timesheet::default();
            return;
        };
        timesheet.idle = if job.is_some() { Duration::ZERO } else { timesheet.idle + TICK };
        assert!(timesheet.idle < MAX_IDLE, "the device idles");
        match job.map(|job| self.servers.is_dead_end(job.server())) {
            Some(true) => {
                timesheet.wasted += TICK;
                timesheet.useful = Duration::ZERO;
            }
            Some(false) => timesheet.useful += TICK,
            None => {}
        }
        if timesheet.useful >= SETTLED
            && std::mem::take(&mut timesheet.wasted) > Duration::from_secs(5)
        {
            self.tally.count(if job.is_some_and(|job| job.is_block()) {
                "a dead-end node is left"
            } else {
                "a dead-end pool is left"
            });
        }
        let others = (0..self.count).filter(|&server| server != good);
        let allowed: Duration = others.map(|server| self.servers.max_waste(server)).sum();
        assert!(timesheet.wasted <= allowed, "the device stays at a dead end");
    }
}

fn simulate(seed: u64, tally: &Rc<Tally>) {
    fastrand::seed(seed);
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(async {
        let count = fastrand::usize(1..=3);
        let last_number = Rc::<Cell<u64>>::default();
        if fastrand::u8(..3) > 0 {
            let nodes = Nodes::new(count, last_number.clone(), tally.clone());
            World::run(nodes, count, last_number, tally).await;
        } else if fastrand::u8(..4) > 0 {
            World::run(Pools::v1_and_v2(count, tally), count, last_number, tally).await;
        } else {
            World::run(Pools::kawpow(count, tally), count, last_number, tally).await;
        }
    });
}

#[test]
fn no_block_is_lost_and_no_dead_end_keeps_the_devices() {
    let seeds = std::env::var("ORECART_SEEDS").unwrap_or(DEFAULT_SEEDS.into());
    let (first, end) = seeds.split_once("..").expect("ORECART_SEEDS is FIRST..END");
    let tally = Rc::<Tally>::default();
    let fails = |&seed: &u64| catch_unwind(AssertUnwindSafe(|| simulate(seed, &tally))).is_err();
    let known = FORKED_SEEDS.into_iter().filter(|_| seeds == DEFAULT_SEEDS);
    let all = (first.parse().unwrap()..end.parse().unwrap()).chain(known);
    let failed = Vec::from_iter(all.filter(fails));
    let tally = tally.0.borrow();
    println!("{tally:#?}");
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
    let has_tried_all = tally.len() == 13 && tally.values().all(|&times| times >= 10);
    assert!(has_tried_all || seeds != DEFAULT_SEEDS, "something is seldom or never tried");
}
