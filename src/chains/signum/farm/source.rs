//! Farming for one server: asking for the round, and sending each account's best as it improves.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::time::{Instant, sleep_until};

use super::api::{Api, Passphrases, RECIPIENT_REMEDY};
use super::ledger::Ledger;
use super::round::{Claim, MiningInfo, PerAccount, Round};
use crate::engine::{Event, Goal, Outcome, Reporter, SourceHandle, Verdict, Verified};
use crate::net::{Protocol, Server, Source, Stalled, http};

const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// The failures in a row that end a session. Reconnecting restarts the scan, so a few are allowed.
const MAX_FAILURES_IN_A_ROW: u32 = 3;
/// The work timeouts that a round may last. An average round, four minutes, is most of one.
const MAX_ROUND_TIMEOUTS: u32 = 6;

pub struct SourceSettings {
    pub limits: PerAccount<u64>,
    pub passphrases: Option<Passphrases>,
    /// The hosts beyond loopback that may have a passphrase.
    pub trusted_hosts: Vec<String>,
}

pub fn source(
    server: Server,
    settings: SourceSettings,
    ledger: &Arc<Ledger>,
) -> Result<Box<dyn Source<Round>>> {
    let url = &server.url;
    ensure!(
        url.protocol == Protocol::Http,
        "Signum's nodes and pools speak HTTP; write http://{}",
        url.address()
    );
    let is_trusted = settings.trusted_hosts.contains(&url.host.to_string());
    ensure!(
        !is_trusted || url.tls || url.is_loopback(),
        "{server} needs https:// to be trusted with a passphrase"
    );
    Ok(Box::new(Farmer {
        is_owners: (is_trusted && url.tls) || server.is_local(),
        server,
        settings,
        ledger: ledger.clone(),
        has_warned_of_passphrase: false,
        round: RefCell::default(),
        begun_at: Instant::now().into(),
        waiting: RefCell::default(),
        waiting_since: Instant::now().into(),
        accepted: RefCell::default(),
        last_tried: RefCell::default(),
        barred: RefCell::default(),
    }))
}

struct Farmer {
    server: Server,
    settings: SourceSettings,
    ledger: Arc<Ledger>,
    /// Whether the server's host may have a passphrase: it is local, or trusted and behind TLS.
    is_owners: bool,
    has_warned_of_passphrase: bool,
    /// The current round. It and its deadlines outlast a session, so none is lost or counted twice.
    round: RefCell<Option<Arc<Round>>>,
    begun_at: Cell<Instant>,
    waiting: RefCell<BTreeMap<u64, Verified<Round>>>,
    waiting_since: Cell<Instant>,
    accepted: RefCell<BTreeMap<u64, Claim>>,
    /// Each account's last unanswered submission, so that one account cannot hold up the others.
    last_tried: RefCell<HashMap<u64, Instant>>,
    /// The accounts whose last deadline was refused because their rewards go elsewhere.
    barred: RefCell<BTreeSet<u64>>,
}

impl Farmer {
    async fn farm(&mut self, handle: &mut SourceHandle<Round>) -> Result<Infallible> {
        let http = http::client(&self.server)?;
        let mut api = Api::new(http, &self.server, &self.ledger, handle.reporter())?;
        let info = api.mining_info().await.context("getMiningInfo")?;
        self.offer_passphrases(&mut api, &info, handle.reporter()).await?;
        handle.reporter().announce(Event::Connected { server: self.server.to_string() });
        self.begin(info, handle);
        self.resend_accepted(&api).await;

        let interval = self.server.options.poll_interval.unwrap_or(POLL_INTERVAL);
        let mut next_poll = Instant::now() + interval;
        let mut failed_polls = 0;
        let mut failed_submits = 0;
        let mut may_submit = true;
        loop {
            if may_submit && !self.waiting.borrow().is_empty() && Instant::now() < next_poll {
                let outcome = self.submit_one(&api, handle).await.context("submitNonce");
                may_submit = outcome.is_ok();
                tolerate(outcome, &mut failed_submits, handle)?;
                continue;
            }
            tokio::select! {
                            winner = handle.next_winner() => self.keep(winner, handle),
                            () = sleep_until(next_poll) => {
                                let outcome = self.poll(&api, handle).await;
                                if outcome.is_ok() && failed_polls > 0 {
                                    self.resend_accepted(&api).await;
                                }
                                tolerate(outcome, &mut failed_polls, handle)?;
                                let longest = self.server.options.work_timeout * MAX_ROUND_TIMEOUTS;
                                ensure!(self.begun_at.get().elapsed() < longest, Stalled::new(&self.server.options));
            next_poll = Instant::now() + interval;
            may_submit = true;
                            }
                        }
        }
    }

