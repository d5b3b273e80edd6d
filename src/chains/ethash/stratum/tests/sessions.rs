//! Timers and odd servers. tests/orecart/ethash.rs has whole sessions with judged shares.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::chains::dag::account::Account;
use crate::chains::dag::epoch::TINY;
use crate::chains::dag::light::{Light, Lights};
use crate::chains::dag::settings::read_scheme;
use crate::chains::ethash::offers::Offers;
use crate::chains::ethash::rules::Rules;
use crate::chains::ethash::stratum::kind::Kind;
use crate::chains::ethash::stratum::*;
use crate::engine::{Job as _, Verdict, Verified};
use crate::net::pool::{Action, Dialect, Message};

const ADDRESS: &str = "0x00112233445566778899aabbccddeeff00112233";

struct Client {
    session: Session,
    memory: Rc<RefCell<Memory>>,
    now: Instant,
    sent: Vec<Value>,
    jobs: Vec<std::sync::Arc<Job>>,
}

impl Client {
    fn new(dialect: u8) -> Self {
        let server = Server::with_scheme(
            &format!("stratum{dialect}+tcp://{ADDRESS}.rig:x@pool:1"),
            read_scheme,
        );
        // With no search, nothing is written there.
        let disk = Cache::at("unused");
        let detector = Detector::new(&server, None);
        let offers = Offers::new(Rules::ETHASH, Lights::new(disk).into());
        let memory = Rc::new(RefCell::new(Memory {
            offers: Box::new(offers),
            detector,
            rig_id: "0xid".into(),
            pool: PoolMemory::default(),
        }));
        let now = Instant::now();
        let session = Session::start(memory.clone(), &server, Attempt { now, is_fallback: false });
        Self { session, memory, now, sent: Vec::new(), jobs: Vec::new() }
    }

    fn drain(&mut self) {
        while let Some(action) = self.session.poll() {
            match action {
                Action::Send(message) => self.sent.push(message.json),
                Action::Post(job) => self.jobs.push(job),
                _ => {}
            }
        }
    }

    fn hear(&mut self, message: Value) -> Result<()> {
        self.session.receive(Message::parse(&message.to_string()), self.now).map(|()| self.drain())
    }

    /// Jumps to the next deadline. Returns how long that was, and the last thing sent.
    fn wait(&mut self) -> (Duration, Value) {
        let before = std::mem::replace(&mut self.now, self.session.deadline());
        self.session.wake(self.now, 5e8).unwrap();
        self.drain();
        (self.now - before, self.sent.last().unwrap().clone())
    }

    fn logged_in(dialect: u8) -> Self {
        let mut client = Self::new(dialect);
        let answers = match dialect {
            0 => json!([true, true]),
            1 => json!([true]),
            2 => json!([[["mining.notify", "s", "EthereumStratum/1.0.0"], "00c0"], true, true]),
            _ => json!([{ "proto": "EthereumStratum/2.0.0", "timeout": "8" }, "session", "token"]),
        };
        for (id, result) in (1..).zip(answers.as_array().unwrap()) {
            client.hear(json!({ "id": id, "result": result })).unwrap();
        }
        client
    }
}

fn digits(byte: u8) -> String {
    hex::encode([byte; 32])
}

#[test]
fn eth_proxy_is_asked_often_until_it_pushes_and_the_same_work_is_no_new_job() {
    let mut client = Client::logged_in(1);
    assert_eq!(client.sent[0]["params"], json!([ADDRESS, "x"]));
    assert_eq!(client.sent[0]["worker"], "rig");
    let work = |header| json!([digits(header), digits(0), "0xffff"]);
    for header in [1, 1, 2] {
        client
            .hear(json!({ "id": client.sent.last().unwrap()["id"], "result": work(header) }))
            .unwrap();
        let (pause, request) = client.wait();
        assert_eq!((pause.as_millis(), &request["method"]), (500, &json!("eth_getWork")));
    }
    // Late answers are no pushes.
    client.wait();
    for id in [5, 6] {
        client.hear(json!({ "id": id, "result": work(2) })).unwrap();
    }
    assert_eq!(client.wait().0.as_millis(), 500);
    client.hear(json!({ "id": 7, "result": work(2) })).unwrap();
    client.hear(json!({ "id": 0, "result": work(3) })).unwrap();
    assert_eq!((client.jobs.len(), client.wait().0.as_secs()), (3, 5));
    assert_eq!(client.wait().1["params"], json!(["0x1dcd6500", "0xid"]));
}

