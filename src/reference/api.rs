//! The library's whole interface: each algorithm's plain check, behind types that we can keep.

use std::fmt;

use super::error::{Error, require};
use super::{bitcoin, decred, ethash, primecoin, progpow, signum};

/// A hash or a target, most significant byte first, as explorers show it. Arrays compare in that
/// order, so a proof is valid when `hash <= target`.
pub type Hash = [u8; 32];

fn reversed(mut digest: [u8; 32]) -> Hash {
    digest.reverse();
    digest
}

/// The target that a Bitcoin, Litecoin or Decred header's `bits` stand for.
///
/// # Errors
///
/// If that is zero, negative or over 256 bits long.
pub fn target_of_bits(bits: u32) -> Result<Hash, Error> {
    bitcoin::target_of_bits(bits).map(|target| target.to_be_bytes())
}

/// The proof-of-work hash of a Bitcoin header.
pub fn sha256d(header: &[u8; 80]) -> Hash {
    reversed(bitcoin::sha256d(&[header]))
}

/// The proof-of-work hash of a Litecoin header.
pub fn scrypt(header: &[u8; 80]) -> Hash {
    reversed(bitcoin::scrypt(header))
}

/// The proof-of-work hash of a Decred header since DCP-0011: on mainnet, from height 794,368.
pub fn decred_blake3(header: &[u8; 180]) -> Hash {
    reversed(decred::blake3(header))
}

/// The proof-of-work hash of an earlier Decred header, and the name of any.
pub fn decred_blake256(header: &[u8; 180]) -> Hash {
    reversed(decred::blake256(header))
}

/// The cache of one Ethash epoch. It takes a second or two to build, and 16 MiB plus 128 KiB for
/// each epoch before it, so keep it while it [covers](Self::covers) your heights. Threads may share it.
pub struct EthashCache {
    rules: ethash::Rules,
    epoch: ethash::Epoch,
    nodes: Vec<ethash::Node>,
}

/// What [`EthashCache::hash`] and [`ProgPowCache::hash`] work out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EthashProof {
    /// To compare with the target.
    pub hash: Hash,
    /// To seal the block with.
    pub mix_hash: [u8; 32],
}

impl EthashCache {
    /// Builds the cache for a block of Ethereum, or of a chain that kept its rules.
    ///
    /// # Errors
    ///
    /// If the height is past epoch 2047, or there is no memory.
    pub fn ethash(height: u64) -> Result<Self, Error> {
        Self::new(ethash::Rules::ETHASH, height)
    }

    /// The same for a chain whose epochs doubled (ECIP-1099) at the height `activation`: 11,700,000 on
    /// Ethereum Classic, and 2,520,000 on Mordor.
    ///
    /// # Errors
    ///
    /// As above, or if `activation` is no multiple of 60,000.
    pub fn etchash(height: u64, activation: u64) -> Result<Self, Error> {
        Self::new(ethash::Rules::doubling_at(activation)?, height)
    }

    fn new(rules: ethash::Rules, height: u64) -> Result<Self, Error> {
        let epoch = rules.at_height(height)?;
        Ok(Self { rules, epoch, nodes: ethash::cache(epoch, || true)? })
    }

    /// Whether a block at this height is in the cache's epoch.
    pub fn covers(&self, height: u64) -> bool {
        self.rules.at_height(height).is_ok_and(|epoch| epoch == self.epoch)
    }

    /// Takes a few milliseconds. `header_hash` is that of the header without its seal.
    pub fn hash(&self, header_hash: &[u8; 32], nonce: u64) -> EthashProof {
        let outcome = ethash::hash(self.epoch, &self.nodes, header_hash, nonce);
        EthashProof { hash: outcome.hash, mix_hash: outcome.mix_hash }
    }
}

impl fmt::Debug for EthashCache {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("EthashCache").field("epoch", &self.epoch.number).finish()
    }
}

/// A variant of ProgPoW, on its main chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProgPow {
    /// Ravencoin, Neoxa, Neurai and Quai.
    KawPow,
    /// Firo.
    FiroPow,
    /// Evrmore.
    EvrProgPow,
    /// Meowcoin.
    MeowPow,
    /// Zano.
    ProgPowZ,
}

