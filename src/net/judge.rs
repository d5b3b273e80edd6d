//! Judges a server by its outcomes, whatever its protocol and whatever reasons it gives.
//!
//! Each failure adds points, and an acceptance clears them. A server that refuses one share in ten
//! by chance reaches the first limit once in a hundred million shares.

use std::time::Duration;

use tokio::time::Instant;

use crate::engine::{Outcome, Verdict};

/// Failures closer together count once, since a new job makes a whole batch of shares stale.
const SPACING: Duration = Duration::from_secs(1);
/// The points for silence and for a rejected block, which bad luck seldom explains. Others get one.
const GRAVE: u32 = 4;
const RECONNECT_AT: u32 = 8;
const LEAVE_AT: u32 = 12;
/// The points that a server may add when it is tried again.
const TRIAL: u32 = 2;
const FIRST_REST: Duration = Duration::from_secs(60);
const MAX_REST_DOUBLINGS: u32 = 5;
/// The rejections after which a server that has never accepted anything is worth a hint.
const HINT_AT: u32 = 3;

/// What to do about a server that takes nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Remedy {
    Reconnect,
    /// Pass it over for this long, if there is a backup.
    Leave(Duration),
}

/// One for each server. It outlasts connections, since pools hang up on a bad share.
#[derive(Default)]
pub struct Judge {
    run: Run,
    has_accepted: bool,
    rejections: u32,
    is_hint_due: bool,
}

/// The failures since the last acceptance.
#[derive(Default)]
struct Run {
    points: u32,
    last_counted: Option<Instant>,
    last_reason: String,
    has_reconnected: bool,
    /// Only an acceptance ends it.
    is_barred: bool,
    times_left: u32,
}

impl Judge {
    pub fn hear(&mut self, outcome: Outcome, now: Instant) {
        if let Outcome::Share(Verdict::Rejected(_)) | Outcome::Block(Verdict::Rejected(_)) = outcome
        {
            self.rejections = self.rejections.saturating_add(1);
            self.is_hint_due |= self.rejections == HINT_AT && !self.has_accepted;
        }
        let run = &mut self.run;
        let is_new = run.last_counted.is_none_or(|last| now >= last + SPACING);
        let (points, reason) = match outcome {
            Outcome::Share(Verdict::Accepted) | Outcome::Block(Verdict::Accepted) => {
                self.has_accepted = true;
                *run = Run::default();
                return;
            }
            Outcome::NotRefused if run.is_barred => return,
            Outcome::NotRefused => {
                *run = Run::default();
                return;
            }
            Outcome::Barred(reason) => {
                run.is_barred = true;
                (LEAVE_AT, reason)
            }
            _ if !is_new => return,
            Outcome::Silence(reason) | Outcome::Block(Verdict::Rejected(reason)) => (GRAVE, reason),
            Outcome::Share(Verdict::Rejected(reason) | Verdict::Stale(reason))
            | Outcome::Block(Verdict::Stale(reason)) => (1, reason),
        };
        run.points = LEAVE_AT.min(run.points + points);
        run.last_counted = Some(now);
        run.last_reason = reason;
    }

    /// Set while the failures are beyond bad luck.
    pub fn fault(&self) -> Option<String> {
        let Run { points, last_reason, .. } = &self.run;
        (*points >= RECONNECT_AT).then(|| format!("it accepts none of our work ({last_reason})"))
    }

    pub fn has_accepted(&self) -> bool {
        self.has_accepted
    }

    /// True once, if the server has rejected its first shares. That usually means a wrong setting.
    pub fn take_hint(&mut self) -> bool {
        std::mem::take(&mut self.is_hint_due)
    }

