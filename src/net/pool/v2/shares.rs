//! The shares that await a verdict. A pool refuses a share at once, as a rule. But it accepts them in
//! batches, with no timer, and never answers a batch that is unfinished.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::transport::Frames;
use crate::engine::{Event, Job, Outcome, Verdict, Verified};
use crate::net::pool::dialect;
use crate::net::{Options, Stalled};

/// How long a share keeps its place in `--shares`. Any longer, and a run would wait for a batch that
/// only more shares can finish. A block keeps its place for `--timeout`, as pools answer one at once.
const VERDICT_WAIT: Duration = Duration::from_secs(1);
/// Past this, the oldest share is forgotten, so that no size of batch stops the devices.
pub const MAX_OPEN: usize = 1024;
/// A pool must ignore more shares than this, and than two of its batches, to be called a dead end.
pub const MIN_IGNORED: usize = 50;
const STALE_CODES: [&str; 2] = ["stale-share", "invalid-job-id"];

pub type Action<J> = dialect::Action<J, Frames>;
pub type Actions<J> = VecDeque<Action<J>>;

struct Open<J: Job> {
    sequence: u32,
    winner: Verified<J>,
    sent: Instant,
    /// When it gives up its place in the quota. None once it has.
    place_ends: Option<Instant>,
}

/// An acceptance that covers more open shares than it counts. The others' refusals may yet come.
struct ShortBatch {
    last_sequence: u32,
    accepted: usize,
    due: Instant,
}

pub struct OpenShares<J: Job> {
    options: Options,
    last_sequence: u32,
    /// The oldest first.
    open: VecDeque<Open<J>>,
    short_batch: Option<ShortBatch>,
    /// When the first share since the last acceptance was sent, and how many have had no answer.
    ignored: Option<(Instant, usize)>,
    largest_batch: usize,
    has_explained_batches: bool,
}

impl<J: Job> OpenShares<J> {
    pub fn new(options: &Options) -> Self {
        Self {
            options: options.clone(),
            last_sequence: 0,
            open: VecDeque::new(),
            short_batch: None,
            ignored: None,
            largest_batch: 0,
            has_explained_batches: false,
        }
    }

    /// When there is room for another share, if not now. A slow pool gets a moment to catch up.
    pub fn full_until(&self) -> Option<Instant> {
        (self.open.len() >= MAX_OPEN).then(|| self.open[0].sent + VERDICT_WAIT)
    }

    /// Returns the share's sequence number.
    pub fn add(&mut self, winner: Verified<J>, now: Instant) -> u32 {
        if self.open.len() >= MAX_OPEN {
            self.open.pop_front();
        }
        self.last_sequence = self.last_sequence.wrapping_add(1);
        let wait = if winner.score().block.is_some() { self.options.timeout } else { VERDICT_WAIT };
        let sequence = self.last_sequence;
        self.open.push_back(Open { sequence, winner, sent: now, place_ends: Some(now + wait) });
        self.ignored.get_or_insert((now, 0)).1 += 1;
        sequence
    }

    pub fn accept(
        &mut self,
        last_sequence: u32,
        count: u32,
        now: Instant,
        actions: &mut Actions<J>,
    ) {
        let count = count as usize;
        if count > 0 {
            self.ignored = None;
            self.largest_batch = self.largest_batch.max(count.min(MAX_OPEN));
        }
        let due = now + self.options.timeout;
        let batch = self.short_batch.get_or_insert(ShortBatch { last_sequence, accepted: 0, due });
        batch.last_sequence = last_sequence;
        batch.accepted = batch.accepted.saturating_add(count);
        self.settle_batch(now, actions);
    }

    pub fn refuse(&mut self, sequence: u32, code: String, now: Instant, actions: &mut Actions<J>) {
        let Some(nth) = self.open.iter().position(|open| open.sequence == sequence) else {
            let text = format!("the pool refused a share that was no longer open: {code}");
            return actions.push_back(Action::Announce(Event::Warning { text }));
        };
        // Or the refusals that chance leaves in one large batch would look like a run of them.
        if nth > 0 && self.open[nth - 1].sequence == sequence.wrapping_sub(1) {
            actions.push_back(Action::Record(Outcome::NotRefused));
        }
        if let Some((_, count)) = &mut self.ignored {
            *count = count.saturating_sub(1);
        }
        let is_stale = STALE_CODES.contains(&code.as_str());
        let verdict = if is_stale { Verdict::Stale(code) } else { Verdict::Rejected(code) };
        actions.extend(self.open.remove(nth).map(|open| Action::Settle(open.winner, verdict)));
        self.settle_batch(now, actions);
    }

    /// Accepts the last batch once its count matches, or its missing refusals are overdue.
    fn settle_batch(&mut self, now: Instant, actions: &mut Actions<J>) {
        let Some(ShortBatch { last_sequence, accepted, due }) = self.short_batch else { return };
        // Sequence numbers wrap.
        let is_covered = |open: &&Open<J>| last_sequence.wrapping_sub(open.sequence) as i32 >= 0;
        let covered = self.open.iter().take_while(is_covered).count();
        if covered > accepted && now < due {
            return;
        }
        self.short_batch = None;
        let left_out = covered.saturating_sub(accepted);
        for (nth, open) in self.open.drain(..covered).enumerate() {
            let verdict = match nth < left_out {
                true => Verdict::Rejected("the pool counted fewer shares than it was sent".into()),
                false => Verdict::Accepted,
            };
            actions.push_back(Action::Settle(open.winner, verdict));
        }
    }

    /// When the pool becomes a dead end, and the shares that it has ignored.
    fn dead_end(&self) -> Option<(Instant, usize)> {
        let (since, count) = self.ignored?;
        let is_too_many = count > MIN_IGNORED.max(2 * self.largest_batch);
        is_too_many.then(|| (since + self.options.work_timeout, count))
    }

    pub fn deadline(&self) -> Option<Instant> {
        let places_end = self.open.iter().filter_map(|open| open.place_ends);
        let batch_due = self.short_batch.as_ref().map(|batch| batch.due);
        places_end.chain(batch_due).chain(self.dead_end().map(|(time, _)| time)).min()
    }

    pub fn wake(&mut self, now: Instant, actions: &mut Actions<J>) -> Result<()> {
        self.settle_batch(now, actions);
        for open in &mut self.open {
            if open.place_ends.take_if(|end| *end <= now).is_none() {
                continue;
            }
            open.winner.give_up_place();
            if !std::mem::replace(&mut self.has_explained_batches, true) {
                let text = "the pool confirms shares in batches, so the latest are not counted yet";
                actions.push_back(Action::Announce(Event::Note { text: text.into() }));
            }
        }
        if let Some((time, count)) = self.dead_end() {
            ensure!(now < time, Stalled::ignoring(count, &self.options));
        }
        Ok(())
    }

    /// The channel has closed. Its shares were probably counted, and get no verdict.
    pub fn forget(&mut self) {
        self.open.clear();
        self.short_batch = None;
    }
}
