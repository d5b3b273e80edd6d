//! How a Primecoin block differs from Bitcoin's: the multiplier after the header, and the reward.

use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use num_bigint::{BigInt, BigUint, Sign};

use super::Primecoin;
use super::chain::Length;
use super::job::Job;
use crate::chains::bitcoin::merkle::sha256d;
use crate::chains::bitcoin::network::{Coin, Network, test_network};
use crate::chains::bitcoin::node::{Chain, Templates};
use crate::chains::bitcoin::{Coinbase, Header, Headers};
use crate::engine::{Index, Verified};
use crate::net::Rpc;

const CENT: u64 = 1_000_000;
/// Where RFC 2 is in force, a block pays this much less for each byte of its coinbase.
const COINBASE_FEE_PER_BYTE: u64 = 100_000;
pub const TESTNET_MINIMUM: u32 = 2;
const MAINNET_MINIMUM: u32 = 6;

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

/// Little-endian, in the fewest bytes that leave the top bit for the sign.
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
    [&header.bytes()[..], &Primecoin::header_tail(multiplier)].concat()
}

/// The hash by which nodes and explorers know the block.
pub fn block_name(header: &Header, multiplier: &[u8]) -> [u8; 32] {
    let mut name = sha256d(&[&sealed(header, multiplier)]);
    name.reverse();
    name
}

pub fn read_sealed(bytes: &[u8]) -> Result<(Header, BigInt)> {
    let (header, tail) = bytes.split_at(bytes.len().min(80));
    let header = Header::new(header)?;
    let (length, digits) = match tail {
        [] => bail!("the multiplier is missing: a length byte and that many more follow the 80"),
        [length @ ..0xfd, digits @ ..] => (usize::from(*length), digits),
        [0xfd, low, high, digits @ ..] if u16::from_le_bytes([*low, *high]) >= 0xfd => {
            (usize::from(u16::from_le_bytes([*low, *high])), digits)
        }
        _ => bail!("the multiplier's length is cut short, spelt too long, or over 65535 bytes"),
    };
    ensure!(
        digits.len() == length,
        "the multiplier should have {length} bytes, and has {}",
        digits.len()
    );
    let mut magnitude = digits.to_vec();
    let is_negative =
        magnitude.last_mut().is_some_and(|last| std::mem::replace(last, *last & 0x7f) >= 0x80);
    let sign = if is_negative { Sign::Minus } else { Sign::Plus };
    Ok((header, BigInt::from_biguint(sign, BigUint::from_bytes_le(&magnitude))))
}

impl Chain for Primecoin {
    type Job = Job;
    type Getwork = Templates<Self>;

    const NAME: &str = "primecoin";
    const COIN: Coin = PRIMECOIN;

    fn job(header: Header, coinbase: Coinbase) -> Result<(Job, f64)> {
        let mut job = Job::new(header, TESTNET_MINIMUM).context("is this a Primecoin node?")?;
        job.headers.rolling.coinbase = Some(coinbase);
        Ok((job, Length(header.bits()).to_f64()))
    }

    fn headers(job: &Job) -> &Headers {
        &job.headers
    }

    fn header_index(winner: &Verified<Job>) -> Index {
        winner.proof().header
    }

    fn header_tail(multiplier: &[u8]) -> Vec<u8> {
        crate::chains::bitcoin::node::block::with_length(multiplier)
    }

    /// The node's offer is for a coinbase of its own size. This is right with RFC 2 and without.
    fn reward(_offered: u64, header: &Header, coinbase_bytes: usize) -> u64 {
        subsidy(Length(header.bits())).saturating_sub(COINBASE_FEE_PER_BYTE * coinbase_bytes as u64)
    }

    fn getwork(_rpc: Rc<Rpc>) -> Option<Self::Getwork> {
        None
    }
}
