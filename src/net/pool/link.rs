//! What every JSON dialect keeps for a connection: open requests, deadlines, and things for the driver to do.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::dialect::Attempt;
use super::extensions::Extensions;
use super::requests::Requests;
use super::{JsonLines, Outgoing, Params, Reply, dialect};
use crate::engine::{Event, Job, Verdict, Verified};
use crate::net::{Login, Options, Stalled};

pub const MAX_LIVE_JOBS: usize = 32;
const MAX_OPEN_REQUESTS: usize = 32;
const MAX_BAD_MESSAGES_IN_A_ROW: u32 = 20;
const MAX_METHOD_CHARS: usize = 64;

/// What the links to one pool learn about it. Make one for each pool.
pub type PoolMemory = Rc<RefCell<Extensions>>;

pub type Action<J> = dialect::Action<J, JsonLines>;

pub fn late_share() -> Verdict {
    Verdict::Stale("its job ended before it could be sent".into())
}

/// Why a request was sent.
pub trait Purpose {
    type Job: Job;

    /// Servers may ignore some requests. Only the latest of each such method is kept open.
    fn needs_answer(&self) -> bool;

    fn into_share(self) -> Option<Verified<Self::Job>>;
}

pub struct Link<P: Purpose> {
    pub login: Login,
    pub options: Options,
    pub requests: Requests<P>,
    pub last_request: Instant,
    memory: PoolMemory,
    actions: VecDeque<Action<P::Job>>,
    work_due: Instant,
    has_had_work: bool,
    bad_messages: u32,
}

impl<P: Purpose> Link<P> {
    pub fn new(login: Login, options: &Options, memory: &PoolMemory, attempt: Attempt) -> Self {
        let now = attempt.now;
        if !attempt.is_fallback {
            memory.borrow_mut().end_trial();
        }
        Self {
            login,
            options: options.clone(),
            requests: Requests::new(),
            last_request: now,
            memory: memory.clone(),
            actions: VecDeque::new(),
            work_due: now + options.work_timeout.max(options.timeout),
            has_had_work: false,
            bad_messages: 0,
        }
    }

    /// The message to send.
    #[must_use]
    pub fn open(&mut self, method: &'static str, params: Value, purpose: P, now: Instant) -> Value {
        let due = purpose.needs_answer().then(|| now + self.options.timeout);
        if due.is_none() {
            self.requests.forget(method);
        }
        self.last_request = now;
        self.requests.open(method, params, purpose, due)
    }

    /// Like [`Self::open`], for a request that we can do without. None if the pool hangs up on it.
    #[must_use]
    pub fn open_optional(
        &mut self,
        method: &'static str,
        params: Value,
        purpose: P,
        now: Instant,
    ) -> Option<Value> {
        if !self.memory.borrow().allows(method) {
            return None;
        }
        let request = self.open(method, params, purpose, now);
        self.memory.borrow_mut().note_sent(method, self.requests.last_id(), now);
        Some(request)
    }

    /// Why the request that this answers was sent, if it is one of ours.
    pub fn purpose_of(&mut self, reply: &Reply) -> Option<P> {
        let purpose = self.requests.answer(reply.id?)?;
        self.memory.borrow_mut().note_answer(reply.id?, reply.refusal.is_some());
        Some(purpose)
    }

    /// Succeeds if an optional request may have ended the connection, and will now be left out.
    pub fn ended(&self, error: anyhow::Error, now: Instant) -> Result<()> {
        if self.memory.borrow_mut().note_end(&error, now) { Ok(()) } else { Err(error) }
    }

    pub fn has_room_for_share(&self) -> bool {
        self.requests.count() < MAX_OPEN_REQUESTS
    }

    pub fn push(&mut self, action: Action<P::Job>) {
        if let Action::Settle(_, Verdict::Accepted) = action {
            self.memory.borrow_mut().note_acceptance();
        }
        self.actions.push_back(action);
    }

    pub fn announce(&mut self, event: Event) {
        self.push(Action::Announce(event));
    }

    pub fn answer_call(&mut self, id: Value, result: &str) {
        let json = json!({ "id": id, "result": result, "error": null });
        self.push(Action::Send(Outgoing { json, is_login: false }));
    }

    /// Deals with the calls that all dialects have. Any other gets no answer, since some pools hang up on one.
    pub fn on_call(&mut self, id: Value, method: &str, params: Params) -> Result<()> {
        match method {
            "client.reconnect" => self.push(Action::Redirect(params.redirect()?)),
            "client.show_message" => {
                self.announce(Event::Message { text: self.login.redact(params.text(0, "text")?) })
            }
            "client.get_version" => self.answer_call(id, &self.options.user_agent.clone()),
            _ => {
                let method =
                    String::from_iter(self.login.redact(method).chars().take(MAX_METHOD_CHARS));
                if self.memory.borrow_mut().note_unknown(&method) {
                    let text =
                        format!("the pool sent {method}, which orecart does not know and ignores");
                    self.announce(Event::Warning { text });
                }
            }
        }
        Ok(())
    }

    /// A reply to no request of ours can still hold words for the user.
    pub fn on_stray_reply(&mut self, reply: Reply) {
        reply.refusal.into_iter().for_each(|text| self.announce(Event::Message { text }));
    }

    pub fn drop_late_share(&mut self, winner: Verified<P::Job>) {
        self.push(Action::Settle(winner, late_share()));
    }

    pub fn note_good_message(&mut self) {
        self.bad_messages = 0;
    }

    /// A bad message is only a warning, since the jobs in hand are still good. A run of them is not.
    pub fn tolerate(&mut self, outcome: Result<()>) -> Result<()> {
        let Err(error) = outcome else {
            self.note_good_message();
            return Ok(());
        };
        self.bad_messages += 1;
        let error = error.context("bad message from the pool");
        if self.bad_messages >= MAX_BAD_MESSAGES_IN_A_ROW {
            return Err(error);
        }
        self.announce(Event::Warning { text: format!("{error:#}") });
        Ok(())
    }

    /// The first job is due as soon as any answer.
    pub fn note_login(&mut self, now: Instant) {
        self.work_due = now + self.options.timeout.min(self.options.work_timeout);
        let dropped = self.memory.borrow_mut().note_login(now);
        for method in dropped {
            self.announce(Event::Note {
                text: format!("the pool hung up on {method}, so that is left out"),
            });
        }
    }

    pub fn note_new_work(&mut self, now: Instant) {
        self.work_due = now + self.options.work_timeout;
        self.has_had_work = true;
    }

    /// The earliest of the server's deadlines and the dialect's own `timers`.
    pub fn deadline(&self, timers: &[Option<Instant>]) -> Instant {
        let answer_due = self.requests.next_due().map(|(due, _)| due);
        timers.iter().flatten().copied().chain(answer_due).fold(self.work_due, Instant::min)
    }

    pub fn check_deadlines(&self, now: Instant) -> Result<()> {
        if let Some((_, method)) = self.requests.next_due().filter(|&(due, _)| due <= now) {
            bail!("the pool did not answer {method} in time");
        }
        if now >= self.work_due {
            ensure!(self.has_had_work, "the pool sent no work in time");
            bail!(Stalled::new(&self.options));
        }
        Ok(())
    }

    pub fn poll(&mut self) -> Option<Action<P::Job>> {
        self.actions.pop_front()
    }

    pub fn unanswered_shares(self) -> Vec<Verified<P::Job>> {
        self.requests.abandon().filter_map(P::into_share).collect()
    }
}
