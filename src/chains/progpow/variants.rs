//! The five variants as the miner sees them: their names, their chains and their plain check.

use anyhow::{Result, bail};

use crate::chains::dag::job::{Job, PlainHash};
use crate::reference::ethash::Outcome;
use crate::reference::progpow::{
    self as reference, Dataset, EVRPROGPOW, FIROPOW, FIROPOW_REGTEST, FIROPOW_TESTNET, KAWPOW,
    MEOWPOW, PROGPOWZ, Variant,
};

/// A variant, and what its coins ask of a miner.
pub struct Coin {
    pub variant: &'static Variant,
    /// Test chains whose epochs differ from the main one's, each with its names.
    pub test_chains: &'static [(&'static [&'static str], &'static Variant)],
    pub servers: Servers,
    /// Where `bench` begins on a GPU: the start of a period, with a live chain's size of DAG.
    pub bench_height: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Servers {
    /// KawPoW's Stratum, and a node that pays its own `-miningaddress`.
    StratumAndNode,
    /// The same, but the node is told whom to pay with each request.
    StratumAndNodeWithAddress,
    StratumOnly,
    /// Pools and nodes alike speak eth-proxy.
    EthProxy,
}

pub const RAVENCOIN: Coin = Coin {
    variant: &KAWPOW,
    test_chains: &[],
    servers: Servers::StratumAndNode,
    bench_height: 3_999_999,
};
pub const FIRO: Coin = Coin {
    variant: &FIROPOW,
    test_chains: &[
        (&["testnet", "test"], &FIROPOW_TESTNET),
        (&["regtest", "devnet"], &FIROPOW_REGTEST),
    ],
    servers: Servers::StratumAndNodeWithAddress,
    bench_height: 1_320_000,
};
pub const EVRMORE: Coin = Coin { variant: &EVRPROGPOW, bench_height: 1_896_000, ..RAVENCOIN };
pub const MEOWCOIN: Coin = Coin {
    variant: &MEOWPOW,
    test_chains: &[],
    servers: Servers::StratumOnly,
    bench_height: 1_860_000,
};
pub const ZANO: Coin = Coin {
    variant: &PROGPOWZ,
    test_chains: &[],
    servers: Servers::EthProxy,
    bench_height: 3_800_000,
};
pub const COINS: [&Coin; 5] = [&RAVENCOIN, &FIRO, &EVRMORE, &MEOWCOIN, &ZANO];

impl Coin {
    /// The variant of the chain that `--network` names.
    pub fn variant_on(&self, network: Option<&str>) -> Result<&'static Variant> {
        let name = network.unwrap_or("mainnet").trim().to_lowercase();
        let test_chain = self.test_chains.iter().find(|(names, _)| names.contains(&name.as_str()));
        match (name.as_str(), test_chain) {
            (_, Some((_, variant))) => Ok(variant),
            ("mainnet" | "main" | "testnet" | "test" | "regtest", None) => Ok(self.variant),
            _ => bail!("the network {name:?} is not mainnet, testnet or regtest"),
        }
    }
}

impl PlainHash for Variant {
    fn outcome(&self, job: &Job, nonce: u64) -> Result<Outcome> {
        let light = &job.light;
        let dataset = Dataset { epoch: light.epoch, cache: light.nodes()?, l1: light.l1()? };
        Ok(reference::hash(self, dataset, job.height, &job.header, nonce))
    }
}
