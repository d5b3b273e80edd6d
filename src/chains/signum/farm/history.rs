//! The recent rounds, and the effective capacity that their accepted deadlines imply.

use std::collections::{BTreeMap, VecDeque};

use super::round::{MiningInfo, PerAccount, Round};

/// The rounds kept: a day of blocks, as pools use.
const MAX_ROUNDS: usize = 360;
const MIN_ROUNDS: usize = 5;
/// A best hit counts as at most this many times its expected value. Otherwise one round without a
/// deadline would outweigh all the others.
const MAX_BAD_LUCK: f64 = 3.0;
const ALL_HITS: f64 = u64::MAX as f64;

pub struct RoundRecord {
    pub info: MiningInfo,
    limits: PerAccount<u64>,
    /// The best accepted hit, by account.
    pub best_hits: BTreeMap<u64, u64>,
    /// How long each disk's scan took, by its label and folder.
    pub scans: BTreeMap<String, f64>,
}

impl RoundRecord {
    pub fn new(round: &Round) -> Self {
        Self {
            info: round.info,
            limits: round.limits.clone(),
            best_hits: BTreeMap::new(),
            scans: BTreeMap::new(),
        }
    }

    pub fn best_deadline(&self) -> Option<u64> {
        self.best_hits.values().min().map(|hit| hit / self.info.base_target)
    }

    pub fn slowest_disk(&self) -> Option<(&str, f64)> {
        self.scans
            .iter()
            .map(|(label, &seconds)| (label.as_str(), seconds))
            .max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// One account's sample for the capacity estimate: its best hit, or the limit if none was below it.
    fn observation(&self, account: u64, nonces: u64) -> Observation {
        let limits = self.limits.get(account).into_iter().chain(&self.info.target_deadline);
        let ceiling = limits
            .map(|&limit| (limit as f64 + 1.0) * self.info.base_target as f64)
            .fold(ALL_HITS * (MAX_BAD_LUCK / nonces as f64).min(1.0), f64::min);
        let best = self.best_hits.get(&account).map_or(f64::INFINITY, |&hit| hit as f64);
        Observation { hits: f64::from(best <= ceiling), searched: best.min(ceiling) / ALL_HITS }
    }
}

#[derive(Clone, Copy, Default)]
struct Observation {
    hits: f64,
    /// The share of all possible hits that lies below the best, or below the limit.
    searched: f64,
}

pub struct Estimate {
    pub nonces: f64,
    pub rounds: usize,
    /// One standard deviation, as a share of `nonces`.
    pub error: f64,
}

/// Each round's observation of each account.
#[derive(Default)]
pub struct History(VecDeque<Vec<(u64, Observation)>>);

impl History {
    /// Records a finished round. `accounts` gives the number of nonces that each account should have.
    pub fn add(&mut self, round: &RoundRecord, accounts: &BTreeMap<u64, u64>) {
        let observe = |(&account, &nonces)| (account, round.observation(account, nonces));
        self.0.push_back(accounts.iter().map(observe).collect());
        self.0.drain(..self.0.len().saturating_sub(MAX_ROUNDS));
    }

    /// Estimates the nonces farmed. The best of n hits is about 1/n of the range, so n = hits / searched.
    pub fn effective_capacity(&self) -> Option<Estimate> {
        let rounds = Some(self.0.len()).filter(|&rounds| rounds >= MIN_ROUNDS)?;
        let mut sums = BTreeMap::<u64, Observation>::new();
        for (account, Observation { hits, searched }) in self.0.iter().flatten() {
            let sum = sums.entry(*account).or_default();
            sum.hits += hits;
            sum.searched += searched;
        }
        let each = sums
            .values()
            .filter(|sum| sum.hits > 0.0)
            .map(|sum| (sum.hits / sum.searched, sum.hits));
        let nonces: f64 = each.clone().map(|(nonces, _)| nonces).sum();
        let variance: f64 = each.map(|(nonces, hits)| nonces * nonces / hits).sum();
        // The reciprocal of a mean of few values is too high by this much.
        let unbiased = nonces * (1.0 - 1.0 / rounds as f64);
        Some(Estimate {
            nonces: unbiased,
            rounds,
            error: if nonces > 0.0 { variance.sqrt() / nonces } else { 0.0 },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NONCES: u64 = 4_000_000;

    /// The mean estimate for a farm of which only a share works, and only in some rounds.
    fn estimate(working: f64, uptime: f64, target_deadline: Option<u64>) -> f64 {
        let mut rng = fastrand::Rng::with_seed(1);
        let info =
            MiningInfo { signature: [0; 32], height: 1, base_target: 50_000, target_deadline };
        let round = Round::new(info, PerAccount::from_iter([]));
        let day = |_| {
            let mut history = History::default();
            for _ in 0..MAX_ROUNDS + 40 {
                let mut record = RoundRecord::new(&round);
                let best = (-rng.f64().ln() * ALL_HITS / (working * NONCES as f64)) as u64;
                if rng.f64() < uptime && round.wants(7, best) {
                    record.best_hits.insert(7, best);
                }
                history.add(&record, &BTreeMap::from([(7, NONCES)]));
            }
            history.effective_capacity().unwrap().nonces / NONCES as f64
        };
        (0..100).map(day).sum::<f64>() / 100.0
    }

    #[test]
    fn deadlines_bear_out_the_capacity_that_works_whatever_the_limit() {
        for (working, limit) in
            [(1.0, None), (0.5, None), (1.0, Some(30_000_000)), (0.25, Some(90_000_000))]
        {
            let share = estimate(working, 1.0, limit);
            assert!((share / working - 1.0).abs() < 0.04, "{share} for {working}, {limit:?}");
        }
    }

    #[test]
    fn a_few_missed_rounds_lower_the_estimate_a_little() {
        assert!((0.93..0.99).contains(&estimate(1.0, 0.99, None)));
        assert_eq!(estimate(1.0, 0.0, None), 0.0);
    }
}
