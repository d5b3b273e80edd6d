//! A node's block template (BIP22, BIP23, BIP145), and whether we can build on it.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;

use crate::chains::bitcoin::header::Header;
use crate::chains::bitcoin::merkle::Digest;
use crate::chains::bitcoin::script::{self, BEFORE_OP_1};

/// Rules that need nothing from us, or that the block builder follows.
const KNOWN_RULES: [&str; 6] = ["csv", "segwit", "taproot", "signet", "mweb", "consensuscleanup"];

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
    commitment: Option<Bytes>,
    /// Litecoin's extension block.
    pub mweb: Option<Bytes>,
    signet_challenge: Option<Bytes>,
    /// Those in force. Servers from before BIP9 give none.
    rules: Option<Vec<String>>,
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

/// A hash in RPC's byte order, which is the reverse of a [`Digest`]'s.
#[derive(Clone, Copy, Deserialize)]
pub struct Hash(#[serde(with = "hex")] [u8; 32]);

impl Hash {
    pub fn digest(mut self) -> Digest {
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

    fn has_rule(&self, name: &str) -> bool {
        self.rules.iter().flatten().any(|rule| rule.trim_start_matches('!') == name)
    }

    fn has_segwit(&self) -> bool {
        if self.rules.is_some() { self.has_rule("segwit") } else { self.commitment.is_some() }
    }

    /// The output that commits to the witnesses. Some nodes offer one before they allow any witness.
    pub fn witness_commitment(&self) -> Option<&[u8]> {
        self.commitment.as_ref().filter(|_| self.has_segwit()).map(|script| &script.0[..])
    }

    /// Fails if the script is a segwit program that the rules do not guard, so that anyone could spend it.
    pub fn check_payout(&self, script: &[u8]) -> Result<()> {
        let (rule, is_guarded) = match script::witness_program(script) {
            None => return Ok(()),
            Some((0, _)) => ("segwit", self.has_segwit()),
            Some((1, program)) if program.len() == 32 => ("taproot", self.has_rule("taproot")),
            Some(_) => ("its kind of segwit", false),
        };
        ensure!(
            is_guarded,
            "anyone could take what --coinbase-addr is paid, because {rule} is not active on this chain; \
             use a legacy address"
        );
        Ok(())
    }

    /// Fails if the chain would refuse any block that we can make.
    pub fn check_rules(&self) -> Result<()> {
        let mut mandatory = self.rules.iter().flatten().filter_map(|rule| rule.strip_prefix('!'));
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
