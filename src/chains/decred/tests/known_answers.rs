//! The late counter, and Stratum as dcrpool was recorded speaking it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::chains::common::scan;
use crate::chains::decred::blake::Unrolled;
use crate::chains::decred::header::TIME;
use crate::chains::decred::*;
use crate::chains::tests::conformance::{HashAlgorithm, assert_agrees_on, first_device, options};
use crate::engine::{Inline, Lease, Reporter, Verdict};
use crate::net::pool::Dialect;
use crate::net::pool::tests::replay::Client;
use crate::tests::vectors;
use crate::tests::vectors::text;

fn assert_solo_jobs_agree(searcher: &mut dyn Searcher<Job>, what: &str) {
    let mut rng = fastrand::Rng::with_seed(5);
    for hash in [Hash::Blake3, Hash::Blake256] {
        let header = Header(std::array::from_fn(|_| rng.u8(..)));
        assert_agrees_on(node::solo_job(hash, header, Target::HARDEST), searcher, what);
    }
}

/// The tests of every algorithm reach only the nonce.
#[test]
fn every_simd_level_agrees_with_the_plain_check_when_counting_late() {
    for simd in Simd::supported() {
        assert_solo_jobs_agree(&mut *search::on_cpu(simd), &simd.level().to_string());
    }
}

