//! One server's part in failover: connecting when it is needed, and waiting after a failure.

use std::pin::pin;
use std::time::Duration;

use anyhow::anyhow;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};

use super::judge::{Judge, Remedy};
use super::standings::{Health, Standing, Standings};
use super::{Backoff, Source, Stalled};
use crate::engine::{Event, Job, Outcome, Reporter, ServerState, SourceHandle, Verdict};
use crate::util::Misconfigured;

/// Lets a server's last shares be answered before it is dropped.
const HANDOVER: Duration = Duration::from_secs(2);
/// A session that gives work and lasts so long shows that the server is sound, as an acceptance does.
const STEADY: Duration = Duration::from_secs(30);
/// How long a server that a reload has taken away is kept for a winner that has no verdict.
const MAX_RETIREMENT: Duration = Duration::from_secs(60);

pub struct Connection<J: Job> {
    slot: usize,
    name: String,
    source: Box<dyn Source<J>>,
    handle: SourceHandle<J>,
    standings: watch::Sender<Standings>,
    backoff: Backoff,
    record: Record,
}

/// The server's outcomes, on their way from its source to the judge and the monitors.
struct Record {
    outcomes: mpsc::UnboundedReceiver<Outcome>,
    judge: Judge,
    /// Since the last failure.
    has_new_acceptance: bool,
    advice: String,
    name: String,
    reporter: Reporter,
}

/// Why a session ended.
struct Failure {
    error: anyhow::Error,
    /// How long to pass the server over, for as long as a backup can take its place.
    rest: Duration,
}

impl Record {
    async fn next(&mut self) -> Outcome {
        self.outcomes.recv().await.expect("the connection's handle holds a sender")
    }

    fn hear(&mut self, outcome: Outcome) {
        let had_fault = self.judge.fault().is_some();
        self.has_new_acceptance |= matches!(
            outcome,
            Outcome::Share(Verdict::Accepted) | Outcome::Block(Verdict::Accepted)
        );
        self.judge.hear(outcome, Instant::now());
        let fault = self.judge.fault();
        if self.judge.take_hint() {
            self.reporter.warn(format!("every share has been rejected; {}", self.advice));
        }
        if had_fault && fault.is_none() {
            self.reporter.note(format!("{} accepts our work again", self.name));
        }
        self.reporter.set_server_fault(fault);
    }

    /// Set if the outcomes so far call for an end to the session.
    fn take_failure(&mut self) -> Option<Failure> {
        let rest = match self.judge.take_remedy()? {
            Remedy::Reconnect => Duration::ZERO,
            Remedy::Leave(rest) => rest,
        };
        let fault = self.judge.fault()?;
        // The advice is about settings, which an earlier acceptance has shown to be right.
        let error = if self.judge.has_accepted() {
            anyhow!(fault)
        } else {
            anyhow!("{fault}; {}", self.advice)
        };
        Some(Failure { error, rest })
    }
}

impl<J: Job> Connection<J> {
    pub fn new(
        standing: &Standing,
        source: Box<dyn Source<J>>,
        mut handle: SourceHandle<J>,
        standings: &watch::Sender<Standings>,
    ) -> Self {
        let record = Record {
            outcomes: handle.outcomes(),
            judge: Judge::default(),
            has_new_acceptance: false,
            advice: source.advice(),
            name: standing.server.to_string(),
            reporter: handle.reporter().clone(),
        };
        // A reload may have mended what an earlier connection to this server was refused for.
        record.reporter.set_server_fault(None);
        Self {
            slot: standing.slot,
            name: standing.server.to_string(),
            source,
            handle,
            standings: standings.clone(),
            backoff: Backoff::new(standing.server.options.retry_delay),
            record,
        }
    }

    /// Ends when a reload has taken the server away.
    pub async fn run(mut self) {
        let slot = self.slot;
        let standings = self.standings.clone();
        let is_listed = || standings.borrow().rank(slot).is_some();
        loop {
            let wanted = until(&standings, |all| all.needs(slot) || all.rank(slot).is_none());
            self.offline_until(wanted).await;
            if !is_listed() {
                return self.retire().await;
            }
            let failure = self.attempt().await;
            self.handle.withdraw();
            match failure {
                _ if !is_listed() => {}
                Some(failure) => self.wait_after(failure).await,
                None => self.handle.reporter().note(format!("{} is on standby", self.name)),
            }
            if is_listed() && !standings.borrow().needs(slot) {
                standings.send_modify(|all| all.set_health(slot, Health::Up));
                self.handle.reporter().set_server_state(ServerState::Standby, None);
            }
        }
    }

