//! Runs any dialect as the driver does, on a clock of its own, and keeps what it asks for.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use serde_json::Value;

use crate::engine::{Event, Outcome, Verdict, Verified};
use crate::net::Redirect;
use crate::net::pool::dialect::{Action, Transport};
use crate::net::pool::{Dialect, JsonLines, Outgoing};

/// What tests want to see of a transport's outgoing messages.
pub trait Recorded: Transport {
    type Record;

    fn record(message: Self::Outgoing) -> Self::Record;
}

impl Recorded for JsonLines {
    type Record = Value;

    fn record(message: Outgoing) -> Value {
        message.json
    }
}

pub struct Client<D: Dialect<Transport: Recorded>> {
    pub session: D,
    pub now: Instant,
    /// What the devices would be mining.
    pub job: Option<Arc<D::Job>>,
    pub jobs: Vec<Arc<D::Job>>,
    pub sent: Vec<<D::Transport as Recorded>::Record>,
    pub verdicts: Vec<Verdict>,
    pub outcomes: Vec<Outcome>,
    pub events: Vec<Event>,
    pub redirects: Vec<Redirect>,
}

impl<D: Dialect<Transport: Recorded>> Client<D> {
    pub fn of(session: D, now: Instant) -> Self {
        let mut client = Self {
            session,
            now,
            job: None,
            jobs: Vec::new(),
            sent: Vec::new(),
            verdicts: Vec::new(),
            outcomes: Vec::new(),
            events: Vec::new(),
            redirects: Vec::new(),
        };
        client.drain();
        client
    }

    pub fn receive(
        &mut self,
        messages: impl IntoIterator<Item = <D::Transport as Transport>::Incoming>,
    ) -> Result<()> {
        for message in messages {
            self.session.receive(message, self.now)?;
            self.drain();
        }
        Ok(())
    }

    pub fn submit(&mut self, winner: Verified<D::Job>) {
        self.now = self.now.max(self.session.submit_from().expect("the devices would stop"));
        self.session.submit(winner, self.now);
        self.drain();
    }

    pub fn note_rate(&mut self, rate: f64) {
        self.session.note_rate(rate, self.now);
        self.drain();
    }

    pub fn wait_until(&mut self, end: Instant) -> Result<()> {
        while self.session.deadline() <= end {
            self.now = self.now.max(self.session.deadline());
            self.session.wake(self.now, 0.0)?;
            self.drain();
            assert!(self.session.deadline() > self.now, "the driver would spin");
        }
        self.now = self.now.max(end);
        Ok(())
    }

    /// What the warnings, and the pool's own messages, have said.
    #[cfg(test)]
    pub fn texts(&self) -> Vec<&str> {
        Vec::from_iter(self.events.iter().filter_map(|event| match event {
            Event::Warning { text } | Event::Message { text } => Some(text.as_str()),
            _ => None,
        }))
    }

    pub fn drain(&mut self) {
        while let Some(action) = self.session.poll() {
            match action {
                Action::Send(message) => self.sent.push(D::Transport::record(message)),
                Action::Post(job) => {
                    self.jobs.push(job.clone());
                    self.job = Some(job);
                }
                Action::Withdraw => self.job = None,
                Action::Settle(_, verdict) => self.verdicts.push(verdict),
                Action::Record(outcome) => self.outcomes.push(outcome),
                Action::Announce(event) => self.events.push(event),
                Action::Redirect(redirect) => self.redirects.push(redirect),
            }
        }
    }
}
