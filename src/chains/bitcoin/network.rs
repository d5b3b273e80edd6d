//! What tells one chain of the family from another.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::os::folders::{self, AppData};

/// A coin's node software and its networks, mainnet first.
pub struct Coin {
    pub name: &'static str,
    /// The `rules` to declare to `getblocktemplate`. Nodes ignore those they do not need.
    pub rules: &'static [&'static str],
    pub networks: &'static [Network],
}

#[derive(Debug, PartialEq)]
pub struct Network {
    /// Our name for the network, then its aliases, such as the one that `getblockchaininfo` uses.
    pub names: &'static [&'static str],
    pub rpc_port: u16,
    /// The network's subfolder of the node's data folder.
    pub folder: &'static str,
    pub key_hash_prefix: u8,
    pub script_hash_prefixes: &'static [u8],
    pub bech32_prefix: &'static str,
}

pub const fn test_network(
    names: &'static [&'static str],
    rpc_port: u16,
    folder: &'static str,
    bech32_prefix: &'static str,
) -> Network {
    Network {
        names,
        rpc_port,
        folder,
        key_hash_prefix: 111,
        script_hash_prefixes: &[196],
        bech32_prefix,
    }
}

pub const BITCOIN: Coin = Coin {
    name: "Bitcoin",
    rules: &["segwit", "signet", "consensuscleanup"],
    networks: &[
        Network {
            names: &["mainnet", "main"],
            rpc_port: 8332,
            folder: "",
            key_hash_prefix: 0,
            script_hash_prefixes: &[5],
            bech32_prefix: "bc",
        },
        test_network(&["testnet", "test", "testnet3"], 18332, "testnet3", "tb"),
        test_network(&["testnet4"], 48332, "testnet4", "tb"),
        test_network(&["signet"], 38332, "signet", "tb"),
        test_network(&["regtest"], 18443, "regtest", "bcrt"),
    ],
};

pub const LITECOIN: Coin = Coin {
    name: "Litecoin",
    rules: &["mweb", "segwit", "consensuscleanup"],
    networks: &[
        Network {
            names: &["mainnet", "main"],
            rpc_port: 9332,
            folder: "",
            key_hash_prefix: 48,
            script_hash_prefixes: &[50, 5],
            bech32_prefix: "ltc",
        },
        Network {
            script_hash_prefixes: &[58, 196],
            ..test_network(&["testnet", "test"], 19332, "testnet4", "tltc")
        },
        Network {
            script_hash_prefixes: &[58, 196],
            ..test_network(&["regtest"], 19443, "regtest", "rltc")
        },
    ],
};

impl Coin {
    pub fn network(&self, name: &str) -> Result<&'static Network> {
        let name = name.trim().to_lowercase();
        self.networks.iter().find(|network| network.names.contains(&name.as_str())).with_context(
            || {
                let known: Vec<_> = self.networks.iter().map(|network| network.names[0]).collect();
                format!("{} has no network {name:?}; it has {}", self.name, known.join(", "))
            },
        )
    }

    /// Where a node with default settings writes its cookie.
    pub fn usual_cookie(&self, network: &Network) -> Option<PathBuf> {
        let data = folders::of_node(self.name, AppData::Roaming)?;
        Some(data.join(network.folder).join(".cookie"))
    }
}
