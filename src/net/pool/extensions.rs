//! Learns which optional requests a pool hangs up on, and keeps that from one connection to the next.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use crate::net::transport::lines::HungUp;

/// A connection that ends later than this after a request did not end because of it.
const MAX_REACTION: Duration = Duration::from_secs(3);
/// A pool that hangs up sooner after a login may miss a method that was left out, as NiceHash does.
const MIN_SESSION: Duration = Duration::from_secs(60);
/// Bounds the memory and the log that a pool's unknown methods can take.
const MAX_UNKNOWN_METHODS: usize = 16;

#[derive(Default)]
pub struct Extensions {
    /// Methods that are left out, since the pool does well without them.
    dropped: BTreeSet<&'static str>,
    /// Methods that are left out until it is clear whether that helps.
    on_trial: BTreeSet<&'static str>,
    /// The optional request that the pool has shown no sign of surviving.
    suspect: Option<Suspect>,
    /// Until a share is accepted.
    logged_in: Option<Instant>,
    unknown_methods: BTreeSet<String>,
}

struct Suspect {
    method: &'static str,
    id: u64,
    sent: Instant,
}

impl Extensions {
    pub fn allows(&self, method: &str) -> bool {
        !self.dropped.contains(method) && !self.on_trial.contains(method)
    }

    pub fn note_sent(&mut self, method: &'static str, id: u64, now: Instant) {
        self.suspect = Some(Suspect { method, id, sent: now });
    }

    /// Some pools refuse a request and then hang up, so a refusal of the suspect does not clear it.
    pub fn note_answer(&mut self, id: u64, is_refusal: bool) {
        self.suspect.take_if(|suspect| id > suspect.id || (id == suspect.id && !is_refusal));
    }

    /// Returns the methods that have now proved to be the cause of earlier hang-ups.
    pub fn note_login(&mut self, now: Instant) -> BTreeSet<&'static str> {
        self.logged_in = Some(now);
        self.dropped.extend(&self.on_trial);
        std::mem::take(&mut self.on_trial)
    }

    pub fn note_acceptance(&mut self) {
        self.logged_in = None;
    }

    /// Hears why a connection ended. True if the next, with one method less, is worth making at once.
    pub fn note_end(&mut self, error: &anyhow::Error, now: Instant) -> bool {
        let is_cause =
            |suspect: &Suspect| error.is::<HungUp>() && now < suspect.sent + MAX_REACTION;
        let blamed = self.suspect.take().filter(is_cause);
        let is_blamed = blamed.is_some_and(|suspect| self.on_trial.insert(suspect.method));
        let was_brief = self.logged_in.take().is_some_and(|login| now < login + MIN_SESSION);
        if !is_blamed {
            self.end_trial();
            if was_brief && error.is::<HungUp>() {
                self.dropped.clear();
            }
        }
        is_blamed
    }

    /// Leaving the methods out did not lead to a login, so they were not the cause.
    pub fn end_trial(&mut self) {
        self.on_trial.clear();
        self.suspect = None;
    }

    /// True the first time that the pool calls this method, which we do not know.
    pub fn note_unknown(&mut self, method: &str) -> bool {
        self.unknown_methods.len() < MAX_UNKNOWN_METHODS
            && self.unknown_methods.insert(method.into())
    }
}
