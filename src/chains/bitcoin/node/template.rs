//! A node's block template (BIP22, BIP23, BIP145), and whether we can build on it.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;

use crate::chains::bitcoin::address::BEFORE_OP_1;
use crate::chains::bitcoin::header::Header;
use crate::chains::bitcoin::merkle::Digest;

/// Rules that need nothing from us, or that the block builder follows.
const KNOWN_RULES: [&str; 5] = ["csv", "segwit", "taproot", "signet", "mweb"];

#[derive(Deserialize)]
pub struct Template {
    version: i64,
    pub height: u32,
    #[serde(rename = "previousblockhash")]
    parent: Hash,
    #[serde(with = "hex")]
    bits: [u8; 4],
    curtime: u32,
    #[serde(default)]
    mintime: u32,
    #[serde(rename = "coinbasevalue")]
    pub reward: u64,
    #[serde(rename = "coinbaseaux", default)]
    pub coinbase_flags: BTreeMap<String, Bytes>,
    pub transactions: Vec<Transaction>,
    #[serde(rename = "default_witness_commitment")]
    pub witness_commitment: Option<Bytes>,
    /// Litecoin's extension block.
    pub mweb: Option<Bytes>,
    signet_challenge: Option<Bytes>,
    #[serde(default)]
    rules: Vec<String>,
    #[serde(default)]
    pub capabilities: Vec<String>,
    #[serde(rename = "longpollid")]
    pub long_poll_id: Option<String>,
}

#[derive(Deserialize)]
pub struct Transaction {
    pub data: Bytes,
    txid: Option<Hash>,
}

#[derive(Deserialize)]
pub struct Bytes(#[serde(with = "hex")] pub Vec<u8>);

/// As RPC prints it.
#[derive(Clone, Copy, Deserialize)]
struct Hash(#[serde(with = "hex")] [u8; 32]);

impl Hash {
    fn digest(mut self) -> Digest {
        self.0.reverse();
        self.0
    }
}

impl Transaction {
    /// Nodes from before segwit give no `txid`, and then all of the data is hashed.
    pub fn id(&self) -> Digest {
        self.txid
            .map_or_else(|| crate::chains::bitcoin::merkle::sha256d(&[&self.data.0]), Hash::digest)
    }
}

impl Template {
    pub fn parent(&self) -> Digest {
        self.parent.digest()
    }

    pub fn header(&self) -> Header {
        let time = self.curtime.max(self.mintime);
        Header::from_fields(self.version as u32, self.parent(), time, u32::from_be_bytes(self.bits))
    }

    /// Fails if the chain would refuse any block that we can make.
    pub fn check_rules(&self) -> Result<()> {
        let mut mandatory = self.rules.iter().filter_map(|rule| rule.strip_prefix('!'));
        if let Some(rule) = mandatory.find(|rule| !KNOWN_RULES.contains(rule)) {
            bail!("the chain builds blocks by a rule that orecart does not know, {rule:?}");
        }
        ensure!(
            self.signet_challenge.as_ref().is_none_or(|challenge| needs_no_signature(&challenge.0)),
            "this signet's blocks need a signature; use Bitcoin Core's contrib/signet/miner \
             with --grind-cmd 'orecart grind'"
        );
        Ok(())
    }
}

/// Whether the script does nothing but push something true.
fn needs_no_signature(challenge: &[u8]) -> bool {
    match challenge {
        [opcode] => (BEFORE_OP_1 + 1..=BEFORE_OP_1 + 16).contains(opcode),
        [length @ 1..=75, data @ .., last] if usize::from(*length) == data.len() + 1 => {
            data.iter().any(|&byte| byte != 0) || last & 0x7f != 0
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_challenge_that_is_always_true_needs_no_signature() {
        let is_free = |script: &str| needs_no_signature(&hex::decode(script).unwrap());
        assert!(["51", "60", "0101", "03abcd00"].iter().all(|script| is_free(script)));
        let key = format!("21{}ac", "02".repeat(33));
        assert!(
            !["", "00", "0100", "0180", "0014aa", &key, &format!("51{key}")]
                .iter()
                .any(|script| is_free(script))
        );
    }
}
