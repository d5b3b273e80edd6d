//! The V1 state machine on a toy coin, with lines and the time fed in by hand.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use super::client::Client;
use crate::engine::{Verdict, Verified};
use crate::net::pool::*;
use crate::net::tests::toy::Toy;
use crate::net::transport::lines::Lines;

/// The terms that a job was made with.
#[derive(Debug, PartialEq)]
struct JobTerms {
    prefix: Vec<u8>,
    difficulty: f64,
    mask: u32,
}

struct ToyFormat;

impl JobFormat for ToyFormat {
    type Job = Toy<JobTerms>;

    fn quirks(&self) -> PoolQuirks {
        PoolQuirks {
            work_per_difficulty: 2_f64.powi(32),
            version_mask: 0xff00,
            ..PoolQuirks::default()
        }
    }

    fn job(&self, notify: Params, terms: &Terms) -> Result<Toy<JobTerms>> {
        notify.bytes(1, "content")?;
        let prefix = terms.extranonce.prefix.clone();
        Ok(Toy(JobTerms { prefix, difficulty: terms.difficulty, mask: terms.version_mask }))
    }

    fn share(&self, _: &Verified<Toy<JobTerms>>) -> Vec<String> {
        Vec::new()
    }
}

type Harness = Client<V1<ToyFormat>>;

impl Harness {
    fn connected(url: &str) -> Self {
        Self::remembering(url, &PoolMemory::default())
    }

    fn remembering(url: &str, memory: &PoolMemory) -> Self {
        let now = Instant::now();
        let session =
            V1::start(ToyFormat, &Server::at(url), memory, Attempt { now, is_fallback: true });
        Self::of(session, now)
    }

    fn logged_in() -> Self {
        let mut harness = Self::connected("rig:hunter2@pool:1");
        harness
            .reply(1, json!({ "version-rolling": true, "version-rolling.mask": "1ffff" }))
            .unwrap();
        harness.reply(2, json!([[], "aa", 4])).unwrap();
        harness.reply(3, json!(true)).unwrap();
        harness
    }

    fn line(&mut self, line: &str) -> Result<(), String> {
        let outcome = self
            .session
            .receive(Message::parse(line), self.now)
            .map_err(|error| format!("{error:#}"));
        self.drain();
        outcome
    }

    fn reply(&mut self, id: u64, result: Value) -> Result<(), String> {
        self.line(&json!({ "id": id, "result": result, "error": null }).to_string())
    }

    fn call(&mut self, method: &str, params: Value) {
        self.line(&json!({ "id": null, "method": method, "params": params }).to_string()).unwrap();
    }

    fn notify(&mut self, id: &str, clean: bool) {
        self.call("mining.notify", json!([id, "00", 0, 0, 0, 0, 0, 0, clean]));
    }

    /// Whether a share of the nth job goes to the pool.
    fn is_live(&mut self, nth: usize) -> bool {
        let before = self.sent.len();
        self.session.submit(Verified::of(&self.jobs[nth], 0), self.now);
        self.drain();
        self.sent.len() > before
    }

    /// How long the pool may stay silent, and the complaint if it does.
    fn deadline(&mut self) -> (u64, String) {
        let due = self.session.deadline();
        self.session.wake(due - Duration::from_millis(1), 0.0).unwrap();
        ((due - self.now).as_secs(), self.session.wake(due, 0.0).unwrap_err().to_string())
    }
}

#[test]
fn a_job_that_arrives_during_the_login_waits_for_it() {
    let mut pool = Harness::connected("rig@pool:1#xnsub");
    pool.call("mining.set_difficulty", json!([0.004]));
    pool.notify("a", true);
    pool.call("mining.set_difficulty", json!([0.001]));
    pool.reply(2, json!([null, "aa", "4"])).unwrap();
    assert!(pool.jobs.is_empty());
    pool.reply(4, json!(true)).unwrap();
    assert_eq!(pool.jobs[0].0, JobTerms { prefix: vec![0xaa], difficulty: 0.004, mask: 0 });
    let methods: Vec<_> = pool.sent.iter().map(|message| message["method"].clone()).collect();
    assert_eq!(
        methods,
        ["mining.configure", "mining.subscribe", "mining.extranonce.subscribe", "mining.authorize"]
    );
    assert_eq!(pool.sent[3]["params"], json!(["rig", "x"]));
}

