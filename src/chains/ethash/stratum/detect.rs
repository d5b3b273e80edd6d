//! Chooses the dialect for each connection. Pools ban miners that send too many unknown methods, so
//! the one that worked is remembered, on disk too.

use anyhow::{Result, anyhow};

use super::kind::Kind;
use crate::chains::dag::settings::numbered;
use crate::net::Server;
use crate::util::cache::{Cache, Entry};

/// The failed greetings allowed to a dialect that has worked, since a restarting pool fails any.
const CHANCES_ONCE_KNOWN: u32 = 3;

pub struct Detector {
    /// The dialects, with the next to try first. There is only one if the URL names it.
    order: Vec<Kind>,
    chances: u32,
    /// Why each dialect failed, in this round of attempts.
    failures: Vec<String>,
    has_failed_a_round: bool,
    entry: Option<Entry>,
}

impl Detector {
    pub fn new(server: &Server, disk: Option<&Cache>) -> Self {
        let entry = disk.map(|disk| disk.entry("dialects", &[&server.to_string()]));
        let remembered = entry.as_ref().and_then(Entry::load).unwrap_or_default();
        let mut order = Kind::IN_DETECTION_ORDER.to_vec();
        let named = numbered(&server.url.scheme_name);
        order.retain(|&kind| named.is_none_or(|(digit, _)| digit == kind as u8));
        order.sort_by_key(|&kind| remembered != [kind as u8]);
        Self { order, chances: 0, failures: Vec::new(), has_failed_a_round: false, entry }
    }

    pub fn fixed(kind: Kind) -> Self {
        Self {
            order: vec![kind],
            chances: 0,
            failures: Vec::new(),
            has_failed_a_round: false,
            entry: None,
        }
    }

    /// Goes back to the dialect that an unfinished round began with. The pool may have been down, and
    /// must not be greeted with the others when it is back.
    pub fn start_over(&mut self) {
        self.order.rotate_right(self.failures.len());
        self.failures.clear();
    }

    pub fn kind(&self) -> Kind {
        self.order[0]
    }

    pub fn is_fixed(&self) -> bool {
        self.order.len() == 1
    }

    /// Whether to give up early on an unanswered greeting. Some pools ignore methods they do not know.
    pub fn has_short_timeout(&self) -> bool {
        self.chances == 0 && !self.has_failed_a_round && self.failures.len() + 1 < self.order.len()
    }

    /// Records that the current dialect worked. True if it was newly detected.
    pub fn worked(&mut self) -> bool {
        let is_new = self.chances == 0 && !self.is_fixed();
        if let Some(entry) = self.entry.as_ref().filter(|_| is_new) {
            // If storing fails, the next start only has to detect the dialect again.
            let _ = entry.store(&[self.kind() as u8]);
        }
        self.chances = CHANCES_ONCE_KNOWN;
        self.failures.clear();
        is_new
    }

    /// Records that the current dialect failed. Returns Ok if there is another to try now.
    pub fn failed(&mut self, error: anyhow::Error) -> Result<()> {
        if self.is_fixed() || self.chances > 0 {
            self.chances = self.chances.saturating_sub(1);
            return Err(error);
        }
        self.failures.push(format!("{}: {error:#}", self.kind().name()));
        self.order.rotate_left(1);
        if self.failures.len() < self.order.len() {
            return Ok(());
        }
        self.has_failed_a_round = true;
        let failures = std::mem::take(&mut self.failures);
        Err(anyhow!("no dialect was accepted ({})", failures.join("; ")))
    }
}
