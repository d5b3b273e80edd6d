//! The miners of one process: it passes commands on to them, reloads their settings, and decides when
//! the run is over.

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::future::select_all;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{JoinSet, LocalSet};

use super::channels::{Channels, Order, Trouble};
use super::run::{Miner, Progress, check};
use crate::engine::{Event, Reporter};
use crate::keys::parse::nearest;
use crate::monitor::control::{Command, Reply, Request};
use crate::monitor::{Monitor, text};
use crate::settings::{Inputs, LooseSecret, ProcessSettings, Profile, Settings};
use crate::util::Misconfigured;

pub struct Process<'a> {
    inputs: &'a Inputs,
    monitor: &'a Monitor,
    settings: ProcessSettings,
    miners: Vec<MinerHandle>,
    tasks: JoinSet<Result<()>>,
    has_reloaded: bool,
    /// Where they went at the start.
    loose_secrets: Vec<LooseSecret>,
}

struct MinerHandle {
    profile: Profile,
    orders: mpsc::UnboundedSender<(Order, oneshot::Sender<Reply>)>,
    trouble: watch::Receiver<Option<Trouble>>,
    reporter: Reporter,
    /// For the miner that replaces it.
    is_paused: bool,
    progress: Progress,
}

impl MinerHandle {
    async fn order(&mut self, order: Order) -> Reply {
        if let Order::SetPaused(is_paused) = order {
            self.is_paused = is_paused;
        }
        let (reply, answer) = oneshot::channel();
        let _ = self.orders.send((order, reply));
        answer.await.unwrap_or(Err("it has finished".into()))
    }

    /// For a miner that will not be in the summary at the end.
    fn log_summary(&self) {
        self.reporter.announce(Event::Summary(self.reporter.snapshot().into()));
    }

    fn ask_to_stop(&self) {
        let _ = self.orders.send((Order::Stop, oneshot::channel().0));
    }

    async fn stop(&self) {
        self.ask_to_stop();
        self.orders.closed().await;
    }
}

impl<'a> Process<'a> {
    /// Mines until every profile has finished, or none can mine. False if a time limit ended one short
    /// of its shares or blocks.
    pub async fn run(
        inputs: &'a Inputs,
        settings: Settings,
        monitor: &'a Monitor,
        requests: mpsc::UnboundedReceiver<Request>,
    ) -> Result<bool> {
        let Settings { process, profiles, warnings, loose_secrets } = settings;
        let mut process = Self {
            inputs,
            monitor,
            settings: process,
            miners: Vec::new(),
            tasks: JoinSet::new(),
            has_reloaded: false,
            loose_secrets,
        };
        warnings.into_iter().for_each(|text| monitor.reporter().warn(text));
        if profiles.len() > 1 {
            monitor.name_miners();
        }
        let run = async {
            profiles.into_iter().for_each(|profile| process.start(profile, false));
            let outcome = process.attend(requests).await;
            process.miners.iter().for_each(MinerHandle::ask_to_stop);
            while process.tasks.join_next().await.is_some() {}
            outcome.map(|()| process.report_shortfalls())
        };
        LocalSet::new().run_until(run).await
    }

    /// True if there is none.
    fn report_shortfalls(&self) -> bool {
        let mut is_complete = true;
        for miner in &self.miners {
            if let Some(progress) = miner.progress.shortfall() {
                miner.reporter.warn(format!("the time limit ended the run at {progress}"));
                is_complete = false;
            }
        }
        is_complete
    }

    /// It takes the place of any miner of that name, and goes on towards the same limits.
    fn start(&mut self, profile: Profile, is_paused: bool) {
        let earlier = self.miners.extract_if(.., |miner| miner.profile.name == profile.name).next();
        let progress = earlier.map_or_else(Progress::new, |miner| {
            miner.log_summary();
            miner.progress
        });
        let reporter = self.monitor.add_miner(&profile.name, profile.algo.to_string());
        let (sender, orders) = mpsc::unbounded_channel();
        let (trouble, watcher) = watch::channel(None);
        let channels = Channels { orders, trouble, reporter: reporter.clone() };
        self.tasks
            .spawn_local(Miner::new(profile.clone(), channels, is_paused, progress.clone()).run());
        self.miners.push(MinerHandle {
            profile,
            orders: sender,
            trouble: watcher,
            reporter,
            is_paused,
            progress,
        });
    }

