use std::collections::BTreeSet;
use std::sync::Arc;

use num_bigint::{BigInt, BigUint};
use ruint::aliases::U256;
use serde::Deserialize;

use crate::chains::bitcoin::node::template::Template;
use crate::chains::primecoin::cpu::CpuStages;
use crate::chains::primecoin::gpu::DeviceStages;
use crate::chains::primecoin::odds::Odds;
use crate::chains::primecoin::plan::{Candidate, Sieve, Tuning, hash_of};
use crate::chains::primecoin::self_test::{
    check_headers, check_sieve, check_tests, genesis, numbers_of,
};
use crate::chains::primecoin::stages::Stages;
use crate::chains::primecoin::wheel::{MULTIPLIER_BITS, Wheel};
use crate::chains::primecoin::{gpu, *};
use crate::chains::tests::conformance::{first_device, options};
use crate::engine::{Job as _, LaunchResult, Lease, Preparation, Reporter};
use crate::opencl::{Compiler, KernelSpec, Variant};
use crate::reference::primecoin::{Kind, Lengths};
use crate::tests::vectors;
use crate::tests::vectors::text;

const TUNING: Tuning = Tuning { depth: 1 << 14, extra_layers: 14 };

fn assert_lengths(origin: &BigUint, case: &serde_json::Value) {
    let lengths = Lengths::of(origin);
    assert_eq!(
        lengths.0.map(|length| format!("{:08x}", length.0)),
        ["len_1cc", "len_2cc", "len_twn"].map(|name| text(&case[name]))
    );
    assert_eq!(lengths.longest().to_string(), case["chain"]);
}

#[test]
#[ignore = "needs ORECART_VECTORS"]
fn vectors_of_proofs_get_the_nodes_verdict_and_lengths() {
    for case in vectors::list("primecoin/headers.json") {
        let network = Some(if case["min_length"] == 2 { "testnet" } else { "mainnet" }.into());
        let given = HeaderInput {
            header: hex::decode(text(&case["header"])).unwrap(),
            network,
            ..HeaderInput::default()
        };
        let (valid, report) = Primecoin.verify(&given).unwrap();
        let report = serde_json::Value::from_iter(report);
        assert_eq!(
            [&report["hash"], &report["block_hash"], &report["chain"], &valid.into()],
            ["header_hash", "hash", "chain", "valid"].map(|name| &case[name])
        );
        let words = text(&case["verdict"]).replace("header-hash-too-small", "hash-below");
        assert!(
            valid || words.split('-').all(|word| text(&report["reason"]).contains(word)),
            "{report}"
        );
        if case["chain"].is_string() {
            assert_lengths(&text(&case["origin"]).parse().unwrap(), &case);
        }
    }
    for case in vectors::list("primecoin/origins.json") {
        assert_lengths(&text(&case["origin"]).parse().unwrap(), &case);
    }
}

#[test]
#[ignore = "needs ORECART_VECTORS"]
fn vectors_of_blocks_that_a_node_accepted_are_encoded_the_same() {
    for case in vectors::list("primecoin/private-testnet-blocks.json") {
        let bytes = hex::decode(text(&case["block"])).unwrap();
        let (sealed, rest) = bytes.split_at(81 + usize::from(bytes[80]));
        let (theirs, multiplier) = block::read_sealed(sealed).unwrap();
        let coinbase = &rest[1..];
        let mut parent = theirs.parent();
        parent.reverse();
        let template = Template::deserialize(json!({
            "version": 2, "height": case["height"], "previousblockhash": hex::encode(parent), "bits": case["bits"],
            "curtime": case["time"], "coinbasevalue": 0, "transactions": [],
        }));
        let template = template.unwrap();
        let root = crate::chains::bitcoin::merkle::sha256d(&[coinbase]);
        let header = template.header().with_merkle_root(root).with_nonce(theirs.nonce());
        let witness = block::multiplier_bytes(&multiplier);
        assert_eq!(
            crate::chains::bitcoin::node::block::assemble(
                &template,
                &block::sealed(&header, &witness),
                coinbase
            ),
            bytes
        );
        assert_eq!(hex::encode(block::block_name(&header, &witness)), case["hash"]);
        let (chain, verdict) = reference::judge(header.bytes(), &multiplier, TESTNET_MINIMUM);
        assert_eq!(
            (chain.unwrap().to_string().as_str(), verdict.is_ok()),
            (text(&case["chain"]), true)
        );
    }
}

#[test]
fn multipliers_and_rewards_are_written_as_the_node_wants() {
    for (multiplier, bytes) in
        [(0, ""), (127, "7f"), (200, "c800"), (-200, "c880"), (-1, "81"), (256, "0001")]
    {
        let multiplier = BigInt::from(multiplier);
        assert_eq!(hex::encode(block::multiplier_bytes(&multiplier)), bytes);
        assert_eq!(
            block::read_sealed(&block::sealed(&genesis(), &hex::decode(bytes).unwrap())).unwrap().1,
            multiplier
        );
    }
    assert_eq!(
        [0x07fc_f3d7, 0x0200_0000].map(|bits| block::subsidy(Length(bits))),
        [1_565_000_000, 24_975_000_000]
    );
}

