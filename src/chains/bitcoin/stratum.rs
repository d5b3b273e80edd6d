//! How this family's jobs and shares are written in Stratum V1 and V2.

use anyhow::{Result, ensure};

use super::ProofOfWork;
use super::header::Header;
use super::job::{Job, difficulty_one};
use super::rolling::{Coinbase, Rolling};
use crate::chains::common::target::Target;
use crate::engine::Verified;
use crate::net::pool::v2::{HeaderFormat, HeaderWork, MerkleRoot, Solution};
use crate::net::pool::{JobFormat, Params, PoolQuirks, Terms};

/// How far the time is rolled once the extranonce has run out. Pools allow about two hours.
const MAX_SECONDS_AHEAD: u32 = 3600;
/// The version bits to roll: BIP320's but the highest. Test chains signal with that one, and pools
/// disagree on how to send a bit that the job has set.
const VERSION_BITS: u32 = 0x0fff_e000;
/// Enough for 2^32 transactions.
const MAX_BRANCH_LEVELS: usize = 32;

#[derive(Clone)]
pub struct Jobs<P>(pub P);

impl<P: ProofOfWork> JobFormat for Jobs<P> {
    type Job = Job;

    fn quirks(&self) -> PoolQuirks {
        PoolQuirks {
            work_per_difficulty: difficulty_one(P::POOL_DISCOUNT).target(1.0).hashes(),
            version_mask: VERSION_BITS,
            ..PoolQuirks::default()
        }
    }

    fn job(&self, notify: Params, terms: &Terms) -> Result<Job> {
        let mut parent = notify.array(1, "previous hash")?;
        parent.chunks_exact_mut(4).for_each(<[u8]>::reverse);
        let branch = notify.list(4, "merkle branch")?;
        ensure!(branch.len() <= MAX_BRANCH_LEVELS, "the merkle branch has {} levels", branch.len());
        let coinbase = Coinbase {
            before: [notify.bytes(2, "first coinbase part")?, terms.extranonce.prefix.clone()]
                .concat(),
            extranonce_size: terms.extranonce.size,
            first_extranonce: fastrand::u64(..),
            after: notify.bytes(3, "second coinbase part")?,
            branch: (0..branch.len())
                .map(|i| branch.array(i, "merkle branch"))
                .collect::<Result<_>>()?,
        };
        let number = |position, name| notify.array(position, name).map(u32::from_be_bytes);
        let header = Header::from_fields(
            number(5, "version")?,
            parent,
            number(7, "time")?,
            number(6, "bits")?,
        );

        let scale = difficulty_one(P::POOL_DISCOUNT);
        // On a test chain a block can be easier than a share, but most pools refuse such a share.
        let mut job = Job::new::<P>(header, scale.target(terms.difficulty));
        job.scale = scale;
        job.headers.rolling = Rolling {
            version_mask: terms.version_mask,
            coinbase: Some(coinbase),
            seconds: MAX_SECONDS_AHEAD,
        };
        Ok(job)
    }

    fn share(&self, winner: &Verified<Job>) -> Vec<String> {
        let job = winner.job();
        let index = *winner.proof();
        let header = job.header_at(index);
        let mask = job.headers.rolling.version_mask;
        let version_bits = (mask != 0).then(|| header.version() & mask);
        let numbers = [header.time(), header.nonce()].into_iter().chain(version_bits);
        let extranonce = hex::encode(job.headers.extranonce_at(index));
        [extranonce].into_iter().chain(numbers.map(|number| format!("{number:08x}"))).collect()
    }
}

impl<P: ProofOfWork> HeaderFormat for Jobs<P> {
    fn header_job(&self, work: HeaderWork) -> Result<Job> {
        let mut header = Header::from_fields(work.version, work.parent, work.time, work.bits);
        let mut rolling = Rolling::default();
        if work.may_roll_version {
            rolling.version_mask = VERSION_BITS;
        }
        match work.merkle_root {
            MerkleRoot::Fixed(root) => header = header.with_merkle_root(root),
            MerkleRoot::OfCoinbase { before, extranonce_size, after, path: branch } => {
                let first_extranonce = fastrand::u64(..);
                rolling.coinbase =
                    Some(Coinbase { before, extranonce_size, first_extranonce, after, branch });
            }
        }
        let mut job = Job::new::<P>(header, Target::new(work.target)?);
        job.scale = difficulty_one(P::POOL_DISCOUNT);
        job.headers.rolling = rolling;
        Ok(job)
    }

    fn solution(&self, winner: &Verified<Job>) -> Solution {
        let headers = &winner.job().headers;
        let header = headers.header_at(*winner.proof());
        Solution {
            version: header.version(),
            time: header.time(),
            nonce: header.nonce(),
            extranonce: headers.extranonce_at(*winner.proof()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::chains::bitcoin::Sha256d;
    use crate::net::pool::tests::replay::Client;

    #[test]
    fn the_bit_that_regtest_signals_with_is_not_sent_back() {
        let mut client = Client::new(Jobs(Sha256d), "rig");
        let grant = json!({ "version-rolling": true, "version-rolling.mask": "1fffe000" });
        client.answer("mining.configure", json!({ "result": grant })).unwrap();
        client.receive(&json!({ "method": "mining.set_difficulty", "params": [1e-12] })).unwrap();
        let notify =
            json!(["j", "00".repeat(32), "", "", [], "30000000", "207fffff", "65000000", true]);
        client.start(&json!("aa"), &json!(4), &notify).unwrap();
        let winner = Verified::of(&client.job(&json!("j")), 1 << 32);
        assert_eq!(client.submit(winner)[5], "00002000");
    }
}
