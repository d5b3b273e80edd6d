//! How a Primecoin block differs from Bitcoin's: the multiplier after the header, and the reward.

use anyhow::Result;
use num_bigint::{BigInt, Sign};

use crate::chains::bitcoin::Header;
use crate::chains::bitcoin::merkle::sha256d;
use crate::chains::bitcoin::network::{Coin, Network, test_network};
use crate::chains::bitcoin::node::block::with_length;
use crate::reference;
use crate::reference::primecoin::{Length, MAINNET_MINIMUM, TESTNET_MINIMUM};

const CENT: u64 = 1_000_000;

/// Segwit is active on neither network, so neither has bech32 addresses.
pub const PRIMECOIN: Coin = Coin {
    name: "Primecoin",
    rules: &[],
    networks: &[
        Network {
            names: &["mainnet", "main"],
            rpc_port: 9912,
            folder: "",
            key_hash_prefix: 23,
            script_hash_prefixes: &[83],
            bech32_prefix: "",
        },
        test_network(&["testnet", "test"], 9914, "testnet3", ""),
    ],
};

/// The fewest primes that a target may ask for.
pub fn minimum_length(network: Option<&str>) -> Result<u32> {
    let network = PRIMECOIN.network(network.unwrap_or("mainnet"))?;
    Ok(if *network == PRIMECOIN.networks[0] { MAINNET_MINIMUM } else { TESTNET_MINIMUM })
}

pub fn subsidy(target: Length) -> u64 {
    let divided = |amount: u128| (amount << 24) / u128::from(target.0.max(1 << 24));
    divided(divided(99_900 * u128::from(CENT))) as u64 / CENT * CENT
}

/// Encodes a multiplier: little-endian, in the fewest bytes that leave the top bit for the sign.
pub fn multiplier_bytes(multiplier: &BigInt) -> Vec<u8> {
    let mut bytes = multiplier.magnitude().to_bytes_le();
    let bits = multiplier.bits() as usize;
    bytes.resize(if bits == 0 { 0 } else { bits / 8 + 1 }, 0);
    if let (Sign::Minus, Some(last)) = (multiplier.sign(), bytes.last_mut()) {
        *last |= 0x80;
    }
    bytes
}

/// The header as it is in a block.
pub fn sealed(header: &Header, multiplier: &[u8]) -> Vec<u8> {
    [&header.bytes()[..], &with_length(multiplier)].concat()
}

/// The hash by which nodes and explorers know the block.
pub fn block_name(header: &Header, multiplier: &[u8]) -> [u8; 32] {
    let mut name = sha256d(&[&sealed(header, multiplier)]);
    name.reverse();
    name
}

pub fn read_sealed(bytes: &[u8]) -> Result<(Header, BigInt)> {
    let (header, multiplier) = reference::primecoin::read_sealed(bytes)?;
    Ok((header.into(), multiplier))
}