    /// Enables the passphrases for a trusted node. Checked each session, as the server may have changed.
    async fn offer_passphrases(
        &mut self,
        api: &mut Api,
        info: &MiningInfo,
        reporter: &Reporter,
    ) -> Result<()> {
        let Some(passphrases) = &self.settings.passphrases else { return Ok(()) };
        let objection = if !self.is_owners {
            "it is not on loopback, nor named by --trust-node"
        } else if !api.is_node(info).await.context("getBlockchainStatus")? {
            "it does not answer as a node does, so it may be a pool or a proxy"
        } else {
            api.sign_with(passphrases.clone());
            return Ok(());
        };
        if !std::mem::replace(&mut self.has_warned_of_passphrase, true) {
            reporter.warn(format!("{} gets no passphrase: {objection}", self.server));
        }
        Ok(())
    }

    async fn poll(&self, api: &Api, handle: &SourceHandle<Round>) -> Result<()> {
        let info = api.mining_info().await.context("getMiningInfo")?;
        if !self.is_current(&info) || self.has_higher_limit(&info) {
            self.begin(info, handle);
        }
        Ok(())
    }

    /// Resends the round's accepted deadlines, which a restarted node has forgotten. Ignores verdicts.
    async fn resend_accepted(&self, api: &Api) {
        let Some(round) = self.round.borrow().clone() else { return };
        let accepted = self.accepted.borrow().clone();
        for claim in accepted.values() {
            if api.submit(claim, round.info.height, round.deadline(claim.hit)).await.is_err() {
                break;
            }
        }
    }

    fn is_current(&self, info: &MiningInfo) -> bool {
        self.round.borrow().as_ref().is_some_and(|round| round.info.is_same_round(info))
    }

    /// Whether the server now wants deadlines that the scan has passed over.
    fn has_higher_limit(&self, info: &MiningInfo) -> bool {
        let limit = |info: &MiningInfo| info.target_deadline.unwrap_or(u64::MAX);
        self.round.borrow().as_ref().is_some_and(|round| limit(&round.info) < limit(info))
    }

    fn begin(&self, info: MiningInfo, handle: &SourceHandle<Round>) {
        let is_new = !self.is_current(&info);
        if is_new || self.has_higher_limit(&info) {
            self.round.replace(Some(Arc::new(Round::new(info, self.settings.limits.clone()))));
        }
        if is_new {
            self.waiting.take().values().for_each(|winner| too_late(winner, handle));
            self.accepted.borrow_mut().clear();
        }
        self.begun_at.set(Instant::now());
        if let Some(round) = &*self.round.borrow() {
            self.ledger.begin_round(round, handle.reporter());
            handle.post(round.clone(), Goal::Every);
            handle.reporter().announce(round.event());
        }
    }

    /// Queues a winner for submission if it is its account's best, and discards the worse one.
    fn keep(&self, winner: Verified<Round>, handle: &SourceHandle<Round>) {
        if !self.is_current(&winner.job().info) {
            return too_late(&winner, handle);
        }
        let mut waiting = self.waiting.borrow_mut();
        let account = winner.proof().account();
        if waiting.is_empty() {
            self.waiting_since.set(Instant::now());
        }
        let accepted = self.accepted.borrow();
        let best = waiting.get(&account).map(Verified::proof).or(accepted.get(&account));
        let is_better = best.is_none_or(|best| winner.proof().hit < best.hit);
        let worse = if is_better { waiting.insert(account, winner) } else { Some(winner) };
        worse.iter().for_each(|worse| handle.discard(worse));
    }