#[test]
fn each_job_keeps_the_difficulty_and_extranonce_that_it_arrived_with() {
    let mut pool = Harness::logged_in();
    pool.notify("a", true);
    assert!(pool.is_live(0));
    pool.reply(4, json!(true)).unwrap();
    pool.call("mining.set_difficulty", json!([4096]));
    pool.notify("b", false);
    pool.call("mining.set_difficulty", json!([1e-7]));
    pool.call("mining.set_extranonce", json!(["bb", 2]));
    assert_eq!(pool.jobs.len(), 2);
    pool.notify("b", false);
    let terms: Vec<_> = pool.jobs.iter().map(|job| (job.0.difficulty, job.0.prefix[0])).collect();
    assert_eq!(terms, [(1.0, 0xaa), (4096.0, 0xaa), (1e-7, 0xbb)]);
    // The reused id now means the new extranonce.
    assert_eq!([0, 1, 2].map(|nth| pool.is_live(nth)), [true, false, true]);
}

#[test]
fn a_difficulty_that_is_raised_before_any_verdict_acts_at_once() {
    let mut pool = Harness::logged_in();
    pool.notify("a", true);
    pool.call("mining.set_difficulty", json!([4096]));
    pool.call("mining.set_difficulty", json!([2]));
    assert_eq!(Vec::from_iter(pool.jobs.iter().map(|job| job.0.difficulty)), [1.0, 4096.0]);
    assert_eq!([0, 1].map(|nth| pool.is_live(nth)), [false, true]);
}

#[test]
fn a_repeated_job_does_not_put_off_the_work_timeout() {
    let mut pool = Harness::logged_in();
    for (id, seconds_left) in [("a", 300), ("a", 200), ("b", 300)] {
        pool.now += Duration::from_secs(100);
        pool.notify(id, true);
        assert_eq!(pool.deadline(), (seconds_left, "the server sent no new work in time".into()));
    }
}

#[test]
fn a_clean_job_ends_earlier_ones_and_the_table_is_bounded() {
    let mut pool = Harness::logged_in();
    pool.notify("a", false);
    pool.notify("b", true);
    assert_eq!([0, 1].map(|nth| pool.is_live(nth)), [false, true]);
    assert!(matches!(pool.verdicts[..], [Verdict::Stale(_)]));
    (0..40).for_each(|id| pool.notify(&id.to_string(), false));
    assert_eq!([9, 10].map(|nth| pool.is_live(nth)), [false, true]);
}

#[test]
fn a_version_mask_is_cut_to_ours_and_acts_at_once() {
    let mut pool = Harness::logged_in();
    pool.notify("a", true);
    pool.call("mining.set_version_mask", json!(["00000f0f"]));
    pool.call("mining.set_version_mask", json!(["00003f00"]));
    assert_eq!(Vec::from_iter(pool.jobs.iter().map(|job| job.0.mask)), [0xff00, 0x0f00, 0x3f00]);
    assert_eq!([0, 1, 2].map(|nth| pool.is_live(nth)), [false, true, true]);
}

