//! Numbers requests, and remembers what each was for until it is answered.

use std::collections::BTreeMap;
use std::time::Instant;

use serde_json::{Value, json};

/// EIP-1571 allows no more.
const MAX_ID: u64 = 65_535;

pub struct Requests<Purpose> {
    last_id: u64,
    open: BTreeMap<u64, Open<Purpose>>,
}

struct Open<Purpose> {
    method: &'static str,
    purpose: Purpose,
    due: Option<Instant>,
}

impl<Purpose> Requests<Purpose> {
    pub fn new() -> Self {
        Self { last_id: 0, open: BTreeMap::new() }
    }

    /// The message to send. A request that servers may ignore is not `due` at any time.
    pub fn open(
        &mut self,
        method: &'static str,
        params: Value,
        purpose: Purpose,
        due: Option<Instant>,
    ) -> Value {
        self.last_id = self.last_id % MAX_ID + 1;
        self.open.insert(self.last_id, Open { method, purpose, due });
        json!({ "id": self.last_id, "method": method, "params": params })
    }

    pub fn last_id(&self) -> u64 {
        self.last_id
    }

    pub fn answer(&mut self, id: u64) -> Option<Purpose> {
        self.open.remove(&id).map(|open| open.purpose)
    }

    /// Stops waiting for answers to this method.
    pub fn forget(&mut self, method: &str) {
        self.open.retain(|_, open| open.method != method);
    }

    pub fn count(&self) -> usize {
        self.open.len()
    }

    /// The time and method of the request that is due first.
    pub fn next_due(&self) -> Option<(Instant, &'static str)> {
        self.open.values().filter_map(|open| Some((open.due?, open.method))).min()
    }

    pub fn abandon(self) -> impl Iterator<Item = Purpose> {
        self.open.into_values().map(|open| open.purpose)
    }
}
