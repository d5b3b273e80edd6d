//! Real blocks, and exchanges recorded with real pools.

use serde_json::{Value, json};

use crate::chains::bitcoin::*;
use crate::engine::{Score, Verdict};
use crate::net::pool::tests::replay::Client;
use crate::tests::vectors;
use crate::tests::vectors::text;

fn number(hex: &Value) -> u32 {
    u32::from_str_radix(text(hex), 16).unwrap()
}

/// Finds the share that these `mining.submit` parameters describe, and requires that we write it
/// the same way. Returns its header and score.
fn submit<P: ProofOfWork>(
    client: &mut Client<stratum::Jobs<P>>,
    params: &Value,
) -> (String, Score) {
    let job = client.job(&params[1]);
    let extranonce = u64::from_str_radix(text(&params[2]), 16).unwrap();
    let version_bits = params.get(5).map_or(0, number);
    let index =
        job.headers.index_with(extranonce, number(&params[3]), number(&params[4]), version_bits);
    let winner = Verified::of(&job, index);
    let found = (hex::encode(job.header_at(index).bytes()), winner.score().clone());

    let mut expected = params.as_array().unwrap().clone();
    if job.headers.rolling.version_mask != 0 {
        expected.resize(6, json!("00000000"));
    }
    assert_eq!(client.submit(winner), json!(expected));
    found
}

fn assert_close(ours: f64, theirs: &Value) {
    assert!((ours / theirs.as_f64().unwrap() - 1.0).abs() < 1e-9, "{ours} against {theirs}");
}

#[test]
#[ignore = "needs ORECART_VECTORS"]
fn vectors_of_published_shares() {
    for case in vectors::list("bitcoin/stratum-jobs.json") {
        let mut client = Client::new(stratum::Jobs(Sha256d), text(&case["submit"][0]));
        if let Some(mask) = case.get("version_mask") {
            let result = json!({ "version-rolling": true, "version-rolling.mask": mask });
            client.answer("mining.configure", json!({ "result": result })).unwrap();
        }
        client.start(&case["extranonce1"], &case["extranonce2_size"], &case["notify"]).unwrap();

        let (header, score) = submit(&mut client, &case["submit"]);
        assert_eq!(
            (json!(header), json!(hex::encode(score.hash))),
            (case["header"].clone(), case["hash"].clone())
        );
        assert_close(score.difficulty, &case["share_difficulty"]);
    }
}

/// Plays the server's lines to us, and resubmits the recorded shares that were well formed.
fn replay<P: ProofOfWork>(proof_of_work: P, transcript: &Value) -> Vec<(Value, Score, Verdict)> {
    let mut client = Client::new(stratum::Jobs(proof_of_work), "worker.1");
    let mut requests = Vec::<Value>::new();
    let mut outcomes = Vec::new();
    let shares = transcript["shares"].as_array().unwrap();
    for entry in transcript["lines"].as_array().unwrap() {
        let message: Value = serde_json::from_str(text(&entry["line"])).unwrap();
        if entry["from"] == "client" {
            requests.push(message);
        } else if message.get("method").is_some() {
            client.receive(&message).unwrap();
        } else {
            let request = requests.iter().find(|request| request["id"] == message["id"]).unwrap();
            if request["method"] != "mining.submit" {
                client.answer(text(&request["method"]), message).unwrap();
            } else if let Some(share) = shares.iter().find(|share| share["id"] == message["id"]) {
                let (header, score) = submit(&mut client, &request["params"]);
                assert_eq!(header, share["header"]);
                client.answer(text(&request["method"]), message).unwrap();
                outcomes.push((share.clone(), score, client.verdicts.pop().unwrap()));
            }
        }
    }
    assert_eq!((outcomes.len(), client.warnings), (shares.len(), Vec::new()));
    outcomes
}

#[test]
#[ignore = "needs ORECART_VECTORS"]
fn vectors_of_a_ckpool_session() {
    for (share, score, verdict) in
        replay(Sha256d, &vectors::load("bitcoin/stratum-transcript-ckpool.json"))
    {
        assert_eq!(hex::encode(score.hash), share["pow_hash"]);
        assert_close(score.difficulty, &share["share_difficulty"]);
        assert_eq!((score.wins, verdict), (false, Verdict::Rejected("Above target".into())));
    }
}

#[test]
#[ignore = "needs ORECART_VECTORS"]
fn vectors_of_a_foundation_stratum_session() {
    for (share, score, verdict) in
        replay(Scrypt, &vectors::load("bitcoin/stratum-transcript-scrypt.json"))
    {
        assert_eq!(hex::encode(score.hash), share["pow_hash"]);
        assert_eq!(score.wins, share["accepted"]);
        if score.wins {
            assert_eq!(score.block.unwrap(), share["block_hash"]);
        } else {
            assert_close(score.difficulty, &json!(0.000023805697198059224));
        }
        assert_eq!(verdict == Verdict::Accepted, share["accepted"]);
    }
}
