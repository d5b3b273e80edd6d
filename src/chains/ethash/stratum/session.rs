//! One connection to an Ethash pool: greeting, login, jobs one way and shares the other.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};

use super::detect::Detector;
use super::kind::{Call, Kind, Terms};
use crate::chains::dag::account::Account;
use crate::chains::dag::job::Job;
use crate::chains::dag::live_jobs::{LiveJobs, Notice};
use crate::chains::dag::offer::{JobMaker, Offer, read_quantity};
use crate::chains::dag::settings::reports_rate;
use crate::chains::dag::wire;
use crate::chains::dag::wire::{FIRST_REPORT, POLL_INTERVAL, REPORT_PERIOD};
use crate::engine::{Event, Verified};
use crate::net::pool::{
    Action, Attempt, Dialect, JsonLines, Link, Message, Outgoing, Params, PoolMemory, Purpose,
    Reply,
};
use crate::net::{Login, Server};

/// The timeout for a greeting in a dialect that the pool may not know.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// The polling interval for an eth-proxy pool that has been seen to push its jobs.
const SLOW_POLL_INTERVAL: Duration = Duration::from_secs(5);

enum Request {
    Greet,
    Subscribe,
    Authorize,
    Submit(Verified<Job>),
    Poll,
    /// A request whose answer changes nothing and may never come, such as a rate report.
    Courtesy,
}

impl Purpose for Request {
    type Job = Job;

    fn needs_answer(&self) -> bool {
        !matches!(self, Self::Poll | Self::Courtesy)
    }

    fn into_share(self) -> Option<Verified<Job>> {
        if let Self::Submit(winner) = self { Some(winner) } else { None }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Greeting,
    LoggingIn,
    Mining,
}

/// The state that is kept from one connection to the next.
pub struct Memory {
    pub offers: Box<dyn JobMaker>,
    pub detector: Detector,
    pub rig_id: String,
    pub pool: PoolMemory,
}

pub struct Session {
    memory: Rc<RefCell<Memory>>,
    kind: Kind,
    stage: Stage,
    account: Account,
    link: Link<Request>,
    /// What the pool answered to the login.
    token: Value,
    terms: Terms,
    /// A job that came before the login was done.
    early: Option<Notice>,
    live: LiveJobs,
    report_due: Instant,
    /// The keep-alive interval. For eth-proxy it is the time between requests for work.
    longest_silence: Option<Duration>,
    last_poll: Instant,
    unanswered_polls: u64,
}

impl Session {
    pub(super) fn start(memory: Rc<RefCell<Memory>>, server: &Server, attempt: Attempt) -> Self {
        let now = attempt.now;
        let options = &server.options;
        let (kind, has_short_timeout) = {
            let detector = &mut memory.borrow_mut().detector;
            if !attempt.is_fallback {
                detector.start_over();
            }
            (detector.kind(), detector.has_short_timeout())
        };
        let account = Account::of(server);
        let (method, params) = kind.greeting(server, &account, &options.user_agent);
        let login = Login { user: None, password: Some(account.password.clone()) };
        let mut link = Link::new(login, options, &memory.borrow().pool, attempt);
        let timeout =
            if has_short_timeout { options.timeout.min(PROBE_TIMEOUT) } else { options.timeout };
        let greeting = link.requests.open(method, params, Request::Greet, Some(now + timeout));
        let json = kind.add_members(greeting, &account);
        link.push(Action::Send(Outgoing { json, is_login: kind == Kind::Proxy }));
        Self {
            memory,
            kind,
            stage: Stage::Greeting,
            account,
            link,
            token: Value::Null,
            terms: Terms::default(),
            early: None,
            live: LiveJobs::default(),
            report_due: now + FIRST_REPORT,
            longest_silence: None,
            last_poll: now,
            unanswered_polls: 0,
        }
    }

    fn request(&mut self, (method, params): Call, purpose: Request, now: Instant) {
        let is_login = matches!(purpose, Request::Authorize);
        let request = self.link.open(method, params, purpose, now);
        let json = self.kind.add_members(request, &self.account);
        self.link.push(Action::Send(Outgoing { json, is_login }));
    }

    fn request_optional(&mut self, (method, params): Call, now: Instant) {
        if let Some(request) = self.link.open_optional(method, params, Request::Courtesy, now) {
            let json = self.kind.add_members(request, &self.account);
            self.link.push(Action::Send(Outgoing { json, is_login: false }));
        }
    }