#[test]
fn a_failed_handshake_names_its_cause() {
    for (result, cause) in [
        (json!([]), "extranonce is missing"),
        (json!([null, "3891"]), "check -a"),
        (json!(null), "refused the subscription"),
        (json!([[], "08000002", 65000]), "size is 65000"),
        (json!([[], "08000002", -1]), "size is -1"),
        (json!([[], "0800000", 4]), "not hex"),
    ] {
        let error = Harness::connected("rig@pool:1").reply(2, result).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    let mut pool = Harness::connected("rig:hunter2@pool:1");
    pool.reply(2, json!([[], "aa", 4])).unwrap();
    let error = pool.line(r#"{"id":3,"result":false,"error":[24,"bad password hunter2"]}"#);
    assert_eq!(error.unwrap_err(), "the pool refused the login: bad password ***");
}

#[test]
fn silence_times_out_unless_the_request_was_optional() {
    let mut pool = Harness::connected("rig@pool:1");
    assert_eq!(pool.deadline(), (15, "the pool did not answer mining.subscribe in time".into()));
    pool.reply(2, json!([[], "aa", 4])).unwrap();
    pool.now += Duration::from_secs(5);
    pool.reply(3, json!(true)).unwrap();
    assert_eq!(pool.deadline(), (15, "the pool sent no work in time".into()));
    pool.notify("a", true);
    assert_eq!(pool.deadline().0, 300);
    assert!(pool.is_live(0));
    assert_eq!(pool.deadline(), (15, "the pool did not answer mining.submit in time".into()));
    assert_eq!(pool.session.close().len(), 1);
}

#[test]
fn a_redirect_is_read_in_every_spelling() {
    let mut pool = Harness::logged_in();
    pool.line(r#"{"method":"client.reconnect","id":0,"error":null,"params":["Pool","2"]}"#)
        .unwrap();
    pool.call("client.reconnect", json!(["", 3, 1e9]));
    pool.call("client.reconnect", json!([]));
    pool.call("client.reconnect", json!(["pool", 65536]));
    let read: Vec<_> =
        pool.redirects.iter().map(|r| (r.host.is_some(), r.port, r.wait.as_secs())).collect();
    assert_eq!(read, [(true, Some(2), 0), (false, Some(3), 60), (false, None, 0)]);
    assert!(pool.texts()[0].contains("the port is 65536"));
}

#[test]
fn the_pools_questions_are_answered() {
    let mut pool = Harness::logged_in();
    pool.line(r#"{"id":"v","method":"client.get_version"}"#).unwrap();
    pool.line(r#"{"id":9,"method":"mining.ping","params":[]}"#).unwrap();
    let answers = [("v".into(), "example/1.0"), (json!(9), "pong")];
    let answers = answers
        .map(|(id, result): (Value, _)| json!({ "id": id, "result": result, "error": null }));
    assert_eq!(pool.sent[3..], answers);
}

#[test]
fn a_bad_message_is_a_warning_and_a_run_of_them_ends_the_connection() {
    let mut pool = Harness::logged_in();
    pool.notify("a", true);
    pool.call("mining.notify", json!(["b", "zz", 0, 0, 0, 0, 0, 0, true]));
    pool.call("mining.set_difficulty", json!([0]));
    pool.line(&"[".repeat(100_000)).unwrap();
    for (text, cause) in pool.texts().iter().zip(["content is not hex", "above zero", "not JSON"]) {
        assert!(text.contains(cause), "{text}");
    }
    assert!(pool.texts().len() == 3 && pool.is_live(0));
    for id in 4..40 {
        pool.reply(id, json!(true)).unwrap();
        assert!(pool.line("garbage").is_ok() && pool.is_live(0));
    }
    assert!((0..20).any(|_| pool.line("garbage").is_err()));
}

#[test]
fn no_message_panics_or_posts_a_job_with_impossible_terms() {
    let methods = "mining.notify mining.set_difficulty mining.set_extranonce mining.set_version_mask \
                   client.reconnect client.show_message mining.ping";
    let methods: Vec<_> = methods.split_whitespace().collect();
    let values = json!([null, true, -1, 0, 4, 1e308, "", "00", "é", "inf", [], ["00"], {}]);
    let values = values.as_array().unwrap();
    let mut rng = fastrand::Rng::with_seed(4);
    let mut posted = 0;
    for _ in 0..300 {
        let mut pool =
            if rng.bool() { Harness::logged_in() } else { Harness::connected("rig@pool:1") };
        for _ in 0..30 {
            let list: Value =
                (0..rng.usize(..10)).map(|_| rng.choice(values).unwrap().clone()).collect();
            let list = if rng.u8(..8) == 0 { &list[0] } else { &list };
            let odd = rng.choice(values);
            let message = match rng.u8(..3) {
                0 => json!({ "id": rng.u8(..5), "result": list, "error": odd }),
                _ => json!({ "id": odd, "method": rng.choice(&methods), "params": list }),
            };
            let _ = pool.line(&message.to_string());
        }
        assert!(pool.jobs.iter().all(|job| job.0.difficulty > 0.0 && job.0.difficulty.is_finite()));
        posted += pool.jobs.len();
    }
    assert!(posted > 0);
}

/// The error of a connection that the pool has closed.
fn hang_up() -> anyhow::Error {
    let mut lines = Lines::new(std::io::Cursor::new(Vec::new()));
    crate::tests::fuzz::block_on(lines.read()).unwrap_err()
}

#[test]
fn an_optional_request_that_the_pool_hangs_up_on_is_left_out_only_if_that_helps() {
    let memory = PoolMemory::default();
    let connect = || Harness::remembering("rig@pool:1#xnsub", &memory);
    let has_sent =
        |pool: &Harness, method: &str| pool.sent.iter().any(|sent| sent["method"] == method);
    // A pool that is restarting hangs up on anything.
    for is_with_configure in [true, false, true] {
        let mut pool = connect();
        assert_eq!(has_sent(&pool, "mining.configure"), is_with_configure);
        assert_eq!(pool.session.ended(hang_up(), pool.now).is_ok(), is_with_configure);
    }
    let mut pool = connect();
    pool.reply(1, json!([[], "aa", 4])).unwrap();
    assert!(has_sent(&pool, "mining.extranonce.subscribe"));
    pool.line(r#"{"id":2,"error":[20,"unknown method"]}"#).unwrap();
    pool.session.ended(hang_up(), pool.now).unwrap();
    for seconds in [3600, 3600, 1] {
        let mut pool = connect();
        pool.reply(1, json!([[], "aa", 4])).unwrap();
        pool.reply(2, json!(true)).unwrap();
        assert_eq!(pool.sent.len(), 2);
        assert!(pool.session.ended(hang_up(), pool.now + Duration::from_secs(seconds)).is_err());
    }
    // The last session was cut short without them, so the first hang-ups may have been chance.
    assert!(has_sent(&connect(), "mining.configure"));
}

#[test]
fn a_request_that_the_pool_has_survived_is_not_blamed() {
    let mut pool = Harness::connected("rig@pool:1");
    pool.reply(2, json!([[], "aa", 4])).unwrap();
    assert!(pool.session.ended(hang_up(), pool.now).is_err());
}

#[test]
fn a_target_sets_the_difficulty_and_an_unknown_method_is_logged_once() {
    let mut pool = Harness::logged_in();
    pool.call("mining.set_target", json!([format!("0x{:0<56}", "04")]));
    pool.notify("a", true);
    assert_eq!(pool.jobs[0].0.difficulty, 64.0);
    for nth in [0, 0, 1, 0].into_iter().chain(2..100) {
        pool.call(&format!("mining.novel_{nth}"), json!([]));
    }
    assert_eq!(pool.texts().len(), 16);
    assert!(pool.texts()[1].contains("mining.novel_1"), "{:?}", pool.texts());
}

#[test]
fn a_suggested_difficulty_is_whole_where_it_can_be_and_a_fraction_falls_back_to_one() {
    let suggestions = |password: &str, ideal: f64, granted: Option<f64>| {
        let mut pool = Harness::connected(&format!("rig:{password}@pool:1"));
        pool.reply(2, json!([[], "aa", 4])).unwrap();
        pool.reply(3, json!(true)).unwrap();
        pool.call("mining.set_difficulty", json!([16384]));
        pool.notify("a", true);
        for _ in 0..2 {
            pool.session.ask_for_easier(ideal * 2_f64.powi(32), pool.now);
            pool.call("mining.set_difficulty", json!([granted.unwrap_or(16384.0)]));
        }
        Value::from_iter(pool.sent[3..].iter().map(|sent| sent["params"][0].clone())).to_string()
    };
    assert_eq!(suggestions("x", 30.5, None), "[30]");
    assert_eq!(suggestions("x", 0.25, None), "[0.25,1]");
    assert_eq!(suggestions("x", 0.25, Some(2.0)), "[0.25]");
    assert_eq!(suggestions("c=BTC,d=16384", 0.25, None), "[]");
}