#[test]
fn nicehash_terms_apply_from_the_next_job() {
    let mut client = Client::logged_in(2);
    let notify = |header| json!({ "method": "mining.notify", "params": ["j", digits(0), digits(header), false] });
    client.hear(json!({ "method": "mining.set_difficulty", "params": [1] })).unwrap();
    client.hear(notify(1)).unwrap();
    client.hear(json!({ "method": "mining.set_difficulty", "params": [0.25] })).unwrap();
    client.hear(json!({ "method": "mining.set_extranonce", "params": ["abc"] })).unwrap();
    client.hear(notify(2)).unwrap();
    let terms = client
        .jobs
        .iter()
        .map(|job| (job.target.to_compact(), job.nonce_at(0) >> 48, job.header[0]));
    assert_eq!(Vec::from_iter(terms), [(0x1d00_ffff, 0x00c0, 1), (0x1d03_fffc, 0xabc0, 2)]);
}

#[test]
fn nicehash_obeys_a_target_and_the_first_applies_to_the_job_before_it() {
    let mut client = Client::logged_in(2);
    let notify = |header| json!({ "method": "mining.notify", "params": ["j", digits(0), digits(header), false] });
    let set_target = |target| json!({ "method": "mining.set_target", "params": [target] });
    for message in [notify(1), set_target("0x0100"), set_target("0200"), notify(2)] {
        client.hear(message).unwrap();
    }
    let terms = client.jobs.iter().map(|job| (job.target.to_compact(), job.header[0]));
    assert_eq!(Vec::from_iter(terms), [(0x1d00_ffff, 1), (0x0300_0100, 1), (0x0300_0200, 2)]);
}

#[test]
fn a_pool_that_comes_back_is_greeted_in_eth_proxy_first_wherever_detection_had_got_to() {
    let server = Server::with_scheme(&format!("stratum+tcp://{ADDRESS}@pool:1"), read_scheme);
    let start = sessions(
        &server,
        Box::new(Offers::new(Rules::ETHASH, Lights::new(Cache::at("unused")).into())),
        None,
    );
    let greetings = [false, true, false].map(|is_fallback| {
        let now = Instant::now();
        let mut session = start(&server, Attempt { now, is_fallback });
        let Some(Action::Send(greeting)) = session.poll() else { panic!("no greeting") };
        session.ended(anyhow::anyhow!("it hung up"), now).unwrap();
        greeting.json["method"].clone()
    });
    assert_eq!(greetings, ["eth_submitLogin", "mining.hello", "eth_submitLogin"]);
}

#[test]
fn eip_1571_keeps_what_is_not_set_again_and_never_falls_silent() {
    let mut client = Client::logged_in(3);
    assert_eq!(client.sent[1], json!({ "id": 2, "method": "mining.subscribe" }));
    for changes in [
        json!({ "epoch": "190", "target": "ffff00", "extranonce": "a" }),
        json!({ "extranonce": "" }),
    ] {
        client.hear(json!({ "method": "mining.set", "params": changes })).unwrap();
        client
            .hear(json!({ "method": "mining.notify", "params": ["j", "b71b00", digits(1), "1"] }))
            .unwrap();
    }
    let terms = client
        .jobs
        .iter()
        .map(|job| (job.light.epoch.number, job.target.to_compact(), job.extranonce.digits));
    assert_eq!(Vec::from_iter(terms), [(400, 0x0400_ffff, 1), (400, 0x0400_ffff, 0)]);
    assert_eq!(
        client.wait(),
        (Duration::from_secs(4), json!({ "id": 4, "method": "mining.noop" }))
    );
    client.wait();
    assert_eq!(client.wait().1["params"], json!(["1dcd6500", "token"]));
    assert!(client.hear(json!({ "method": "mining.bye" })).is_err());
}

