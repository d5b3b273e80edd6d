//! Stratum: JSON messages, one a line. A dialect is a state machine with no I/O, and one driver
//! runs them all.

mod driver;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod job_format;
mod link;
mod message;
mod opening;
mod params;
#[cfg(test)]
pub mod replay;
mod requests;
#[cfg(test)]
mod tests;
mod v1;

use std::time::Instant;

use anyhow::{Result, ensure};
pub use job_format::{Extranonce, JobFormat, Manners, Terms};
pub use link::{Link, MOST_LIVE_JOBS, Purpose};
pub use message::{Message, Reply};
pub use params::Params;
use serde_json::Value;
use v1::V1;

use super::redirect::Redirect;
use super::{Options, Server, Source};
use crate::engine::{Event, Job, Verdict, Verified};

/// One connection's state. An error from any method ends the connection.
pub trait Dialect {
    type Job: Job;

    fn receive(&mut self, line: &str, now: Instant) -> Result<()>;

    /// When the next share may be sent. None while too many await their verdicts.
    fn submit_from(&self) -> Option<Instant>;

    fn submit(&mut self, winner: Verified<Self::Job>, now: Instant);

    /// When [`Self::wake`] must be called, if nothing happens before.
    fn deadline(&self) -> Instant;

    /// Fails if the server has been silent for too long. `rate` is the rig's, for pools that show it.
    fn wake(&mut self, now: Instant, rate: f64) -> Result<()>;

    /// Hears why the connection ended. Succeeds if another way to greet the pool is worth trying
    /// at once.
    fn ended(&mut self, error: anyhow::Error) -> Result<()> {
        Err(error)
    }

    /// What to try when the pool rejects every share.
    fn advice(&self) -> String {
        "check that -a names the pool's algorithm".into()
    }

    /// The next thing for the driver to do.
    fn poll(&mut self) -> Option<Action<Self::Job>>;

    /// The shares that will get no verdict now.
    fn close(self) -> Vec<Verified<Self::Job>>;
}

pub enum Action<J: Job> {
    Send(Value),
    Post(std::sync::Arc<J>),
    Settle(Verified<J>, Verdict),
    Announce(Event),
    Redirect(Redirect),
}

/// A pool that speaks Stratum V1 with jobs in this `format`.
pub fn source<F: JobFormat + Clone + 'static>(
    format: F,
    server: Server,
    options: &Options,
) -> Result<Box<dyn Source<F::Job>>> {
    ensure!(server.dialect.is_none(), "a numbered scheme names an Ethash dialect; use {server}");
    source_of(server, options, move |server, options| {
        V1::start(format.clone(), server, options, Instant::now())
    })
}

/// A pool that speaks the dialect that `start` opens each connection with.
pub fn source_of<D: Dialect + 'static>(
    server: Server,
    options: &Options,
    start: impl Fn(&Server, &Options) -> D + 'static,
) -> Result<Box<dyn Source<D::Job>>> {
    ensure!(
        server.login.user.is_some(),
        "{server} needs a user name or wallet address; add -u, or for a node write http://"
    );
    super::connect::check_proxy(&server, options)?;
    Ok(Box::new(driver::Pool::new(server, options.clone(), Box::new(start))))
}
