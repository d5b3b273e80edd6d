//! The pools' quirks. tests/orecart/progpow.rs has whole sessions with judged shares.

use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};

use super::fuzz::{notice, offers};
use crate::chains::dag::settings::read_scheme;
use crate::chains::progpow::stratum::{Session, sessions};
use crate::chains::progpow::variants::{Coin, EVRMORE, FIRO, MEOWCOIN, RAVENCOIN, ZANO};
use crate::engine::{Job as _, Verdict};
use crate::net::Server;
use crate::net::pool::tests::client;
use crate::net::pool::{Attempt, Message};
use crate::tests::fuzz::expect;

type Client = client::Client<Session>;

impl Client {
    fn new(coin: &'static Coin) -> Self {
        let server = Server::with_scheme("stratum+tcp://wallet.rig1:x@pool:1", read_scheme);
        let attempt = Attempt { now: Instant::now(), is_fallback: false };
        Self::of(sessions(offers(coin))(&server, attempt), attempt.now)
    }

    fn logged_in(coin: &'static Coin, subscription: Value) -> Self {
        let mut client = Self::new(coin);
        client.answer(subscription);
        client.answer(json!(true));
        client
    }

    fn hear(&mut self, message: Value) -> Result<()> {
        self.receive([Message::parse(&message.to_string())])
    }

    /// Answers the last request, with no `error` member, as miningcore does.
    fn answer(&mut self, result: Value) {
        self.hear(json!({ "id": self.sent.last().unwrap()["id"], "result": result })).unwrap();
    }

    fn notify(&mut self, params: Value) -> Result<()> {
        self.hear(json!({ "id": null, "method": "mining.notify", "params": params }))
    }

    /// Returns the parameters that went out for a share of this job.
    fn submit_to(&mut self, nth: usize) -> Option<Value> {
        let count = self.sent.len();
        self.submit(expect::winners(&self.jobs[nth]).remove(0));
        self.sent.get(count).map(|request| request["params"].clone())
    }

    fn first_digits(&self, nth: usize) -> String {
        let job = &self.jobs[nth];
        format!("{:016x}", job.nonce_at(job.space().indexes.start))[..job.extranonce.digits].into()
    }
}

#[test]
#[ignore = "needs ORECART_VECTORS"]
fn vectors_of_foundation_stratum_replay() {
    let folder = std::env::var("ORECART_VECTORS").unwrap();
    let recording =
        std::fs::read_to_string(format!("{folder}/kawpow/foundation-stratum.txt")).unwrap();
    let mut heard = recording
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("< ")?).ok());
    let mut client = Client::new(&RAVENCOIN);
    let mut pass_on = |client: &mut Client| {
        let mut message = heard.next().unwrap();
        if !message["id"].is_null() {
            message["id"] = client.sent.last().unwrap()["id"].clone();
        }
        client.hear(message).unwrap();
    };
    let jobs_after_each = [(); 4].map(|()| {
        pass_on(&mut client);
        client.jobs.len()
    });
    assert_eq!(jobs_after_each, [0, 0, 0, 1]);
    let job = &client.jobs[0];
    assert_eq!(
        (job.height, job.light.epoch.number, job.target.to_compact()),
        (7501, 1, 0x200f_f000)
    );
    assert_eq!(client.first_digits(0), "3891");
    for _ in 0..8 {
        client.submit_to(0).unwrap();
        pass_on(&mut client);
    }
    let kinds = client.verdicts.iter().map(|verdict| match verdict {
        Verdict::Accepted => 'a',
        Verdict::Stale(_) => 's',
        _ => 'r',
    });
    assert_eq!(String::from_iter(kinds), "arrrrrsa");
}

#[test]
fn a_share_is_sent_whole_in_lower_case_and_with_0x() {
    let mut client = Client::logged_in(&RAVENCOIN, json!([null, "00C0"]));
    let methods = Vec::from_iter(client.sent.iter().map(|request| request["method"].clone()));
    assert_eq!(methods, ["mining.subscribe", "mining.extranonce.subscribe", "mining.authorize"]);
    assert_eq!(client.sent[0]["id"], 1);
    let mut params = notice(&RAVENCOIN, 0xab);
    params[1] = json!(format!("0x{:064X}", 0xab));
    client.notify(params).unwrap();
    let share = client.submit_to(0).unwrap();
    let [user, job, nonce, header, mix_hash] =
        [0, 1, 2, 3, 4].map(|nth| share[nth].as_str().unwrap());
    assert_eq!([user, job, header], ["wallet.rig1", "ab", &format!("0x{:064x}", 0xab)]);
    assert!(nonce.starts_with("0x00c0") && nonce.len() == 18 && mix_hash.len() == 66, "{share}");
}

