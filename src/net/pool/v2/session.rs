//! One connection to a Stratum V2 pool: set up, open a channel, then jobs one way and shares the other.

use std::collections::HashSet;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use binary_sv2::Str0255;
use common_messages_sv2::{Protocol, Reconnect, SetupConnection, SetupConnectionSuccess};
use mining_sv2::{
    CloseChannel, OpenExtendedMiningChannel, OpenStandardMiningChannel, SubmitSharesExtended,
    SubmitSharesStandard, UpdateChannel,
};
use ruint::aliases::U256;

use super::channel::{Channel, Grant, Offer};
use super::codec::Frame;
use super::format::{HeaderFormat, Solution};
use super::memory::SharedMemory;
use super::messages::Message;
use super::shares::{Action, Actions, OpenShares};
use super::transport::Frames;
use crate::engine::{Event, Verdict, Verified};
use crate::net::pool::Dialect;
use crate::net::pool::job_format::MAX_EXTRANONCE_BYTES;
use crate::net::{Redirect, Server, Stalled};

pub const MAX_TEXT_BYTES: usize = 255;
const VERSION: u16 = 2;
/// Our flag in `SetupConnection`. Without it, even a standard channel gets extended jobs.
const REQUIRES_STANDARD_JOBS: u32 = 1;
/// The pool's flags in its answer.
const REQUIRES_FIXED_VERSION: u32 = 1;
const REQUIRES_EXTENDED_CHANNELS: u32 = 2;
const WANTED_EXTRANONCE_BYTES: u16 = 4;
/// The easiest target that we take. Any harder one would bind the pool's own adjustments.
const ANY_TARGET: [u8; 32] = [0xff; 32];
/// The hashes a second that we state until the rig has been measured. A pool sets its target by
/// them, and a guess that is too low floods it with shares.
pub const GUESSED_RATE: f64 = 1e9;
/// The pool is told once the rig's rate is this many times more or less than was stated.
const NOTABLE_CHANGE: f64 = 4.0;

/// What the pool owes us next.
#[derive(Clone, Copy, PartialEq)]
enum Awaited {
    Setup,
    Channel,
    /// A job for devices that are idle.
    FirstJob,
    /// A job that differs from the last.
    NextJob,
}

pub struct Session<F: HeaderFormat> {
    format: F,
    server: Server,
    memory: SharedMemory,
    began: Instant,
    awaited: Awaited,
    due: Instant,
    may_roll_version: bool,
    last_request_id: u32,
    last_fingerprint: Option<u64>,
    channel: Option<Channel<F>>,
    shares: OpenShares<F::Job>,
    /// The types of the messages that have been logged as unknown.
    unknown: HashSet<u8>,
    actions: Actions<F::Job>,
}

/// Cut to what the protocol allows. `source` has refused a user name or agent that would be.
fn text(text: &str) -> Str0255<'_> {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].try_into().expect("it has been cut to fit")
}

impl<F: HeaderFormat + Clone> Session<F> {
    pub fn start(format: F, server: &Server, memory: &SharedMemory, now: Instant) -> Self {
        memory.borrow_mut().note_connection(now);
        let options = &server.options;
        let mut session = Self {
            format,
            server: server.clone(),
            memory: memory.clone(),
            began: now,
            awaited: Awaited::Setup,
            due: now + options.timeout,
            may_roll_version: options.version_rolling,
            last_request_id: 0,
            last_fingerprint: None,
            channel: None,
            shares: OpenShares::new(options, memory),
            unknown: HashSet::new(),
            actions: Actions::new(),
        };
        let agent = &options.user_agent;
        let (vendor, firmware) = agent.split_once('/').unwrap_or((agent, ""));
        session.send(Message::SetupConnection(SetupConnection {
            protocol: Protocol::MiningProtocol,
            min_version: VERSION,
            max_version: VERSION,
            flags: if options.standard_channel { REQUIRES_STANDARD_JOBS } else { 0 },
            endpoint_host: text(&server.url.bare_host()),
            endpoint_port: server.url.port,
            vendor: text(vendor),
            hardware_version: text(""),
            firmware: text(firmware),
            device_id: text(""),
        }));
        session
    }

