//! One connection to an Ethash pool: greeting, login, jobs one way and shares the other.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};

use super::Memory;
use super::account::Account;
use super::kind::{Call, Kind, Terms};
use crate::chains::ethash::job::{Job, scale};
use crate::chains::ethash::offers::{Offer, read_quantity};
use crate::chains::ethash::{POLL_INTERVAL, wire};
use crate::engine::{Event, Verdict, Verified};
use crate::net::stratum::{Action, BadMessages, Dialect, Message, Params, Reply, Requests};
use crate::net::{Login, Options, Server, Stalled};

const MOST_LIVE_JOBS: usize = 32;
const MOST_OPEN_REQUESTS: usize = 32;
/// For a greeting that the pool may not know.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// For an eth-proxy pool that has been seen to push its jobs.
const SLOW_POLL_INTERVAL: Duration = Duration::from_secs(5);
/// The first comes once the rate has settled.
const FIRST_REPORT: Duration = Duration::from_secs(10);
const REPORT_PERIOD: Duration = Duration::from_secs(60);

enum Purpose {
    Greet,
    Subscribe,
    Authorize,
    Submit(Verified<Job>),
    Poll,
    /// The answer changes nothing, and may never come.
    Courtesy,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Greeting,
    LoggingIn,
    Mining,
}

struct Notice {
    id: Value,
    name: String,
    offer: Offer,
    clean: bool,
}

pub struct Session {
    memory: Rc<RefCell<Memory>>,
    kind: Kind,
    stage: Stage,
    account: Account,
    login: Login,
    options: Options,
    /// What the pool answered to the login.
    token: Value,
    terms: Terms,
    requests: Requests<Purpose>,
    actions: VecDeque<Action<Job>>,
    /// A job that came before the login was done.
    early: Option<Notice>,
    /// The jobs whose shares still count, newest first.
    live: VecDeque<(Notice, Arc<Job>)>,
    bad_messages: BadMessages,
    last_request: Instant,
    work_due: Instant,
    report_due: Instant,
    /// The longest that we may say nothing, and for eth-proxy the time between requests for work.
    longest_silence: Option<Duration>,
    last_poll: Instant,
    unanswered_polls: u64,
}

impl Session {
    pub(super) fn start(
        memory: Rc<RefCell<Memory>>,
        server: &Server,
        options: &Options,
        now: Instant,
    ) -> Self {
        let (kind, is_in_a_hurry) = {
            let detector = &memory.borrow().detector;
            (detector.kind(), detector.is_in_a_hurry())
        };
        let account = Account::of(server);
        let (method, params) = kind.greeting(server, &account, &options.user_agent);
        let mut requests = Requests::new();
        let patience =
            if is_in_a_hurry { options.timeout.min(PROBE_TIMEOUT) } else { options.timeout };
        let greeting = kind
            .dress(requests.open(method, params, Purpose::Greet, Some(now + patience)), &account);
        Self {
            memory,
            kind,
            stage: Stage::Greeting,
            login: Login { user: None, password: Some(account.password.clone()) },
            account,
            options: options.clone(),
            token: Value::Null,
            terms: Terms::new(),
            requests,
            actions: [Action::Send(greeting)].into(),
            early: None,
            live: VecDeque::new(),
            bad_messages: BadMessages::default(),
            last_request: now,
            work_due: now + options.work_timeout,
            report_due: now + FIRST_REPORT,
            longest_silence: None,
            last_poll: now,
            unanswered_polls: 0,
        }
    }

    fn request(&mut self, (method, params): Call, purpose: Purpose, now: Instant) {
        let needs_answer = !matches!(purpose, Purpose::Poll | Purpose::Courtesy);
        if !needs_answer {
            self.requests.forget(method);
        }
        let due = needs_answer.then(|| now + self.options.timeout);
        let request = self.requests.open(method, params, purpose, due);
        self.actions.push_back(Action::Send(self.kind.dress(request, &self.account)));
        self.last_request = now;
    }

    fn announce(&mut self, event: Event) {
        self.actions.push_back(Action::Announce(event));
    }

