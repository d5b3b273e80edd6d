//! Checks each step of a device's search against plain arithmetic. A wrong sieve makes no bad block
//! and only loses chains, so nothing else would show it.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use num_bigint::BigUint;
use ruint::aliases::U256;

use super::odds::HeaderCosts;
use super::plan::{Candidate, Plan, Sieve, hash_of, member};
use super::stages::{MAX_CHAINS, Stages};
use super::wheel::Wheel;
use crate::chains::bitcoin::Header;
use crate::reference::primecoin::Kind;

/// Mainnet's first header. With this multiplier it has a bi-twin chain of 6.
pub const GENESIS: &str = "02000000\
    0000000000000000000000000000000000000000000000000000000000000000\
    ffc9050e834e51d2eb40ecda5308714f55743d3c74aed01294bbff1db60ea3ac\
    ed4cd751000000067f010000";
const GENESIS_MULTIPLIER: u64 = 118_806_100_082_670;

pub fn genesis() -> Header {
    hex::decode(GENESIS)
        .ok()
        .and_then(|bytes| Header::new(&bytes).ok())
        .expect("it is 80 bytes of hex")
}

fn big(number: U256) -> BigUint {
    BigUint::from_bytes_le(&number.to_le_bytes::<32>())
}

/// For each multiplier of a window, the layers in which the number below the origin has a small
/// factor, and the same for the number above.
fn plain_marks(plan: &Plan, start: u64) -> Vec<[u32; 2]> {
    let Sieve { layers, width, .. } = plan.sieve;
    let first = (big(plan.hash) * start) << plan.first_shift;
    let step = (big(plan.hash) * plan.step) << plan.first_shift;
    let mut marks = vec![[0; 2]; width as usize];
    for &prime in plan.sieve.primes() {
        let small = |number: &BigUint| u64::try_from(number % prime).unwrap_or_default();
        let first = small(&first);
        let inverse = (&step % prime).modinv(&prime.into()).as_ref().map(small);
        let prime = u64::from(prime);
        let mut half_power = 1;
        for layer in 0..layers {
            // The origin is 1, or -1, at places where first + place * step is 2^-layer, or its negative.
            for (side, wanted) in [half_power, prime - half_power].into_iter().enumerate() {
                let (place, spacing) = match inverse {
                    Some(inverse) => ((wanted + prime - first) * inverse % prime, prime),
                    None if first == wanted => (0, 1),
                    None => continue,
                };
                marks
                    .iter_mut()
                    .skip(place as usize)
                    .step_by(spacing as usize)
                    .for_each(|mark| mark[side] |= 1 << layer);
            }
            half_power = (half_power + half_power % 2 * prime) / 2;
        }
    }
    marks
}

pub fn plain_candidates(plan: &Plan) -> Vec<Candidate> {
    let needs = |(kind, layer): (Kind, u32)| {
        let mut layers = [0_u32; 2];
        (0..plan.sieve.length)
            .map(|nth| member(kind, nth))
            .for_each(|(later, side)| layers[usize::from(side)] |= 1 << (layer + later));
        (kind as u32, plan.first_shift + layer, layers)
    };
    let (rows, mut found): (Vec<_>, _) = (plan.sieve.rows().map(needs).collect(), Vec::new());
    for &start in &plan.starts {
        for (place, [below, above]) in (0..).zip(plain_marks(plan, start)) {
            let clear =
                rows.iter().filter(|(.., layers)| below & layers[0] | above & layers[1] == 0);
            found.extend(clear.map(|&(kind, shift, _)| Candidate {
                multiplier: start + place * plan.step,
                shift,
                kind,
            }));
        }
    }
    found.sort_unstable();
    found
}

pub fn plain_member(hash: U256, candidate: Candidate, nth: u32) -> BigUint {
    let (later, is_above) = member(candidate.kind(), nth);
    let origin = (big(hash) * candidate.multiplier) << (candidate.shift + later);
    if is_above { origin + 1_u8 } else { origin - 1_u8 }
}

pub fn check_sieve(stages: &mut impl Stages, plan: &Plan) -> Result<Vec<Candidate>> {
    let mut found = stages.candidates(plan)?;
    let expected = plain_candidates(plan);
    found.sort_unstable();
    let counts = (found.len(), expected.len());
    ensure!(
        found == expected,
        "self-test failed: the sieve left {} candidates, and a plain one {}",
        counts.0,
        counts.1
    );
    Ok(found)
}

