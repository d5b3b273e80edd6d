//! Reads a payout address. A wrong script loses the reward, so nothing here is guessed.

use anyhow::{Result, anyhow, bail, ensure};

use super::merkle::sha256d;
use super::network::Network;

const OP_DUP: u8 = 0x76;
const OP_HASH160: u8 = 0xa9;
const OP_EQUAL: u8 = 0x87;
const OP_EQUALVERIFY: u8 = 0x88;
const OP_CHECKSIG: u8 = 0xac;
/// `OP_1` to `OP_16` follow it.
pub const BEFORE_OP_1: u8 = 0x50;
const LONGEST: usize = 200;

#[derive(Clone, Debug)]
pub enum Address {
    Base58 { prefix: u8, hash: [u8; 20] },
    Segwit { prefix: String, version: u8, program: Vec<u8> },
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let lower_case = text.to_lowercase();
        ensure!(text.len() <= LONGEST, "it is too long");
        // Nodes call these valid and give them an empty script, which anyone could spend.
        let is_mweb = ["ltcmweb1", "tmweb1"].iter().any(|prefix| lower_case.starts_with(prefix));
        ensure!(!is_mweb, "a block cannot pay an MWEB address; use an ordinary one");

        let segwit_fault = match bech32::segwit::decode(text) {
            Ok((prefix, version, program)) => {
                return Ok(Self::Segwit {
                    prefix: prefix.to_lowercase(),
                    version: version.to_u8(),
                    program,
                });
            }
            Err(fault) => anyhow::Error::from(fault),
        };
        match bs58::decode(text).into_vec().map(<[u8; 25]>::try_from) {
            Ok(Ok([prefix, hash @ .., a, b, c, d])) => {
                let is_intact = sha256d(&[&[prefix], &hash]).starts_with(&[a, b, c, d]);
                ensure!(is_intact, "its checksum is wrong; look for a mistyped character");
                Ok(Self::Base58 { prefix, hash })
            }
            _ if text.len() > 35 => Err(anyhow!("it is mistyped: {segwit_fault:#}")),
            Ok(Err(_)) => bail!("it has the wrong length"),
            Err(fault) => bail!("it is mistyped: {fault}"),
        }
    }

    /// The output script, if the address belongs to this network.
    pub fn script(&self, network: &Network) -> Option<Vec<u8>> {
        match self {
            Self::Base58 { prefix, hash } if *prefix == network.key_hash_prefix => Some(
                [&[OP_DUP, OP_HASH160, 20], &hash[..], &[OP_EQUALVERIFY, OP_CHECKSIG]].concat(),
            ),
            Self::Base58 { prefix, hash } if network.script_hash_prefixes.contains(prefix) => {
                Some([&[OP_HASH160, 20], &hash[..], &[OP_EQUAL]].concat())
            }
            Self::Segwit { prefix, version, program } if prefix == network.bech32_prefix => {
                let opcode = if *version == 0 { 0 } else { BEFORE_OP_1 + version };
                Some([&[opcode, program.len() as u8], &program[..]].concat())
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chains::bitcoin::network::{BITCOIN, LITECOIN};
    use crate::vectors::{self, text};

    const LEGACY: &str = "1A1zP1eP5QGefi2DMPTfTL5SLmv7DivfNa";
    const SEGWIT: &str = "bc1qw508d6qejxtdg4y5r3zarvary0c5xw7kv8f3t4";

    fn script(address: &str, network: &Network) -> Option<String> {
        Address::parse(address).unwrap().script(network).map(hex::encode)
    }

    #[test]
    fn an_address_pays_only_on_its_own_network() {
        let mainnet = &BITCOIN.networks[0];
        assert_eq!(
            script(LEGACY, mainnet).unwrap(),
            "76a91462e907b15cbf27d5425399ebf6f0fb50ebb88f1888ac"
        );
        let pasted = format!(" {}\r\n", SEGWIT.to_uppercase());
        assert_eq!(
            script(&pasted, mainnet).unwrap(),
            "0014751e76e8199196d454941c45d1b3a323f1433bd6"
        );
        for network in BITCOIN.networks[1..].iter().chain(LITECOIN.networks) {
            assert_eq!([LEGACY, SEGWIT].map(|address| script(address, network)), [None, None]);
        }
    }

    #[test]
    fn every_mistyped_or_dropped_character_is_refused() {
        for address in [LEGACY, SEGWIT] {
            for place in 0..address.len() {
                for typo in ["", "q", "2", "Z", "é"] {
                    let mistyped = [&address[..place], typo, &address[place + 1..]].concat();
                    assert_eq!(
                        Address::parse(&mistyped).is_ok(),
                        mistyped == address,
                        "{mistyped}"
                    );
                }
            }
            let mistyped = format!("{}q", &address[..address.len() - 1]);
            assert!(Address::parse(&mistyped).unwrap_err().to_string().contains("checksum"));
        }
    }

    #[test]
    #[ignore = "needs ORECART_VECTORS"]
    fn vectors_of_addresses() {
        for case in vectors::list("bitcoin/addresses.json") {
            let coin = if case["coin"] == "bitcoin" { BITCOIN } else { LITECOIN };
            let (address, network) =
                (text(&case["address"]), coin.network(text(&case["chain"])).unwrap());
            match case["script"].as_str() {
                Some(expected) => assert_eq!(script(address, network).unwrap(), expected),
                None => assert!(Address::parse(address).unwrap_err().to_string().contains("MWEB")),
            }
        }
    }
}