    fn on_reply(&mut self, mut reply: Reply, now: Instant) -> Result<()> {
        reply.refusal = reply.refusal.map(|text| self.link.login.redact(&text));
        // eth-proxy pushes a job as if it were an answer, under any id.
        if self.kind == Kind::Proxy && reply.result.is_array() {
            if let Some(left) = self.unanswered_polls.checked_sub(1) {
                self.unanswered_polls = left;
            } else {
                self.longest_silence =
                    Some(self.link.options.poll_interval.unwrap_or(SLOW_POLL_INTERVAL));
            }
            // Zano's node has no work until it has synchronised.
            if reply.result == json!([]) {
                return Ok(());
            }
            let outcome = Offer::of_getwork(Params::of(&reply.result)).map(|offer| Notice {
                block_target: None,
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
        let mut purpose = self.link.purpose_of(&reply);
        // Some pools refuse a login under an id of their own.
        if purpose.is_none() && reply.refusal.is_some() && self.stage != Stage::Mining {
            purpose = reply.id.map(|_| Request::Authorize);
        }
        match purpose {
            Some(Request::Greet) => self.on_greeted(&reply, now)?,
            Some(Request::Subscribe) => {
                ensure!(
                    reply.refusal.is_none(),
                    "the pool refused the subscription: {}",
                    reply.reason()
                );
                self.authorize(now);
            }
            Some(Request::Authorize) => {
                let is_yes = reply.result == true
                    || (self.kind == Kind::Eip1571 && reply.result.is_string());
                ensure!(is_yes, "the pool refused the login: {}", reply.reason());
                self.token = reply.result;
                self.on_logged_in(now)?;
            }
            Some(Request::Submit(winner)) => {
                self.link.push(Action::Settle(winner, self.kind.verdict(&reply)));
                let is_server_fault =
                    self.kind == Kind::Eip1571 && matches!(reply.code, Some(500..600));
                ensure!(!is_server_fault, "the pool has a fault: {}", reply.reason());
            }
            Some(Request::Poll) => self.unanswered_polls = self.unanswered_polls.saturating_sub(1),
            Some(Request::Courtesy) => {}
            None => self.link.on_stray_reply(reply),
        }
        Ok(())
    }

    fn on_greeted(&mut self, reply: &Reply, now: Instant) -> Result<()> {
        let result = &reply.result;
        let is_fixed = self.memory.borrow().detector.is_fixed();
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
                    .get_or_insert(self.link.options.poll_interval.unwrap_or(POLL_INTERVAL));
                self.on_logged_in(now)?;
                self.keep_alive(now);
            }
            Kind::NiceHash => {
                self.terms.set_extranonce(Params::of(result), 1)?;
                self.request_optional(("mining.extranonce.subscribe", json!([])), now);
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
                self.request(("mining.subscribe", Value::Null), Request::Subscribe, now);
            }
        }
        Ok(())
    }

    fn authorize(&mut self, now: Instant) {
        let params = json!([self.account.whole, self.account.password.reveal()]);
        self.request(("mining.authorize", params), Request::Authorize, now);
    }

    fn on_logged_in(&mut self, now: Instant) -> Result<()> {
        if self.memory.borrow_mut().detector.worked() {
            self.link
                .announce(Event::Note { text: format!("the pool speaks {}", self.kind.name()) });
        }
        self.stage = Stage::Mining;
        self.link.note_login(now);
        self.early.take().map_or(Ok(()), |notice| self.on_notice(Ok(notice), now))
    }

    fn on_call(&mut self, id: Value, method: &str, params: &Value) -> Result<()> {
        let list = Params::of(params);
        match method {
            "mining.set_difficulty" => self.terms.set_difficulty(list)?,
            "mining.set_target" => self.terms.set_target(list)?,
            "mining.reconnect" => {
                let port = read_quantity(&params["port"]);
                self.link.push(Action::Redirect(
                    Params(&[params["host"].clone(), json!(port)]).redirect()?,
                ));
            }
            _ => self.link.on_call(id, method, list)?,
        }
        Ok(())
    }

    /// A job that cannot be read is tolerated. One for another chain ends the connection, so that
    /// the devices do not stay at an old job and a backup pool gets its turn.
    fn on_notice(&mut self, notice: Result<Notice>, now: Instant) -> Result<()> {
        let notice = match notice {
            Ok(notice) => notice,
            Err(error) => return self.link.tolerate(Err(error.context("its job"))),
        };
        self.link.note_good_message();
        if self.stage != Stage::Mining {
            self.early = Some(notice);
            return Ok(());
        }
        let make_job = |notice: &Notice| self.memory.borrow_mut().offers.job(&notice.offer);
        self.live.add(notice, make_job, &mut self.link, now)
    }

    /// Some pools send their first target just after the job that it is meant for.
    fn apply_first_target(&mut self, now: Instant) -> Result<()> {
        let latest = self.early.as_ref().or(self.live.latest());
        let (Kind::NiceHash, Some(target), Some(latest)) = (self.kind, self.terms.target, latest)
        else {
            return Ok(());
        };
        let notice = Notice { offer: Offer { target, ..latest.offer.clone() }, ..latest.clone() };
        self.on_notice(Ok(notice), now)
    }

    fn keep_alive(&mut self, now: Instant) {
        if self.kind == Kind::Proxy {
            self.request(("eth_getWork", json!([])), Request::Poll, now);
            self.last_poll = now;
            self.unanswered_polls += 1;
        } else {
            self.request(("mining.noop", Value::Null), Request::Courtesy, now);
        }
    }

    fn keep_alive_due(&self) -> Option<Instant> {
        let since = if self.kind == Kind::Proxy { self.last_poll } else { self.link.last_request };
        self.longest_silence.filter(|_| self.stage == Stage::Mining).map(|silence| since + silence)
    }

    fn report_due(&self) -> Option<Instant> {
        (reports_rate(&self.link.options) && self.stage == Stage::Mining).then_some(self.report_due)
    }
}

impl Dialect for Session {
    type Job = Job;
    type Transport = JsonLines;