    /// The devices have left it. A block that it still owes a verdict on is worth reconnecting for.
    async fn retire(mut self) {
        self.offline_until(sleep(HANDOVER)).await;
        let unsettled = self.handle.unsettled();
        let deliver = async {
            loop {
                let _ = self.source.session(&mut self.handle).await;
                let delay = self.backoff.next();
                self.offline_until(sleep(delay)).await;
            }
        };
        tokio::select! {
            biased;
            _ = timeout(MAX_RETIREMENT, unsettled.none_left()) => {}
            () = deliver => {}
        }
    }

    async fn wait_after(&mut self, Failure { error, rest }: Failure) {
        let slot = self.slot;
        let standings = self.standings.clone();
        let reason = format!("{error:#}");
        let health = match error.is::<Misconfigured>() {
            true => Health::Misconfigured(reason.clone()),
            false => Health::Down,
        };
        standings.send_modify(|all| all.set_health(slot, health));

        if std::mem::take(&mut self.record.has_new_acceptance) {
            self.backoff.reset();
        }
        let delay = self.backoff.next();
        let has_backup = standings.borrow().has_backup_for(slot);
        let longest = if has_backup { rest.max(delay) } else { delay };
        if standings.borrow().refusal().is_some() {
            // The miner reports it, since this may end the run.
            self.handle.reporter().set_server_state(ServerState::Down, Some(reason));
        } else {
            let server = self.name.clone();
            let retry_seconds = longest.as_secs_f64();
            self.handle.reporter().announce(Event::Disconnected { server, reason, retry_seconds });
        }

        let promotions = standings.borrow().promotions(slot);
        let rest = async {
            sleep(delay).await;
            let _ =
                timeout(longest - delay, until(&standings, |all| !all.has_backup_for(slot))).await;
        };
        self.offline_until(async {
            tokio::select! {
                () = rest => {}
                () = until(&standings, |all| all.promotions(slot) != promotions) => {}
            }
        })
        .await;
    }

    /// One session. None if it was ended because a better server is up.
    async fn attempt(&mut self) -> Option<Failure> {
        let Self { slot, name, source, handle, standings, backoff, record } = self;
        let slot = *slot;
        let mut posts = handle.posts();
        let unsettled = handle.unsettled();
        let mut first_post = None;
        let mut superseded = pin!(async {
            loop {
                until(standings, |all| !all.needs(slot)).await;
                sleep(HANDOVER).await;
                if standings.borrow().rank(slot).is_none() {
                    let _ = timeout(MAX_RETIREMENT, unsettled.none_left()).await;
                }
                if !standings.borrow().needs(slot) {
                    break;
                }
            }
        });
        let mut session = source.session(handle);
        let Err(error) = loop {
            tokio::select! {
                biased;
                Ok(()) = posts.changed() => {
                    standings.send_modify(|all| {
                        all.set_health(slot, Health::Up);
                        all.has_had_work = true;
                    });
                    if first_post.is_none() && standings.borrow().servers.len() > 1 {
                        record.reporter.note(format!("mining for {name}"));
                    }
                    first_post.get_or_insert_with(Instant::now);
                }
                outcome = record.next() => {
                    record.hear(outcome);
                    if let Some(failure) = record.take_failure() {
                        return Some(failure);
                    }
                }
                ended = &mut session => break ended,
                () = &mut superseded => return None,
            }
        };
        // Pools hang up on a share right after refusing it, or in place of a verdict.
        while let Ok(outcome) = record.outcomes.try_recv() {
            record.hear(outcome);
        }
        // Work is no sign of recovery from a server that takes none of it back.
        if first_post.is_some_and(|time| time.elapsed() >= STEADY) && record.judge.fault().is_none()
        {
            backoff.reset();
        }
        if first_post.is_some() && unsettled.any() {
            record.hear(Outcome::Silence(format!("{error:#}")));
        }
        let stall = error.downcast_ref::<Stalled>();
        if stall.is_some_and(|stall| stall.ignored_shares.is_some()) {
            record.hear(Outcome::Barred(format!("{error:#}")));
        }
        let rest = stall.map_or(Duration::ZERO, |stall| stall.rest);
        let judged = record.take_failure().filter(|failure| failure.rest > rest);
        Some(judged.unwrap_or(Failure { error, rest }))
    }

    async fn offline_until(&mut self, event: impl Future<Output = ()>) {
        let mut event = pin!(event);
        let mut offline = self.source.offline(&mut self.handle);
        loop {
            tokio::select! {
                biased;
                never = &mut offline => match never {},
                outcome = self.record.next() => match outcome {
                    // A server that is known to be down is not blamed again for each silence.
                    Outcome::Silence(_) => {}
                    outcome => self.record.hear(outcome),
                },
                () = &mut event => return,
            }
        }
    }
}

async fn until(standings: &watch::Sender<Standings>, holds: impl FnMut(&Standings) -> bool) {
    // Waiting fails only without a sender, and this is one.
    let _ = standings.subscribe().wait_for(holds).await;
}
