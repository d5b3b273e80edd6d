//! Where a source records what became of its winners.

use tokio::sync::mpsc;

use super::{Job, Reporter, Verdict, Verified};

/// What a server did with the work that was done for it.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Share(Verdict),
    Block(Verdict),
    /// It has had time to refuse a share, and has not. A pool that accepts in batches shows in this
    /// way, long before it says so, that it takes our work.
    NotRefused,
    /// It gave no verdict, for this reason.
    Silence(String),
    /// It gave a reason that holds for all further work too.
    Barred(String),
}

/// Clones record for the same server, so a task that outlasts a session can hold one.
#[derive(Clone)]
pub struct VerdictLog {
    pub(super) reporter: Reporter,
    pub(super) outcomes: Option<mpsc::UnboundedSender<Outcome>>,
}

impl VerdictLog {
    pub fn reporter(&self) -> &Reporter {
        &self.reporter
    }

    /// Counts and announces a winner's verdict, and frees its place in the quota.
    pub fn settle<J: Job>(&self, winner: &Verified<J>, verdict: Verdict) {
        let score = winner.score();
        self.reporter.share(winner.device(), score, verdict.clone());
        winner.permit.iter().for_each(|permit| permit.release(verdict == Verdict::Accepted));
        self.record(match score.block {
            Some(_) => Outcome::Block(verdict),
            None => Outcome::Share(verdict),
        });
    }

    /// Tells failover of an outcome. [`Self::settle`] does so for each verdict.
    pub fn record(&self, outcome: Outcome) {
        // Sending fails only once the server has been dropped.
        self.outcomes.iter().for_each(|outcomes| _ = outcomes.send(outcome.clone()));
    }
}
