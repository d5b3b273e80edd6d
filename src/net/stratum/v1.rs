//! Stratum V1: subscribe, authorize, then jobs one way and shares the other.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::message::{Message, Reply};
use super::{
    Action, Dialect, Extranonce, JobFormat, Link, MOST_LIVE_JOBS, Manners, Params, Purpose, Terms,
};
use crate::engine::{Event, Job, Verified};
use crate::net::{Options, Secret, Server};

enum Request<J: Job> {
    Configure,
    Subscribe,
    ExtranonceSubscribe,
    Authorize,
    Submit(Verified<J>),
}

impl<J: Job> Purpose for Request<J> {
    type Job = J;

    fn needs_answer(&self) -> bool {
        !matches!(self, Self::Configure | Self::ExtranonceSubscribe)
    }

    fn into_share(self) -> Option<Verified<J>> {
        if let Self::Submit(winner) = self { Some(winner) } else { None }
    }
}

/// The latest `mining.notify`. It is kept because it can arrive before the login is done, and
/// because a new version mask applies to it at once.
struct Notice {
    params: Value,
    difficulty: f64,
    extranonce: Option<Extranonce>,
}

/// A job whose shares still count.
struct LiveJob<J> {
    id: Value,
    /// Of the parameters and the extranonce, since pools reuse ids.
    fingerprint: u64,
    job: Arc<J>,
}

pub struct V1<F: JobFormat> {
    format: F,
    manners: Manners,
    link: Link<Request<F::Job>>,
    wants_extranonce_changes: bool,
    is_authorized: bool,
    has_verdict: bool,
    extranonce: Option<Extranonce>,
    difficulty: f64,
    version_mask: u32,
    notice: Option<Notice>,
    live: VecDeque<LiveJob<F::Job>>,
}

impl<F: JobFormat> V1<F> {
    pub fn start(format: F, server: &Server, options: &Options, now: Instant) -> Self {
        let mut session = Self {
            manners: format.manners(),
            format,
            link: Link::new(server.login.clone(), options, now),
            wants_extranonce_changes: options.extranonce_subscribe || server.extranonce_subscribe,
            is_authorized: false,
            has_verdict: false,
            extranonce: None,
            difficulty: 1.0,
            version_mask: 0,
            notice: None,
            live: VecDeque::new(),
        };
        if session.wanted_mask() != 0 {
            let mask = format!("{:08x}", session.wanted_mask());
            let wishes =
                json!({ "version-rolling.mask": mask, "version-rolling.min-bit-count": 2 });
            session.request(
                "mining.configure",
                json!([["version-rolling"], wishes]),
                Request::Configure,
                now,
            );
        }
        session.request("mining.subscribe", json!([options.user_agent]), Request::Subscribe, now);
        session
    }

    fn wanted_mask(&self) -> u32 {
        if self.link.options.version_rolling { self.manners.version_mask } else { 0 }
    }

    fn request(
        &mut self,
        method: &'static str,
        params: Value,
        purpose: Request<F::Job>,
        now: Instant,
    ) {
        let request = self.link.open(method, params, purpose, now);
        self.link.push(Action::Send(request));
    }

    /// Also the keep-alive: it is the one harmless request that dcrpool does not hang up on.
    fn subscribe_to_extranonce(&mut self, now: Instant) {
        self.request("mining.extranonce.subscribe", json!([]), Request::ExtranonceSubscribe, now);
    }

    fn keep_alive_due(&self) -> Option<Instant> {
        self.manners
            .keep_alive
            .filter(|_| self.is_authorized)
            .map(|silence| self.link.last_request + silence)
    }

    fn on_reply(&mut self, mut reply: Reply, now: Instant) -> Result<()> {
        reply.refusal = reply.refusal.map(|text| self.link.login.redact(&text));
        let purpose = reply.id.and_then(|id| self.link.requests.answer(id));
        if purpose.is_some() {
            self.link.note_good_message();
        }
        match purpose {
            Some(Request::Configure) if reply.result["version-rolling"] == true => {
                let mask = Params(std::slice::from_ref(&reply.result["version-rolling.mask"]));
                let outcome = self.set_version_mask(mask, now);
                self.link.tolerate(outcome.context("mining.configure"))?;
            }
            Some(Request::Subscribe) => self.on_subscribed(&reply, now)?,
            Some(Request::Authorize) => {
                ensure!(reply.result == true, "the pool refused the login: {}", reply.reason());
                self.is_authorized = true;
                self.link.note_login(now);
                let outcome = self.post(true, now);
                self.link.tolerate(outcome.context("mining.notify"))?;
            }
            Some(Request::Submit(winner)) => {
                self.has_verdict = true;
                self.link.push(Action::Settle(winner, reply.verdict()));
            }
            Some(Request::Configure | Request::ExtranonceSubscribe) => {}
            None => self.link.on_stray_reply(reply),
        }
        Ok(())
    }

    fn on_subscribed(&mut self, reply: &Reply, now: Instant) -> Result<()> {
        if reply.refusal.is_some() || !reply.result.is_array() {
            bail!(
                "the pool refused the subscription: {}{}",
                reply.reason(),
                self.manners.agent_advice
            );
        }
        let extranonce = Extranonce::read(Params::of(&reply.result), 1);
        self.extranonce = Some(extranonce.context("bad answer to mining.subscribe")?);
        if self.wants_extranonce_changes {
            self.subscribe_to_extranonce(now);
        }
        let password = self.link.login.password.as_ref().map_or("x", Secret::reveal);
        self.request(
            "mining.authorize",
            json!([self.link.login.user, password]),
            Request::Authorize,
            now,
        );
        Ok(())
    }

