//! Gathers what the disks and the servers report, and turns it into the figures that farmers go by.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::disk::Disk;
use super::history::{Estimate, History, RoundRecord};
use super::inventory::{Holding, Inventory};
use super::round::{BLOCK_SECONDS, Claim, Round};
use crate::chains::signum::NONCE_BYTES;
use crate::engine::{Figure, Reporter};
use crate::util::units;

/// The factor by which the base target overstates the network, since deadlines became logarithmic.
const NETWORK_CORRECTION: f64 = 1.83;
const ASSUMPTION: &str = "if the network keeps its size and you commit the average coin per TiB; 8 times as long with none";

#[derive(Default)]
pub struct Ledger {
    state: Mutex<State>,
    pub new_round: Notify,
}

#[derive(Default)]
struct State {
    inventory: Inventory,
    round: Option<RoundRecord>,
    history: History,
}

impl Ledger {
    pub fn capacity_bytes(&self) -> u64 {
        self.state.lock().inventory.nonces.saturating_mul(NONCE_BYTES)
    }

    /// The accounts that the plots belong to. None until every disk has been listed.
    pub fn accounts(&self) -> Option<BTreeSet<u64>> {
        let inventory = &self.state.lock().inventory;
        inventory.is_complete().then(|| inventory.peak_by_account.keys().copied().collect())
    }

    /// Ends the last round and begins this one, unless a server is only repeating it.
    pub fn begin_round(&self, round: &Round, reporter: &Reporter) {
        self.change(reporter, |state, reporter| {
            if state.record_of(round).is_some() {
                return;
            }
            state.inventory.look_for_stalls(reporter);
            if let Some(ended) = state.round.replace(RoundRecord::new(round)) {
                state.history.add(&ended, &state.inventory.peak_by_account);
                reporter.note(state.account_of(&ended));
            }
            self.new_round.notify_one();
        });
    }

    pub fn accepted(&self, round: &Round, claim: &Claim, reporter: &Reporter) {
        self.change(reporter, |state, _| {
            if let Some(record) = state.record_of(round) {
                let best = record.best_hits.entry(claim.account()).or_insert(claim.hit);
                *best = claim.hit.min(*best);
            }
        });
    }

    pub(super) fn set_disk_count(&self, disks: usize) {
        self.state.lock().inventory.disks = disks;
    }

    pub(super) fn listed(&self, disk: &Arc<Disk>, holding: Holding, reporter: &Reporter) {
        self.change(reporter, |state, reporter| state.inventory.update(disk, holding, reporter));
    }

    pub(super) fn scanned(&self, round: &Round, disk: &Disk, seconds: f64, reporter: &Reporter) {
        let name = disk.label_and_folder();
        self.change(reporter, |state, _| {
            if let Some(record) = state.record_of(round) {
                record.scans.insert(name, seconds);
            }
        });
    }

    fn change(&self, reporter: &Reporter, edit: impl FnOnce(&mut State, &Reporter)) {
        let reporter = reporter.for_miner();
        let mut state = self.state.lock();
        edit(&mut state, &reporter);
        reporter.set_figures(state.figures());
    }
}

fn size(nonces: f64) -> String {
    units::bytes((nonces * NONCE_BYTES as f64) as u64)
}

impl State {
    fn record_of(&mut self, round: &Round) -> Option<&mut RoundRecord> {
        self.round.as_mut().filter(|record| record.info.is_same_round(&round.info))
    }

    fn account_of(&self, ended: &RoundRecord) -> String {
        let mut parts = vec![match ended.best_deadline() {
            Some(deadline) => format!("best deadline {deadline} s"),
            None => "no deadline".into(),
        }];
        parts.extend(ended.slowest_disk().map(|(label, seconds)| {
            format!("slowest disk {label} ({})", units::duration(seconds))
        }));
        parts.push(format!("capacity {}", size(self.inventory.nonces as f64)));
        parts.extend(
            self.history
                .effective_capacity()
                .map(|estimate| format!("effective {}", size(estimate.nonces))),
        );
        format!("round {} is over: {}", ended.info.height, parts.join(", "))
    }

    fn figures(&self) -> Vec<Figure> {
        let nonces = self.inventory.nonces as f64;
        let round = self.round.as_ref();
        let capacity = Figure::new(
            "capacity_bytes",
            "Capacity",
            "The distinct nonces that could be read in the latest round.",
        )
        .of(nonces * NONCE_BYTES as f64, size(nonces));
        let effective =
            self.history.effective_capacity().map(|Estimate { nonces, rounds, error }| {
                Figure::new(
                    "effective_capacity_bytes",
                    "Effective capacity",
                    "The capacity that the accepted deadlines bear out.",
                )
                .of(nonces * NONCE_BYTES as f64, size(nonces))
                .with_remark(match nonces > 0.0 {
                    true => format!("give or take {:.0}%, from {rounds} rounds", 100.0 * error),
                    false => format!("no deadline was accepted in {rounds} rounds"),
                })
            });
        let best = round.and_then(RoundRecord::best_deadline).map(|deadline| {
            Figure::new(
                "best_deadline_seconds",
                "Best deadline",
                "The best accepted deadline of this round.",
            )
            .of(deadline as f64, format!("{deadline} s"))
        });
        let slowest = round.and_then(RoundRecord::slowest_disk).map(|(label, seconds)| {
            Figure::new("slowest_scan_seconds", "Slowest disk", "The longest scan of this round.")
                .of(seconds, format!("{label}, {}", units::duration(seconds)))
        });
        let wait = round.filter(|_| nonces > 0.0).map(|round| {
            let network = round.info.difficulty() / NETWORK_CORRECTION;
            let seconds = BLOCK_SECONDS * (network / nonces).max(1.0);
            Figure::new(
                "expected_block_seconds",
                "A block every",
                "The mean time to a block, with an average commitment.",
            )
            .of(seconds, units::duration(seconds))
            .with_remark(ASSUMPTION)
        });
        [Some(capacity), effective, best, slowest, wait].into_iter().flatten().collect()
    }
}
