//! A connection in memory, from a real dialect to a simulated pool.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::{sleep, sleep_until};

use super::pool::Pool;
use crate::engine::{Reporter, Verified};
use crate::net::pool::dialect::{Action, Transport};
use crate::net::pool::{self, Attempt, Dialect};
use crate::net::{Server, Source};

const JOB_PERIOD: Duration = Duration::from_secs(20);

thread_local! {
    /// A transport is opened from nothing but its server.
    pub static POOLS: RefCell<Vec<Rc<Pool>>> = const { RefCell::new(Vec::new()) };
}

/// A protocol, as the pool's end of one connection speaks it.
pub trait PoolEnd: Default + 'static {
    type Request;
    type Message;

    /// Jobs are numbered from 1.
    fn announce(&mut self, pool: &Pool, job: u32) -> Vec<Self::Message>;

    /// An error ends the connection.
    fn answer(&mut self, pool: &Pool, request: Self::Request) -> Result<Option<Self::Message>>;
}

/// The real driver, with the dialect that `start` gives, for the pool at this place in [`POOLS`].
pub fn source<E: PoolEnd, D>(
    place: usize,
    start: impl Fn(&Server, Attempt) -> D + 'static,
) -> Box<dyn Source<D::Job>>
where
    D: Dialect<Transport: Transport<Incoming = E::Message, Outgoing = E::Request>> + 'static,
{
    let server = Server::at(&format!("rig@pool:{}", place + 1));
    let start = move |server: &Server, attempt| InMemory(start(server, attempt), PhantomData::<E>);
    pool::source_of(server, String::new(), start).unwrap()
}

struct Wire<E: PoolEnd> {
    pool: Rc<Pool>,
    end: E,
    outbound: VecDeque<E::Message>,
    jobs: u32,
    opened: tokio::time::Instant,
}

impl<E: PoolEnd> Transport for Wire<E> {
    type Incoming = E::Message;
    type Outgoing = E::Request;

    async fn open(server: &Server, _: &Reporter) -> Result<Self> {
        let pool = POOLS.with_borrow(|pools| pools[usize::from(server.url.port) - 1].clone());
        sleep(Duration::from_millis(50)).await;
        ensure!(!pool.is_down(), "could not connect");
        pool.note_connection();
        let opened = tokio::time::Instant::now();
        Ok(Self { pool, end: E::default(), outbound: VecDeque::new(), jobs: 0, opened })
    }

    async fn read(&mut self) -> Result<E::Message> {
        if self.outbound.is_empty() {
            sleep_until(self.opened + JOB_PERIOD * self.jobs).await;
            self.jobs += 1;
            self.outbound.extend(self.end.announce(&self.pool, self.jobs));
        }
        Ok(self.outbound.pop_front().unwrap())
    }

    async fn write(&mut self, request: E::Request) -> Result<()> {
        ensure!(!self.pool.is_down(), "the connection broke");
        self.outbound.extend(self.end.answer(&self.pool, request)?);
        Ok(())
    }
}

/// A dialect, over a [`Wire`] in place of its own transport.
struct InMemory<D, E>(D, PhantomData<E>);

impl<D, E: PoolEnd> Dialect for InMemory<D, E>
where
    D: Dialect<Transport: Transport<Incoming = E::Message, Outgoing = E::Request>>,
{
    type Job = D::Job;
    type Transport = Wire<E>;

    fn receive(&mut self, message: E::Message, now: Instant) -> Result<()> {
        self.0.receive(message, now)
    }

    fn submit_from(&self) -> Option<Instant> {
        self.0.submit_from()
    }

    fn submit(&mut self, winner: Verified<D::Job>, now: Instant) {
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

    fn poll(&mut self) -> Option<Action<D::Job, Wire<E>>> {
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

    fn close(self) -> Vec<Verified<D::Job>> {
        self.0.close()
    }
}
