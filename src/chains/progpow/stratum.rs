//! KawPoW's Stratum, which all variants but Zano's use: each job carries its own target and height.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::offers::Offers;
use crate::chains::common::target::Target;
use crate::chains::dag::account::Account;
use crate::chains::dag::job::{Extranonce, Job};
use crate::chains::dag::live_jobs::{LiveJobs, Notice};
use crate::chains::dag::offer::{JobMaker, Offer, read_quantity, read_target};
use crate::chains::dag::settings::reports_rate;
use crate::chains::dag::wire::{self, FIRST_REPORT, REPORT_PERIOD};
use crate::engine::{Event, Verified};
use crate::net::pool::{
    Action, Attempt, Dialect, JsonLines, Link, Message, Outgoing, Params, PoolMemory, Purpose,
    Reply,
};
use crate::net::{Login, Server};

enum Request {
    Subscribe,
    Authorize,
    Submit(Verified<Job>),
    /// One whose answer changes nothing and may never come.
    Optional,
}

impl Purpose for Request {
    type Job = Job;

    fn needs_answer(&self) -> bool {
        !matches!(self, Self::Optional)
    }

    fn into_share(self) -> Option<Verified<Job>> {
        if let Self::Submit(winner) = self { Some(winner) } else { None }
    }
}

/// What is kept from one connection to the next.
struct Memory {
    offers: RefCell<Offers>,
    pool: PoolMemory,
    rig_id: String,
}

/// Returns a function that starts each session with one pool.
pub fn sessions(offers: Offers) -> impl Fn(&Server, Attempt) -> Session {
    let memory = Rc::new(Memory {
        offers: offers.into(),
        pool: PoolMemory::default(),
        rig_id: wire::random_rig_id(),
    });
    move |server, attempt| Session::start(memory.clone(), server, attempt)
}

pub struct Session {
    memory: Rc<Memory>,
    account: Account,
    link: Link<Request>,
    is_authorized: bool,
    extranonce: Extranonce,
    /// From `mining.set_target`, for a job that has none of its own.
    target: Option<Target>,
    /// A job that came before the login was done.
    early: Option<Notice>,
    live: LiveJobs,
    report_due: Instant,
}

impl Session {
    fn start(memory: Rc<Memory>, server: &Server, attempt: Attempt) -> Self {
        let account = Account::of(server);
        let login = Login { user: None, password: Some(account.password.clone()) };
        let mut session = Self {
            link: Link::new(login, &server.options, &memory.pool, attempt),
            memory,
            account,
            is_authorized: false,
            extranonce: Extranonce::default(),
            target: None,
            early: None,
            live: LiveJobs::default(),
            report_due: attempt.now + FIRST_REPORT,
        };
        // It must be the first request, because yiimp answers it with id 1 whatever it had.
        session.request(
            "mining.subscribe",
            json!([server.options.user_agent]),
            Request::Subscribe,
            attempt.now,
        );
        session
    }

    fn request(&mut self, method: &'static str, params: Value, purpose: Request, now: Instant) {
        let is_login = matches!(purpose, Request::Authorize);
        let json = match purpose {
            Request::Optional => self.link.open_optional(method, params, purpose, now),
            _ => Some(self.link.open(method, params, purpose, now)),
        };
        json.into_iter().for_each(|json| self.link.push(Action::Send(Outgoing { json, is_login })));
    }

    fn on_reply(&mut self, mut reply: Reply, now: Instant) -> Result<()> {
        reply.refusal = reply.refusal.map(|text| self.link.login.redact(&text));
        match self.link.purpose_of(&reply) {
            Some(Request::Subscribe) => {
                ensure!(
                    reply.refusal.is_none(),
                    "the pool refused the subscription: {}",
                    reply.reason()
                );
                // What stands before the extranonce differs between pools, and some have none.
                self.set_extranonce(Params::of(&reply.result), 1)
                    .context("bad answer to mining.subscribe")?;
                // NiceHash drops a miner that does not ask.
                self.request("mining.extranonce.subscribe", json!([]), Request::Optional, now);
                let login = json!([self.account.whole, self.account.password.reveal()]);
                self.request("mining.authorize", login, Request::Authorize, now);
            }
            Some(Request::Authorize) => {
                ensure!(reply.result == true, "the pool refused the login: {}", reply.reason());
                self.is_authorized = true;
                self.link.note_login(now);
                self.early.take().map_or(Ok(()), |notice| self.on_notice(notice, now))?;
            }
            Some(Request::Submit(winner)) => {
                self.link.push(Action::Settle(winner, reply.verdict()))
            }
            Some(Request::Optional) => {}
            None => self.link.on_stray_reply(reply),
        }
        Ok(())
    }

    fn set_extranonce(&mut self, params: Params, position: usize) -> Result<()> {
        let digits =
            params.optional(position).map(|_| params.text(position, "extranonce")).transpose()?;
        self.extranonce = Extranonce::read(digits.unwrap_or_default())?;
        Ok(())
    }