#[test]
fn no_multiplier_comes_twice_and_every_member_fits_the_tests() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut grown = 0;
    let mut spent = 0;
    for _ in 0..200 {
        // Rich in the primes that have many safe starts, so that those run out.
        let factors = [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53_u64];
        let factors = factors.into_iter().filter(|_| rng.u8(..4) > 0).map(U256::from);
        let factor: U256 = factors.product();
        let hash = U256::from_limbs([(); 4].map(|()| rng.u64(..))) / factor * factor;
        let sieve = Sieve::new(rng.u32(2..=14), TUNING);
        let mut wheel = Wheel::new(sieve, hash);
        let windows = 1 << rng.u32(..10);
        let mut step = 0;
        let mut floor = 0;
        let mut end = 0;
        let mut residues = BTreeSet::new();
        for _ in 0..20 {
            let plan = wheel.take(windows);
            // Windows of one step differ in their residue, and those of a larger step lie above.
            if plan.step != step {
                grown += usize::from(step > 0);
                step = plan.step;
                floor = end;
                residues = BTreeSet::new();
            }
            for &start in &plan.starts {
                assert!(start % 2 == 1 && start >= floor && residues.insert(start % step));
                end = end.max(start + step * u64::from(sieve.width - 1) + 1);
            }
            assert!(plan.starts.len() == windows || !wheel.make_room(1));
        }
        spent += usize::from(!wheel.make_room(1));
        assert!(end <= 1 << MULTIPLIER_BITS);
        assert!((256 + MULTIPLIER_BITS + 1 + sieve.layers) as usize <= fermat::MAX_BITS);
    }
    assert!(grown > 20 && spent > 0, "{grown} grew, and {spent} were spent");
}

#[test]
fn no_prime_of_the_wheel_divides_a_member_even_once_it_has_grown() {
    let hash = U256::MAX / U256::from(17 * 31 * 41 * 43 * 30030_u64)
        * U256::from(17 * 31 * 41 * 43 * 30030_u64);
    let sieve = Sieve::usual(TUNING);
    let mut steps = BTreeSet::new();
    let mut wheel = Wheel::new(sieve, hash);
    for plan in (0..12).map(|_| wheel.take(2)) {
        steps.insert(plan.step);
        let primes = sieve.primes().iter().filter(|&&prime| plan.step % u64::from(prime) == 0);
        for (&prime, &start) in
            primes.flat_map(|prime| plan.starts.iter().map(move |start| (prime, start)))
        {
            for (kind, layer) in sieve.rows() {
                let shift = plan.first_shift + layer;
                let candidate = plan::Candidate { multiplier: start, shift, kind: kind as u32 };
                assert!(
                    (0..10).all(|nth| self_test::plain_member(hash, candidate, nth) % prime
                        != BigUint::ZERO)
                );
            }
        }
    }
    assert!(steps.len() > 1);
}

#[test]
fn the_plain_sieve_leaves_just_what_trial_division_does() {
    let sieve = Sieve { depth: 200, width: 256, ..Sieve::new(3, TUNING) };
    let plan = Wheel::new(sieve, hash_of(&genesis())).take(2);
    let mut expected = Vec::new();
    for multiplier in
        plan.starts.iter().flat_map(|start| (0..256).map(move |place| start + place * plan.step))
    {
        let all = sieve.rows().map(|(kind, layer)| plan::Candidate {
            multiplier,
            shift: plan.first_shift + layer,
            kind: kind as u32,
        });
        let has_no_factor =
            |number: BigUint| (2..200_u32).all(|factor| &number % factor != BigUint::ZERO);
        expected.extend(all.filter(|&candidate| {
            (0..3).all(|nth| has_no_factor(self_test::plain_member(plan.hash, candidate, nth)))
        }));
    }
    expected.sort_unstable();
    assert!(expected.len() > 100 && self_test::plain_candidates(&plan) == expected);
}

fn assert_sieves_and_headers(stages: &mut impl Stages) {
    // With the deepest sieves, a GPU divides by the smallest primes.
    let cases = [(2, 16), (3, 16), (7, 17), (10, 16), (11, 18), (14, 18)];
    for (nonce, (length, depth_bits)) in (1..).zip(cases) {
        let sieve = Sieve::new(length, Tuning { depth: 1 << depth_bits, ..TUNING });
        // Odd hashes and even, and poor ones whose wheel cannot hold every prime.
        let plan =
            Wheel::new(sieve, hash_of(&genesis().with_nonce(nonce)) | U256::ONE << 255).take(3);
        assert!(!check_sieve(stages, &plan).unwrap().is_empty(), "{sieve:?}");
    }
    for nonces in [0..1, 1..2, 2..3, 5..700, (1 << 32) - 99..1 << 32] {
        check_headers(stages, Sieve::usual(TUNING), nonces).unwrap();
    }
}

