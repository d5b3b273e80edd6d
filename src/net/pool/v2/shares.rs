//! The shares that await a verdict. A pool refuses a share at once, as a rule. But it accepts them in
//! batches, with no timer, and never answers a batch that is unfinished.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::memory::SharedMemory;
use super::transport::Frames;
use crate::engine::{Event, Job, Outcome, Verdict, Verified};
use crate::net::pool::dialect;
use crate::net::pool::link::late_share;
use crate::net::{Options, Stalled};

/// A share with no answer after this long is taken to be waiting for its batch.
const VERDICT_WAIT: Duration = Duration::from_secs(1);
/// Past this, the oldest share is forgotten, so that no size of batch stops the devices.
pub const MAX_OPEN: usize = 1024;
const STALE_CODES: [&str; 2] = ["stale-share", "invalid-job-id"];

pub type Action<J> = dialect::Action<J, Frames>;
pub type Actions<J> = VecDeque<Action<J>>;

struct Open<J: Job> {
    sequence: u32,
    winner: Verified<J>,
    sent: Instant,
    /// Until then it counts as under way, so that `--shares` and `--blocks` let no extra one through.
    /// Any longer, and a run would wait for a batch that only more shares can finish.
    answer_due: Option<Instant>,
}

/// An acceptance that covers more open shares than it counts. The others' refusals may yet come.
struct ShortBatch {
    last_sequence: u32,
    accepted: usize,
    due: Instant,
}

pub struct OpenShares<J: Job> {
    options: Options,
    memory: SharedMemory,
    last_sequence: u32,
    /// The oldest first.
    open: VecDeque<Open<J>>,
    short_batch: Option<ShortBatch>,
    /// When a share was last refused, or found too late.
    last_failure: Option<Instant>,
}

impl<J: Job> OpenShares<J> {
    pub fn new(options: &Options, memory: &SharedMemory) -> Self {
        Self {
            options: options.clone(),
            memory: memory.clone(),
            last_sequence: 0,
            open: VecDeque::new(),
            short_batch: None,
            last_failure: None,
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
        let mut memory = self.memory.borrow_mut();
        memory.note_share(now);
        let answer_due = if winner.score().block.is_some() {
            // Pools answer a block at once, whatever their batches.
            Some(now + self.options.timeout)
        } else if memory.has_batches {
            winner.give_up_place();
            None
        } else {
            Some(now + VERDICT_WAIT)
        };
        self.last_sequence = self.last_sequence.wrapping_add(1);
        self.open.push_back(Open { sequence: self.last_sequence, winner, sent: now, answer_due });
        self.last_sequence
    }

    pub fn accept(
        &mut self,
        last_sequence: u32,
        count: u32,
        now: Instant,
        actions: &mut Actions<J>,
    ) {
        let count = count as usize;
        self.memory.borrow_mut().note_batch(count.min(MAX_OPEN));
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
        let follows_good_share = nth > 0 && self.open[nth - 1].sequence == sequence.wrapping_sub(1);
        self.note_failure(follows_good_share, now, actions);
        self.memory.borrow_mut().note_refusal();
        let is_stale = STALE_CODES.contains(&code.as_str());
        let verdict = if is_stale { Verdict::Stale(code) } else { Verdict::Rejected(code) };
        actions.extend(self.open.remove(nth).map(|open| Action::Settle(open.winner, verdict)));
        self.settle_batch(now, actions);
    }

    /// For a share whose job ended before it could be sent.
    pub fn drop_late(&mut self, winner: Verified<J>, now: Instant, actions: &mut Actions<J>) {
        let is_good =
            |open: &Open<J>| Some(open.sent) > self.last_failure && open.sent + VERDICT_WAIT <= now;
        self.note_failure(self.open.iter().any(is_good), now, actions);
        actions.push_back(Action::Settle(winner, late_share()));
    }

    /// The failures that chance leaves in one large batch must not look like a run of them.
    fn note_failure(&mut self, follows_good_share: bool, now: Instant, actions: &mut Actions<J>) {
        self.last_failure = Some(now);
        actions.extend(follows_good_share.then_some(Action::Record(Outcome::NotRefused)));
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

    fn dead_end_from(&self) -> Option<Instant> {
        Some(self.memory.borrow().too_many_ignored()?.since + self.options.work_timeout)
    }

    pub fn deadline(&self) -> Option<Instant> {
        let answers_due = self.open.iter().filter_map(|open| open.answer_due);
        let batch_due = self.short_batch.as_ref().map(|batch| batch.due);
        answers_due.chain(batch_due).chain(self.dead_end_from()).min()
    }

    pub fn wake(&mut self, now: Instant, actions: &mut Actions<J>) -> Result<()> {
        self.settle_batch(now, actions);
        let is_dead_end = self.dead_end_from().is_some_and(|time| time <= now);
        let mut memory = self.memory.borrow_mut();
        if let Some(ignored) = memory.ignored.take_if(|_| is_dead_end) {
            bail!(Stalled::ignoring(ignored.shares, now - ignored.since));
        }
        for open in &mut self.open {
            if open.answer_due.take_if(|due| *due <= now).is_none() {
                continue;
            }
            open.winner.give_up_place();
            if let Some(block) = &open.winner.score().block {
                let text = format!("the pool has not answered block {block}");
                actions.push_back(Action::Announce(Event::Warning { text }));
            } else if !std::mem::replace(&mut memory.has_batches, true) {
                let text = "the pool confirms shares in batches, so the latest are not counted yet";
                actions.push_back(Action::Announce(Event::Note { text: text.into() }));
            }
        }
        Ok(())
    }

    /// The channel has closed. Returns its open blocks. Its other shares were probably counted, and
    /// get no verdict.
    pub fn close(&mut self) -> Vec<Verified<J>> {
        self.short_batch = None;
        let winners = self.open.drain(..).map(|open| open.winner);
        winners.filter(|winner| winner.score().block.is_some()).collect()
    }
}