    async fn attend(&mut self, mut requests: mpsc::UnboundedReceiver<Request>) -> Result<()> {
        loop {
            tokio::select! {
                biased;
                ended = self.tasks.join_next() => match ended {
                    Some(outcome) => outcome.context("a miner crashed")??,
                    None => return Ok(()),
                },
                Some(Request { command, profile, reply }) = requests.recv() => {
                    if command == Command::Stop {
                        return Ok(());
                    }
                    let _ = reply.send(self.obey(command, profile.as_deref()).await);
                    continue;
                }
                () = any_trouble_changes(&mut self.miners) => {}
            }
            self.judge()?;
        }
    }

    /// Shows each miner's trouble as a fault. An error if all are in trouble, and the run should end.
    fn judge(&self) -> Result<()> {
        let troubles =
            Vec::from_iter(self.miners.iter().map(|miner| miner.trouble.borrow().clone()));
        let is_misconfigured = troubles.iter().flatten().all(|trouble| trouble.is_misconfigured);
        // Whoever has reloaded the settings can do so again.
        if troubles.iter().all(Option::is_some) && !(is_misconfigured && self.has_reloaded) {
            let reasons =
                self.miners.iter().zip(troubles.into_iter().flatten()).map(|(miner, trouble)| {
                    match self.miners.len() {
                        1 => trouble.reason,
                        _ => format!("{}: {}", miner.profile.name, trouble.reason),
                    }
                });
            let error = anyhow!(Vec::from_iter(reasons).join("\n"));
            return Err(if is_misconfigured { Misconfigured(error).into() } else { error });
        }
        for (miner, trouble) in self.miners.iter().zip(troubles) {
            let fault = trouble
                .map(|trouble| format!("it cannot mine, and keeps trying: {}", trouble.reason));
            miner.reporter.set_fault("trouble", fault);
        }
        Ok(())
    }

    async fn obey(&mut self, command: Command, profile: Option<&str>) -> Reply {
        let outcome = match command {
            Command::Pause => self.order_each(profile, || Order::SetPaused(true)).await,
            Command::Resume => self.order_each(profile, || Order::SetPaused(false)).await,
            Command::UseServer(_) if profile.is_none() && self.miners.len() > 1 => {
                Err(anyhow!("name the profile whose server is to change"))
            }
            Command::UseServer(choice) => {
                self.order_each(profile, || Order::UseServer(choice.clone())).await
            }
            Command::Reload => self.reload(profile).await.context("nothing was reloaded"),
            Command::Stop => Err(anyhow!("only the whole process can be stopped")),
        };
        let reply = outcome.map_err(|error| format!("{error:#}"));
        match &reply {
            Ok(done) => self.monitor.reporter().note(done),
            Err(reason) => self.monitor.reporter().warn(reason),
        }
        reply
    }

    /// It succeeds if any of the miners obeys.
    async fn order_each(
        &mut self,
        profile: Option<&str>,
        order: impl Fn() -> Order,
    ) -> Result<String> {
        let name = profile
            .map(|asked| find(asked, self.miners.iter().map(|miner| &miner.profile)))
            .transpose()?;
        let mut replies = Vec::new();
        let mut is_obeyed = false;
        for miner in self
            .miners
            .iter_mut()
            .filter(|miner| name.as_ref().is_none_or(|name| miner.profile.name == *name))
        {
            let reply = miner.order(order()).await;
            is_obeyed |= reply.is_ok();
            let (Ok(words) | Err(words)) = reply;
            replies.push(format!("{}: {words}", miner.profile.name));
        }
        ensure!(is_obeyed, replies.join("; "));
        Ok(replies.join("; "))
    }

