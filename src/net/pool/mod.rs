//! Pools, which push their jobs. A dialect is a state machine with no I/O, a transport carries its
//! messages, and one driver runs them all.

pub mod dialect;
mod driver;
mod extensions;
mod job_format;
mod json_lines;
mod link;
mod message;
mod params;
mod requests;
mod share_time;
#[cfg(any(test, fuzzing))]
pub mod tests;
mod v1;
pub mod v2;

use anyhow::{Result, ensure};

pub use self::dialect::{Attempt, Dialect};
pub use self::job_format::{Extranonce, JobFormat, PoolQuirks, Terms};
pub use self::json_lines::{JsonLines, Outgoing};
pub use self::link::{Action, Link, MAX_LIVE_JOBS, PoolMemory, Purpose};
pub use self::message::{Message, Reply};
pub use self::params::Params;
use self::v1::V1;
use super::transport::connect::check_proxy;
use super::{Server, Source};

/// A pool that speaks Stratum V1 with jobs in this `format`.
pub fn source<F: JobFormat + Clone + 'static>(
    format: F,
    server: Server,
) -> Result<Box<dyn Source<F::Job>>> {
    let advice = "check that -a names the pool's algorithm".into();
    let memory = PoolMemory::default();
    source_of(server, advice, move |server, attempt| {
        V1::start(format.clone(), server, &memory, attempt)
    })
}

/// A pool that speaks the dialect that `start` opens each connection with. `advice` is what to try
/// when it takes no share.
pub fn source_of<D: Dialect + 'static>(
    server: Server,
    advice: String,
    start: impl Fn(&Server, Attempt) -> D + 'static,
) -> Result<Box<dyn Source<D::Job>>> {
    ensure!(
        server.login.user.is_some(),
        "{server} needs a user name or wallet address; add -u, or for a node write http://"
    );
    check_proxy(&server)?;
    Ok(Box::new(driver::Pool::new(server, advice, Box::new(start))))
}
