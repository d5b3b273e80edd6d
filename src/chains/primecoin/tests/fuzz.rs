//! Fuzz targets for Primecoin's templates, and for headers with their multipliers.

use std::sync::Arc;

use serde_json::json;

use crate::chains::bitcoin::Header;
use crate::chains::bitcoin::node::tests::fuzz::{session, templates};
use crate::chains::primecoin::job::{Claim, Job};
use crate::chains::primecoin::node::PrimecoinChain;
use crate::chains::primecoin::{Primecoin, block};
use crate::chains::tests::fuzz::verify;
use crate::engine::Verified;
use crate::reference::primecoin::Kind;
use crate::tests::fuzz::{Target, expect};

pub const TARGETS: &[Target] = &[
    Target {
        name: "primecoin-template",
        seeds: || vec![session("test", json!({ "bits": "02800000", "capabilities": [] }))],
        run: |input| templates::<PrimecoinChain>(input, winners),
    },
    Target { name: "primecoin-header", seeds: headers, run: header },
];

/// Only every second header may have a chain, so these are the nearest to each end that may.
fn winners(job: &Arc<Job>) -> Vec<Verified<Job>> {
    let [first, last] = expect::ends(&**job);
    let claim = |header| {
        let claim = Claim { index: last, header, multiplier: 420, kind: Kind::First, primes: 0 };
        expect::claim(job, claim).ok()
    };
    vec![(first..last).find_map(claim).unwrap(), (first..=last).rev().find_map(claim).unwrap()]
}

/// A valid proof for a test chain, a long multiplier, and a negative one.
fn headers() -> Vec<Vec<u8>> {
    let header = Header::from_fields(2, [1; 32], 1_700_000_000, 0x0200_0000);
    let mut headers = (0..).map(|nonce| header.with_nonce(nonce));
    let header = headers
        .find(|header| crate::reference::primecoin::header_hash(header.bytes()).bit(255))
        .unwrap();
    let mut multipliers = (1..).map(|factor: u64| (factor * 30_030).into());
    let winner = multipliers.find(|multiplier| {
        crate::reference::primecoin::judge(header.bytes(), multiplier, 2).1.is_ok()
    });
    [block::multiplier_bytes(&winner.unwrap()), vec![2; 253], vec![0x81]]
        .map(|multiplier| block::sealed(&header, &multiplier))
        .into()
}

fn header(input: &[u8]) -> bool {
    if let Ok((header, multiplier)) = block::read_sealed(input) {
        let shortest = block::sealed(&header, &block::multiplier_bytes(&multiplier));
        assert!(shortest.len() < input.len() || shortest == input);
        assert_eq!(block::read_sealed(&shortest).unwrap(), (header, multiplier));
    }
    verify(Primecoin, &["testnet"], input)
}