    fn on_reply(&mut self, mut reply: Reply, now: Instant) -> Result<()> {
        reply.refusal = reply.refusal.map(|text| self.login.redact(&text));
        // eth-proxy pushes a job as if it were an answer, under any id.
        if self.kind == Kind::Proxy && reply.result.is_array() {
            if let Some(left) = self.unanswered_polls.checked_sub(1) {
                self.unanswered_polls = left;
            } else {
                self.longest_silence =
                    Some(self.options.poll_interval.unwrap_or(SLOW_POLL_INTERVAL));
            }
            let outcome = Offer::of_getwork(Params::of(&reply.result)).map(|offer| Notice {
                id: Value::Null,
                name: wire::short_name(&offer.header),
                offer,
                clean: false,
            });
            return self.on_notice(outcome, now);
        }
        // A pool that objects to the wallet has understood the dialect, and would ban us for trying others.
        let words = reply.reason().to_lowercase();
        if (self.kind, self.stage) == (Kind::Proxy, Stage::Greeting)
            && ["invalid login", "blacklisted"].iter().any(|word| words.contains(word))
        {
            self.memory.borrow_mut().detector.worked();
            self.stage = Stage::LoggingIn;
            bail!("the pool refused the login: {}", reply.reason());
        }
        let mut purpose = reply.id.and_then(|id| self.requests.answer(id));
        // Some pools refuse a login under an id of their own.
        if purpose.is_none() && reply.refusal.is_some() && self.stage != Stage::Mining {
            purpose = reply.id.map(|_| Purpose::Authorize);
        }
        match purpose {
            Some(Purpose::Greet) => self.on_greeted(&reply, now)?,
            Some(Purpose::Subscribe) => {
                ensure!(
                    reply.refusal.is_none(),
                    "the pool refused the subscription: {}",
                    reply.reason()
                );
                self.authorize(now);
            }
            Some(Purpose::Authorize) => {
                let is_yes = reply.result == true
                    || (self.kind == Kind::Eip1571 && reply.result.is_string());
                ensure!(is_yes, "the pool refused the login: {}", reply.reason());
                self.token = reply.result;
                self.on_logged_in(now)?;
            }
            Some(Purpose::Submit(winner)) => {
                self.actions.push_back(Action::Settle(winner, self.kind.verdict(&reply)));
                let is_server_fault =
                    self.kind == Kind::Eip1571 && matches!(reply.code, Some(500..600));
                ensure!(!is_server_fault, "the pool has a fault: {}", reply.reason());
            }
            Some(Purpose::Poll) => self.unanswered_polls = self.unanswered_polls.saturating_sub(1),
            Some(Purpose::Courtesy) => {}
            None => {
                reply.refusal.into_iter().for_each(|text| self.announce(Event::Message { text }))
            }
        }
        Ok(())
    }

    fn on_greeted(&mut self, reply: &Reply, now: Instant) -> Result<()> {
        let (result, is_fixed) = (&reply.result, self.memory.borrow().detector.is_fixed());
        ensure!(reply.refusal.is_none(), "the pool said: {}", reply.reason());
        ensure!(
            self.kind.is_greeted_by(result, is_fixed),
            "the pool refused it, or speaks another dialect"
        );
        self.stage = Stage::LoggingIn;
        match self.kind {
            Kind::Plain => self.authorize(now),
            Kind::Proxy => {
                self.longest_silence
                    .get_or_insert(self.options.poll_interval.unwrap_or(POLL_INTERVAL));
                self.on_logged_in(now)?;
                self.keep_alive(now);
            }
            Kind::NiceHash => {
                self.terms.set_extranonce(Params::of(result), 1)?;
                self.request(("mining.extranonce.subscribe", json!([])), Purpose::Courtesy, now);
                self.authorize(now);
            }
            Kind::Eip1571 => {
                ensure!(
                    result["encoding"] != "gzip",
                    "the pool wants gzip, which orecart does not speak"
                );
                let timeout = read_quantity(&result["timeout"]).filter(|&seconds| seconds > 0);
                self.longest_silence =
                    timeout.map(|seconds| Duration::from_secs(seconds.min(3600)) / 2);
                self.request(("mining.subscribe", Value::Null), Purpose::Subscribe, now);
            }
        }
        Ok(())
    }

