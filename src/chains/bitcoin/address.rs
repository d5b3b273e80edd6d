//! Reads a payout address. A wrong script loses the reward, so nothing here is guessed.

use anyhow::{Context, Result, anyhow, bail, ensure};
use bech32::{Fe32, Fe32IterExt};

use super::network::Network;
use super::script;
use crate::util::base58;

const LONGEST: usize = 200;
const HASH_BYTES: usize = 20;
/// CashAddr's alphabet is bech32's, but its checksum has eight characters.
const CASH_CHECKSUM_CHARS: usize = 8;

#[derive(Clone, Debug)]
pub struct Address {
    /// As a node is to get it.
    pub text: String,
    /// The hash or the segwit program. Any script for this address must hold it.
    pub hash: Vec<u8>,
    form: Form,
}

#[derive(Clone, Debug)]
enum Form {
    Base58 {
        prefix: Vec<u8>,
    },
    Segwit {
        prefix: String,
        version: u8,
    },
    /// Bitcoin Cash's. Its checksum covers a prefix that is often left out, so the node checks it.
    Cash {
        is_script: bool,
    },
}

impl Address {
    /// Takes any chain's address. Whose it is, only a [`Network`] or a node can tell.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let lower_case = text.to_lowercase();
        ensure!(text.len() <= LONGEST, "it is too long");
        // Nodes call MWEB addresses valid but give them an empty script, which anyone could spend.
        let is_mweb = ["ltcmweb1", "tmweb1"].iter().any(|prefix| lower_case.starts_with(prefix));
        ensure!(!is_mweb, "a block cannot pay an MWEB address; use an ordinary one");
        let segwit_fault = match bech32::segwit::decode(text) {
            Ok((prefix, version, hash)) => {
                let form = Form::Segwit { prefix: prefix.to_lowercase(), version: version.to_u8() };
                return Ok(Self { text: lower_case, hash, form });
            }
            Err(fault) => anyhow::Error::from(fault),
        };
        let decoded = bs58::decode(text).into_vec();
        // CashAddr's checksum is not checked here, so longer Base58 could pass for it.
        let body = decoded.as_deref().ok().and_then(base58::without_checksum);
        if body.is_none()
            && let Some((form, hash)) = read_cash(&lower_case)
        {
            return Ok(Self { text: lower_case, hash, form });
        }
        match &decoded {
            // The prefix has one byte, or on some chains two.
            Ok(bytes) if (25..=26).contains(&bytes.len()) => {
                let body = body.context("its checksum is wrong; look for a mistyped character")?;
                let (prefix, hash) = body.split_at(body.len() - HASH_BYTES);
                Ok(Self {
                    text: text.into(),
                    hash: hash.into(),
                    form: Form::Base58 { prefix: prefix.into() },
                })
            }
            _ if text.len() > 35 && body.is_none() => {
                Err(anyhow!("it is mistyped: {segwit_fault:#}"))
            }
            Ok(_) => bail!("it has the wrong length"),
            Err(fault) => bail!("it is mistyped: {fault}"),
        }
    }

    /// The output script, if the address belongs to this network.
    pub fn script(&self, network: &Network) -> Option<Vec<u8>> {
        match &self.form {
            Form::Base58 { prefix } => match prefix[..] {
                [prefix] if prefix == network.key_hash_prefix => {
                    Some(script::to_key_hash(&self.hash))
                }
                [prefix] if network.script_hash_prefixes.contains(&prefix) => {
                    Some(script::to_script_hash(&self.hash))
                }
                _ => None,
            },
            Form::Segwit { prefix, version } if prefix == network.bech32_prefix => {
                Some(script::to_witness_program(*version, &self.hash))
            }
            Form::Segwit { .. } | Form::Cash { .. } => None,
        }
    }

    /// Whether this script pays the address's own hash, in a way that its form can stand for.
    pub fn is_paid_by(&self, script: &[u8]) -> bool {
        let pays_key = self.hash.len() == HASH_BYTES && script == script::to_key_hash(&self.hash);
        let pays_script = script == script::to_script_hash(&self.hash);
        match self.form {
            Form::Base58 { .. } => pays_key || pays_script,
            Form::Segwit { version, .. } => {
                script == script::to_witness_program(version, &self.hash)
            }
            Form::Cash { is_script: true } => pays_script,
            Form::Cash { is_script: false } => pays_key,
        }
    }
}

fn read_cash(text: &str) -> Option<(Form, Vec<u8>)> {
    let payload = text.split_once(':').map_or(text, |(_, payload)| payload);
    let digits =
        payload.chars().map(|digit| Fe32::from_char(digit).ok()).collect::<Option<Vec<_>>>()?;
    let digits = &digits[..digits.len().checked_sub(CASH_CHECKSUM_CHARS)?];
    let bytes = Vec::from_iter(digits.iter().copied().fes_to_bytes());
    let (version, hash) = bytes.split_first()?;
    // The version's low bits give the hash's size, and the next bit tells a script from a key.
    matches!((version & 7, hash.len()), (0, HASH_BYTES) | (3, 32))
        .then(|| (Form::Cash { is_script: version & 8 != 0 }, hash.into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chains::bitcoin::network::{BITCOIN, LITECOIN};
    use crate::tests::vectors;
    use crate::tests::vectors::text;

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
    fn another_chains_address_is_paid_only_by_a_script_with_its_own_hash() {
        // The CashAddr specification's example.
        let hash = hex::decode("76a04053bda0a88bda5177b86a15c3b29f559873").unwrap();
        let scripts = [
            script::to_key_hash(&hash),
            script::to_script_hash(&hash),
            script::to_witness_program(0, &hash),
            script::to_key_hash(&[7; 20]),
            [&[0x6a, 20], &hash[..]].concat(),
        ];
        for (address, expected) in [
            ("1BpEi6DfDAUFd7GtittLSdBeYJvcoaVggu", [true, true, false, false, false]),
            (
                "bitcoincash:qpm2qsznhks23z7629mms6s4cwef74vcwvy22gdx6a",
                [true, false, false, false, false],
            ),
            (" PPM2QSZNHKS23Z7629MMS6S4CWEF74VCWVN0H829PQ\r\n", [false, true, false, false, false]),
        ] {
            let parsed = Address::parse(address).unwrap();
            assert_eq!(
                scripts.each_ref().map(|script| parsed.is_paid_by(script)),
                expected,
                "{address}"
            );
        }
    }

    #[test]
    fn long_base58_in_cashaddrs_letters_is_not_taken_for_it() {
        let error = Address::parse("2ZZfCVS6zwAGPYSFwW257tmNUqRm8PFQvmgVpEZ6NNZ").unwrap_err();
        assert_eq!(error.to_string(), "it has the wrong length");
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
            let address = text(&case["address"]);
            let network = coin.network(text(&case["chain"])).unwrap();
            match case["script"].as_str() {
                Some(expected) => assert_eq!(script(address, network).unwrap(), expected),
                None => assert!(Address::parse(address).unwrap_err().to_string().contains("MWEB")),
            }
        }
    }
}
