//! A round: which scoop it reads, the best hit of each account so far, and the check of a claim.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::chains::signum::Poc;
use crate::chains::signum::plot::Plot;
use crate::engine::{Caption, Event, Index, Job, ReportThreshold, Score, Space};
use crate::reference::signum::{self as reference, Signature};

pub const BLOCK_SECONDS: f64 = 240.0;

/// A setting for all accounts, and its exceptions.
#[derive(Clone)]
pub struct PerAccount<T> {
    default: Option<T>,
    own: HashMap<u64, T>,
}

impl<T> PerAccount<T> {
    pub fn get(&self, account: u64) -> Option<&T> {
        self.own.get(&account).or(self.default.as_ref())
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.own.values().chain(&self.default)
    }
}

impl<T> FromIterator<(Option<u64>, T)> for PerAccount<T> {
    fn from_iter<I: IntoIterator<Item = (Option<u64>, T)>>(settings: I) -> Self {
        let mut all = Self { default: None, own: HashMap::new() };
        for (account, value) in settings {
            match account {
                Some(account) => drop(all.own.insert(account, value)),
                None => all.default = Some(value),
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

impl MiningInfo {
    /// Compares signatures too, since a height can repeat after a fork.
    pub fn is_same_round(&self, other: &Self) -> bool {
        (self.signature, self.height, self.base_target)
            == (other.signature, other.height, other.base_target)
    }

    /// The number of nonces that would give a deadline of one block time.
    pub fn difficulty(&self) -> f64 {
        2_f64.powi(64) / BLOCK_SECONDS / self.base_target as f64
    }
}

/// A plot in one round.
pub struct FarmedPlot {
    pub plot: Plot,
    /// How many of the plot's reads failed or claims were wrong in this round.
    pub strikes: AtomicU32,
    /// The column of its first wrong claim.
    pub wrong_column: OnceLock<u64>,
}

impl FarmedPlot {
    pub fn new(plot: Plot) -> Arc<Self> {
        Arc::new(Self { plot, strikes: AtomicU32::new(0), wrong_column: OnceLock::new() })
    }
}

/// A nonce whose stored scoop gives a good hit. Claims are ordered best first.
#[derive(Clone)]
pub struct Claim {
    pub hit: u64,
    pub index: Index,
    pub nonce: u64,
    pub farmed: Arc<FarmedPlot>,
}

impl Claim {
    pub fn account(&self) -> u64 {
        self.farmed.plot.layout.account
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
    pub limits: PerAccount<u64>,
    /// A random id that tells this round from an earlier one with the same `info`.
    pub id: u64,
    /// Each account's best verified hit.
    best: Mutex<HashMap<u64, u64>>,
    is_practice: bool,
}

impl Round {
    pub fn new(info: MiningInfo, limits: PerAccount<u64>) -> Self {
        let scoop = reference::scoop_number(&info.signature, info.height);
        Self {
            info,
            scoop,
            limits,
            id: fastrand::u64(..),
            best: Mutex::default(),
            is_practice: false,
        }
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

    pub fn event(&self) -> Event {
        Event::Job {
            id: format!("height {}, scoop {}", self.info.height, self.scoop),
            difficulty: self.info.difficulty(),
            clean: true,
        }
    }
}

impl Job for Round {
    type Proof = Claim;

    /// A fork can bring a round back, and the server then wants its deadlines again.
    const DROPS_REPEATS: bool = false;

    /// Empty, because each disk has a space of its own.
    fn space(&self) -> Space {
        Space { indexes: 0..0, row: 1 }
    }

    fn index_of(claim: &Claim) -> Index {
        claim.index
    }

    /// A check takes as long as reading a million scoops, so there are no near misses.
    fn threshold(&self, _odds: f64) -> ReportThreshold {
        ReportThreshold { value: 0, odds: 0.0 }
    }

    fn check(&self, claim: &Claim, _threshold: ReportThreshold) -> Result<Score, String> {
        let &Claim { hit, nonce, .. } = claim;
        let account = claim.account();
        if !self.wants(account, hit) {
            return Ok(Score::default());
        }
        let scoop = reference::nonce(account, nonce, Poc::Two)[self.scoop];
        if reference::hit(&self.info.signature, &scoop) != hit {
            claim.farmed.strikes.fetch_add(1, Ordering::Relaxed);
            claim.farmed.wrong_column.get_or_init(|| nonce - claim.farmed.plot.layout.start);
            return Err(format!(
                "nonce {nonce} of {} is damaged; run `orecart plot repair` on that file",
                claim.farmed.plot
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
        let hash = reference::shabal(&[&self.info.signature, bytemuck::bytes_of(&scoop)]);
        let deadline = self.deadline(hit);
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
