//! Plays a pool's lines to a dialect, for fuzzing. An empty line is silence until the next timer.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use crate::engine::{Index, Job};
use crate::net::Server;
use crate::net::pool::{Action, Attempt, Dialect, JobFormat, JsonLines, Message, PoolMemory, V1};
use crate::tests::fuzz;
use crate::tests::fuzz::{PASSWORD, expect};

/// Beyond what it repeats of the pool's own words.
const MAX_MESSAGE: usize = 1000;

pub fn url(scheme: &str, user: &str) -> String {
    format!("{scheme}://{user}:{PASSWORD}@pool.example:1#xnsub")
}

pub fn call(method: &str, params: Value) -> String {
    json!({ "id": null, "method": method, "params": params }).to_string()
}

pub fn reply(id: u32, result: Value) -> String {
    json!({ "id": id, "result": result, "error": null }).to_string()
}

/// A seed: `opening`, which ends in a job, then verdicts from this id on and what any pool may say.
pub fn seed(opening: &[String], first_share: u32) -> Vec<u8> {
    let refusal = json!({ "id": first_share + 1, "error": [21, format!("stale, {PASSWORD}")] });
    let rest = [
        reply(first_share, json!(true)),
        refusal.to_string(),
        String::new(),
        call("client.show_message", json!([format!("hello {PASSWORD}")])),
        call("client.get_version", json!([])),
        call("client.reconnect", json!(["pool.example", "2", 1])),
    ];
    fuzz::lines(opening.iter().chain(&rest))
}

pub fn play_v1<F: JobFormat<Job: Job<Proof = Index>> + Clone>(format: F, input: &[u8]) -> bool {
    let server = Server::at(&url("tcp", "user"));
    let memory = PoolMemory::default();
    play(input, |attempt| V1::start(format.clone(), &server, &memory, attempt))
}

/// Each job gets two shares, and an error leads to a new connection. True if there was a job.
pub fn play<D: Dialect<Job: Job<Proof = Index>, Transport = JsonLines>>(
    input: &[u8],
    start: impl Fn(Attempt) -> D,
) -> bool {
    let text = String::from_utf8_lossy(input);
    let mut lines = text.split('\n').map(str::trim);
    let mut has_had_job = false;
    loop {
        let now = Instant::now();
        let mut session = Session {
            dialect: start(Attempt { now, is_fallback: true }),
            now,
            jobs: 0,
            open_shares: 0,
        };
        let outcome = lines.try_for_each(|line| session.hear(line, input.len()));
        let is_over = outcome.is_ok();
        expect::ok_or_safe(outcome.or_else(|error| session.dialect.ended(error, session.now)));
        has_had_job |= session.jobs > 0;
        assert_eq!(session.dialect.close().len(), session.open_shares, "a share has gone missing");
        if is_over {
            return has_had_job;
        }
    }
}

struct Session<D> {
    dialect: D,
    now: Instant,
    jobs: usize,
    open_shares: usize,
}

impl<D: Dialect<Job: Job<Proof = Index>, Transport = JsonLines>> Session<D> {
    fn hear(&mut self, line: &str, input_bytes: usize) -> Result<()> {
        if line.is_empty() {
            self.now = self.now.max(self.dialect.deadline());
            self.dialect.wake(self.now, 1e6)?;
            let pause = self.dialect.deadline().saturating_duration_since(self.now);
            assert!(pause > Duration::ZERO, "the driver would spin");
        } else {
            self.dialect.receive(Message::parse(line), self.now)?;
        }
        while let Some(action) = self.dialect.poll() {
            self.act(action, input_bytes);
        }
        Ok(())
    }

    fn act(&mut self, action: Action<D::Job>, input_bytes: usize) {
        match action {
            Action::Send(message) => {
                let size = message.json.to_string().len();
                assert!(size <= MAX_MESSAGE + 6 * input_bytes, "{}", message.json);
            }
            Action::Post(job) => {
                self.jobs += 1;
                for winner in expect::winners(&job) {
                    if self.dialect.submit_from().is_some() {
                        self.dialect.submit(winner, self.now);
                        self.open_shares += 1;
                    }
                }
            }
            Action::Settle(_, verdict) => {
                self.open_shares -= 1;
                expect::safe_verdict(verdict);
            }
            Action::Withdraw | Action::Record(_) => {}
            Action::Announce(event) => expect::safe_to_show(&event),
            Action::Redirect(redirect) => {
                let pool = Server::at(&url("ssl", "user"));
                if let Some(next) = expect::ok_or_safe(redirect.follow(&pool, &pool)) {
                    assert!(
                        next.url.host == pool.url.host && next.url.tls && next.url.port != 0,
                        "{next}"
                    );
                }
            }
        }
    }
}