/// The cache of one ProgPoW epoch. It costs what an [`EthashCache`] does, and threads may share it.
pub struct ProgPowCache {
    variant: progpow::Variant,
    epoch: ethash::Epoch,
    nodes: Vec<ethash::Node>,
    l1: Box<progpow::L1>,
}

impl ProgPowCache {
    /// Builds the cache for the block at this height.
    ///
    /// # Errors
    ///
    /// If the height is past epoch 2047, or there is no memory.
    pub fn new(variant: ProgPow, height: u64) -> Result<Self, Error> {
        let variant = match variant {
            ProgPow::KawPow => progpow::KAWPOW,
            ProgPow::FiroPow => progpow::FIROPOW,
            ProgPow::EvrProgPow => progpow::EVRPROGPOW,
            ProgPow::MeowPow => progpow::MEOWPOW,
            ProgPow::ProgPowZ => progpow::PROGPOWZ,
        };
        let epoch = variant.epoch_at(height)?;
        let nodes = ethash::cache(epoch, || true)?;
        Ok(Self { variant, epoch, l1: progpow::l1(epoch, &nodes), nodes })
    }

    /// Whether a block at this height is in the cache's epoch.
    pub fn covers(&self, height: u64) -> bool {
        self.variant.epoch_at(height).is_ok_and(|epoch| epoch == self.epoch)
    }

    /// Takes some milliseconds. `header_hash` is as pools send it.
    ///
    /// # Errors
    ///
    /// If the cache does not [cover](Self::covers) the height.
    pub fn hash(
        &self,
        height: u64,
        header_hash: &[u8; 32],
        nonce: u64,
    ) -> Result<EthashProof, Error> {
        require!(self.covers(height), "height {height} is not in the cache's epoch");
        let dataset = progpow::Dataset { epoch: self.epoch, cache: &self.nodes, l1: &self.l1 };
        let outcome = progpow::hash(&self.variant, dataset, height, header_hash, nonce);
        Ok(EthashProof { hash: outcome.hash, mix_hash: outcome.mix_hash })
    }
}

impl fmt::Debug for ProgPowCache {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = f.debug_struct("ProgPowCache");
        fields.field("variant", &self.variant.name).field("epoch", &self.epoch.number).finish()
    }
}

/// The longest chain of primes that a Primecoin proof leads to.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PrimeChain {
    /// As nodes write it, such as `TWN06.e0d80e`.
    pub name: String,
    /// The number of primes, and a fraction for how near the next came to being one.
    pub length: f64,
    /// Whether it meets the header's own bits, and every other rule for a block's proof.
    pub is_block: bool,
}

/// Takes the 80-byte header and its multiplier, as they are in a block.
///
/// # Errors
///
/// If they are cut short, or break a rule that holds for a chain of any length: the range of the
/// bits, of the header's hash or of the origin.
pub fn primecoin_chain(header_and_multiplier: &[u8]) -> Result<PrimeChain, Error> {
    let (header, multiplier) = primecoin::read_sealed(header_and_multiplier)?;
    match primecoin::judge(&header, &multiplier, primecoin::TESTNET_MINIMUM) {
        (Some(chain), verdict) => Ok(PrimeChain {
            name: chain.to_string(),
            length: chain.length.to_f64(),
            is_block: verdict.is_ok(),
        }),
        (None, verdict) => Err(verdict.expect_err("a valid proof has a chain")),
    }
}

