//! A header, and the fields that may be rolled once its nonces are spent.

use std::ops::Range;

use super::header::Header;
use super::merkle::{self, Digest};
use crate::chains::common::scan::NONCES;
use crate::engine::{Index, Space};

/// All the headers of one job. An index holds, from its low end: nonce, version bits, extranonce,
/// seconds. Time is rolled last, because it is the only one that a server may reject a share for.
pub struct Headers {
    header: Header,
    /// The nonces to try. It must be the full range if any field is rolled.
    pub nonces: Range<Index>,
    pub rolling: Rolling,
}

#[derive(Default)]
pub struct Rolling {
    /// The version bits that the server lets us set.
    pub version_mask: u32,
    pub coinbase: Option<Coinbase>,
    /// How far the time may move forward.
    pub seconds: u32,
}

/// The block's first transaction, around the extranonce, and its path to the merkle root.
pub struct Coinbase {
    pub before: Vec<u8>,
    pub extranonce_size: usize,
    /// The extranonce's first value. A random one keeps a repeated job from being searched twice.
    pub first_extranonce: u64,
    pub after: Vec<u8>,
    pub branch: Vec<Digest>,
}

impl Coinbase {
    pub fn size(&self) -> usize {
        self.before.len() + self.extranonce_size + self.after.len()
    }
}

/// How far each field is rolled at an index.
struct Turns {
    version: Index,
    extranonce: Index,
    seconds: Index,
}

impl Headers {
    pub fn new(header: Header) -> Self {
        Self { header, nonces: 0..NONCES, rolling: Rolling::default() }
    }

    pub fn space(&self) -> Space {
        let Turns { version, extranonce, seconds } = self.extent();
        let later_rows = (version * extranonce).saturating_mul(seconds).min(1 << 90) - 1;
        Space { indexes: self.nonces.start..later_rows * NONCES + self.nonces.end, row: NONCES }
    }

    pub fn header_at(&self, index: Index) -> Header {
        let turns = self.turns(index);
        let header = self
            .header
            .with_version(
                self.header.version() | deposit(turns.version as u32, self.free_version_bits()),
            )
            .with_time(self.header.time().wrapping_add(turns.seconds as u32))
            .with_nonce(index as u32);
        self.rolling.coinbase.as_ref().map_or(header, |coinbase| {
            let id = merkle::sha256d(&[&self.coinbase_at(index)]);
            header.with_merkle_root(merkle::root(id, &coinbase.branch))
        })
    }

    pub fn coinbase_at(&self, index: Index) -> Vec<u8> {
        let Some(coinbase) = &self.rolling.coinbase else { return Vec::new() };
        [&coinbase.before[..], &self.extranonce_at(index), &coinbase.after].concat()
    }

    /// A big-endian counter, in as many bytes as the coinbase has room for.
    pub fn extranonce_at(&self, index: Index) -> Vec<u8> {
        let Some(coinbase) = &self.rolling.coinbase else { return Vec::new() };
        let counter = coinbase.first_extranonce.wrapping_add(self.turns(index).extranonce as u64);
        let mut bytes = counter.to_le_bytes().to_vec();
        bytes.resize(coinbase.extranonce_size, 0);
        bytes.reverse();
        bytes
    }

    /// The version bits to roll. Those that the job has set are left out, since some pools OR ours in.
    fn free_version_bits(&self) -> u32 {
        let version = self.header.version();
        // Without BIP9's top bits, the version may hold the id of a merge-mined chain, so roll nothing.
        if version >> 29 == 1 { self.rolling.version_mask & !version } else { 0 }
    }

    /// The number of values that each field takes.
    fn extent(&self) -> Turns {
        let extranonce_size = self.rolling.coinbase.as_ref().map_or(0, |c| c.extranonce_size);
        Turns {
            version: 1 << self.free_version_bits().count_ones(),
            extranonce: 1 << (8 * extranonce_size.min(8)),
            seconds: Index::from(self.rolling.seconds.min(u32::MAX - self.header.time())) + 1,
        }
    }

    fn turns(&self, index: Index) -> Turns {
        let row = index / NONCES;
        let extent = self.extent();
        Turns {
            version: row % extent.version,
            extranonce: row / extent.version % extent.extranonce,
            seconds: row / extent.version / extent.extranonce,
        }
    }
}

/// Spreads the low bits of `value` over the set bits of `mask`.
fn deposit(value: u32, mask: u32) -> u32 {
    let places = (0..32).filter(|place| mask >> place & 1 != 0);
    places.enumerate().map(|(bit, place)| (value >> bit & 1) << place).sum()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    impl Headers {
        /// The index at which the rolled fields have these values.
        pub fn index_with(
            &self,
            extranonce: u64,
            time: u32,
            nonce: u32,
            version_bits: u32,
        ) -> Index {
            let extent = self.extent();
            let free = self.free_version_bits();
            let version =
                (0..extent.version).find(|&turn| deposit(turn as u32, free) == version_bits);
            let first = self.rolling.coinbase.as_ref().unwrap().first_extranonce;
            let extranonce = Index::from(extranonce.wrapping_sub(first)) % extent.extranonce;
            let seconds = Index::from(time - self.header.time());
            let row =
                (seconds * extent.extranonce + extranonce) * extent.version + version.unwrap();
            row * NONCES + Index::from(nonce)
        }
    }

    fn rolling_job(version: u32, time: u32, extranonce_size: usize) -> Headers {
        let header = Header::from_fields(version, [1; 32], time, 0x1d00_ffff);
        let mut job = Headers::new(header);
        let coinbase = Some(Coinbase {
            before: vec![1],
            extranonce_size,
            first_extranonce: u64::MAX - 3,
            after: vec![2],
            branch: vec![[3; 32]],
        });
        job.rolling = Rolling { version_mask: 0x0001_6000, coinbase, seconds: 2 };
        job
    }

    #[test]
    fn every_row_is_a_different_header_and_keeps_the_jobs_version_bits() {
        let job = rolling_job(0x2000_4000, 1000, 1);
        let rows = job.space().indexes.end / NONCES;
        assert_eq!(rows, 4 * 256 * 3);
        let headers: Vec<_> = (0..rows).map(|row| job.header_at(row * NONCES)).collect();
        assert_eq!(headers.iter().map(Header::bytes).collect::<HashSet<_>>().len() as Index, rows);
        assert!(headers.iter().all(|header| header.version() & !0x0001_2000 == 0x2000_4000));
        assert_eq!((headers[1023].time(), headers[3071].time()), (1000, 1002));
    }

    #[test]
    fn a_version_with_a_chain_id_is_never_rolled() {
        let job = rolling_job(0x0062_0104, 1000, 1);
        assert_eq!(job.space().indexes.end / NONCES, 256 * 3);
        assert!((0..256 * 3).all(|row| job.header_at(row * NONCES).version() == 0x0062_0104));
    }

    #[test]
    fn the_extranonce_has_exactly_its_size_and_time_never_wraps() {
        for size in [0, 1, 2, 8, 12, 32] {
            let job = rolling_job(0, u32::MAX - 1, size);
            let last = job.space().indexes.end - 1;
            assert_eq!(job.extranonce_at(last).len(), size);
            assert_eq!(
                (job.header_at(last).time(), job.header_at(last).nonce()),
                (u32::MAX, u32::MAX)
            );
        }
    }
}
