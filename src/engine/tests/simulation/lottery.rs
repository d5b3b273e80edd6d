//! The toy job, which also keeps the simulation's own record of who has searched what.

use std::ops::Range;

use fastrand::Rng;
use parking_lot::Mutex;

use crate::engine::{Goal, Index, Job, Lease, ReportThreshold, Score, Space};

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Ticket {
    Blank,
    NearMiss,
    Share,
    Block,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    Free,
    Leased,
    Searched,
}

/// A winner's identity: the puzzle and the index.
pub type Key = (u64, Index);

pub struct Lottery {
    /// Counts the jobs as they are posted.
    pub number: usize,
    /// Jobs of one puzzle have the same winners, as when a server repeats itself.
    pub puzzle: u64,
    pub rank: usize,
    pub goal: Goal,
    space: Space,
    tickets: Vec<Ticket>,
    progress: Mutex<Vec<Progress>>,
}

impl Lottery {
    pub fn new(number: usize, puzzle: u64, rank: usize) -> Self {
        let mut rng = Rng::with_seed(puzzle);
        let indexes = rng.u128(0..20)..rng.u128(20..600);
        let rarity = [1, 3, 20, 300][rng.usize(..4)];
        let mut draw = || match (rng.u32(..rarity), rng.u8(..8)) {
            (0, 0) => Ticket::Block,
            (0, _) => Ticket::Share,
            (_, 0) => Ticket::NearMiss,
            _ => Ticket::Blank,
        };
        let tickets = Vec::from_iter((0..indexes.end).map(|_| draw()));
        let progress = Mutex::new(vec![Progress::Free; tickets.len()]);
        let goal = if rng.u8(..4) == 0 { Goal::Lowest } else { Goal::Every };
        let space = Space { indexes, row: rng.u128(1..300) };
        Self { number, puzzle, rank, goal, space, tickets, progress }
    }

    pub fn ticket(&self, index: Index) -> Ticket {
        self.tickets.get(index as usize).copied().unwrap_or(Ticket::Blank)
    }

    /// The winners that the source wants from these indexes.
    pub fn wanted(&self, indexes: Range<Index>) -> impl Iterator<Item = Key> {
        let most = if self.goal == Goal::Lowest { 1 } else { usize::MAX };
        let winners = indexes.filter(|&index| self.ticket(index) >= Ticket::Share);
        winners.take(most).map(|index| (self.puzzle, index))
    }

    pub fn lease(&self, lease: Lease) {
        let Space { indexes, row } = &self.space;
        let last = lease.end() - 1;
        assert!(indexes.contains(&lease.start) && indexes.contains(&last), "outside the space");
        assert_eq!(lease.start / row, last / row, "a lease crosses a row");
        let before = self.mark(lease, Progress::Leased);
        assert!(before.iter().all(|&was| was == Progress::Free), "{lease:?} is searched twice");
    }

    /// Returns what was there before.
    pub fn mark(&self, lease: Lease, progress: Progress) -> Vec<Progress> {
        let places = lease.start as usize..lease.end() as usize;
        let mut all = self.progress.lock();
        all[places].iter_mut().map(|place| std::mem::replace(place, progress)).collect()
    }

    /// Whether all that the goal asks for has been searched.
    pub fn is_searched(&self) -> bool {
        let Range { start, mut end } = self.space.indexes;
        if self.goal == Goal::Lowest {
            end = self.wanted(start..end).next().map_or(end, |(_, lowest)| lowest);
        }
        self.progress.lock()[start as usize..end as usize].iter().all(|&p| p == Progress::Searched)
    }
}

impl Job for Lottery {
    type Proof = Index;

    fn space(&self) -> Space {
        self.space.clone()
    }

    fn index_of(proof: &Index) -> Index {
        *proof
    }

    /// The odds asked for follow the clock, which must have no say here.
    fn threshold(&self, _odds: f64) -> ReportThreshold {
        ReportThreshold { value: 0, odds: 1e-9 }
    }

    fn check(&self, &index: &Index, _threshold: ReportThreshold) -> Result<Score, String> {
        let ticket = self.ticket(index);
        let hash = bytemuck::cast([self.puzzle.into(), index]);
        let wins = ticket >= Ticket::Share;
        let block = (ticket == Ticket::Block).then(String::new);
        let score = Score { wins, hash, block, ..Score::default() };
        (ticket != Ticket::Blank).then_some(score).ok_or("a blank".into())
    }
}
