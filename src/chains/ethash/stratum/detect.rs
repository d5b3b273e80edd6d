//! Chooses the dialect for each connection. Pools ban miners that send too many unknown methods, so
//! the one that worked is remembered, on disk too.

use anyhow::{Result, anyhow};

use super::kind::Kind;
use crate::cache::{Cache, Entry};
use crate::net::Server;

/// A pool that is restarting fails any greeting, so one that has worked gets a few chances.
const CHANCES_ONCE_KNOWN: u32 = 3;

pub struct Detector {
    /// The next to try is first. There is only one if the URL names it.
    order: Vec<Kind>,
    chances: u32,
    /// Why each failed, in this round.
    failures: Vec<String>,
    has_failed_a_round: bool,
    entry: Option<Entry>,
}

impl Detector {
    pub fn new(server: &Server, disk: Option<&Cache>) -> Self {
        let entry = disk.map(|disk| disk.entry("dialects", &[&server.to_string()]));
        let remembered = entry.as_ref().and_then(Entry::load).unwrap_or_default();
        let mut order = Kind::IN_DETECTION_ORDER.to_vec();
        order.retain(|&kind| server.dialect.is_none_or(|digit| digit == kind as u8));
        order.sort_by_key(|&kind| remembered != [kind as u8]);
        Self { order, chances: 0, failures: Vec::new(), has_failed_a_round: false, entry }
    }

    pub fn kind(&self) -> Kind {
        self.order[0]
    }

    pub fn is_fixed(&self) -> bool {
        self.order.len() == 1
    }

    /// Whether silence should count as a no after a short time. Some pools ignore what they do not know.
    pub fn is_in_a_hurry(&self) -> bool {
        self.chances == 0 && !self.has_failed_a_round && self.failures.len() + 1 < self.order.len()
    }

    /// True if this is news.
    pub fn worked(&mut self) -> bool {
        let is_news = self.chances == 0 && !self.is_fixed();
        if let Some(entry) = self.entry.as_ref().filter(|_| is_news) {
            // Without it, the next start only has to ask again.
            let _ = entry.store(&[self.kind() as u8]);
        }
        self.chances = CHANCES_ONCE_KNOWN;
        self.failures.clear();
        is_news
    }

    /// Succeeds if there is another dialect to try now.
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
        // The likeliest to hold a pool's own words come first.
        let failures: Vec<_> = self.failures.drain(..).rev().collect();
        Err(anyhow!("no dialect was accepted ({})", failures.join("; ")))
    }
}
