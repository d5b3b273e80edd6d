//! Ethash's four Stratum dialects, and finding out which of them a pool speaks.

mod detect;
mod kind;
mod session;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;

use self::detect::Detector;
use self::kind::Kind;
use self::session::{Memory, Session};
use crate::chains::dag::job::Job;
use crate::chains::dag::offer::JobMaker;
use crate::net::pool::{Attempt, PoolMemory};
use crate::net::{self, Server, Source};
use crate::util::cache::Cache;

pub fn source(
    server: Server,
    offers: impl JobMaker + 'static,
    disk: &Cache,
) -> Result<Box<dyn Source<Job>>> {
    let advice = offers.advice();
    let start = sessions(&server, Box::new(offers), Some(disk));
    net::pool::source_of(server, advice, start)
}

/// For a chain of another algorithm whose servers all speak eth-proxy.
pub fn eth_proxy_source(
    server: Server,
    offers: impl JobMaker + 'static,
) -> Result<Box<dyn Source<Job>>> {
    let advice = offers.advice();
    net::pool::source_of(
        server,
        advice,
        sessions_with(Detector::fixed(Kind::Proxy), Box::new(offers)),
    )
}

/// Returns a function that starts each session with a pool. Its dialect is cached on `disk`.
pub fn sessions(
    server: &Server,
    offers: Box<dyn JobMaker>,
    disk: Option<&Cache>,
) -> impl Fn(&Server, Attempt) -> Session + use<> {
    sessions_with(Detector::new(server, disk), offers)
}

fn sessions_with(
    detector: Detector,
    offers: Box<dyn JobMaker>,
) -> impl Fn(&Server, Attempt) -> Session {
    let rig_id = crate::chains::dag::wire::random_rig_id();
    let memory =
        Rc::new(RefCell::new(Memory { offers, detector, rig_id, pool: PoolMemory::default() }));
    move |server, attempt| Session::start(memory.clone(), server, attempt)
}
