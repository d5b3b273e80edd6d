//! The jobs of one connection to a pool whose shares still count.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use serde_json::Value;

use super::job::{Job, scale};
use super::offer::Offer;
use crate::chains::common::target::Target;
use crate::engine::{Event, Verified};
use crate::net::pool::{Action, Link, MAX_LIVE_JOBS, Purpose};

/// A job as a pool announces it.
#[derive(Clone)]
pub struct Notice {
    pub id: Value,
    pub name: String,
    pub offer: Offer,
    /// Only KawPoW's Stratum tells.
    pub block_target: Option<Target>,
    pub clean: bool,
}

/// Newest first.
#[derive(Default)]
pub struct LiveJobs(VecDeque<(Notice, Arc<Job>)>);

impl LiveJobs {
    /// Posts the notice's job, unless it is the latest one's work again.
    pub fn add(
        &mut self,
        notice: Notice,
        make_job: impl FnOnce(&Notice) -> Result<Job>,
        link: &mut Link<impl Purpose<Job = Job>>,
        now: Instant,
    ) -> Result<()> {
        // The same work again must not restart the search.
        if let Some((latest, _)) =
            self.0.front_mut().filter(|(latest, _)| latest.offer == notice.offer)
        {
            if latest.id != notice.id {
                link.note_new_work(now);
            }
            *latest = notice;
            return Ok(());
        }
        link.note_new_work(now);
        let job = Arc::new(make_job(&notice)?);
        // A clean job does not cancel older ones: some pools mark every job clean, and still pay for
        // old shares. But each epoch holds a cache, so only one job of an earlier epoch is kept.
        let is_new_epoch =
            self.0.front().is_some_and(|(_, last)| last.light.epoch != job.light.epoch);
        self.0.truncate(if is_new_epoch { 1 } else { MAX_LIVE_JOBS - 1 });
        link.push(Action::Post(job.clone()));
        let id = link.login.redact(&notice.name);
        let difficulty = scale().difficulty_of(job.target);
        link.announce(Event::Job { id, difficulty, clean: notice.clean });
        self.0.push_front((notice, job));
        Ok(())
    }

    pub fn latest(&self) -> Option<&Notice> {
        self.0.front().map(|(notice, _)| notice)
    }

    /// None if the winner's job no longer counts.
    pub fn notice_of(&self, winner: &Verified<Job>) -> Option<&Notice> {
        let live = self.0.iter().find(|(_, job)| Arc::ptr_eq(job, winner.job()));
        live.map(|(notice, _)| notice)
    }

    pub fn work_per_share(&self) -> f64 {
        self.0.front().map_or(0.0, |(_, job)| job.target.hashes())
    }
}