    fn authorize(&mut self, now: Instant) {
        let params = json!([self.account.whole, self.account.password.reveal()]);
        self.request(("mining.authorize", params), Purpose::Authorize, now);
    }

    fn on_logged_in(&mut self, now: Instant) -> Result<()> {
        if self.memory.borrow_mut().detector.worked() {
            self.announce(Event::Note { text: format!("the pool speaks {}", self.kind.name()) });
        }
        self.stage = Stage::Mining;
        self.work_due = now + self.options.timeout.min(self.options.work_timeout);
        self.early.take().map_or(Ok(()), |notice| self.on_notice(Ok(notice), now))
    }

    fn on_call(&mut self, id: Value, method: &str, params: &Value) -> Result<()> {
        let list = Params::of(params);
        match method {
            "mining.set_difficulty" => self.terms.set_difficulty(list)?,
            "client.reconnect" => self.actions.push_back(Action::Redirect(list.redirect()?)),
            "mining.reconnect" => {
                let port = read_quantity(&params["port"]);
                self.actions.push_back(Action::Redirect(
                    Params(&[params["host"].clone(), json!(port)]).redirect()?,
                ));
            }
            "client.show_message" => {
                self.announce(Event::Message { text: self.login.redact(list.text(0, "text")?) })
            }
            "client.get_version" => {
                let answer = json!({ "id": id, "result": self.options.user_agent, "error": null });
                self.actions.push_back(Action::Send(answer));
            }
            _ => {}
        }
        Ok(())
    }

    /// A job that cannot be read is tolerated. One for another chain ends the connection, so that
    /// the devices do not stay at an old job and a backup pool gets its turn.
    fn on_notice(&mut self, notice: Result<Notice>, now: Instant) -> Result<()> {
        let notice = match notice {
            Ok(notice) => notice,
            Err(error) => return self.tolerate(Err(error.context("its job"))),
        };
        self.bad_messages = BadMessages::default();
        if self.stage != Stage::Mining {
            self.early = Some(notice);
            return Ok(());
        }
        // The same work again must not restart the search.
        if let Some((latest, _)) =
            self.live.front_mut().filter(|(latest, _)| latest.offer == notice.offer)
        {
            if latest.id != notice.id {
                self.work_due = now + self.options.work_timeout;
            }
            *latest = notice;
            return Ok(());
        }
        self.work_due = now + self.options.work_timeout;
        let job = self.memory.borrow_mut().offers.job(&notice.offer, false)?;
        // A clean job ends no other: some pools call every job clean, and still pay for older ones.
        // But each epoch holds a cache in memory, so only one job of an earlier epoch is kept.
        let is_new_epoch =
            self.live.front().is_some_and(|(_, last)| last.light.epoch != job.light.epoch);
        self.live.truncate(if is_new_epoch { 1 } else { MOST_LIVE_JOBS - 1 });
        self.actions.push_back(Action::Post(job.clone()));
        let (id, difficulty) = (self.login.redact(&notice.name), scale().difficulty_of(job.target));
        self.announce(Event::Job { id, difficulty, clean: notice.clean });
        self.live.push_front((notice, job));
        Ok(())
    }

    fn tolerate(&mut self, outcome: Result<()>) -> Result<()> {
        self.actions.extend(self.bad_messages.tolerate(outcome)?.map(Action::Announce));
        Ok(())
    }

    fn keep_alive(&mut self, now: Instant) {
        if self.kind == Kind::Proxy {
            self.request(("eth_getWork", json!([])), Purpose::Poll, now);
            (self.last_poll, self.unanswered_polls) = (now, self.unanswered_polls + 1);
        } else {
            self.request(("mining.noop", Value::Null), Purpose::Courtesy, now);
        }
    }

    fn keep_alive_due(&self) -> Option<Instant> {
        let since = if self.kind == Kind::Proxy { self.last_poll } else { self.last_request };
        self.longest_silence.filter(|_| self.stage == Stage::Mining).map(|silence| since + silence)
    }