    /// Everything is checked before anything changes.
    async fn reload(&mut self, only: Option<&str>) -> Result<String> {
        let Some(path) = self.inputs.config_path() else { bail!("there is no config file") };
        let Settings { process, mut profiles, warnings, loose_secrets } = self.inputs.load()?;
        for first in &self.loose_secrets {
            loose_secrets.iter().try_for_each(|later| first.check_move(later))?;
        }
        let running = self.miners.iter().map(|miner| &miner.profile);
        let only = only.map(|asked| find(asked, running.chain(&profiles))).transpose()?;
        let is_meant = |name: &String| only.as_ref().is_none_or(|only| only == name);
        let is_dropped =
            |name: &String| is_meant(name) && profiles.iter().all(|new| new.name != *name);
        let dropped = Vec::from_iter(
            self.miners.iter().map(|miner| miner.profile.name.clone()).filter(is_dropped),
        );
        profiles.retain(|new| {
            is_meant(&new.name) && self.miners.iter().all(|miner| miner.profile != *new)
        });
        ensure!(
            dropped.len() < self.miners.len() + profiles.len(),
            "that would leave nothing to mine"
        );
        for profile in &profiles {
            let miner = self.miners.iter().find(|miner| miner.profile.name == profile.name);
            // One that is in trouble already must not hold up the others.
            let has_new_devices =
                miner.is_none_or(|MinerHandle { profile: old, trouble, .. }| {
                    let is_same = old.algo == profile.algo
                        && old.hardware == profile.hardware
                        && old.family == profile.family;
                    !is_same && trouble.borrow().is_none()
                });
            let unheard = Reporter::new(drop);
            check(profile, has_new_devices.then_some(&unheard))
                .with_context(|| profile.name.clone())?;
        }

        self.has_reloaded = true;
        warnings.into_iter().for_each(|text| self.monitor.reporter().warn(text));
        if process != self.settings {
            self.monitor
                .reporter()
                .warn("the dashboard, json and the APIs change only at the next start");
        }
        let changes = self.apply(dropped, profiles).await;
        let changes =
            if changes.is_empty() { "no profile has changed".into() } else { changes.join(", ") };
        Ok(format!("reloaded {}: {changes}", path.display()))
    }

    /// Says what it has done to each profile.
    async fn apply(&mut self, dropped: Vec<String>, changed: Vec<Profile>) -> Vec<String> {
        let mut changes = Vec::new();
        // So that a rig which is paused as a whole stays so.
        let is_all_paused = self.miners.iter().all(|miner| miner.is_paused);
        for miner in Vec::from_iter(
            self.miners.extract_if(.., |miner| dropped.contains(&miner.profile.name)),
        ) {
            miner.stop().await;
            miner.log_summary();
            self.monitor.overview().remove(&miner.profile.name);
            changes.push(format!("{} stopped", miner.profile.name));
        }
        for profile in changed {
            let name = profile.name.clone();
            let Some(miner) = self.miners.iter_mut().find(|miner| miner.profile.name == name)
            else {
                self.start(profile, is_all_paused);
                changes.push(format!("{name} started"));
                continue;
            };
            let limits = |profile: &Profile| (profile.shares, profile.blocks, profile.time_limit);
            if miner.orders.is_closed() && limits(&miner.profile) == limits(&profile) {
                miner.profile = profile;
                changes.push(format!("{name} has finished"));
                continue;
            }
            match miner.order(Order::Reload(profile.clone().into())).await {
                Ok(_) => {
                    miner.profile = profile;
                    changes.push(format!("{name} changed"));
                }
                Err(reason) => {
                    miner.stop().await;
                    let is_paused = miner.is_paused;
                    self.start(profile, is_paused);
                    changes.push(format!("{name} started again ({reason})"));
                }
            }
        }
        if self.miners.len() > 1 {
            self.monitor.name_miners();
        }
        changes
    }
}

/// The profile's own spelling of a name that was typed, or that a monitor showed.
fn find<'a>(asked: &str, profiles: impl Iterator<Item = &'a Profile>) -> Result<String> {
    let asked = asked.trim().to_lowercase();
    let names = Vec::from_iter(profiles.map(|profile| profile.name.as_str()));
    let found = names.iter().find(|&&name| name == asked || text::plain(name) == asked);
    found
        .map(|&name| name.into())
        .with_context(|| format!("there is no profile {asked:?}{}", nearest(&asked, names.clone())))
}

async fn any_trouble_changes(miners: &mut [MinerHandle]) {
    let change = async |miner: &mut MinerHandle| {
        if miner.trouble.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    };
    select_all(miners.iter_mut().map(|miner| Box::pin(change(miner)))).await;
}
