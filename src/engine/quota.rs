//! Ends a run at an exact number of accepted shares or blocks, by never having more out with a
//! server than could still be needed.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::watch;

/// The limits on accepted shares and blocks. Clones share their counts.
#[derive(Clone)]
pub struct Quota(watch::Sender<[Count; 2]>);

/// Progress towards one limit: on shares or on blocks.
#[derive(Clone, Copy, Default)]
struct Count {
    limit: Option<u64>,
    accepted: u64,
    /// Submissions that are waiting for a verdict.
    out: u64,
}

impl Count {
    fn wanted(&self) -> u64 {
        self.limit.map_or(u64::MAX, |limit| limit.saturating_sub(self.accepted))
    }
}

impl Quota {
    pub fn unlimited() -> Self {
        Self(watch::Sender::default())
    }

    /// Replaces the limits. Shares and blocks that were already accepted still count.
    pub fn set_limits(&self, shares: Option<u64>, blocks: Option<u64>) {
        self.0.send_modify(|[of_shares, of_blocks]| {
            of_shares.limit = shares;
            of_blocks.limit = blocks;
        });
    }

    pub async fn unmet(&self) {
        self.until(|counts| !is_met(counts)).await;
    }

    /// How far the run is from its limits, in words. None if it has none, or has met one.
    pub fn shortfall(&self) -> Option<String> {
        let counts = self.0.borrow();
        let progress = |(count, what): (&Count, &str)| {
            Some(format!("{} of {} {what}", count.accepted, count.limit?))
        };
        let parts = Vec::from_iter(counts.iter().zip(["shares", "blocks"]).filter_map(progress));
        (!parts.is_empty() && !is_met(&counts)).then(|| parts.join(" and "))
    }

    pub async fn met(&self) {
        self.until(is_met).await;
    }

    /// Waits until no winner is waiting for a verdict.
    pub async fn all_settled(&self) {
        self.until(|[shares, _]| shares.out == 0).await;
    }

    /// Waits until there is room for one more winner. Cancel safe.
    pub(super) async fn admit(&self, is_block: bool, of_source: &Unsettled) -> Permit {
        // A block is a share too.
        let kinds = 1 + usize::from(is_block);
        let has_room = |count: &Count| count.out < count.wanted();
        self.until(|counts| !is_met(counts) && counts[..kinds].iter().all(has_room)).await;
        self.0.send_modify(|counts| counts[..kinds].iter_mut().for_each(|count| count.out += 1));
        of_source.0.send_modify(|count| *count += 1);
        Permit {
            quota: self.clone(),
            of_source: of_source.clone(),
            kinds,
            is_released: AtomicBool::new(false),
        }
    }

    async fn until(&self, holds: impl FnMut(&[Count; 2]) -> bool) {
        // `wait_for` fails only when the sender is dropped, and `self` holds it.
        let _ = self.0.subscribe().wait_for(holds).await;
    }
}

fn is_met(counts: &[Count; 2]) -> bool {
    counts.iter().any(|count| count.wanted() == 0)
}

/// A winner's place in the quota. It is given back if the winner is dropped with its source.
pub struct Permit {
    quota: Quota,
    of_source: Unsettled,
    kinds: usize,
    is_released: AtomicBool,
}

impl Permit {
    /// An acceptance counts even if the place was given up before.
    pub fn release(&self, is_accepted: bool) {
        let places = u64::from(!self.is_released.swap(true, Relaxed));
        if places == 0 && !is_accepted {
            return;
        }
        self.of_source.0.send_modify(|count| *count -= places);
        self.quota.0.send_modify(|counts| {
            for count in &mut counts[..self.kinds] {
                count.out -= places;
                count.accepted += u64::from(is_accepted);
            }
        });
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.release(false);
    }
}

/// Counts one source's winners that have no verdict yet.
#[derive(Clone, Default)]
pub struct Unsettled(watch::Sender<u64>);

impl Unsettled {
    pub fn any(&self) -> bool {
        *self.0.borrow() > 0
    }

    pub async fn none_left(&self) {
        // Waiting fails only without a sender, and this is one.
        let _ = self.0.subscribe().wait_for(|&count| count == 0).await;
    }
}
