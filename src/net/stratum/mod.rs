//! Stratum: JSON messages, one a line. A dialect is a state machine with no I/O, and one driver
//! runs them all.

mod coin;
mod driver;
mod message;
mod params;
#[cfg(test)]
pub mod replay;
mod requests;
#[cfg(test)]
mod tests;
mod v1;

use std::time::Instant;

use anyhow::{Result, ensure};
pub use coin::{Coin, Extranonce, Manners, Terms};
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

    /// Fails if the server has been silent for too long.
    fn wake(&mut self, now: Instant) -> Result<()>;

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

/// A pool that speaks Stratum V1 about `coin`.
pub fn source<C: Coin + Clone + 'static>(
    coin: C,
    server: Server,
    options: &Options,
) -> Result<Box<dyn Source<C::Job>>> {
    ensure!(server.login.user.is_some(), "{server} needs a user name or wallet address; add -u");
    super::connect::check_proxy(&server, options)?;
    let start = move |server: &Server, options: &Options| {
        V1::start(coin.clone(), server, options, Instant::now())
    };
    Ok(Box::new(driver::Pool::new(server, options.clone(), Box::new(start))))
}