    fn send(&mut self, message: Message) {
        self.actions.push_back(Action::Send(message.encode()));
    }

    fn warn(&mut self, text: String) {
        self.actions.push_back(Action::Announce(Event::Warning { text }));
    }

    fn wait_for(&mut self, awaited: Awaited, now: Instant) {
        let options = &self.server.options;
        self.awaited = awaited;
        self.due = match awaited {
            Awaited::NextJob => now + options.work_timeout,
            _ => now + options.timeout,
        };
    }

    fn on_setup(&mut self, answer: SetupConnectionSuccess, now: Instant) -> Result<()> {
        let version = answer.used_version;
        ensure!(version == VERSION, "the pool speaks version {version} of the protocol, not 2");
        ensure!(
            answer.flags & REQUIRES_EXTENDED_CHANNELS == 0 || !self.server.options.standard_channel,
            "the pool has no standard channels; leave out --standard-channel"
        );
        self.may_roll_version &= answer.flags & REQUIRES_FIXED_VERSION == 0;
        self.open_channel(now);
        Ok(())
    }

    fn open_channel(&mut self, now: Instant) {
        self.last_request_id += 1;
        let request_id = self.last_request_id;
        let user = self.server.login.user.clone().unwrap_or_default();
        let user_identity = text(&user);
        let nominal_hash_rate = self.memory.borrow().stated_rate.unwrap_or(GUESSED_RATE) as f32;
        let max_target = (&ANY_TARGET).into();
        self.send(match self.server.options.standard_channel {
            true => Message::OpenStandardMiningChannel(OpenStandardMiningChannel {
                request_id,
                user_identity,
                nominal_hash_rate,
                max_target,
            }),
            false => Message::OpenExtendedMiningChannel(OpenExtendedMiningChannel {
                request_id,
                user_identity,
                nominal_hash_rate,
                max_target,
                min_extranonce_size: WANTED_EXTRANONCE_BYTES,
            }),
        });
        self.wait_for(Awaited::Channel, now);
    }

    fn on_grant(&mut self, grant: Grant, is_standard: bool, now: Instant) -> Result<()> {
        ensure!(
            is_standard == self.server.options.standard_channel,
            "the pool opened another kind of channel than it was asked for"
        );
        let size = grant.extranonce_size;
        ensure!(
            size <= MAX_EXTRANONCE_BYTES,
            "the pool's extranonce size is {size}, and must be from 0 to {MAX_EXTRANONCE_BYTES}"
        );
        self.channel = Some(Channel::new(grant, self.format.clone(), self.may_roll_version));
        self.wait_for(Awaited::FirstJob, now);
        Ok(())
    }

    fn on_reconnect(&mut self, message: Reconnect) {
        let name = message.new_host.as_utf8_or_hex();
        let port = Some(message.new_port).filter(|&port| port != 0);
        // V2 writes an IPv6 address without its brackets.
        let host = name.parse().map(url::Host::Ipv6).or_else(|_| url::Host::parse(&name)).ok();
        if host.is_none() && !name.is_empty() {
            return self.warn("refused a redirect to a host that is not valid".into());
        }
        self.actions.push_back(Action::Redirect(Redirect { host, port, ..Redirect::default() }));
    }

    /// Deals with a message about the connection, and hands on any other.
    fn on_message(&mut self, message: Message, now: Instant) -> Result<()> {
        let is_requested = |id| self.awaited == Awaited::Channel && id == self.last_request_id;
        match message {
            Message::SetupConnectionSuccess(answer) if self.awaited == Awaited::Setup => {
                self.on_setup(answer, now)
            }
            Message::SetupConnectionError(error) => {
                bail!("the pool refused the connection: {}", error.error_code.as_utf8_or_hex())
            }
            Message::OpenStandardMiningChannelSuccess(answer)
                if is_requested(answer.request_id) =>
            {
                let grant = Grant {
                    id: answer.channel_id,
                    group: answer.group_channel_id,
                    target: U256::from_le_bytes(answer.target.to_array()),
                    extranonce_prefix: answer.extranonce_prefix.to_owned_bytes(),
                    extranonce_size: 0,
                };
                self.on_grant(grant, true, now)
            }
            Message::OpenExtendedMiningChannelSuccess(answer)
                if is_requested(answer.request_id) =>
            {
                let grant = Grant {
                    id: answer.channel_id,
                    group: answer.group_channel_id,
                    target: U256::from_le_bytes(answer.target.to_array()),
                    extranonce_prefix: answer.extranonce_prefix.to_owned_bytes(),
                    extranonce_size: answer.extranonce_size.into(),
                };
                self.on_grant(grant, false, now)
            }
            Message::OpenMiningChannelError(error) => {
                bail!("the pool refused the channel: {}", error.error_code.as_utf8_or_hex())
            }
            Message::Reconnect(message) => {
                self.on_reconnect(message);
                Ok(())
            }
            message => self.on_channel_message(message, now),
        }
    }

