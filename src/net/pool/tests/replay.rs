//! Our side of a connection, for tests that play a real pool's recorded lines to it.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};

use crate::engine::{Event, Verdict, Verified};
use crate::net::Server;
use crate::net::pool::{Action, Attempt, Dialect, JobFormat, Message, V1};

pub struct Client<F: JobFormat> {
    pub session: V1<F>,
    pub sent: Vec<Value>,
    pub verdicts: Vec<Verdict>,
    pub warnings: Vec<String>,
    pub jobs: Vec<(String, Arc<F::Job>)>,
}

impl<F: JobFormat> Client<F> {
    pub fn new(format: F, user: &str) -> Self {
        let server = Server::at(&format!("{user}:x@pool:1#xnsub"));
        let session = V1::start(
            format,
            &server,
            &Default::default(),
            Attempt { now: Instant::now(), is_fallback: false },
        );
        Self {
            session,
            sent: Vec::new(),
            verdicts: Vec::new(),
            warnings: Vec::new(),
            jobs: Vec::new(),
        }
    }

    pub fn drain(&mut self) {
        let mut posted = None;
        while let Some(action) = self.session.poll() {
            match action {
                Action::Send(message) => self.sent.push(message.json),
                Action::Post(job) => posted = Some(job),
                Action::Announce(Event::Job { id, .. }) => {
                    self.jobs.push((id, posted.take().unwrap()))
                }
                Action::Announce(Event::Warning { text }) => self.warnings.push(text),
                Action::Settle(_, verdict) => self.verdicts.push(verdict),
                Action::Announce(other) => panic!("{other:?}"),
                Action::Redirect(other) => panic!("{other:?}"),
                Action::Withdraw | Action::Record(_) => panic!("V1 has no use for it"),
            }
        }
    }

    pub fn receive(&mut self, message: &Value) -> Result<()> {
        self.session
            .receive(Message::parse(&message.to_string()), Instant::now())
            .map(|()| self.drain())
    }

    /// Answers our latest request of this method.
    pub fn answer(&mut self, method: &str, mut reply: Value) -> Result<()> {
        self.drain();
        reply["id"] =
            self.sent.iter().rfind(|sent| sent["method"] == method).unwrap()["id"].clone();
        self.receive(&reply)
    }

    /// Goes through the handshake, and takes one job.
    pub fn start(&mut self, extranonce: &Value, size: &Value, notify: &Value) -> Result<()> {
        self.answer("mining.subscribe", json!({ "result": [[], extranonce, size] }))?;
        self.answer("mining.authorize", json!({ "result": true }))?;
        self.receive(&json!({ "method": "mining.notify", "params": notify }))
    }

    pub fn job(&self, id: &Value) -> Arc<F::Job> {
        self.jobs.iter().rfind(|(name, _)| id == name).unwrap().1.clone()
    }

    /// Returns the parameters that we send for a winner.
    pub fn submit(&mut self, winner: Verified<F::Job>) -> Value {
        self.session.submit(winner, Instant::now());
        self.drain();
        self.sent.last().unwrap()["params"].clone()
    }
}