    /// The remedy that is due now, if any. The caller must apply it.
    pub fn take_remedy(&mut self) -> Option<Remedy> {
        let run = &mut self.run;
        if run.points < RECONNECT_AT || (run.has_reconnected && run.points < LEAVE_AT) {
            return None;
        }
        run.has_reconnected = true;
        if run.points < LEAVE_AT {
            return Some(Remedy::Reconnect);
        }
        let rest = FIRST_REST * (1 << run.times_left);
        run.times_left = MAX_REST_DOUBLINGS.min(run.times_left + 1);
        run.points = LEAVE_AT - TRIAL;
        Some(Remedy::Leave(rest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ACCEPTED: Outcome = Outcome::Share(Verdict::Accepted);
    const STALE: Outcome = Outcome::Share(Verdict::Stale(String::new()));
    const REJECTED: Outcome = Outcome::Share(Verdict::Rejected(String::new()));

    /// Each remedy, after how many outcomes it came. They are `gap` apart.
    fn remedies(outcomes: impl IntoIterator<Item = Outcome>, gap: Duration) -> Vec<(u32, Remedy)> {
        let began = Instant::now();
        let mut judge = Judge::default();
        let hear = |(nth, outcome)| {
            judge.hear(outcome, began + gap * nth);
            Some((nth, judge.take_remedy()?))
        };
        (1..).zip(outcomes).filter_map(hear).collect()
    }

    fn leave(minutes: u64) -> Remedy {
        Remedy::Leave(Duration::from_secs(60 * minutes))
    }

    #[test]
    fn refusals_of_any_kind_lead_to_a_reconnect_and_then_to_longer_and_longer_rests() {
        let rests = (12..).step_by(2).zip([1, 2, 4, 8, 16, 32, 32].map(leave));
        let expected = Vec::from_iter([(8, Remedy::Reconnect)].into_iter().chain(rests));
        for refusal in [STALE, REJECTED, Outcome::Block(Verdict::Stale(String::new()))] {
            assert_eq!(remedies(vec![refusal; 25], SPACING), expected);
        }
    }

    #[test]
    fn silence_and_rejected_blocks_are_judged_sooner_and_a_bar_at_once() {
        let rejected = Outcome::Block(Verdict::Rejected(String::new()));
        for grave in [Outcome::Silence(String::new()), rejected] {
            let expected = [(2, Remedy::Reconnect), (3, leave(1)), (4, leave(2))];
            assert_eq!(remedies(vec![grave; 4], SPACING), expected);
        }
        let barred = [STALE, Outcome::Barred(String::new())];
        assert_eq!(remedies(barred, Duration::ZERO), [(2, leave(1))]);
    }

    #[test]
    fn a_healthy_pool_is_never_left_for_a_burst_or_a_scatter_of_stale_shares() {
        assert_eq!(remedies(vec![STALE; 3000], Duration::from_millis(1)), []);
        let mut rng = fastrand::Rng::with_seed(1);
        let scatter = (0..1_000_000).map(|_| if rng.u8(..10) == 0 { STALE } else { ACCEPTED });
        assert_eq!(remedies(scatter, SPACING), []);
    }

    #[test]
    fn one_acceptance_clears_the_fault_and_the_rests() {
        let story = [vec![REJECTED; 14], vec![ACCEPTED], vec![REJECTED; 12]].concat();
        assert_eq!(remedies(story, SPACING)[3..], [(23, Remedy::Reconnect), (27, leave(1))]);
    }

    #[test]
    fn a_share_that_is_not_refused_ends_a_run_of_refusals_but_not_a_bar() {
        let scatter = [STALE, STALE, Outcome::NotRefused].into_iter().cycle().take(300);
        assert_eq!(remedies(scatter, SPACING), []);
        let barred = [Outcome::Barred(String::new()), Outcome::NotRefused, STALE, STALE];
        assert_eq!(remedies(barred, SPACING), [(1, leave(1)), (4, leave(2))]);
    }

    #[test]
    fn the_hint_comes_once_and_only_while_nothing_has_been_accepted() {
        let hints = |first: Outcome| {
            let mut judge = Judge::default();
            let hear = |outcome: &Outcome| {
                judge.hear(outcome.clone(), Instant::now());
                judge.take_hint()
            };
            [first].into_iter().chain(vec![REJECTED; 9]).filter(hear).count()
        };
        assert_eq!([ACCEPTED, STALE].map(hints), [0, 1]);
    }
}
