//! Farming for one server: asking for the round, and sending each account's best as it improves.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use reqwest::header::HeaderMap;
use tokio::time::{Instant, sleep_until};

use super::Capacity;
use super::api::{Api, Passphrases};
use super::round::{Claim, MiningInfo, PerAccount, Round};
use crate::engine::{Event, Feed, Goal, Verdict, Verified};
use crate::net::{self, Protocol, Server, Source, Stalled};

const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// Giving up on a server starts the scan again, so a hiccup is let pass.
const MOST_FAILURES_IN_A_ROW: u32 = 3;
/// In work timeouts. A round takes four minutes on average, which is most of one.
const LONGEST_ROUND: u32 = 6;

#[derive(Clone)]
pub struct Settings {
    pub limits: PerAccount<u64>,
    pub passphrases: Passphrases,
    /// The hosts beyond loopback that may have a passphrase.
    pub trusted_hosts: Vec<String>,
    pub headers: HeaderMap,
    pub capacity: Capacity,
}

pub fn source(
    server: Server,
    settings: &Settings,
    options: &net::Options,
) -> Result<Box<dyn Source<Round>>> {
    ensure!(
        server.protocol == Protocol::Http,
        "Signum's nodes and pools speak HTTP; write http://{}",
        server.address()
    );
    let is_trusted = settings.trusted_hosts.contains(&server.host.to_string());
    ensure!(
        !is_trusted || server.tls || server.is_loopback(),
        "{server} needs https:// to be trusted with a passphrase"
    );
    // Through a proxy, loopback is somebody else's.
    let is_ours = (is_trusted && server.tls) || (server.is_loopback() && options.proxy.is_none());
    let mut settings = settings.clone();
    let is_withheld = !is_ours && settings.passphrases.values().next().is_some();
    if is_withheld {
        settings.passphrases = Passphrases::from_iter([]);
    }
    let (round, waiting, accepted, last_tried) = Default::default();
    Ok(Box::new(Farmer {
        server,
        settings,
        options: options.clone(),
        is_withheld,
        round,
        begun_at: Instant::now().into(),
        waiting,
        waiting_since: Instant::now().into(),
        accepted,
        last_tried,
    }))
}

struct Farmer {
    server: Server,
    settings: Settings,
    options: net::Options,
    /// Until that has been said.
    is_withheld: bool,
    /// It outlasts a session, and so do its deadlines, so that none is lost or counted twice.
    round: RefCell<Option<Arc<Round>>>,
    begun_at: Cell<Instant>,
    waiting: RefCell<BTreeMap<u64, Verified<Round>>>,
    waiting_since: Cell<Instant>,
    accepted: RefCell<BTreeMap<u64, Claim>>,
    /// By account. An account that gets no verdict must not hold up the others.
    last_tried: RefCell<HashMap<u64, Instant>>,
}

impl Farmer {
    async fn farm(&mut self, feed: &mut Feed<Round>) -> Result<Infallible> {
        let Settings { headers, passphrases, capacity, .. } = self.settings.clone();
        let api =
            Api::new(&self.server, headers, passphrases, capacity, &self.options, feed.reporter())?;
        if std::mem::take(&mut self.is_withheld) {
            feed.reporter().warn(format!(
                "{} gets no passphrase: it is not on loopback, nor named by --trust-node",
                self.server
            ));
        }
        let info = api.mining_info().await.context("getMiningInfo")?;
        feed.reporter().announce(Event::Connected { server: self.server.to_string() });
        self.begin(info, feed);
        self.remind(&api).await;

        let interval = self.options.poll_interval.unwrap_or(POLL_INTERVAL);
        let (mut next_poll, mut failed_polls, mut failed_submits) =
            (Instant::now() + interval, 0, 0);
        let mut may_submit = true;
        loop {
            if may_submit && !self.waiting.borrow().is_empty() && Instant::now() < next_poll {
                let outcome = self.submit_one(&api, feed).await.context("submitNonce");
                may_submit = outcome.is_ok();
                tolerate(outcome, &mut failed_submits, feed)?;
                continue;
            }
            tokio::select! {
                winner = feed.next_winner() => self.keep(winner, feed),
                () = sleep_until(next_poll) => {
                    let outcome = self.poll(&api, feed).await;
                    if outcome.is_ok() && failed_polls > 0 {
                        self.remind(&api).await;
                    }
                    tolerate(outcome, &mut failed_polls, feed)?;
                    let longest = self.options.work_timeout * LONGEST_ROUND;
                    ensure!(self.begun_at.get().elapsed() < longest, Stalled::new(&self.options));
                    (next_poll, may_submit) = (Instant::now() + interval, true);
                }
            }
        }
    }

    async fn poll(&self, api: &Api, feed: &Feed<Round>) -> Result<()> {
        let info = api.mining_info().await.context("getMiningInfo")?;
        if !self.is_current(&info) {
            self.begin(info, feed);
        }
        Ok(())
    }

