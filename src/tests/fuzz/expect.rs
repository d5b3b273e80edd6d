//! What must hold whatever a server has said.

use std::sync::Arc;

use anyhow::Result;

use super::PASSWORD;
use crate::engine::{Event, Index, Job, Lease, Space, Verdict, Verified};
use crate::monitor::api::tests::fuzz::log_line;
use crate::monitor::text;

/// As a log line and as JSON, it has no password, cannot act on a terminal, and forges no line.
pub fn safe_to_show(event: &Event) {
    if let Event::Job { difficulty, .. } = event {
        assert!(difficulty.is_finite() && *difficulty > 0.0, "{event:?}");
    }
    let line = log_line(event);
    let json = text::json(event);
    assert!(!line.contains(PASSWORD) && !json.contains(PASSWORD), "{event:?}");
    assert!(!line.replace("\n    ", "").contains(char::is_control), "{line:?}");
    assert!(!json.contains(|character| character < ' '), "{json:?}");
}

/// The value, or None for an error that is safe to show.
pub fn ok_or_safe<T>(outcome: Result<T>) -> Option<T> {
    let show = |error| {
        let reason = format!("{error:#}");
        safe_to_show(&Event::Disconnected { server: "".into(), reason, retry_seconds: 1.0 })
    };
    outcome.map_err(show).ok()
}

pub fn safe_verdict(verdict: Verdict) {
    if let Verdict::Rejected(text) | Verdict::Stale(text) = verdict {
        safe_to_show(&Event::Message { text });
    }
}

/// The job has a space to search, and an index at either end of it passes the easiest threshold.
pub fn winners<J: Job<Proof = Index>>(job: &Arc<J>) -> Vec<Verified<J>> {
    Vec::from(ends(&**job).map(|index| claim(job, index).unwrap()))
}

/// The first and the last index.
pub fn ends(job: &impl Job) -> [Index; 2] {
    let Space { indexes, row } = job.space();
    assert!(row > 0 && indexes.start + 1 < indexes.end, "{indexes:?} in rows of {row}");
    [indexes.start, indexes.end - 1]
}

pub fn claim<J: Job>(job: &Arc<J>, proof: J::Proof) -> Result<Verified<J>, String> {
    let lease = Lease { start: J::index_of(&proof), count: 1 };
    Verified::check(job, proof, lease, job.threshold(1.0), 0)
}
