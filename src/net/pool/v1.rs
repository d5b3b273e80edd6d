//! Stratum V1: subscribe, authorize, then jobs one way and shares the other.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::message::{Message, Reply};
use super::{
    Action, Attempt, Dialect, Extranonce, JobFormat, JsonLines, Link, MAX_LIVE_JOBS, Outgoing,
    Params, PoolMemory, PoolQuirks, Purpose, Terms,
};
use crate::engine::{Event, Job, Verified};
use crate::net::{Secret, Server};

const EXTRANONCE_SUBSCRIBE: &str = "mining.extranonce.subscribe";

enum Request<J: Job> {
    Configure,
    Subscribe,
    ExtranonceSubscribe,
    Authorize,
    SuggestDifficulty,
    Submit(Verified<J>),
}

impl<J: Job> Purpose for Request<J> {
    type Job = J;

    fn needs_answer(&self) -> bool {
        !matches!(self, Self::Configure | Self::ExtranonceSubscribe | Self::SuggestDifficulty)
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
    quirks: PoolQuirks,
    link: Link<Request<F::Job>>,
    wants_extranonce_changes: bool,
    is_authorized: bool,
    has_verdict: bool,
    /// The last difficulty that we asked for.
    suggested: Option<f64>,
    extranonce: Option<Extranonce>,
    difficulty: f64,
    version_mask: u32,
    notice: Option<Notice>,
    live: VecDeque<LiveJob<F::Job>>,
}

impl<F: JobFormat> V1<F> {
    pub fn start(format: F, server: &Server, memory: &PoolMemory, attempt: Attempt) -> Self {
        let now = attempt.now;
        let options = &server.options;
        let mut session = Self {
            quirks: format.quirks(),
            format,
            link: Link::new(server.login.clone(), options, memory, attempt),
            wants_extranonce_changes: options.extranonce_subscribe
                || server.url.extranonce_subscribe,
            is_authorized: false,
            has_verdict: false,
            suggested: None,
            extranonce: None,
            difficulty: 1.0,
            version_mask: 0,
            notice: None,
            live: VecDeque::new(),
        };
        if session.wanted_mask() != 0 {
            let mask = format!("{:08x}", session.wanted_mask());
            let request =
                json!({ "version-rolling.mask": mask, "version-rolling.min-bit-count": 2 });
            session.request_optional(
                "mining.configure",
                json!([["version-rolling"], request]),
                Request::Configure,
                now,
            );
        }
        session.request("mining.subscribe", json!([options.user_agent]), Request::Subscribe, now);
        session
    }

    fn wanted_mask(&self) -> u32 {
        if self.link.options.version_rolling { self.quirks.version_mask } else { 0 }
    }

    fn request(
        &mut self,
        method: &'static str,
        params: Value,
        purpose: Request<F::Job>,
        now: Instant,
    ) {
        let is_login = matches!(purpose, Request::Authorize);
        let json = self.link.open(method, params, purpose, now);
        self.link.push(Action::Send(Outgoing { json, is_login }));
    }

    fn request_optional(
        &mut self,
        method: &'static str,
        params: Value,
        purpose: Request<F::Job>,
        now: Instant,
    ) {
        if let Some(json) = self.link.open_optional(method, params, purpose, now) {
            self.link.push(Action::Send(Outgoing { json, is_login: false }));
        }
    }

    fn keep_alive_due(&self) -> Option<Instant> {
        self.quirks
            .keep_alive
            .filter(|_| self.is_authorized)
            .map(|silence| self.link.last_request + silence)
    }

    fn on_reply(&mut self, mut reply: Reply, now: Instant) -> Result<()> {
        reply.refusal = reply.refusal.map(|text| self.link.login.redact(&text));
        let purpose = self.link.purpose_of(&reply);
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
            Some(
                Request::Configure | Request::ExtranonceSubscribe | Request::SuggestDifficulty,
            ) => {}
            None => self.link.on_stray_reply(reply),
        }
        Ok(())
    }

    fn on_subscribed(&mut self, reply: &Reply, now: Instant) -> Result<()> {
        if reply.refusal.is_some() || !reply.result.is_array() {
            bail!(
                "the pool refused the subscription: {}{}",
                reply.reason(),
                self.quirks.agent_advice
            );
        }
        let extranonce = Extranonce::read(Params::of(&reply.result), 1);
        self.extranonce = Some(extranonce.context("bad answer to mining.subscribe")?);
        if self.wants_extranonce_changes {
            self.request_optional(
                EXTRANONCE_SUBSCRIBE,
                json!([]),
                Request::ExtranonceSubscribe,
                now,
            );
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
            "mining.set_difficulty" => self.set_difficulty(list.number(0, "difficulty")?, now)?,
            "mining.set_target" => {
                self.set_difficulty(list.work_of_target(0)? / self.quirks.work_per_difficulty, now)?
            }
            "mining.set_version_mask" => self.set_version_mask(list, now)?,
            "mining.ping" => self.link.answer_call(id, "pong"),
            _ => self.link.on_call(id, method, list)?,
        }
        Ok(())
    }

    fn set_difficulty(&mut self, difficulty: f64, now: Instant) -> Result<()> {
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
        self.live.truncate(MAX_LIVE_JOBS - 1);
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
    type Transport = JsonLines;

    fn receive(&mut self, message: Result<Message>, now: Instant) -> Result<()> {
        match message {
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
        self.link.has_room_for_share().then(|| self.link.last_request + self.quirks.request_spacing)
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
            // The one harmless request that dcrpool does not hang up on.
            self.request(EXTRANONCE_SUBSCRIBE, json!([]), Request::ExtranonceSubscribe, now);
        }
        Ok(())
    }

    fn ended(&mut self, error: anyhow::Error, now: Instant) -> Result<()> {
        self.link.ended(error, now)
    }

    fn work_per_share(&self) -> f64 {
        self.notice
            .as_ref()
            .map_or(0.0, |notice| notice.difficulty * self.quirks.work_per_difficulty)
    }

    fn ask_for_easier(&mut self, work: f64, now: Instant) {
        let password = self.link.login.password.as_ref().map_or("", Secret::reveal);
        let is_users_choice = password.split([',', ';']).any(|part| part.trim().starts_with("d="));
        let is_granted = self.work_per_share() > self.difficulty * self.quirks.work_per_difficulty;
        // ckpool ignores all but whole numbers, so a fraction that had no effect is followed by 1.
        let (difficulty, param) = match work / self.quirks.work_per_difficulty {
            ideal @ ..1.0 if self.suggested.is_none() => (ideal, json!(ideal)),
            ideal => (ideal.floor().max(1.0), json!((ideal as u64).max(1))),
        };
        let is_useful =
            difficulty < self.difficulty && self.suggested.is_none_or(|last| last < 1.0);
        if is_useful && !(self.quirks.is_strict || is_users_choice || is_granted) {
            self.suggested = Some(difficulty);
            self.request_optional(
                "mining.suggest_difficulty",
                json!([param]),
                Request::SuggestDifficulty,
                now,
            );
        }
    }

    fn poll(&mut self) -> Option<Action<F::Job>> {
        self.link.poll()
    }

    fn close(self) -> Vec<Verified<F::Job>> {
        self.link.unanswered_shares()
    }
}
