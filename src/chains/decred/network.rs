//! What tells one Decred chain from another.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::header::Hash;
use crate::chains::common::target::{Scale, Target};

/// Hashes per block that tell the networks apart: mainnet's blocks take more, test chains' fewer.
const MAINNET_WORK: f64 = (1_u64 << 40) as f64;

#[derive(Debug, PartialEq)]
pub struct Network {
    pub names: &'static [&'static str],
    /// What `getcurrentnet` answers.
    pub magic: u32,
    /// The first height under BLAKE3, where that is fixed.
    blake3_from: Option<u32>,
    /// The easiest target is one less than two to this power.
    limit_bits: i32,
    /// dcrpool hangs up on a miner that has been silent for this long.
    pub pool_idle_timeout: Duration,
}

pub const MAINNET: &Network = &NETWORKS[0];

const NETWORKS: [Network; 4] = [
    Network {
        names: &["mainnet", "main"],
        magic: 0xd9b4_00f9,
        blake3_from: Some(794_368),
        limit_bits: 224,
        pool_idle_timeout: Duration::from_secs(1200),
    },
    Network {
        names: &["testnet", "testnet3"],
        magic: 0xb194_aa75,
        blake3_from: Some(1_170_048),
        limit_bits: 232,
        pool_idle_timeout: Duration::from_secs(480),
    },
    Network {
        names: &["simnet"],
        magic: 0x1214_1c16,
        blake3_from: Some(1),
        limit_bits: 255,
        pool_idle_timeout: Duration::from_secs(30),
    },
    Network {
        names: &["regnet", "regtest"],
        magic: 0xdab5_00fa,
        blake3_from: None,
        limit_bits: 255,
        pool_idle_timeout: Duration::from_secs(30),
    },
];

impl Network {
    pub fn named(name: &str) -> Result<&'static Self> {
        let name = name.trim().to_lowercase();
        let network = NETWORKS.iter().find(|network| network.names.contains(&name.as_str()));
        network.with_context(|| {
            format!("Decred has no network {name:?}; it has mainnet, testnet, simnet, regnet")
        })
    }

    pub fn with_magic(magic: u32) -> Option<&'static Self> {
        NETWORKS.iter().find(|network| network.magic == magic)
    }

    pub fn hash_at(&self, height: u32) -> Hash {
        if self.blake3_from.is_some_and(|first| height >= first) {
            Hash::Blake3
        } else {
            Hash::Blake256
        }
    }

    /// Difficulty 1 is the network's easiest target.
    pub fn scale(&self) -> Scale {
        Scale::new(1, self.limit_bits)
    }

    pub fn allows(&self, target: Target) -> bool {
        self.scale().difficulty_of(target) > 1.0
    }

    /// Fails if a pool's work is plainly for another network. Stratum does not name it.
    pub fn check_work(&self, target: Target) -> Result<()> {
        let name = self.names[0];
        ensure!(
            self.allows(target),
            "the work is too easy for {name}; name its network with --network"
        );
        ensure!(
            self == MAINNET || target.hashes() < MAINNET_WORK,
            "the work is mainnet's, but --network says {name}"
        );
        Ok(())
    }
}
