//! Real blocks, and exchanges recorded with real pools.

use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};

use super::*;
use crate::engine::Verdict;
use crate::net::stratum::{Action, Dialect, V1};
use crate::vectors::{self, text};

fn number(hex: &Value) -> u32 {
    u32::from_str_radix(text(hex), 16).unwrap()
}

/// Our side of a connection.
struct Client<P: ProofOfWork> {
    session: V1<stratum::Jobs<P>>,
    sent: Vec<Value>,
    jobs: Vec<(String, Arc<Job>)>,
    verdicts: Vec<Verdict>,
}

impl<P: ProofOfWork> Client<P> {
    fn new(proof_of_work: P, user: &str) -> Self {
        let server = Server::parse(&format!("{user}:x@pool:1#xnsub")).unwrap();
        let options = net::Options::for_tests();
        let session = V1::start(stratum::Jobs(proof_of_work), &server, &options, Instant::now());
        Self { session, sent: Vec::new(), jobs: Vec::new(), verdicts: Vec::new() }
    }

    fn drain(&mut self) {
        let mut posted = None;
        while let Some(action) = self.session.poll() {
            match action {
                Action::Send(message) => self.sent.push(message),
                Action::Post(job) => posted = Some(job),
                Action::Announce(crate::engine::Event::Job { id, .. }) => {
                    self.jobs.push((id, posted.take().unwrap()));
                }
                Action::Settle(_, verdict) => self.verdicts.push(verdict),
                Action::Announce(other) => panic!("{other:?}"),
                Action::Redirect(other) => panic!("{other:?}"),
            }
        }
    }

    fn receive(&mut self, message: &Value) {
        self.session.receive(&message.to_string(), Instant::now()).unwrap();
        self.drain();
    }

    /// Answers our latest request of this method.
    fn answer(&mut self, method: &Value, mut reply: Value) {
        self.drain();
        reply["id"] =
            self.sent.iter().rfind(|sent| sent["method"] == *method).unwrap()["id"].clone();
        self.receive(&reply);
    }

    /// Finds the share that these `mining.submit` parameters describe, and requires that we write
    /// it the same way. Returns its header and score.
    fn submit(&mut self, params: &Value) -> (String, crate::engine::Score) {
        let job = &self.jobs.iter().rfind(|(id, _)| params[1] == *id).unwrap().1;
        let extranonce = u64::from_str_radix(text(&params[2]), 16).unwrap();
        let version_bits = params.get(5).map_or(0, number);
        let index =
            job.index_with(extranonce, number(&params[3]), number(&params[4]), version_bits);
        let winner = Verified::of(job, index);
        let found = (hex::encode(job.header_at(index).bytes()), winner.score().clone());

        let mut expected = params.as_array().unwrap().clone();
        if job.rolling.version_mask != 0 {
            expected.resize(6, json!("00000000"));
        }
        self.session.submit(winner, Instant::now());
        self.drain();
        assert_eq!(self.sent.last().unwrap()["params"], json!(expected));
        found
    }
}

fn assert_close(ours: f64, theirs: &Value) {
    assert!((ours / theirs.as_f64().unwrap() - 1.0).abs() < 1e-9, "{ours} against {theirs}");
}

#[test]
#[ignore = "needs ORECART_VECTORS"]
fn vectors_of_published_shares() {
    for case in vectors::list("bitcoin/stratum-jobs.json") {
        let mut client = Client::new(Sha256d, text(&case["submit"][0]));
        if let Some(mask) = case.get("version_mask") {
            let result = json!({ "version-rolling": true, "version-rolling.mask": mask });
            client.answer(&json!("mining.configure"), json!({ "result": result }));
        }
        let subscription = json!([[], case["extranonce1"], case["extranonce2_size"]]);
        client.answer(&json!("mining.subscribe"), json!({ "result": subscription }));
        client.answer(&json!("mining.authorize"), json!({ "result": true }));
        client.receive(&json!({ "method": "mining.notify", "params": case["notify"] }));

        let (header, score) = client.submit(&case["submit"]);
        assert_eq!(
            (json!(header), json!(hex::encode(score.hash))),
            (case["header"].clone(), case["hash"].clone())
        );
        assert_close(score.difficulty, &case["share_difficulty"]);
    }
}

/// Plays the server's lines to us, and resubmits the recorded shares that were well formed.
fn replay<P: ProofOfWork>(
    proof_of_work: P,
    transcript: &Value,
) -> Vec<(Value, crate::engine::Score, Verdict)> {
    let mut client = Client::new(proof_of_work, "worker.1");
    let (mut requests, mut outcomes) = (Vec::<Value>::new(), Vec::new());
    let shares = transcript["shares"].as_array().unwrap();
    for entry in transcript["lines"].as_array().unwrap() {
        let message: Value = serde_json::from_str(text(&entry["line"])).unwrap();
        if entry["from"] == "client" {
            requests.push(message);
        } else if message.get("method").is_some() {
            client.receive(&message);
        } else {
            let request = requests.iter().find(|request| request["id"] == message["id"]).unwrap();
            if request["method"] != "mining.submit" {
                client.answer(&request["method"], message);
            } else if let Some(share) = shares.iter().find(|share| share["id"] == message["id"]) {
                let (header, score) = client.submit(&request["params"]);
                assert_eq!(header, share["header"]);
                client.answer(&request["method"], message);
                outcomes.push((share.clone(), score, client.verdicts.pop().unwrap()));
            }
        }
    }
    assert_eq!(outcomes.len(), shares.len());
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