#[test]
fn only_eip_1571_says_yes_without_a_result() {
    for (line, is_accepted) in [
        (r#"{"id":4}"#, true),
        (r#"{"id":4,"error":{"code":202,"message":"stale"}}"#, true),
        (r#"{"id":4,"error":{"code":406,"message":"bad nonce"}}"#, false),
        (r#"{"id":4,"result":false}"#, false),
    ] {
        let Ok(Message::Reply(reply)) = Message::parse(line) else { panic!("{line}") };
        let accepts = |kind: Kind| kind.verdict(&reply) == Verdict::Accepted;
        assert_eq!([Kind::Eip1571, Kind::NiceHash].map(accepts), [is_accepted, false], "{line}");
    }
}

#[test]
fn a_login_refused_under_a_strange_id_gives_the_pools_reason() {
    let error = Client::new(1).hear(json!({ "id": 999, "error": "Invalid login" })).unwrap_err();
    assert!(error.to_string().contains("Invalid login"), "{error}");
}

#[test]
fn a_refused_wallet_ends_the_search_for_a_dialect() {
    let server = Server::with_scheme("stratum+tcp://typo@pool:1", read_scheme);
    let offers = Offers::new(Rules::ETHASH, Lights::new(Cache::at("unused")).into());
    let start = sessions(&server, Box::new(offers), None);
    let greetings = [(); 8].map(|()| {
        let mut session = start(&server, Attempt { now: Instant::now(), is_fallback: true });
        let Some(Action::Send(greeting)) = session.poll() else { panic!("no greeting") };
        let is_known = greeting.json["method"] == "eth_submitLogin";
        let message = if is_known { "Invalid login" } else { "Method not found" };
        let refusal = json!({ "id": 1, "error": { "code": -1, "message": message } });
        let error =
            session.receive(Message::parse(&refusal.to_string()), Instant::now()).unwrap_err();
        assert_eq!(session.ended(error, Instant::now()).is_err(), is_known);
        is_known
    });
    assert_eq!(greetings, [true; 8]);
}

#[test]
fn a_share_is_sent_even_after_a_clean_job_and_a_pool_without_news_has_stalled() {
    let mut client = Client::logged_in(0);
    let tiny = Box::new(|_| Light::unsaved(TINY));
    client.memory.borrow_mut().offers = Box::new(Offers::with_lights(Rules::ETHASH, tiny));
    for header in [1, 2] {
        let params = json!([header.to_string(), digits(header), digits(0), digits(0xff), true]);
        client.hear(json!({ "method": "mining.notify", "params": params })).unwrap();
    }
    let old = &client.jobs[0];
    client.session.submit(Verified::of(old, old.space().indexes.start), client.now);
    client.drain();
    let share = client.sent.last().unwrap().clone();
    assert_eq!([&share["method"], &share["params"][1]], ["mining.submit", "1"]);
    client.hear(json!({ "id": share["id"], "result": true })).unwrap();
    let late = client.now + Server::at("pool:1").options.work_timeout;
    assert!(client.session.wake(late, 0.0).unwrap_err().is::<net::Stalled>());
}

#[test]
fn ethminers_urls_give_the_logins_that_it_would_send() {
    let login = |url: &str| {
        let account = Account::of(&Server::with_scheme(url, read_scheme));
        [
            account.whole,
            account.wallet,
            account.worker.unwrap_or_default(),
            account.password.reveal().into(),
        ]
        .join(" ")
    };
    assert_eq!(login("stratum://`user.1234`.rig:`a:b`@h:1/"), "user.1234.rig user.1234.rig  a:b");
    assert_eq!(
        login("stratum1+tcp://W@h:1/rig/me@mail.example"),
        "W/rig/me@mail.example W/rig/me@mail.example  x"
    );
    assert_eq!(login(&format!("{ADDRESS}.rig@h:1")), format!("{ADDRESS}.rig {ADDRESS} rig x"));
}

#[test]
fn no_message_makes_a_session_panic() {
    let mut rng = fastrand::Rng::with_seed(5);
    let values = json!([
        null,
        true,
        -1,
        1e300,
        u64::MAX,
        "",
        "0x",
        "é€",
        "1",
        "ffffffffffffffff",
        digits(0),
        "f".repeat(65),
        [],
        {}
    ]);
    let methods = ["notify", "set", "set_difficulty", "set_target", "set_extranonce", "reconnect"];
    let mut jobs = 0;
    for turn in 0..20_000 {
        let mut client = Client::logged_in(turn as u8 % 4);
        let mut value = || values[if rng.bool() { 10 } else { rng.usize(..14) }].clone();
        let list = json!([value(), value(), value(), value(), value(), value()]);
        let members = json!({ "target": value(), "extranonce": value(), "epoch": value(), "host": value(), "port": value() });
        let params = if rng.bool() { &list } else { &members };
        let _ = client.hear(
            json!({ "method": format!("mining.{}", methods[rng.usize(..6)]), "params": params }),
        );
        let _ = client.hear(json!({ "id": rng.u8(..5), "result": list }));
        jobs += client.jobs.len();
    }
    assert!(jobs > 100, "{jobs}");
}
