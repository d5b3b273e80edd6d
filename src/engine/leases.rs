//! Hands out a job's space in stretches that never overlap.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Index, Lease, Space};

pub type SharedLeases = Arc<Mutex<Leases>>;

pub struct Leases {
    /// The ranges that are neither searched nor leased. The last is handed out first.
    free: Vec<Range<Index>>,
    end: Index,
    row: Index,
    held: usize,
}

impl Leases {
    pub fn shared(space: Space) -> SharedLeases {
        Arc::new(Mutex::new(Self::new(space)))
    }

    fn new(space: Space) -> Self {
        let mut leases = Self { free: Vec::new(), end: space.indexes.end, row: space.row, held: 0 };
        leases.free.push(space.indexes);
        leases.cut_off(leases.end);
        leases
    }

    /// Takes between 1 and `most` indexes, if any are free.
    pub fn take(&mut self, most: u64) -> Option<Lease> {
        let free = self.free.last_mut()?;
        let left_in_row = self.row - free.start % self.row;
        let count = Index::from(most.max(1)).min(left_in_row).min(free.end - free.start);
        let lease = Lease { start: free.start, count: count as u64 };
        free.start = lease.end();
        if free.is_empty() {
            self.free.pop();
        }
        self.held += 1;
        Some(lease)
    }

    /// Records that a lease was searched. True if that was the last of the space.
    pub fn finish(&mut self) -> bool {
        self.held -= 1;
        self.is_spent()
    }

    /// Frees a lease that was not searched. True if the space is spent anyway, after a cut-off.
    pub fn give_back(&mut self, lease: Lease) -> bool {
        self.free.push(lease.start..lease.end());
        self.cut_off(self.end);
        self.finish()
    }

    /// Gives up everything from `end` on.
    pub fn cut_off(&mut self, end: Index) {
        self.end = self.end.min(end);
        self.free.retain_mut(|free| {
            free.end = free.end.min(self.end);
            free.start < free.end
        });
    }

    pub fn is_spent(&self) -> bool {
        self.held == 0 && self.free.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_index_is_searched_once_and_no_lease_crosses_a_row() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let indexes = rng.u128(0..50)..rng.u128(50..400);
            let row = rng.u128(1..100);
            let mut leases = Leases::new(Space { indexes: indexes.clone(), row });
            let mut held = Vec::new();
            let mut searched = Vec::new();
            while !leases.is_spent() {
                held.extend(leases.take(rng.u64(0..40)));
                if !held.is_empty() && rng.bool() {
                    let lease = held.swap_remove(rng.usize(..held.len()));
                    assert_eq!(lease.start / row, (lease.end() - 1) / row);
                    if rng.u8(..4) == 0 {
                        leases.give_back(lease);
                    } else {
                        leases.finish();
                        searched.extend(lease.start..lease.end());
                    }
                }
            }
            searched.sort_unstable();
            assert_eq!(searched, Vec::from_iter(indexes), "seed {seed}");
        }
    }

    #[test]
    fn a_lease_given_back_past_the_cut_is_dropped() {
        let mut leases = Leases::new(Space { indexes: 0..100, row: 100 });
        let _ = leases.take(10);
        let second = leases.take(10).unwrap();
        leases.cut_off(5);
        assert!(!leases.finish());
        assert!(leases.give_back(second));
        assert_eq!(leases.take(10), None);
    }
}