    /// A node that has restarted has forgotten the round's deadlines. They have had their verdicts.
    async fn remind(&self, api: &Api) {
        let Some(round) = self.round.borrow().clone() else { return };
        let accepted = self.accepted.borrow().clone();
        for claim in accepted.values() {
            if api.submit(claim, round.info.height, round.deadline(claim.hit)).await.is_err() {
                break;
            }
        }
    }

    /// After a fork the height can repeat, so the signature tells.
    fn is_current(&self, info: &MiningInfo) -> bool {
        let key = |info: &MiningInfo| (info.signature, info.height, info.base_target);
        self.round.borrow().as_ref().is_some_and(|round| key(&round.info) == key(info))
    }

    fn begin(&self, info: MiningInfo, feed: &Feed<Round>) {
        if !self.is_current(&info) {
            self.round.replace(Some(Arc::new(Round::new(info, self.settings.limits.clone()))));
            self.waiting.take().values().for_each(|winner| too_late(winner, feed));
            self.accepted.borrow_mut().clear();
        }
        self.begun_at.set(Instant::now());
        if let Some(round) = &*self.round.borrow() {
            feed.post(round.clone(), Goal::Every);
            feed.reporter().announce(round.event());
        }
    }

    /// Only an account's best is worth sending.
    fn keep(&self, winner: Verified<Round>, feed: &Feed<Round>) {
        if !self.is_current(&winner.job().info) {
            return too_late(&winner, feed);
        }
        let (mut waiting, account) = (self.waiting.borrow_mut(), winner.proof().account());
        if waiting.is_empty() {
            self.waiting_since.set(Instant::now());
        }
        let accepted = self.accepted.borrow();
        let best = waiting.get(&account).map(Verified::proof).or(accepted.get(&account));
        let is_better = best.is_none_or(|best| winner.proof().hit < best.hit);
        let worse = if is_better { waiting.insert(account, winner) } else { Some(winner) };
        worse.iter().for_each(|worse| feed.discard(worse));
    }

    /// Those that wait have places in `--shares`, which a backup may need. The round forgets its best
    /// hits, so that the next session's scan finds them again.
    fn let_go(&self, feed: &Feed<Round>) {
        self.waiting.take().values().for_each(|winner| feed.discard(winner));
        if let Some(round) = &mut *self.round.borrow_mut() {
            *round = Arc::new(Round::new(round.info, self.settings.limits.clone()));
        }
    }

    /// It stays among those waiting until it has a verdict, since this may be cancelled.
    async fn submit_one(&self, api: &Api, feed: &Feed<Round>) -> Result<()> {
        let turn = |winner: &&Verified<Round>| {
            (self.last_tried.borrow().get(&winner.proof().account()).copied(), winner.proof().hit)
        };
        let next = self
            .waiting
            .borrow()
            .values()
            .min_by_key(turn)
            .map(|winner| (winner.job().clone(), winner.proof().clone()));
        let Some((round, claim)) = next else { return Ok(()) };
        let account = claim.account();
        self.last_tried.borrow_mut().insert(account, Instant::now());
        let mut verdict = api.submit(&claim, round.info.height, round.deadline(claim.hit)).await?;
        self.last_tried.borrow_mut().remove(&account);
        if verdict == Verdict::Accepted {
            self.accepted.borrow_mut().insert(account, claim);
        }
        // A pool judges a late nonce against the new round, and then blames the deadline.
        let mut news = None;
        if let Verdict::Rejected(reason) = &verdict {
            news = api.mining_info().await.ok().filter(|info| !self.is_current(info));
            verdict = if news.is_some() { Verdict::Stale(reason.clone()) } else { verdict };
        }
        self.waiting
            .borrow_mut()
            .remove(&account)
            .iter()
            .for_each(|winner| feed.settle(winner, verdict.clone()));
        news.into_iter().for_each(|info| self.begin(info, feed));
        Ok(())
    }
}

fn too_late(winner: &Verified<Round>, feed: &Feed<Round>) {
    feed.settle(winner, Verdict::Stale("its round ended before it could be sent".into()));
}

fn tolerate(outcome: Result<()>, failures: &mut u32, feed: &Feed<Round>) -> Result<()> {
    *failures = if outcome.is_ok() { 0 } else { *failures + 1 };
    match outcome {
        Err(error) if *failures < MOST_FAILURES_IN_A_ROW => {
            feed.reporter().warn(format!("{error:#}; trying again"))
        }
        other => return other,
    }
    Ok(())
}

impl Source<Round> for Farmer {
    fn name(&self) -> String {
        self.server.to_string()
    }

    fn session<'a>(
        &'a mut self,
        feed: &'a mut Feed<Round>,
    ) -> LocalBoxFuture<'a, Result<Infallible>> {
        self.farm(feed).boxed_local()
    }

    fn offline<'a>(&'a mut self, feed: &'a mut Feed<Round>) -> LocalBoxFuture<'a, Infallible> {
        async {
            loop {
                let has_waiting = !self.waiting.borrow().is_empty();
                let overdue = sleep_until(self.waiting_since.get() + self.options.timeout);
                tokio::select! {
                    winner = feed.next_winner() => self.keep(winner, feed),
                    () = overdue, if has_waiting => self.let_go(feed),
                }
            }
        }
        .boxed_local()
    }
}
