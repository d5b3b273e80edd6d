use serde_json::Value;

use crate::chains::signum::nonces::generator::make_whole;
use crate::chains::signum::nonces::{Batch, NonceDevice};
use crate::chains::signum::*;
use crate::chains::tests::conformance::{first_device, options};
use crate::engine::{DeviceInfo, Reporter};
use crate::hardware::Backend;
use crate::reference::signum as reference;
use crate::simd::Simd;
use crate::tests::vectors;
use crate::tests::vectors::text;

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| text(value).parse().unwrap())
}

fn bytes<const N: usize>(value: &Value) -> [u8; N] {
    hex::decode(text(value)).unwrap().try_into().unwrap()
}

fn nonce_of(case: &Value) -> Vec<Scoop> {
    reference::nonce(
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
        assert_eq!(
            reference::hit(&bytes(&case["generation_signature"]), &scoop),
            number(&case["hit"])
        );
    }
    for case in
        ["signum/deadlines.json", "signum/mainnet_blocks.json"].into_iter().flat_map(vectors::list)
    {
        let signature = bytes(&case["generation_signature"]);
        let scoop = reference::scoop_number(&signature, number(&case["height"]));
        assert_eq!(
            (scoop as u64, reference::hit(&signature, &nonce_of(&case)[scoop])),
            (number(&case["scoop"]), number(&case["hit"]))
        );
    }
}

#[test]
fn a_scoop_follows_from_its_nonce_only_if_it_is_right() {
    let mut rng = fastrand::Rng::with_seed(1);
    for poc in [Poc::One, Poc::Two] {
        let nonce = reference::nonce(7, 9, poc);
        let edges = [0, 1, 63, 64, 2047, 2048, SCOOPS - 65, SCOOPS - 64, SCOOPS - 2, SCOOPS - 1];
        for row in
            edges.into_iter().chain((0..200).map(|_| rng.usize(..SCOOPS)).collect::<Vec<_>>())
        {
            assert!(reference::follows(7, 9, poc, row, |row| nonce[row]), "{row}");
            assert!(!reference::follows(7, 8, poc, row, |row| nonce[row]), "{row}");
            let mut wrong = nonce.clone();
            wrong[row][rng.usize(..16)] ^= 1 << rng.u8(..32);
            assert!(!reference::follows(7, 9, poc, row, |row| wrong[row]), "{row}");
        }
    }
}

/// Whole batches and short ones, across the 32-bit edge and up to the last nonce.
fn assert_agrees(backend: &Backend) {
    let device = NonceDevice { info: DeviceInfo::new("test", ""), backend: backend.clone() };
    let (mut generator, method) = device.open(&Reporter::new(drop)).unwrap();
    let most = device.largest_batch().min(64);
    let account = 0xfedc_ba98_7654_3210;
    for (first, count, poc) in
        [(u64::from(u32::MAX), most, Poc::Two), (u64::MAX - (most as u64 - 2), most - 1, Poc::One)]
    {
        let rows = make_whole(&mut *generator, Batch { account, first, count, poc }).unwrap();
        for column in [0, count / 2, count - 1] {
            let made: Vec<_> = rows.iter().skip(column).step_by(count).copied().collect();
            assert!(
                made == reference::nonce(account, first + column as u64, poc),
                "{method}, {column} of {count}"
            );
        }
    }
}

#[test]
fn every_simd_level_makes_the_plain_checks_nonces() {
    Simd::supported().for_each(|simd| assert_agrees(&Backend::Cpu(simd)));
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_makes_the_plain_checks_nonces() {
    assert_agrees(&Backend::OpenCl(
        Box::new(first_device()),
        options(&tempfile::tempdir().unwrap()),
    ));
}