    /// Discards the queued winners, to free their places in `--shares` for a backup server. The round
    /// forgets its best hits, so that the next session's scan finds them again.
    fn release_waiting(&self, handle: &SourceHandle<Round>) {
        self.waiting.take().values().for_each(|winner| handle.discard(winner));
        if let Some(round) = &mut *self.round.borrow_mut() {
            *round = Arc::new(Round::new(round.info, self.settings.limits.clone()));
        }
    }

    /// Submits one queued winner. It stays queued until it has a verdict, since this may be cancelled.
    async fn submit_one(&self, api: &Api, handle: &SourceHandle<Round>) -> Result<()> {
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
            self.ledger.accepted(&round, &claim, handle.reporter());
            self.accepted.borrow_mut().insert(account, claim);
        }
        // A pool judges a late nonce against the new round, and then blames the deadline.
        let mut new_round = None;
        if let Verdict::Rejected(reason) = &verdict {
            new_round = api.mining_info().await.ok().filter(|info| !self.is_current(info));
            verdict = if new_round.is_some() { Verdict::Stale(reason.clone()) } else { verdict };
        }
        self.waiting
            .borrow_mut()
            .remove(&account)
            .iter()
            .for_each(|winner| handle.settle(winner, verdict.clone()));
        self.note_recipient(account, verdict, handle);
        new_round.into_iter().for_each(|info| self.begin(info, handle));
        Ok(())
    }

    /// Deadlines are too few to wait for a run of refusals, once every account is known to be barred.
    fn note_recipient(&self, account: u64, verdict: Verdict, handle: &SourceHandle<Round>) {
        let mut barred = self.barred.borrow_mut();
        match verdict {
            Verdict::Rejected(reason) if reason.ends_with(RECIPIENT_REMEDY) => {
                barred.insert(account);
                if self.ledger.accounts().is_some_and(|accounts| accounts.is_subset(&barred)) {
                    handle.log().record(Outcome::Barred(reason));
                }
            }
            Verdict::Accepted => _ = barred.remove(&account),
            _ => {}
        }
    }
}

fn too_late(winner: &Verified<Round>, handle: &SourceHandle<Round>) {
    handle.settle(winner, Verdict::Stale("its round ended before it could be sent".into()));
}

fn tolerate(outcome: Result<()>, failures: &mut u32, handle: &SourceHandle<Round>) -> Result<()> {
    *failures = if outcome.is_ok() { 0 } else { *failures + 1 };
    match outcome {
        Err(error) if *failures < MAX_FAILURES_IN_A_ROW => {
            handle.reporter().warn(format!("{error:#}; trying again"))
        }
        other => return other,
    }
    Ok(())
}

impl Source<Round> for Farmer {
    fn session<'a>(
        &'a mut self,
        handle: &'a mut SourceHandle<Round>,
    ) -> LocalBoxFuture<'a, Result<Infallible>> {
        self.farm(handle).boxed_local()
    }

    fn offline<'a>(
        &'a mut self,
        handle: &'a mut SourceHandle<Round>,
    ) -> LocalBoxFuture<'a, Infallible> {
        async {
            loop {
                let has_waiting = !self.waiting.borrow().is_empty();
                let overdue = sleep_until(self.waiting_since.get() + self.server.options.timeout);
                tokio::select! {
                    winner = handle.next_winner() => self.keep(winner, handle),
                    () = overdue, if has_waiting => self.release_waiting(handle),
                }
            }
        }
        .boxed_local()
    }

    fn advice(&self) -> String {
        "check that its node has synced, and that it may forge for your accounts".into()
    }
}
