//! Our side of a connection, with frames and the time fed in by hand.

use std::time::Instant;

use super::super::codec::Frame;
use super::super::memory::SharedMemory;
use super::super::session::Session;
use super::super::transport::Frames;
use super::super::{HeaderFormat, read_scheme};
use super::KEY;
use crate::net::Server;
use crate::net::pool::tests::client::{self, Recorded};

pub type Client<F> = client::Client<Session<F>>;

pub fn server(is_standard: bool) -> Server {
    let url = format!("stratum2+tcp://rig1@pool.example:3336/{KEY}");
    let mut server = Server::with_scheme(&url, read_scheme);
    server.options.standard_channel = is_standard;
    server
}

impl Recorded for Frames {
    type Record = Frame;

    fn record(frame: Frame) -> Frame {
        frame
    }
}

impl<F: HeaderFormat + Clone> Client<F> {
    pub fn new(format: F, server: &Server, memory: &SharedMemory) -> Self {
        Self::at(Instant::now(), format, server, memory)
    }

    pub fn at(now: Instant, format: F, server: &Server, memory: &SharedMemory) -> Self {
        Self::of(Session::start(format, server, memory, now), now)
    }
}