    fn report_due(&self) -> Option<Instant> {
        (self.options.report_rate && self.stage == Stage::Mining).then_some(self.report_due)
    }
}

impl Dialect for Session {
    type Job = Job;

    fn receive(&mut self, line: &str, now: Instant) -> Result<()> {
        let (id, method, params) = match Message::parse(line) {
            Ok(Message::Reply(reply)) => return self.on_reply(reply, now),
            Ok(Message::Call { id, method, params }) => (id, method, params),
            Err(error) => return self.tolerate(Err(error)),
        };
        let list = Params::of(&params);
        match method.as_str() {
            "mining.notify" => {
                let notice = list.job_id().and_then(|(id, name)| {
                    let (offer, clean) = self.kind.offer(list, &self.terms)?;
                    Ok(Notice { id, name, offer, clean })
                });
                self.on_notice(notice, now)
            }
            // No later share could be right without these, so a bad one is not tolerated.
            "mining.set_extranonce" => self.terms.set_extranonce(list, 0).context(method),
            "mining.set" => self.terms.set(&params).context(method),
            "mining.bye" => Err(anyhow!("the pool said goodbye")),
            _ => {
                let outcome = self.on_call(id, &method, &params);
                self.tolerate(outcome.context(method))
            }
        }
    }

    fn submit_from(&self) -> Option<Instant> {
        (self.requests.count() < MOST_OPEN_REQUESTS).then_some(self.last_request)
    }

    fn submit(&mut self, winner: Verified<Job>, now: Instant) {
        let Some((notice, _)) = self.live.iter().find(|(_, job)| Arc::ptr_eq(job, winner.job()))
        else {
            let verdict = Verdict::Stale("its job ended before it could be sent".into());
            return self.actions.push_back(Action::Settle(winner, verdict));
        };
        let call = self.kind.share(&winner, &notice.id, &self.account, &self.token);
        self.request(call, Purpose::Submit(winner), now);
    }

    fn deadline(&self) -> Instant {
        let answer_due = self.requests.next_due().map(|(due, _)| due);
        [answer_due, self.keep_alive_due(), self.report_due()]
            .into_iter()
            .flatten()
            .fold(self.work_due, Instant::min)
    }

    fn wake(&mut self, now: Instant, rate: f64) -> Result<()> {
        if let Some((_, method)) = self.requests.next_due().filter(|&(due, _)| due <= now) {
            bail!("the pool did not answer {method} in time");
        }
        if now >= self.work_due {
            ensure!(!self.live.is_empty(), "the pool sent no work in time");
            bail!(Stalled::new(&self.options));
        }
        if self.report_due().is_some_and(|due| due <= now) {
            let call = self.kind.rate_report(rate, &self.memory.borrow().rig_id, &self.token);
            self.request(call, Purpose::Courtesy, now);
            self.report_due = now + REPORT_PERIOD;
        }
        if self.keep_alive_due().is_some_and(|due| due <= now) {
            self.keep_alive(now);
        }
        Ok(())
    }

    fn ended(&mut self, error: anyhow::Error) -> Result<()> {
        // Plain stratum's greeting proves little, so only its login counts.
        let is_unproven = self.stage == Stage::Greeting
            || (self.kind, self.stage) == (Kind::Plain, Stage::LoggingIn);
        if is_unproven { self.memory.borrow_mut().detector.failed(error) } else { Err(error) }
    }

    fn advice(&self) -> String {
        self.memory.borrow().offers.advice()
    }

    fn poll(&mut self) -> Option<Action<Job>> {
        let warning = || self.memory.borrow_mut().offers.take_warning();
        self.actions
            .pop_front()
            .or_else(|| warning().map(|text| Action::Announce(Event::Warning { text })))
    }

    fn close(self) -> Vec<Verified<Job>> {
        let submitted =
            |purpose| if let Purpose::Submit(winner) = purpose { Some(winner) } else { None };
        self.requests.abandon().filter_map(submitted).collect()
    }
}