    fn read_notice(&self, params: Params) -> Result<Notice> {
        let (id, name) = params.job_id()?;
        let own_target =
            params.optional(3).map(|_| read_target(params.text(3, "target")?)).transpose()?;
        let share_target = own_target.or(self.target).context("the target is missing")?;
        let bits = params.array(6, "bits").map(u32::from_be_bytes);
        let block_target = bits.and_then(Target::from_compact).ok();
        let offer = Offer {
            header: params.array(1, "header hash")?,
            // On a test chain a block can be easier than a share, and pools take any block.
            target: block_target.filter(|&block| block > share_target).unwrap_or(share_target),
            seed: params.array(2, "seed").ok(),
            height: Some(
                params
                    .optional(5)
                    .and_then(read_quantity)
                    .context("the height is missing; check -a")?,
            ),
            epoch: None,
            extranonce: self.extranonce,
        };
        Ok(Notice {
            id,
            name,
            offer,
            block_target,
            clean: params.optional(4).is_some_and(|flag| *flag == true),
        })
    }

    /// A job for another variant ends the connection, so that a backup gets its turn.
    fn on_notice(&mut self, mut notice: Notice, now: Instant) -> Result<()> {
        if !self.is_authorized {
            self.early = Some(notice);
            return Ok(());
        }
        // An early job may have come before the extranonce.
        notice.offer.extranonce = self.extranonce;
        let make_job = |notice: &Notice| {
            let job = self.memory.offers.borrow_mut().job(&notice.offer)?;
            Ok(Job { block_target: notice.block_target, ..job })
        };
        self.live.add(notice, make_job, &mut self.link, now)
    }

    fn on_call(&mut self, id: Value, method: &str, params: Params, now: Instant) -> Result<()> {
        let outcome = match method {
            // Bitcoin's jobs have a merkle branch where ours have a flag. The rest could pass for ours.
            "mining.notify" if params.optional(4).is_some_and(Value::is_array) => {
                bail!("the pool's job is a block header, as for SHA-256d or scrypt; check -a")
            }
            "mining.notify" => match self.read_notice(params) {
                Ok(notice) => Ok(self.on_notice(notice, now)?),
                Err(error) => Err(error),
            },
            // No later share could be right without it, so a bad one is not tolerated.
            "mining.set_extranonce" => {
                Ok(self.set_extranonce(params, 0).context("mining.set_extranonce")?)
            }
            "mining.set_target" => params
                .text(0, "target")
                .and_then(read_target)
                .map(|target| self.target = Some(target)),
            // It only repeats the jobs' target, in a unit that differs between coins.
            "mining.set_difficulty" => Ok(()),
            _ => self.link.on_call(id, method, params),
        };
        self.link.tolerate(outcome.with_context(|| method.to_owned()))
    }

    fn report_due(&self) -> Option<Instant> {
        (self.is_authorized && reports_rate(&self.link.options)).then_some(self.report_due)
    }
}

impl Dialect for Session {
    type Job = Job;
    type Transport = JsonLines;

    fn receive(&mut self, message: Result<Message>, now: Instant) -> Result<()> {
        match message {
            Ok(Message::Reply(reply)) => self.on_reply(reply, now),
            Ok(Message::Call { id, method, params }) => {
                self.on_call(id, &method, Params::of(&params), now)
            }
            Err(error) => self.link.tolerate(Err(error)),
        }
    }

    fn submit_from(&self) -> Option<Instant> {
        self.link.has_room_for_share().then_some(self.link.last_request)
    }

    fn submit(&mut self, winner: Verified<Job>, now: Instant) {
        let Some(notice) = self.live.notice_of(&winner) else {
            return self.link.drop_late_share(winner);
        };
        let [nonce, header, mix_hash] = wire::solution(&winner);
        let params = json!([self.account.whole, notice.id, nonce, header, mix_hash]);
        self.request("mining.submit", params, Request::Submit(winner), now);
    }

    fn deadline(&self) -> Instant {
        self.link.deadline(&[self.report_due()])
    }

    fn wake(&mut self, now: Instant, rate: f64) -> Result<()> {
        self.link.check_deadlines(now)?;
        if self.report_due().is_some_and(|due| due <= now) {
            self.request(
                "eth_submitHashrate",
                wire::rate_report(rate, &self.memory.rig_id),
                Request::Optional,
                now,
            );
            self.report_due = now + REPORT_PERIOD;
        }
        Ok(())
    }

    fn ended(&mut self, error: anyhow::Error, now: Instant) -> Result<()> {
        self.link.ended(error, now)
    }

    fn work_per_share(&self) -> f64 {
        self.live.work_per_share()
    }

    fn poll(&mut self) -> Option<Action<Job>> {
        let warning = || self.memory.offers.borrow_mut().take_warning();
        self.link.poll().or_else(|| warning().map(|text| Action::Announce(Event::Warning { text })))
    }

    fn close(self) -> Vec<Verified<Job>> {
        self.link.unanswered_shares()
    }
}