    /// Messages for other channels are ignored: one of ours may just have been closed.
    fn on_channel_message(&mut self, message: Message, now: Instant) -> Result<()> {
        let Some(channel) = &mut self.channel else { return Ok(()) };
        match message {
            Message::NewMiningJob(job) if channel.is_addressed_by(job.channel_id) => {
                ensure!(
                    self.server.options.standard_channel,
                    "the pool sent a standard job on an extended channel"
                );
                if channel.add_job(Offer::standard(job))? {
                    self.post(false, now);
                }
            }
            Message::NewExtendedMiningJob(job) if channel.is_addressed_by(job.channel_id) => {
                let offer = Offer::extended(job, &channel.grant);
                if channel.add_job(offer)? {
                    self.post(false, now);
                }
            }
            Message::SetNewPrevHash(parent) if channel.is_addressed_by(parent.channel_id) => {
                channel.set_parent(parent)?;
                self.post(true, now);
            }
            Message::SetTarget(change) if channel.is_addressed_by(change.channel_id) => {
                channel.grant.target = U256::from_le_bytes(change.maximum_target.to_array());
            }
            Message::SetExtranoncePrefix(change) if change.channel_id == channel.grant.id => {
                channel.grant.extranonce_prefix = change.extranonce_prefix.to_owned_bytes();
            }
            Message::SetGroupChannel(group)
                if group.channel_ids.as_slice().contains(&channel.grant.id) =>
            {
                channel.grant.group = group.group_channel_id;
            }
            Message::SubmitSharesSuccess(batch) if batch.channel_id == channel.grant.id => {
                let count = batch.new_submits_accepted_count;
                self.shares.accept(batch.last_sequence_number, count, now, &mut self.actions);
            }
            Message::SubmitSharesError(error) if error.channel_id == channel.grant.id => {
                let code = error.error_code.as_utf8_or_hex();
                self.shares.refuse(error.sequence_number, code, now, &mut self.actions);
            }
            Message::UpdateChannelError(error) if error.channel_id == channel.grant.id => {
                let code = error.error_code.as_utf8_or_hex();
                self.warn(format!("the pool did not take the rig's new rate: {code}"));
            }
            Message::CloseChannel(close) if channel.is_addressed_by(close.channel_id) => {
                bail!("the pool closed the channel: {}", close.reason_code.as_utf8_or_hex())
            }
            _ => {}
        }
        Ok(())
    }

    /// Has the devices start on the newest job. After a new parent there may be none.
    fn post(&mut self, clean: bool, now: Instant) {
        let Some(live) = self.channel.as_ref().and_then(Channel::newest_job) else {
            if self.awaited == Awaited::NextJob {
                self.warn("the pool named a job that it never sent; waiting for another".into());
                self.actions.push_back(Action::Withdraw);
                self.wait_for(Awaited::FirstJob, now);
            }
            return;
        };
        let difficulty = live.work / self.format.quirks().work_per_difficulty;
        let event = Event::Job { id: live.id.to_string(), difficulty, clean };
        self.actions.extend([Action::Post(live.job.clone()), Action::Announce(event)]);
        // A pool whose node has died may repeat its last job for ever.
        let is_new = self.last_fingerprint.replace(live.fingerprint) != Some(live.fingerprint);
        if is_new || self.awaited != Awaited::NextJob {
            self.wait_for(Awaited::NextJob, now);
        }
    }
}

impl<F: HeaderFormat + Clone> Dialect for Session<F> {
    type Job = F::Job;
    type Transport = Frames;

