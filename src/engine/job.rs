//! What the engine needs to know about a puzzle.

use std::ops::Range;

/// One place in a job's search space, such as a nonce together with the fields rolled above it.
pub type Index = u128;

/// A puzzle instance: a finite space to search and the plain check of what is found in it.
pub trait Job: Send + Sync + 'static {
    /// What a device claims to have found.
    type Proof: Ord + Send + 'static;

    fn space(&self) -> Space;

    /// Where in the space a proof was found.
    fn index_of(proof: &Self::Proof) -> Index;

    /// The bar that an index clears with about these odds, or the job's own target if that is easier.
    fn bar(&self, odds: f64) -> Bar;

    /// Recomputes a proof with code that no searcher shares. An error says why it misses `bar`.
    fn check(&self, proof: &Self::Proof, bar: Bar) -> Result<Score, String>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Space {
    pub indexes: Range<Index>,
    /// No lease crosses a multiple of this, so that a launch has one header or one file.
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

/// What a device must report. It is usually easier than the job's target: the near misses prove
/// that the device does the work it is credited with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bar {
    /// Has a meaning only to the job and its searchers, such as the greatest top word of a hash.
    pub threshold: u32,
    /// The chance that one index clears it.
    pub odds: f64,
}

/// The plain check's opinion of a proof that clears the bar.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Score {
    /// Whether it meets the job's own target.
    pub wins: bool,
    pub difficulty: f64,
    /// The proof-of-work hash, most significant byte first. Equal hashes are the same share.
    pub hash: [u8; 32],
    /// The block's name, if the proof is good enough to make one.
    pub block: Option<String>,
    /// What else the check worked out that is sent with the proof.
    pub witness: Vec<u8>,
    pub caption: Caption,
    pub credit: Credit,
    /// For proofs that come in lengths, which are counted apart.
    pub length: Option<u32>,
}

/// What a server counts a winner as, however much better than the target it is. Zero where unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Credit {
    /// In indexes.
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