#[test]
fn each_pools_way_to_give_an_extranonce_is_read() {
    for (subscription, digits) in [
        (json!([[["mining.set_difficulty", "s"], ["mining.notify", "s"]], "6a01"]), "6a01"),
        (json!(["session", "0a0b0c"]), "0a0b0c"),
        (json!([null, ""]), ""),
        (json!([null, null]), ""),
        (json!(true), ""),
    ] {
        let mut client = Client::logged_in(&RAVENCOIN, subscription);
        client.notify(notice(&RAVENCOIN, 1)).unwrap();
        client.hear(json!({ "method": "mining.set_extranonce", "params": ["deadbeef"] })).unwrap();
        client.notify(notice(&RAVENCOIN, 1)).unwrap();
        assert_eq!([0, 1].map(|nth| client.first_digits(nth)), [digits, "deadbeef"]);
    }
}

#[test]
fn a_pool_that_jumps_between_chains_is_followed_and_gets_its_late_shares() {
    let mut client = Client::logged_in(&RAVENCOIN, json!([null, "00"]));
    for height in [4_415_000, 4_415_000, 4_415_001, 300_000] {
        client.notify(notice(&RAVENCOIN, height)).unwrap();
    }
    let places = client.jobs.iter().map(|job| (job.height, job.light.epoch.number));
    assert_eq!(Vec::from_iter(places), [(4_415_000, 588), (4_415_001, 588), (300_000, 40)]);
    assert_eq!([0, 1, 2].map(|nth| client.submit_to(nth).is_some()), [false, true, true]);
}

#[test]
fn a_block_that_is_easier_than_a_share_is_mined_for() {
    let mut client = Client::logged_in(&RAVENCOIN, json!([null, "00"]));
    for (height, bits) in [(1, "207fffff"), (2, "1b00c7e9"), (3, "")] {
        let mut params = notice(&RAVENCOIN, height);
        params[6] = json!(bits);
        client.notify(params).unwrap();
    }
    let targets = client.jobs.iter().map(|job| job.target.to_compact());
    assert_eq!(Vec::from_iter(targets), [0x207f_ffff, 0x1e00_ff00, 0x1e00_ff00]);
}

#[test]
fn a_job_of_another_variant_names_the_flag_for_it() {
    let take = |ours, params| {
        Client::logged_in(ours, json!([null, "00"]))
            .notify(params)
            .map_err(|error| format!("{error:#}"))
    };
    for (ours, theirs, flags) in [
        (&RAVENCOIN, &FIRO, "try -a firopow"),
        (&MEOWCOIN, &EVRMORE, "try -a evrprogpow"),
        (&FIRO, &RAVENCOIN, "try -a kawpow or -a meowpow"),
        (&EVRMORE, &ZANO, "try -a progpowz"),
    ] {
        assert!(take(ours, notice(theirs, 1_320_000)).unwrap_err().ends_with(flags), "{flags}");
    }
}

#[test]
fn a_bitcoin_pools_job_is_not_mined() {
    let parent = "5a".repeat(32);
    let job = json!(["1", parent, "00000001", "ff", [], "20000000", "1d00ffff", "6f000000", true]);
    for coin in [&RAVENCOIN, &FIRO] {
        let mut client = Client::logged_in(coin, json!([[], "08000002", 4]));
        assert!(client.notify(job.clone()).unwrap_err().to_string().contains("SHA-256d or scrypt"));
        assert!(client.jobs.is_empty());
    }
}

#[test]
fn the_seed_picks_among_firos_chains_and_otherwise_the_height_decides() {
    let take = |coin: &'static Coin, height: u64, seed: Value| {
        let mut client = Client::logged_in(coin, json!([null, "00"]));
        let mut params = notice(coin, height);
        params[2] = seed;
        client.notify(params).unwrap();
        (client.jobs[0].light.epoch.number, client.texts().len())
    };
    assert_eq!(take(&FIRO, 200_000, notice(&FIRO, 130_000)[2].clone()), (100, 0));
    assert_eq!(take(&RAVENCOIN, 7500, notice(&RAVENCOIN, 7499)[2].clone()), (1, 0));
    assert_eq!(take(&RAVENCOIN, 7500, json!("5a".repeat(32))), (1, 1));
}

#[test]
fn an_absurd_height_is_refused() {
    for height in [json!(15_360_000), json!(u64::MAX), json!(-1), json!(1e30)] {
        let mut client = Client::logged_in(&RAVENCOIN, json!([null, "00"]));
        let mut params = notice(&RAVENCOIN, 1);
        params[5] = height.clone();
        let is_reported = client.notify(params).is_err() || !client.texts().is_empty();
        assert!(is_reported && client.jobs.is_empty(), "{height}");
    }
}