fn assert_tests(stages: &mut impl Stages, widths: &[u32]) {
    let sieve = Sieve::usual(TUNING);
    let all = widths.iter().map(|&bits| numbers_of(bits, sieve, 900).1).collect::<Vec<_>>();
    let plan = numbers_of(320, sieve, 0).0;
    for (numbers, &bits) in all.iter().zip(widths) {
        assert!(
            numbers
                .iter()
                .all(|&number| self_test::plain_member(plan.hash, number, 0).bits()
                    == u64::from(bits))
        );
        assert!(check_tests(stages, &plan, numbers, 1).unwrap() > 0, "{bits}");
    }
    let mixed: Vec<_> = (0..899).map(|nth| all[nth % all.len()][nth]).collect();
    assert!(check_tests(stages, &plan, &mixed, 1).unwrap() > 0);

    // Limbs that are all ones bring every sum of products to its bound.
    let plan = Wheel::new(sieve, U256::MAX - U256::ONE).take(1);
    for shift in [0, widths.iter().max().unwrap() - 320] {
        let number = |nth: u32| Candidate { multiplier: !u64::from(nth / 2), shift, kind: nth % 2 };
        let numbers = Vec::from_iter((0..900).map(number));
        assert!(check_tests(stages, &plan, &numbers, 1).unwrap() > 0, "{shift}");
    }
}

/// Mines at a short target, and holds the checked chains to the number that was forecast.
fn assert_mines_every_kind(stages: impl Stages) {
    let mut search = Search::new(stages);
    let job = Arc::new(Primecoin.practice_job([7; 32], 31.0));
    search.self_test().unwrap().unwrap();
    search.prepare(&job, &Preparation::UNWATCHED).unwrap();
    let mut kinds = BTreeSet::new();
    let mut found = 0.0;
    let mut expected = 0.0;
    let mut claimed = BTreeSet::new();
    for start in (0..24).map(|launch| launch * 60) {
        let lease = Lease { start, count: 60 };
        let threshold = job.threshold(0.0);
        search.launch(&job, lease, threshold).unwrap();
        let LaunchResult::Complete(claims) = search.collect().unwrap() else { panic!() };
        expected += search.work_done().unwrap().results;
        for winner in claims
            .into_iter()
            .map(|claim| Verified::check(&job, claim, lease, threshold, 0).unwrap())
        {
            found += 1.0;
            let job::Claim { header, multiplier, kind, .. } = *winner.proof();
            assert!(header < lease.end() && claimed.insert((header, multiplier, kind)));
            if winner.score().wins {
                let header =
                    hex::decode(Primecoin.solution(&winner).pop().unwrap().1.as_str().unwrap())
                        .unwrap();
                assert!(
                    Primecoin
                        .verify(&HeaderInput {
                            header,
                            network: Some("test".into()),
                            ..HeaderInput::default()
                        })
                        .unwrap()
                        .0
                );
                kinds.insert(winner.proof().kind);
            }
        }
    }
    assert_eq!(kinds, Kind::ALL.into());
    assert!(
        BTreeSet::from_iter(claimed.iter().map(|claim| claim.0)).len() < 20,
        "no header was kept"
    );
    assert!(
        expected > 100.0 && (found - expected).abs() < 5.0 * f64::sqrt(expected),
        "{found} and {expected}"
    );
}

#[test]
fn the_cpu_agrees_with_plain_arithmetic_at_every_step() {
    Simd::supported()
        .for_each(|simd| assert_tests(&mut CpuStages::new(simd), &[276, 289, 320, 321, 345]));
    assert_sieves_and_headers(&mut CpuStages::new(Simd::best()));
    assert_mines_every_kind(CpuStages::new(Simd::best()));
    let sieve = Sieve::usual(TUNING);
    let candidates = CpuStages::new(Simd::best())
        .candidates(&Wheel::new(sieve, hash_of(&genesis())).take(1))
        .unwrap();
    assert!(Odds::new(sieve).most_candidates() > candidates.len() as f64);
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_agrees_with_plain_arithmetic_at_every_step() {
    let device = first_device();
    let cache = tempfile::tempdir().unwrap();
    let compiler =
        Compiler::new(&device, gpu::KernelSpec.files(), &options(&cache), &Reporter::new(drop))
            .unwrap();
    // A GPU's parameters, since those are the ones with teams.
    let params = gpu::KernelSpec.params(&opencl::Device { is_gpu: true, ..device });
    let [_, mut stages] = [0, 1].map(|short_digits| {
        let value = |param: &opencl::TuningParam| match param.name {
            gpu::SHORT_DIGITS => (param.name, short_digits),
            _ => (param.name, param.values[0]),
        };
        let variant =
            Variant { vendor: compiler.device.vendor, defines: params.iter().map(value).collect() };
        let mut stages = DeviceStages::new(&compiler, &variant).unwrap();
        assert_tests(&mut stages, &[276, 288, 289, 299, 300, 301, 319, 320, 321, 330, 331, 352]);
        stages
    });
    assert_sieves_and_headers(&mut stages);
    assert_mines_every_kind(stages);
}
