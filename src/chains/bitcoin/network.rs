//! What tells one chain of the family from another.

use std::path::PathBuf;

use anyhow::{Context, Result};

/// A coin's node software and its networks, mainnet first.
pub struct Coin {
    pub name: &'static str,
    /// What `getblocktemplate` must be told that we support. Nodes ignore those they do not need.
    pub rules: &'static [&'static str],
    pub networks: &'static [Network],
}

#[derive(Debug, PartialEq)]
pub struct Network {
    /// Ours first, then what `getblockchaininfo` calls it if that differs.
    pub names: &'static [&'static str],
    pub rpc_port: u16,
    /// Under the node's data folder.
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
    rules: &["segwit", "signet"],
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
    rules: &["mweb", "segwit"],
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
        let data = if cfg!(any(target_os = "macos", windows)) {
            dirs::data_dir()?.join(self.name)
        } else {
            dirs::home_dir()?.join(format!(".{}", self.name.to_lowercase()))
        };
        Some(data.join(network.folder).join(".cookie"))
    }
}