    fn on_call(&mut self, id: Value, method: &str, params: Value, now: Instant) -> Result<()> {
        let list = Params::of(&params);
        match method {
            "mining.notify" => {
                let clean = params[8] == true;
                let extranonce = self.extranonce.clone();
                let older =
                    self.notice.replace(Notice { params, difficulty: self.difficulty, extranonce });
                self.post(clean, now).inspect_err(|_| self.notice = older)?;
            }
            "mining.set_difficulty" => {
                let difficulty = list.number(0, "difficulty")?;
                ensure!(difficulty > 0.0, "the difficulty is {difficulty}, and must be above zero");
                self.difficulty = difficulty;
                // Pools apply a difficulty from the login at once. A harder share suits the old one too.
                if let Some(notice) = &mut self.notice
                    && !self.has_verdict
                    && difficulty > notice.difficulty
                {
                    notice.difficulty = difficulty;
                    self.post(true, now)?;
                }
            }
            "mining.set_version_mask" => self.set_version_mask(list, now)?,
            "mining.ping" => self.link.answer_call(id, "pong"),
            _ => self.link.on_call(id, method, list)?,
        }
        Ok(())
    }

    fn set_version_mask(&mut self, params: Params, now: Instant) -> Result<()> {
        let mask = u32::from_str_radix(params.text(0, "version mask")?, 16);
        // Pools answer with their own mask, whatever was asked.
        let mask = mask.context("the version mask is not hex")? & self.wanted_mask();
        let old_mask = std::mem::replace(&mut self.version_mask, mask);
        if mask == old_mask { Ok(()) } else { self.post(old_mask & !mask != 0, now) }
    }

    /// Has the devices start on the latest notice, once the login is done.
    fn post(&mut self, clean: bool, now: Instant) -> Result<()> {
        let (true, Some(notice), Some(current)) =
            (self.is_authorized, &self.notice, &self.extranonce)
        else {
            return Ok(());
        };
        let params = Params::of(&notice.params);
        let (id, name) = params.job_id()?;
        let terms = Terms {
            extranonce: notice.extranonce.as_ref().unwrap_or(current).clone(),
            difficulty: notice.difficulty,
            version_mask: self.version_mask,
        };
        let job = Arc::new(self.format.job(params, &terms)?);

        let mut hasher = DefaultHasher::new();
        (&params.0[..params.len().min(8)], &terms.extranonce).hash(&mut hasher);
        let fingerprint = hasher.finish();
        // A pool whose node has died may repeat its last job for ever.
        if self.live.front().is_none_or(|last| last.fingerprint != fingerprint) {
            self.link.note_new_work(now);
        }
        self.live.retain(|old| !clean && (old.id != id || old.fingerprint == fingerprint));
        self.live.truncate(MOST_LIVE_JOBS - 1);
        self.live.push_front(LiveJob { id, fingerprint, job: job.clone() });

        let event =
            Event::Job { id: self.link.login.redact(&name), difficulty: terms.difficulty, clean };
        self.link.push(Action::Post(job));
        self.link.announce(event);
        Ok(())
    }
}

impl<F: JobFormat> Dialect for V1<F> {
    type Job = F::Job;

    fn receive(&mut self, line: &str, now: Instant) -> Result<()> {
        match Message::parse(line) {
            Ok(Message::Reply(reply)) => self.on_reply(reply, now),
            // No later share could be right without it, so a bad one is not tolerated.
            Ok(Message::Call { method, params, .. }) if method == "mining.set_extranonce" => {
                self.extranonce = Some(Extranonce::read(Params::of(&params), 0).context(method)?);
                Ok(())
            }
            Ok(Message::Call { id, method, params }) => {
                let outcome = self.on_call(id, &method, params, now);
                self.link.tolerate(outcome.context(method))
            }
            Err(error) => self.link.tolerate(Err(error)),
        }
    }

    fn submit_from(&self) -> Option<Instant> {
        self.link
            .has_room_for_share()
            .then(|| self.link.last_request + self.manners.request_spacing)
    }

    fn submit(&mut self, winner: Verified<F::Job>, now: Instant) {
        let Some(live) = self.live.iter().find(|live| Arc::ptr_eq(&live.job, winner.job())) else {
            return self.link.drop_late_share(winner);
        };
        let fields = self.format.share(&winner).into_iter().map(Value::from);
        let params =
            [json!(self.link.login.user), live.id.clone()].into_iter().chain(fields).collect();
        self.request("mining.submit", params, Request::Submit(winner), now);
    }

    fn deadline(&self) -> Instant {
        self.link.deadline(&[self.keep_alive_due()])
    }

    fn wake(&mut self, now: Instant, _rate: f64) -> Result<()> {
        self.link.check_deadlines(now)?;
        if self.keep_alive_due().is_some_and(|due| due <= now) {
            self.subscribe_to_extranonce(now);
        }
        Ok(())
    }

    fn poll(&mut self) -> Option<Action<F::Job>> {
        self.link.poll()
    }

    fn close(self) -> Vec<Verified<F::Job>> {
        self.link.unanswered_shares()
    }
}
