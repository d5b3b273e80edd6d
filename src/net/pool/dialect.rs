//! What a pool protocol supplies to the driver.

use std::time::Instant;

use anyhow::Result;

use crate::engine::{Event, Job, Outcome, Reporter, Verdict, Verified};
use crate::net::{Redirect, Server};

/// A connection that carries a dialect's messages. It owns the handshake, the framing, and keeping
/// secrets out of `--protocol-dump`.
pub trait Transport: Sized {
    type Incoming;
    type Outgoing;

    async fn open(server: &Server, reporter: &Reporter) -> Result<Self>;

    /// Cancel safe.
    async fn read(&mut self) -> Result<Self::Incoming>;

    async fn write(&mut self, message: Self::Outgoing) -> Result<()>;
}

/// How a connection begins.
#[derive(Clone, Copy)]
pub struct Attempt {
    pub now: Instant,
    /// It comes straight after one whose [`Dialect::ended`] asked for it.
    pub is_fallback: bool,
}

/// One connection's state, with no I/O. An error from any method ends the connection.
pub trait Dialect {
    type Job: Job;
    type Transport: Transport;

    fn receive(
        &mut self,
        message: <Self::Transport as Transport>::Incoming,
        now: Instant,
    ) -> Result<()>;

    /// When the next share may be sent. None while too many await their verdicts.
    fn submit_from(&self) -> Option<Instant>;

    fn submit(&mut self, winner: Verified<Self::Job>, now: Instant);

    /// When [`Self::wake`] must be called, if nothing happens before.
    fn deadline(&self) -> Instant;

    /// Fails if the server has been silent for too long. `rate` is the rig's, for pools that show it.
    fn wake(&mut self, now: Instant, rate: f64) -> Result<()>;

    /// Hears why the connection ended. Succeeds if another way to greet the pool is worth trying
    /// at once.
    fn ended(&mut self, error: anyhow::Error, now: Instant) -> Result<()>;

    /// The hashes that a share of the latest job takes on average. Zero while there is none.
    fn work_per_share(&self) -> f64;

    /// Hears the rig's rate a few seconds after a job, when every device has started.
    fn note_rate(&mut self, _rate: f64, _now: Instant) {}

    /// Asks for shares that take this many hashes, if the protocol has a way to. It is called a few
    /// times for each connection, for as long as shares are too rare.
    fn ask_for_easier(&mut self, _work: f64, _now: Instant) {}

    /// The next thing for the driver to do.
    fn poll(&mut self) -> Option<Action<Self::Job, Self::Transport>>;

    /// The shares that are lost with the connection.
    fn close(self) -> Vec<Verified<Self::Job>>;
}

pub enum Action<J: Job, T: Transport> {
    Send(T::Outgoing),
    Post(std::sync::Arc<J>),
    /// The last job is dead, and no other has come.
    Withdraw,
    Settle(Verified<J>, Verdict),
    /// Tells failover of something other than a verdict.
    Record(Outcome),
    Announce(Event),
    Redirect(Redirect),
}
