//! What the engine needs to know about a puzzle.

use std::ops::Range;

use ruint::aliases::U256;

/// One place in a job's search space, such as a nonce together with the fields rolled above it.
pub type Index = u128;

/// A puzzle instance: a finite space to search and the plain check of what is found in it.
pub trait Job: Send + Sync + 'static {
    /// What a device claims to have found.
    type Proof: Ord + Send + 'static;

    /// Whether to drop a winner that an earlier job yielded. If false, the source filters duplicates.
    const DROPS_REPEATS: bool = true;

    fn space(&self) -> Space;

    /// Where in the space a proof was found.
    fn index_of(proof: &Self::Proof) -> Index;

    /// The threshold that an index clears with about these odds, or the job's own target if that is easier.
    fn threshold(&self, odds: f64) -> ReportThreshold;

    /// Recomputes a proof with code that no searcher shares. An error says why it misses `threshold`.
    fn check(&self, proof: &Self::Proof, threshold: ReportThreshold) -> Result<Score, String>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Space {
    pub indexes: Range<Index>,
    /// The size of a row. No lease crosses a multiple of it, so a launch has one header or one file.
    pub row: Index,
}

/// A stretch of a job's space that one launch searches. Never empty.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lease {
    pub start: Index,
    pub count: u64,
}

impl Lease {
    pub fn end(self) -> Index {
        self.start + Index::from(self.count)
    }

    pub fn contains(self, index: Index) -> bool {
        (self.start..self.end()).contains(&index)
    }
}

/// How many hashes it takes on average to find one that is at most `target`.
pub fn expected_hashes(target: U256) -> f64 {
    2_f64.powi(256) / (f64::from(target) + 1.0)
}

/// What a device must report. It is usually easier than the job's target: the near misses prove
/// that the device does the work it is credited with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReportThreshold {
    /// Has a meaning only to the job and its searchers, such as the greatest top word of a hash.
    pub value: u32,
    /// The chance that one index clears the threshold.
    pub odds: f64,
}

/// What the reference code computed for a proof that clears the threshold.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Score {
    /// Whether it meets the job's own target.
    pub wins: bool,
    pub difficulty: f64,
    /// The proof-of-work hash, most significant byte first. Equal hashes are the same share.
    pub hash: [u8; 32],
    /// The block hash, if the proof is good enough to make a block.
    pub block: Option<String>,
    /// Extra data that is submitted with the proof, such as Ethash's mix hash.
    pub witness: Vec<u8>,
    pub caption: Caption,
    pub credit: Credit,
    /// The result's category in the statistics, such as the length of a Primecoin chain.
    pub grade: Option<u32>,
}

/// What a server credits for a share: its target's worth, not its hash's. Zero where unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Credit {
    /// The expected number of indexes searched per share.
    pub work: f64,
    pub difficulty: f64,
}

/// How a share is shown, where its difficulty is not what people go by.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Caption {
    #[serde(skip)]
    pub text: Option<String>,
    #[serde(flatten)]
    pub fields: serde_json::Map<String, serde_json::Value>,
}

impl Caption {
    pub fn new<const N: usize>(text: String, fields: [(&str, serde_json::Value); N]) -> Self {
        Self {
            text: Some(text),
            fields: fields.into_iter().map(|(name, value)| (name.into(), value)).collect(),
        }
    }
}
