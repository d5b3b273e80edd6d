//! SHA-256d as it names transactions and blocks, and the merkle tree over them.

use sha2::{Digest as _, Sha256};

/// In the order that the hash function emits. Nodes and explorers print the reverse.
pub type Digest = [u8; 32];

/// SHA-256d of the parts, joined.
pub fn sha256d(parts: &[&[u8]]) -> Digest {
    Sha256::digest(parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize()).into()
}

/// The root above the first leaf, given that leaf's sibling at each level.
pub fn root(first: Digest, branch: &[Digest]) -> Digest {
    branch.iter().fold(first, |node, sibling| sha256d(&[&node, sibling]))
}
