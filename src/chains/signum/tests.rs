use serde_json::Value;

use super::nonces::{Batch, Means, make_whole};
use super::*;
use crate::chains::conformance::{first_device, options};
use crate::engine::Reporter;
use crate::simd::Simd;
use crate::vectors::{self, text};

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| text(value).parse().unwrap())
}

fn bytes<const N: usize>(value: &Value) -> [u8; N] {
    hex::decode(text(value)).unwrap().try_into().unwrap()
}

fn nonce_of(case: &Value) -> Vec<Scoop> {
    plain::nonce(
        number(&case["account"]),
        number(&case["nonce"]),
        if case["poc"] == 1 { Poc::One } else { Poc::Two },
    )
}

#[test]
#[ignore = "needs ORECART_VECTORS"]
fn vectors_of_scoops_hits_and_winning_blocks() {
    for case in vectors::list("signum/scoops.json") {
        assert_eq!(
            hex::encode(bytemuck::bytes_of(&nonce_of(&case)[number(&case["scoop"]) as usize])),
            case["data"]
        );
    }
    for case in vectors::list("signum/hits.json") {
        let scoop = bytemuck::must_cast(bytes::<64>(&case["scoop_data"]));
        assert_eq!(plain::hit(&bytes(&case["generation_signature"]), &scoop), number(&case["hit"]));
    }
    for case in
        ["signum/deadlines.json", "signum/mainnet_blocks.json"].into_iter().flat_map(vectors::list)
    {
        let signature = bytes(&case["generation_signature"]);
        let scoop = plain::scoop_number(&signature, number(&case["height"]));
        assert_eq!(
            (scoop as u64, plain::hit(&signature, &nonce_of(&case)[scoop])),
            (number(&case["scoop"]), number(&case["hit"]))
        );
    }
}

/// Whole batches and short ones, across the 32-bit edge and up to the last nonce.
fn assert_agrees(means: &Means) {
    let (mut generator, method) = means.open(&Reporter::new(drop)).unwrap();
    let (most, account) = (means.largest_batch().min(64), 0xfedc_ba98_7654_3210);
    for (first, count, poc) in
        [(u64::from(u32::MAX), most, Poc::Two), (u64::MAX - (most as u64 - 2), most - 1, Poc::One)]
    {
        let rows = make_whole(&mut *generator, Batch { account, first, count, poc }).unwrap();
        for column in [0, count / 2, count - 1] {
            let made: Vec<_> = rows.iter().skip(column).step_by(count).copied().collect();
            assert!(
                made == plain::nonce(account, first + column as u64, poc),
                "{method}, {column} of {count}"
            );
        }
    }
}

#[test]
fn every_simd_level_makes_the_plain_checks_nonces() {
    Simd::supported().for_each(|simd| assert_agrees(&Means::Cpu { simd, threads: 1 }));
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_makes_the_plain_checks_nonces() {
    assert_agrees(&Means::OpenCl(Box::new(first_device()), options(&tempfile::tempdir().unwrap())));
}