/// The hit of an account's nonce in a Signum round, under PoC2. Divided by the round's base target,
/// it is the deadline in seconds that pools go by. It takes some tens of milliseconds.
pub fn signum_hit(account: u64, nonce: u64, generation_signature: &[u8; 32], height: u64) -> u64 {
    let scoops = signum::nonce(account, nonce, signum::Poc::Two);
    let scoop = &scoops[signum::scoop_number(generation_signature, height)];
    signum::hit(generation_signature, scoop)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::tests::vectors::{list, text};

    fn bytes<const N: usize>(field: &Value) -> [u8; N] {
        hex::decode(text(field)).unwrap().try_into().unwrap()
    }

    #[test]
    fn bad_input_is_refused_with_its_reason() {
        let reasons = [
            (target_of_bits(0x0180_0001).err(), "zero"),
            (EthashCache::ethash(u64::MAX).err(), "the last is 2047"),
            (EthashCache::etchash(0, 7).err(), "multiple of 60000"),
            (ProgPowCache::new(ProgPow::MeowPow, 3_840_000).err(), "epoch 2048"),
            (ProgPowCache::new(ProgPow::FiroPow, u64::MAX).err(), "does not fit"),
            (primecoin_chain(&[0; 80]).err(), "multiplier is missing"),
            (primecoin_chain(&[0; 81]).err(), "0 primes"),
        ];
        for (error, words) in reasons {
            assert!(error.unwrap().to_string().contains(words), "{words}");
        }
    }

    #[test]
    #[ignore = "needs ORECART_VECTORS"]
    fn vectors_of_hashed_headers() {
        for case in list("bitcoin/headers.json").into_iter().chain(list("decred/headers.json")) {
            let hash = match text(&case["algo"]) {
                "sha256d" => sha256d(&bytes(&case["header"])),
                "scrypt" => scrypt(&bytes(&case["header"])),
                "decred-blake3" => decred_blake3(&bytes(&case["header"])),
                _ => decred_blake256(&bytes(&case["header"])),
            };
            assert_eq!(hash, bytes(case.get("pow_hash").unwrap_or(&case["hash"])));
        }
    }

    #[test]
    #[ignore = "needs ORECART_VECTORS"]
    fn vectors_of_each_progpow_variant() {
        for (variant, file) in [
            (ProgPow::KawPow, "ethash/kawpow.json"),
            (ProgPow::FiroPow, "kawpow/firopow.json"),
            (ProgPow::EvrProgPow, "kawpow/evrprogpow.json"),
            (ProgPow::MeowPow, "kawpow/meowpow.json"),
            (ProgPow::ProgPowZ, "kawpow/progpowz.json"),
        ] {
            let case = &list(file)[1];
            let height = case["height"].as_u64().unwrap();
            let cache = ProgPowCache::new(variant, height).unwrap();
            let hash_at = |height| {
                cache.hash(
                    height,
                    &bytes(&case["header"]),
                    u64::from_be_bytes(bytes(&case["nonce"])),
                )
            };
            let proof = hash_at(height).unwrap();
            assert_eq!(
                [proof.hash, proof.mix_hash],
                ["hash", "mix_hash"].map(|key| bytes(&case[key]))
            );
            assert!(hash_at(30_000).is_err());
        }
    }

    #[test]
    #[ignore = "needs ORECART_VECTORS"]
    fn vectors_of_ethash_primecoin_and_signum() {
        let case = &list("ethash/etchash.json")[0];
        let height = case["height"].as_u64().unwrap();
        let cache = EthashCache::etchash(height, 11_700_000).unwrap();
        let proof = cache.hash(&bytes(&case["header"]), u64::from_be_bytes(bytes(&case["nonce"])));
        assert_eq!([proof.hash, proof.mix_hash], ["hash", "mix_hash"].map(|key| bytes(&case[key])));
        let covered = [height - 1, height + 59_999, height + 60_000].map(|at| cache.covers(at));
        assert_eq!(covered, [false, true, false]);

        for case in list("primecoin/headers.json").iter().filter(|case| case["chain"].is_string()) {
            let chain = primecoin_chain(&hex::decode(text(&case["header"])).unwrap()).unwrap();
            assert_eq!(
                (&*chain.name, chain.is_block),
                (text(&case["chain"]), case["valid"] == true)
            );
        }

        let case = &list("signum/deadlines.json")[0];
        let [account, nonce, hit] =
            ["account", "nonce", "hit"].map(|key| text(&case[key]).parse().unwrap());
        let signature = bytes(&case["generation_signature"]);
        let height = case["height"].as_u64().unwrap();
        assert_eq!(signum_hit(account, nonce, &signature, height), hit);
    }
}