    fn receive(&mut self, message: Result<Message>, now: Instant) -> Result<()> {
        let (id, method, params) = match message {
            Ok(Message::Reply(reply)) => return self.on_reply(reply, now),
            Ok(Message::Call { id, method, params }) => (id, method, params),
            Err(error) => return self.link.tolerate(Err(error)),
        };
        let list = Params::of(&params);
        match method.as_str() {
            "mining.notify" => {
                let notice = list.job_id().and_then(|(id, name)| {
                    let (offer, clean) = self.kind.offer(list, &self.terms)?;
                    Ok(Notice { id, name, offer, block_target: None, clean })
                });
                self.on_notice(notice, now)
            }
            // No later share could be right without these, so a bad one is not tolerated.
            "mining.set_extranonce" => self.terms.set_extranonce(list, 0).context(method),
            "mining.set" => self.terms.set(&params).context(method),
            "mining.bye" => Err(anyhow!("the pool said goodbye")),
            _ => {
                let had_target = self.terms.target.is_some();
                let outcome = self.on_call(id, &method, &params);
                self.link.tolerate(outcome.context(method))?;
                if had_target { Ok(()) } else { self.apply_first_target(now) }
            }
        }
    }

    fn submit_from(&self) -> Option<Instant> {
        self.link.has_room_for_share().then_some(self.link.last_request)
    }

    fn submit(&mut self, winner: Verified<Job>, now: Instant) {
        let Some(notice) = self.live.notice_of(&winner) else {
            return self.link.drop_late_share(winner);
        };
        let call = self.kind.share(&winner, &notice.id, &self.account, &self.token);
        self.request(call, Request::Submit(winner), now);
    }

    fn deadline(&self) -> Instant {
        self.link.deadline(&[self.keep_alive_due(), self.report_due()])
    }

    fn wake(&mut self, now: Instant, rate: f64) -> Result<()> {
        self.link.check_deadlines(now)?;
        if self.report_due().is_some_and(|due| due <= now) {
            let call = self.kind.rate_report(rate, &self.memory.borrow().rig_id, &self.token);
            self.request_optional(call, now);
            self.report_due = now + REPORT_PERIOD;
        }
        if self.keep_alive_due().is_some_and(|due| due <= now) {
            self.keep_alive(now);
        }
        Ok(())
    }

    fn ended(&mut self, error: anyhow::Error, now: Instant) -> Result<()> {
        let Err(error) = self.link.ended(error, now) else { return Ok(()) };
        // Plain stratum's greeting proves little, so only its login counts.
        let is_unproven = self.stage == Stage::Greeting
            || (self.kind, self.stage) == (Kind::Plain, Stage::LoggingIn);
        if is_unproven { self.memory.borrow_mut().detector.failed(error) } else { Err(error) }
    }

    fn work_per_share(&self) -> f64 {
        self.live.work_per_share()
    }

    fn poll(&mut self) -> Option<Action<Job>> {
        let warning = || self.memory.borrow_mut().offers.take_warning();
        self.link.poll().or_else(|| warning().map(|text| Action::Announce(Event::Warning { text })))
    }

    fn close(self) -> Vec<Verified<Job>> {
        self.link.unanswered_shares()
    }
}
