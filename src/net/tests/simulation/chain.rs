//! One node's view of a block chain. Blocks are numbers, and 0 is the genesis block.

use std::collections::BTreeMap;

use crate::net::solo::Place;

#[derive(Clone)]
pub struct Chain {
    /// Each known block's parent and height.
    blocks: BTreeMap<u64, (u64, u64)>,
    pub tip: u64,
}

impl Chain {
    pub fn new() -> Self {
        Self { blocks: [(0, (0, 0))].into(), tip: 0 }
    }

    pub fn knows(&self, block: u64) -> bool {
        self.blocks.contains_key(&block)
    }

    pub fn height(&self) -> u64 {
        self.blocks[&self.tip].1
    }

    /// The parent must be known. The first of two equally long chains stays.
    pub fn add(&mut self, block: u64, parent: u64) {
        let height = self.blocks[&parent].1 + 1;
        self.blocks.insert(block, (parent, height));
        if height > self.height() {
            self.tip = block;
        }
    }

    pub fn learn_from(&mut self, other: &Self) {
        // A block's number is always above its parent's.
        for (&block, &(parent, _)) in other.blocks.iter().skip(1) {
            self.add(block, parent);
        }
    }

    /// As after a crash that cost the node its last blocks.
    pub fn without_last(&self, count: usize) -> Self {
        let mut shorter = Self::new();
        let kept = Vec::from_iter(self.ancestors().skip(count));
        kept.iter().rev().skip(1).for_each(|&block| shorter.add(block, self.blocks[&block].0));
        shorter
    }

    pub fn locate(&self, block: u64) -> Place {
        match self.ancestors().position(|ancestor| ancestor == block) {
            Some(depth) => Place::Under(depth as u64),
            None if self.knows(block) => Place::OffChain,
            None => Place::Unknown,
        }
    }

    fn ancestors(&self) -> impl Iterator<Item = u64> {
        std::iter::successors(Some(self.tip), |&block| (block != 0).then(|| self.blocks[&block].0))
    }
}