    fn receive(&mut self, mut frame: Frame, now: Instant) -> Result<()> {
        let message_type = frame.message_type;
        match Message::decode(&mut frame)? {
            Some(message) => self.on_message(message, now)?,
            None if self.unknown.insert(message_type) => self.warn(format!(
                "the pool sent a message of type {message_type:#04x}, which orecart does not know and ignores"
            )),
            None => {}
        }
        Ok(())
    }

    fn submit_from(&self) -> Option<Instant> {
        Some(self.shares.full_until().unwrap_or(self.began))
    }

    fn submit(&mut self, winner: Verified<F::Job>, now: Instant) {
        let channel = self.channel.as_ref();
        let ids =
            channel.and_then(|channel| Some((channel.grant.id, channel.id_of(winner.job())?)));
        let Some((channel_id, job_id)) = ids else {
            return self.shares.drop_late(winner, now, &mut self.actions);
        };
        let Solution { version, time: ntime, nonce, extranonce } = self.format.solution(&winner);
        let sequence_number = self.shares.add(winner, now);
        self.send(match self.server.options.standard_channel {
            true => Message::SubmitSharesStandard(SubmitSharesStandard {
                channel_id,
                sequence_number,
                job_id,
                nonce,
                ntime,
                version,
            }),
            false => Message::SubmitSharesExtended(SubmitSharesExtended {
                channel_id,
                sequence_number,
                job_id,
                nonce,
                ntime,
                version,
                extranonce: extranonce.as_slice().try_into().expect("the grant's size was checked"),
            }),
        });
    }

    fn deadline(&self) -> Instant {
        self.shares.deadline().map_or(self.due, |time| time.min(self.due))
    }

    fn wake(&mut self, now: Instant, _rate: f64) -> Result<()> {
        self.shares.wake(now, &mut self.actions)?;
        match self.awaited {
            _ if now < self.due => Ok(()),
            Awaited::Setup => bail!("the pool did not answer SetupConnection in time"),
            Awaited::Channel => bail!("the pool did not open a channel in time"),
            Awaited::FirstJob => bail!("the pool sent no work in time"),
            Awaited::NextJob => {
                self.memory.borrow_mut().note_stall(now);
                bail!(Stalled::new(&self.server.options))
            }
        }
    }

    fn ended(&mut self, error: anyhow::Error, _now: Instant) -> Result<()> {
        Err(error)
    }

    fn work_per_share(&self) -> f64 {
        self.channel.as_ref().and_then(Channel::newest_job).map_or(0.0, |live| live.work)
    }

    fn note_rate(&mut self, rate: f64, now: Instant) {
        let Some(channel_id) = self.channel.as_ref().map(|channel| channel.grant.id) else {
            return;
        };
        let known = self.memory.borrow().stated_rate;
        let stated = known.unwrap_or(GUESSED_RATE);
        let is_news = rate.max(stated) > NOTABLE_CHANGE * rate.min(stated);
        self.memory.borrow_mut().stated_rate = Some(if is_news { rate } else { stated });
        if !is_news {
            return;
        }
        if known.is_some() {
            let nominal_hash_rate = rate as f32;
            let maximum_target = (&ANY_TARGET).into();
            let update = UpdateChannel { channel_id, nominal_hash_rate, maximum_target };
            return self.send(Message::UpdateChannel(update));
        }
        // A new target waits for the next job, which a quiet chain is slow to bring. A new channel
        // comes with one.
        let reason_code = text("new-hash-rate");
        self.send(Message::CloseChannel(CloseChannel { channel_id, reason_code }));
        self.channel = None;
        let lost = |block| Action::Settle(block, Verdict::Stale("its channel was closed".into()));
        self.actions.extend(self.shares.close().into_iter().map(lost));
        let text = "opening the channel again, for a target that suits the rig's rate".into();
        self.actions.extend([Action::Announce(Event::Note { text }), Action::Withdraw]);
        self.open_channel(now);
    }

    fn poll(&mut self) -> Option<Action<F::Job>> {
        self.actions.pop_front()
    }

    fn close(mut self) -> Vec<Verified<F::Job>> {
        self.shares.close()
    }
}