/// Few processors mine in two streams, so one form of that is tried on any.
#[test]
fn two_streams_agree_with_the_plain_check() {
    let mut searcher = Inline::new(scan::CPU_GRANULE, |job: &Job, lease: Lease, threshold| {
        let head = Unrolled::<true, false>(search::head(job, lease.start));
        scan::lanes::<2>(Simd::best(), head, lease, threshold)
    });
    assert_agrees_on(Decred(Some(Hash::Blake3)).test_job(), &mut searcher, "two streams");
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_kernels_agree_with_the_plain_check_when_counting_late() {
    let device = first_device();
    let cache = tempfile::tempdir().unwrap();
    let tested = crate::chains::common::algorithm::open_opencl(
        &Decred(None),
        &device,
        &options(&cache),
        &Reporter::new(drop),
    );
    assert_solo_jobs_agree(&mut *tested.unwrap().into_searcher(), "OpenCL");
}

fn client(network: &str) -> Client<stratum::Jobs> {
    Client::new(
        stratum::Jobs { decred: Decred(None), network: Network::named(network).unwrap() },
        "rig1",
    )
}

fn known_header(hash: Hash) -> Header {
    let (_, hex) = KNOWN_BLOCKS.into_iter().find(|&(own, _)| own == hash).unwrap();
    Header::new(&hex::decode(hex).unwrap()).unwrap()
}

fn notify(header: &Header) -> Value {
    let [version, parent, body] = [0..4, 4..36, 36..180].map(|place| hex::encode(&header.0[place]));
    json!(["job", parent, body, "", [], version, "", "", true])
}

/// The winner whose extranonce and nonce are those of `header`.
fn winner_like(job: &Arc<Job>, header: &Header) -> Verified<Job> {
    let turns =
        header.word(job.extranonce.start).wrapping_sub(job.header_at(0).word(job.extranonce.start));
    Verified::of(job, Index::from(turns) * NONCES + Index::from(header.word(NONCE)))
}

#[test]
fn a_legacy_job_rebuilds_a_real_block_and_is_submitted_big_endian() {
    let header = known_header(Hash::Blake256);
    let parent: Vec<u8> =
        header.0[4..36].chunks(4).flat_map(|word| word.iter().rev()).copied().collect();
    let body = hex::encode(&header.with(NONCE, &[0; 4]).0[36..144]);
    let time = format!("{:08x}", header.word(TIME));
    let job = json!([
        "job",
        hex::encode(parent),
        body,
        "07000000",
        [],
        "07000000",
        "1824f40c",
        time,
        true
    ]);
    let mut pool = client("mainnet");
    pool.start(&json!("00000000007469943958002e"), &json!(12), &job).unwrap();

    let winner = winner_like(&pool.job(&json!("job")), &header);
    assert_eq!(winner.score().block, Some(header.block_name()));
    assert_eq!(
        pool.submit(winner),
        json!(["rig1", "job", "78832100007469943958002e", "5fa5325b", "10e3cc5b"])
    );
}

#[test]
fn a_pool_job_varies_only_the_nonce_and_our_four_bytes_under_the_hash_in_force() {
    for hash in [Hash::Blake3, Hash::Blake256] {
        let header = known_header(hash);
        let mut pool = client("mainnet");
        pool.start(&json!("aabbccdd"), &json!(8), &notify(&header)).unwrap();
        let job = pool.job(&json!("job"));
        let last = job.header_at(crate::engine::Job::space(&*job).indexes.end - 1);
        let expected = header
            .with(NONCE, &[0xff, 0xff, 0xff, 0xff, 0xaa, 0xbb, 0xcc, 0xdd])
            .with(148, &last.0[148..152]);
        assert_eq!((job.hash, last), (hash, expected));
    }
}

#[test]
fn work_for_another_network_names_the_setting() {
    let mainnet = known_header(Hash::Blake3);
    let simnet = Header::from_fields([0; 32], 0, 0x207f_ffff);
    for (network, header, cause) in
        [("mainnet", simnet, "too easy for mainnet"), ("simnet", mainnet, "is mainnet's")]
    {
        let mut pool = client(network);
        pool.start(&json!("aabbccdd"), &json!(4), &notify(&header)).unwrap();
        assert!(pool.jobs.is_empty() && pool.warnings[0].contains(cause), "{:?}", pool.warnings);
    }
}

#[test]
fn shares_are_spaced_and_a_quiet_miner_keeps_its_connection_alive() {
    let mut pool = client("simnet");
    let began = Instant::now();
    pool.start(
        &json!("aabbccdd"),
        &json!(4),
        &notify(&Header::from_fields([0; 32], 0, 0x207f_ffff)),
    )
    .unwrap();
    assert!(pool.session.submit_from().unwrap() >= began + Duration::from_millis(200));

    let mut last_spoke = Instant::now();
    for _ in 0..15 {
        let due = pool.session.deadline();
        let sent = pool.sent.len();
        assert!(due - last_spoke < Duration::from_secs(30));
        pool.session.wake(due, 0.0).unwrap();
        pool.drain();
        assert_eq!(pool.sent[sent]["method"], "mining.extranonce.subscribe");
        last_spoke = due;
    }
    assert!(pool.sent.iter().all(|request| request["method"] != "mining.configure"));
}

#[test]
#[ignore = "needs ORECART_VECTORS"]
fn vectors_of_shares_that_dcrpool_accepted() {
    let recording = vectors::load("decred/stratum.json");
    for case in ["solved", "from_tests"].iter().flat_map(|name| recording[name].as_array().unwrap())
    {
        // We never roll the time, so the job is given the one that was submitted.
        let mut job = case["notify"].clone();
        let submit = &case["submit"];
        let mut body = text(&job[2]).to_owned();
        body.replace_range(200..208, text(&submit[3]));
        job[2] = body.into();

        let mut pool = client("simnet");
        pool.receive(&json!({ "method": "mining.set_difficulty", "params": [case.get("difficulty").unwrap_or(&json!(1))] })).unwrap();
        pool.start(&case["extranonce1"], &case["extranonce2_size"], &job).unwrap();
        let header = Header::new(&hex::decode(text(&case["header"])).unwrap()).unwrap();
        let winner = winner_like(&pool.job(&job[0]), &header);
        let score = winner.score().clone();
        assert_eq!((score.wins, hex::encode(score.hash)), (true, text(&case["hash"]).into()));
        assert_eq!(score.block.unwrap(), case["block_hash"]);
        assert_eq!(pool.submit(winner).as_array().unwrap()[1..], submit.as_array().unwrap()[1..]);
        if let Some(target) = case["share_target"].as_str() {
            assert_eq!(
                Network::named("simnet").unwrap().scale().target(2500.0).to_string()[..15],
                target[..15]
            );
        }
    }
}

#[test]
#[ignore = "needs ORECART_VECTORS"]
fn vectors_of_dcrpool_sessions() {
    let recording = vectors::load("decred/stratum.json");
    let line = |entry: &Value, side: &str| {
        entry[side].as_str().map(|line| serde_json::from_str::<Value>(line).unwrap())
    };
    let refusal = line(&recording["connections"][0]["lines"][1], "server").unwrap();
    let error = client("simnet").answer("mining.subscribe", refusal).unwrap_err().to_string();
    assert!(error.contains("is unsupported") && error.contains("--user-agent"), "{error}");

    let mut pool = client("simnet");
    let mut request = Value::Null;
    let mut wins = Vec::new();
    let mut job = None;
    for entry in recording["connections"][2]["lines"].as_array().unwrap() {
        if let Some(sent) = line(entry, "client") {
            request = sent;
            // The recording also tries ids that were never, or are no longer, live.
            if let (Some(job), true) = (&job, request["method"] == "mining.submit") {
                let field = |nth: usize| hex::decode(text(&request["params"][nth])).unwrap();
                let winner =
                    winner_like(job, &Header([0; 180]).with(148, &field(2)).with(NONCE, &field(4)));
                wins.push(winner.score().wins);
                pool.submit(winner);
            }
        } else if let Some(message) = line(entry, "server") {
            match message.get("method") {
                Some(_) => pool.receive(&message).unwrap(),
                None => pool.answer(text(&request["method"]), message.clone()).unwrap(),
            }
            job = (message["method"] == "mining.notify")
                .then(|| pool.job(&message["params"][0]))
                .or(job);
        }
    }
    assert_eq!(wins[..3], [false, true, true]);
    use Verdict::*;
    assert!(
        matches!(pool.verdicts[..], [Rejected(_), Stale(_), Accepted, Rejected(_), Accepted]),
        "{:?}",
        pool.verdicts
    );
}
