//! Ethash's four Stratum dialects, and finding out which of them a pool speaks.

mod account;
mod detect;
mod kind;
mod session;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use anyhow::Result;

use self::detect::Detector;
use self::session::Session;
use super::job::Job;
use super::offers::Offers;
use crate::cache::Cache;
use crate::net::{self, Options, Server, Source};

/// What outlasts a connection.
struct Memory {
    offers: Offers,
    detector: Detector,
    rig_id: String,
}

pub fn source(
    server: Server,
    offers: Offers,
    disk: &Cache,
    options: &Options,
) -> Result<Box<dyn Source<Job>>> {
    let start = sessions(&server, offers, Some(disk));
    net::stratum::source_of(server, options, move |server, options| {
        start(server, options, Instant::now())
    })
}

/// What opens each connection to a pool. The dialect that works is remembered on `disk`.
pub fn sessions(
    server: &Server,
    offers: Offers,
    disk: Option<&Cache>,
) -> impl Fn(&Server, &Options, Instant) -> Session + use<> {
    let (detector, rig_id) = (Detector::new(server, disk), super::wire::random_rig_id());
    let memory = Rc::new(RefCell::new(Memory { offers, detector, rig_id }));
    move |server, options, now| Session::start(memory.clone(), server, options, now)
}
