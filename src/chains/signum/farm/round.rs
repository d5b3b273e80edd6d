//! A round: which scoop it reads, the best hit of each account so far, and the check of a claim.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;

use crate::chains::signum::Poc;
use crate::chains::signum::plain::{self, Signature};
use crate::chains::signum::plot::Plot;
use crate::engine::{Bar, Caption, Event, Index, Job, Score, Space};

/// A setting for all accounts, and its exceptions.
#[derive(Clone)]
pub struct PerAccount<T> {
    usual: Option<T>,
    own: HashMap<u64, T>,
}

impl<T> PerAccount<T> {
    pub fn get(&self, account: u64) -> Option<&T> {
        self.own.get(&account).or(self.usual.as_ref())
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.own.values().chain(&self.usual)
    }
}

impl<T> FromIterator<(Option<u64>, T)> for PerAccount<T> {
    fn from_iter<I: IntoIterator<Item = (Option<u64>, T)>>(settings: I) -> Self {
        let mut all = Self { usual: None, own: HashMap::new() };
        for (account, value) in settings {
            match account {
                Some(account) => drop(all.own.insert(account, value)),
                None => all.usual = Some(value),
            }
        }
        all
    }
}

/// What a server says of the block that is being mined.
#[derive(Clone, Copy, PartialEq)]
pub struct MiningInfo {
    pub signature: Signature,
    pub height: u64,
    /// Never zero.
    pub base_target: u64,
    pub target_deadline: Option<u64>,
}

/// A plot in one round.
pub struct Field {
    pub plot: Plot,
    /// Its reads that failed, and its claims that were wrong.
    pub strikes: AtomicU32,
}

/// A nonce whose stored scoop gives a good hit. Claims are ordered best first.
#[derive(Clone)]
pub struct Claim {
    pub hit: u64,
    pub index: Index,
    pub nonce: u64,
    pub field: Arc<Field>,
}

impl Claim {
    pub fn account(&self) -> u64 {
        self.field.plot.layout.account
    }
}

impl Ord for Claim {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        (self.hit, self.index).cmp(&(other.hit, other.index))
    }
}

impl PartialOrd for Claim {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Claim {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Claim {}

pub struct Round {
    pub info: MiningInfo,
    pub scoop: usize,
    limits: PerAccount<u64>,
    /// Only hits that have passed the check.
    best: Mutex<HashMap<u64, u64>>,
    is_practice: bool,
}

impl Round {
    pub fn new(info: MiningInfo, limits: PerAccount<u64>) -> Self {
        let scoop = plain::scoop_number(&info.signature, info.height);
        Self { info, scoop, limits, best: Mutex::default(), is_practice: false }
    }

    pub fn for_practice(signature: Signature, height: u64) -> Self {
        let info = MiningInfo { signature, height, base_target: 1 << 52, target_deadline: None };
        Self { is_practice: true, ..Self::new(info, PerAccount::from_iter([])) }
    }

    pub fn deadline(&self, hit: u64) -> u64 {
        hit / self.info.base_target
    }

    /// Whether a hit is within the limits, and better than any that the account has had.
    pub fn wants(&self, account: u64, hit: u64) -> bool {
        let mut limits = self.limits.get(account).into_iter().chain(&self.info.target_deadline);
        limits.all(|&limit| self.deadline(hit) <= limit)
            && self.best.lock().get(&account).is_none_or(|&best| hit < best)
    }

    /// Its difficulty is the number of nonces that would give a deadline of one block time.
    pub fn event(&self) -> Event {
        let difficulty = 2_f64.powi(64) / 240.0 / self.info.base_target as f64;
        Event::Job {
            id: format!("height {}, scoop {}", self.info.height, self.scoop),
            difficulty,
            clean: true,
        }
    }
}

impl Job for Round {
    type Proof = Claim;

    /// Each disk has a space of its own instead.
    fn space(&self) -> Space {
        Space { indexes: 0..0, row: 1 }
    }

    fn index_of(claim: &Claim) -> Index {
        claim.index
    }

    /// A check takes as long as reading a million scoops, so there are no near misses.
    fn bar(&self, _odds: f64) -> Bar {
        Bar { threshold: 0, odds: 0.0 }
    }

    fn check(&self, claim: &Claim, _bar: Bar) -> Result<Score, String> {
        let (&Claim { hit, nonce, .. }, account) = (claim, claim.account());
        if !self.wants(account, hit) {
            return Ok(Score::default());
        }
        let scoop = plain::nonce(account, nonce, Poc::Two)[self.scoop];
        if plain::hit(&self.info.signature, &scoop) != hit {
            claim.field.strikes.fetch_add(1, Ordering::Relaxed);
            return Err(format!(
                "nonce {nonce} of {} is damaged; run `orecart plot repair` on that file",
                claim.field.plot
            ));
        }
        // Another disk may have done better meanwhile.
        let wins = *self
            .best
            .lock()
            .entry(account)
            .and_modify(|best| *best = hit.min(*best))
            .or_insert(hit)
            == hit;
        let (hash, deadline) = (
            plain::shabal(&[&self.info.signature, bytemuck::bytes_of(&scoop)]),
            self.deadline(hit),
        );
        let fields = [
            ("account", account.to_string().into()),
            ("nonce", nonce.to_string().into()),
            ("deadline", deadline.into()),
        ];
        Ok(Score {
            wins,
            difficulty: 2_f64.powi(64) / hit.max(1) as f64,
            hash,
            block: self.is_practice.then(|| hex::encode(hash)),
            caption: Caption::new(
                format!("deadline {deadline} s for account {account}, nonce {nonce}"),
                fields,
            ),
            ..Score::default()
        })
    }
}
