//! Runs a session as the driver does, on a clock of its own, and keeps what it asks for.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

use super::super::codec::Frame;
use super::super::memory::SharedMemory;
use super::super::session::Session;
use super::super::shares::Action;
use super::super::{HeaderFormat, read_scheme};
use super::KEY;
use crate::engine::{Event, Outcome, Verdict, Verified};
use crate::net::pool::Dialect;
use crate::net::{Redirect, Server};

pub fn server(is_standard: bool) -> Server {
    let url = format!("stratum2+tcp://rig1@pool.example:3336/{KEY}");
    let mut server = Server::with_scheme(&url, read_scheme);
    server.options.standard_channel = is_standard;
    server
}

pub struct Client<F: HeaderFormat> {
    pub session: Session<F>,
    pub now: Instant,
    /// What the devices would be mining.
    pub job: Option<Arc<F::Job>>,
    pub sent: Vec<Frame>,
    pub verdicts: Vec<Verdict>,
    pub outcomes: Vec<Outcome>,
    pub events: Vec<Event>,
    pub redirects: Vec<Redirect>,
}

impl<F: HeaderFormat + Clone> Client<F> {
    pub fn new(format: F, server: &Server, memory: &SharedMemory) -> Self {
        Self::at(Instant::now(), format, server, memory)
    }

    pub fn at(now: Instant, format: F, server: &Server, memory: &SharedMemory) -> Self {
        Self {
            session: Session::start(format, server, memory, now),
            now,
            job: None,
            sent: Vec::new(),
            verdicts: Vec::new(),
            outcomes: Vec::new(),
            events: Vec::new(),
            redirects: Vec::new(),
        }
    }

    pub fn receive(&mut self, frames: impl IntoIterator<Item = Frame>) -> Result<()> {
        for frame in frames {
            self.session.receive(frame, self.now)?;
            self.act();
        }
        Ok(())
    }

    pub fn submit(&mut self, winner: Verified<F::Job>) {
        self.now = self.now.max(self.session.submit_from().expect("the devices would stop"));
        self.session.submit(winner, self.now);
        self.act();
    }

    pub fn note_rate(&mut self, rate: f64) {
        self.session.note_rate(rate, self.now);
        self.act();
    }

    pub fn wait_until(&mut self, end: Instant) -> Result<()> {
        while self.session.deadline() <= end {
            self.now = self.now.max(self.session.deadline());
            self.session.wake(self.now, 0.0)?;
            self.act();
            assert!(self.session.deadline() > self.now, "the driver would spin");
        }
        self.now = self.now.max(end);
        Ok(())
    }

    fn act(&mut self) {
        while let Some(action) = self.session.poll() {
            match action {
                Action::Send(frame) => self.sent.push(frame),
                Action::Post(job) => self.job = Some(job),
                Action::Withdraw => self.job = None,
                Action::Settle(_, verdict) => self.verdicts.push(verdict),
                Action::Record(outcome) => self.outcomes.push(outcome),
                Action::Announce(event) => self.events.push(event),
                Action::Redirect(redirect) => self.redirects.push(redirect),
            }
        }
    }
}
