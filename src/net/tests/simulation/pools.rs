//! Stratum pools that turn bad and recover, behind the real driver and the real dialect.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::puzzle::Puzzle;
use super::servers::{Servers, Tally};
use crate::engine::{Reporter, Verified};
use crate::net::pool::dialect::{Action, Transport};
use crate::net::pool::tests::V1;
use crate::net::pool::{
    self, Attempt, Dialect, JobFormat, Message, Outgoing, Params, PoolMemory, PoolQuirks, Terms,
};
use crate::net::{Server, Source};

const JOB_SECONDS: u64 = 20;

#[derive(Clone, Copy, PartialEq)]
enum Behaviour {
    /// It calls one share in twenty stale.
    Good,
    Rejects,
    CallsAllStale,
    IgnoresShares,
    HangsUpOnShares,
    Down,
}

pub struct Pools {
    behaviours: Vec<Cell<Behaviour>>,
    find_time: Duration,
    tally: Rc<Tally>,
}

thread_local! {
    /// A transport is opened from nothing but its server.
    static POOLS: RefCell<Option<Rc<Pools>>> = const { RefCell::new(None) };
}

impl Pools {
    pub fn new(count: usize, tally: Rc<Tally>) -> Self {
        let find_time = Duration::from_millis(fastrand::u64(250..2000));
        Self { behaviours: vec![Cell::new(Behaviour::Good); count], find_time, tally }
    }
}

impl Servers for Pools {
    fn find_time(&self) -> Duration {
        self.find_time
    }

    /// Three timeouts of 15 s, and a fourth when it is tried again.
    fn max_waste(&self) -> Duration {
        Duration::from_secs(75)
    }

    fn start_miner(self: Rc<Self>) -> Box<dyn Fn(usize) -> Box<dyn Source<Puzzle>>> {
        POOLS.set(Some(self));
        Box::new(|nth| {
            let memory = PoolMemory::default();
            let start = move |server: &Server, attempt: Attempt| {
                InMemory(V1::start(Format(nth), server, &memory, attempt))
            };
            pool::source_of(Server::at(&format!("rig@pool:{}", nth + 1)), String::new(), start)
                .unwrap()
        })
    }

    fn change(&self, server: usize, is_good: bool) {
        use Behaviour::{CallsAllStale, Down, Good, HangsUpOnShares, IgnoresShares, Rejects};
        let bad = [Rejects, CallsAllStale, IgnoresShares, HangsUpOnShares, Down];
        self.behaviours[server].set(if is_good { Good } else { fastrand::choice(bad).unwrap() });
    }

    fn is_good(&self, server: usize) -> bool {
        self.behaviours[server].get() == Behaviour::Good
    }

    fn is_dead_end(&self, server: usize) -> bool {
        !self.is_good(server)
    }
}

/// The pool's end of one connection.
struct Wire {
    pools: Rc<Pools>,
    server: usize,
    outbound: VecDeque<Value>,
    jobs: u64,
    opened: tokio::time::Instant,
}

impl Transport for Wire {
    type Incoming = Result<Message>;
    type Outgoing = Outgoing;

    async fn open(server: &Server, _: &Reporter) -> Result<Self> {
        let pools = POOLS.with_borrow(Clone::clone).unwrap();
        let server = usize::from(server.url.port) - 1;
        sleep(Duration::from_millis(50)).await;
        ensure!(pools.behaviours[server].get() != Behaviour::Down, "could not connect");
        Ok(Self {
            pools,
            server,
            outbound: VecDeque::new(),
            jobs: 0,
            opened: tokio::time::Instant::now(),
        })
    }

    async fn read(&mut self) -> Result<Result<Message>> {
        if self.outbound.is_empty() {
            tokio::time::sleep_until(self.opened + Duration::from_secs(JOB_SECONDS * self.jobs))
                .await;
            self.jobs += 1;
            let params = json!([self.jobs, 0, 0, 0, 0, 0, 0, 0, true]);
            self.outbound.push_back(json!({ "method": "mining.notify", "params": params }));
        }
        Ok(Message::parse(&self.outbound.pop_front().unwrap().to_string()))
    }

    async fn write(&mut self, Outgoing { json, .. }: Outgoing) -> Result<()> {
        let refusal = |code| json!({ "error": [code, "no"] });
        let mut reply = match (json["method"].as_str(), self.pools.behaviours[self.server].get()) {
            (_, Behaviour::Down) => bail!("the connection broke"),
            (Some("mining.subscribe"), _) => json!({ "result": [[], "aa", 4] }),
            (Some("mining.authorize"), _) => json!({ "result": true }),
            (_, Behaviour::Good) if fastrand::u8(..20) > 0 => json!({ "result": true }),
            (_, Behaviour::Good | Behaviour::CallsAllStale) => refusal(21),
            (_, Behaviour::Rejects) => refusal(23),
            (_, Behaviour::IgnoresShares) => return Ok(()),
            (_, Behaviour::HangsUpOnShares) => {
                self.pools.tally.count("a pool hangs up on a share");
                bail!("the server closed the connection")
            }
        };
        reply["id"] = json["id"].clone();
        self.outbound.push_back(reply);
        Ok(())
    }
}

struct Format(usize);

impl JobFormat for Format {
    type Job = Puzzle;

    fn quirks(&self) -> PoolQuirks {
        PoolQuirks::default()
    }

    fn job(&self, _: Params, _: &Terms) -> Result<Puzzle> {
        Ok(Puzzle { server: self.0, is_block: false })
    }

    fn share(&self, _: &Verified<Puzzle>) -> Vec<String> {
        Vec::new()
    }
}

/// Stratum V1 over a [`Wire`].
struct InMemory(V1<Format>);

impl Dialect for InMemory {
    type Job = Puzzle;
    type Transport = Wire;

    fn receive(&mut self, message: Result<Message>, now: Instant) -> Result<()> {
        self.0.receive(message, now)
    }

    fn submit_from(&self) -> Option<Instant> {
        self.0.submit_from()
    }

    fn submit(&mut self, winner: Verified<Puzzle>, now: Instant) {
        self.0.submit(winner, now);
    }

    fn deadline(&self) -> Instant {
        self.0.deadline()
    }

    fn wake(&mut self, now: Instant, rate: f64) -> Result<()> {
        self.0.wake(now, rate)
    }

    fn ended(&mut self, error: anyhow::Error, now: Instant) -> Result<()> {
        self.0.ended(error, now)
    }

    fn work_per_share(&self) -> f64 {
        self.0.work_per_share()
    }

    fn poll(&mut self) -> Option<Action<Puzzle, Wire>> {
        self.0.poll().map(|action| match action {
            Action::Send(message) => Action::Send(message),
            Action::Post(job) => Action::Post(job),
            Action::Settle(winner, verdict) => Action::Settle(winner, verdict),
            Action::Announce(event) => Action::Announce(event),
            Action::Withdraw => Action::Withdraw,
            Action::Record(outcome) => Action::Record(outcome),
            Action::Redirect(redirect) => Action::Redirect(redirect),
        })
    }

    fn close(self) -> Vec<Verified<Puzzle>> {
        self.0.close()
    }
}
