//! SHA-256d as it names transactions and blocks, and the merkle tree over them.

pub use crate::reference::bitcoin::sha256d;

/// A hash in the byte order that SHA-256 emits. Nodes and explorers print the reverse.
pub type Digest = [u8; 32];

/// The root above the first leaf, given that leaf's sibling at each level.
pub fn root(first: Digest, branch: &[Digest]) -> Digest {
    branch.iter().fold(first, |node, sibling| sha256d(&[&node, sibling]))
}

/// The first leaf's sibling at each level, given all the other leaves.
pub fn branch(mut others: Vec<Digest>) -> Vec<Digest> {
    let mut branch = Vec::new();
    while let Some((&sibling, rest)) = others.split_first() {
        branch.push(sibling);
        // A node without a sibling is paired with itself.
        others = rest.chunks(2).map(|pair| sha256d(&[&pair[0], &pair[pair.len() - 1]])).collect();
    }
    branch
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_branch_leads_to_the_root_of_the_whole_tree() {
        for count in 1..40 {
            let leaves: Vec<Digest> = (0..count).map(|leaf| [leaf; 32]).collect();
            let mut level = leaves.clone();
            while level.len() > 1 {
                level.resize(level.len().next_multiple_of(2), level[level.len() - 1]);
                level = level.chunks(2).map(|pair| sha256d(&[&pair[0], &pair[1]])).collect();
            }
            assert_eq!(root(leaves[0], &branch(leaves[1..].into())), level[0], "{count}");
        }
    }
}
