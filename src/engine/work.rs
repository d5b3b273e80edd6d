//! A job as it stands on the board, and one launch of it.

use std::sync::Arc;
use std::time::Instant;

use super::board::JobBoard;
use super::findings::{self, Finding};
use super::in_flight::{HeldLease, Leased};
use super::job::{Job, ReportThreshold};
use super::leases::SharedLeases;

/// Which of a job's winners its source wants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// Every winner, as a pool does.
    Every,
    /// Only the lowest: nothing past a winner is leased.
    Lowest,
}

/// A posted job, with what is left of it and where its winners go.
pub struct Work<J: Job> {
    pub job: Arc<J>,
    pub goal: Goal,
    pub leases: SharedLeases,
    pub findings: findings::Sender<J>,
}

impl<J: Job> Leased for Work<J> {
    fn spent(&self, _board: &JobBoard<Self>) {
        self.findings.send(Finding::Spent(self.job.clone()));
    }
}

pub struct Launch<J: Job> {
    pub held: HeldLease<Work<J>>,
    pub threshold: ReportThreshold,
    pub queued: Instant,
    /// When its job became the current one, if the device moved to it straight from another.
    pub switched: Option<Instant>,
}