/// Checks the device's Fermat tests. Returns how many candidates pass; at most `MAX_CHAINS` may.
pub fn check_tests(
    stages: &mut impl Stages,
    plan: &Plan,
    candidates: &[Candidate],
    members: u32,
) -> Result<usize> {
    let passes = |candidate: &Candidate| {
        let mut numbers = (0..members).map(|nth| plain_member(plan.hash, *candidate, nth));
        numbers.all(|number| {
            BigUint::from(2_u8).modpow(&(&number - 1_u8), &number) == BigUint::from(1_u8)
        })
    };
    let mut both = [
        stages.test(plan, candidates, members, 1)?.chains,
        candidates.iter().copied().filter(passes).collect(),
    ];
    both.iter_mut().for_each(|chains| chains.sort_unstable());
    ensure!(both[0] == both[1], "self-test failed: the Fermat tests are wrong");
    Ok(both[0].len())
}

pub fn check_headers(
    stages: &mut impl Stages,
    sieve: Sieve,
    nonces: std::ops::Range<u64>,
) -> Result<Option<u32>> {
    let costs = HeaderCosts::new(sieve, 1000);
    let best = costs.best_nonce(&genesis(), nonces.clone());
    ensure!(
        stages.best_nonce(&genesis(), nonces, &costs)? == best,
        "self-test failed: the best header was not found"
    );
    Ok(best)
}

pub fn self_test(stages: &mut impl Stages) -> Result<()> {
    let sieve = Sieve::usual(stages.limits().tuning);
    let nonce = check_headers(stages, sieve, 0..3000)?.unwrap_or_default();
    let plan = Wheel::new(sieve, hash_of(&genesis().with_nonce(nonce))).take(1);
    let candidates = check_sieve(stages, &plan)?;
    check_tests(stages, &plan, &candidates[..candidates.len().min(MAX_CHAINS)], 1)?;

    let known =
        [Candidate { multiplier: GENESIS_MULTIPLIER / 2, shift: 1, kind: Kind::BiTwin as u32 }];
    let plan = Wheel::new(sieve, hash_of(&genesis())).take(1);
    let passed = [check_tests(stages, &plan, &known, 6)?, check_tests(stages, &plan, &known, 7)?];
    ensure!(passed == [1, 0], "self-test failed: the known chain was not found");
    Ok(())
}

/// A plan whose hash is just below 2^256, and random candidates whose first members have exactly `bits`.
pub fn numbers_of(bits: u32, sieve: Sieve, count: usize) -> (Plan, Vec<Candidate>) {
    let plan = Wheel::new(sieve, hash_of(&genesis()) | U256::from(0xff) << 248).take(1);
    let mut rng = fastrand::Rng::with_seed(bits.into());
    let multiplier_bits = (bits - 257).min(64);
    let candidate = |_| {
        let multiplier = (rng.u64(..) | 3 << 62) >> (64 - multiplier_bits);
        Candidate { multiplier, shift: bits - 256 - multiplier_bits, kind: rng.u32(..3) }
    };
    (plan, (0..count).map(candidate).collect())
}

/// Measures the mining code's Fermat tests per second, after checking some of its answers.
pub fn fermat_rate(stages: &mut impl Stages, bits: u32, time: Duration) -> Result<f64> {
    let limits = stages.limits();
    let (plan, numbers) = numbers_of(
        bits,
        Sieve::usual(limits.tuning),
        limits.most_candidates.min(4096 * limits.fewest_windows),
    );
    let mut count = numbers.len().min(1000);
    check_tests(stages, &plan, &numbers[..count], 1)?;
    let mut seconds_for = |count: usize, repeats: u32| {
        let began = Instant::now();
        stages.test(&plan, &numbers[..count], 1, repeats).map(|_| began.elapsed().as_secs_f64())
    };
    // The warm-up starts with a small batch, so that no launch is long on a slow device.
    let mut repeats = 1;
    let warm_seconds = loop {
        let seconds = seconds_for(count, repeats)?;
        if seconds >= time.as_secs_f64() / 16.0 {
            break seconds;
        } else if count < numbers.len() {
            count = numbers.len().min(2 * count);
        } else {
            repeats *= 2;
        }
    };
    // One long call, since each also sends the numbers to the device.
    let repeats = (f64::from(repeats) * time.as_secs_f64() / warm_seconds).ceil().max(1.0);
    Ok(count as f64 * repeats / seconds_for(count, repeats as u32)?)
}
