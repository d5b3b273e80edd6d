//! One miner: a profile's devices and servers, from its start until it is told to stop.

use std::cell::RefCell;
use std::convert::Infallible;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::channels::{Channels, Order, Trouble};
use super::devices::{Plan, RunningDevices};
use crate::chains::AlgorithmVisitor;
use crate::chains::common::{Family, SourceFactory};
use crate::engine::{DeviceFailure, Event, Quota, Reporter, Rig};
use crate::monitor::control::Reply;
use crate::net::{Backoff, Failover};
use crate::settings::Profile;

/// How long the last launches and shares may delay the end.
const WIND_DOWN: Duration = Duration::from_secs(2);
/// The first waits before a miner in trouble tries again. A device that hangs keeps its memory for
/// good, so that is tried seldom.
const MISCONFIGURED_RETRY: Duration = Duration::from_secs(1);
const FAILED_RETRY: Duration = Duration::from_secs(30);

/// Does all that a miner would before it starts a device or opens a connection. The devices are
/// looked for only if there is a `reporter` to hear of them.
pub fn check(profile: &Profile, reporter: Option<&Reporter>) -> Result<()> {
    struct Check<'a>(&'a Profile, Option<&'a Reporter>);
    impl AlgorithmVisitor for Check<'_> {
        type Output = Result<()>;

        fn visit<F: Family>(self, family: F) -> Result<()> {
            let Self(profile, reporter) = self;
            let source_for = family.sources(&profile.solo)?;
            profile.servers.iter().try_for_each(|server| source_for(server.clone()).map(drop))?;
            reporter.map_or(Ok(()), |reporter| Plan::new(&family, profile, reporter).map(drop))
        }
    }
    profile.algo.visit(Check(profile, reporter))
}

/// What counts towards a profile's limits. It outlasts a miner that a reload replaces.
#[derive(Clone)]
pub struct Progress {
    quota: Quota,
    began: Instant,
    /// Set if the time limit ended the miner before it had its shares or blocks.
    shortfall: Rc<RefCell<Option<String>>>,
}

impl Progress {
    pub fn new() -> Self {
        Self { quota: Quota::unlimited(), began: Instant::now(), shortfall: Rc::default() }
    }

    pub fn shortfall(&self) -> Option<String> {
        self.shortfall.borrow().clone()
    }
}

pub struct Miner {
    profile: Profile,
    channels: Channels,
    progress: Progress,
    is_paused: bool,
}

/// How one try at mining has ended.
pub enum Ending {
    Done,
    InTrouble(Trouble),
}

impl Ending {
    fn trouble(error: impl Into<anyhow::Error>, is_misconfigured: bool) -> Self {
        Self::InTrouble(Trouble { reason: format!("{:#}", error.into()), is_misconfigured })
    }
}

impl Miner {
    pub fn new(profile: Profile, channels: Channels, is_paused: bool, progress: Progress) -> Self {
        progress.quota.set_limits(profile.shares, profile.blocks);
        progress.shortfall.take();
        channels.reporter.show_paused(is_paused);
        Self { profile, channels, progress, is_paused }
    }

    /// An error must end the whole process.
    pub async fn run(mut self) -> Result<()> {
        let mut backoffs = [FAILED_RETRY, MISCONFIGURED_RETRY].map(Backoff::new);
        while let Ending::InTrouble(trouble) = self.profile.algo.visit(&mut self).await? {
            let delay = backoffs[usize::from(trouble.is_misconfigured)].next();
            self.channels.trouble.send_replace(Some(trouble));
            if !self.wait(delay).await {
                break;
            }
        }
        self.channels.trouble.send_replace(None);
        if self.profile.time_limit.is_some_and(|limit| self.progress.began.elapsed() >= limit) {
            self.progress.shortfall.replace(self.progress.quota.shortfall());
        }
        Ok(())
    }

    /// Takes orders while it has no devices. False if it is to end.
    async fn wait(&mut self, delay: Duration) -> bool {
        let retry_at = Instant::now() + delay;
        loop {
            let time_is_up = self.time_limit();
            let (order, reply) = tokio::select! {
                () = sleep_until(retry_at) => return true,
                () = time_is_up => return false,
                Some(next) = self.channels.orders.recv() => next,
            };
            let _ = reply.send(match order {
                Order::Stop => return false,
                Order::SetPaused(is_paused) => {
                    self.channels.reporter.show_paused(is_paused);
                    Ok(self.note_pause(is_paused))
                }
                Order::UseServer(_) | Order::Reload(_) => Err("it is not mining".into()),
            });
        }
    }

    fn time_limit(&self) -> impl Future<Output = ()> + use<> {
        let end = self.profile.time_limit.map(|limit| self.progress.began + limit);
        async move {
            match end {
                Some(end) => sleep_until(end).await,
                None => std::future::pending().await,
            }
        }
    }

    fn note_pause(&mut self, is_paused: bool) -> String {
        self.is_paused = is_paused;
        if is_paused { "paused" } else { "resumed" }.into()
    }

    async fn mine<F: Family>(&mut self, family: F) -> Result<Ending> {
        let reporter = self.channels.reporter.clone();
        let start = || {
            Ok((family.sources(&self.profile.solo)?, Plan::new(&family, &self.profile, &reporter)?))
        };
        let (source_for, plan) = match start() {
            Ok(parts) => parts,
            Err::<_, anyhow::Error>(error) => return Ok(Ending::trouble(error, true)),
        };
        let rig = Rig::new(&reporter);
        rig.set_paused(self.is_paused);
        let mut devices = RunningDevices::new(&rig);
        devices.change_to(plan, self.profile.thermostat).await?;
        let quota = self.progress.quota.clone();
        let (failover, connections) = Failover::new(&rig, &quota);
        if !self.profile.is_practice() {
            failover.set_servers(&self.profile.servers, true, &source_for)?;
        }
        self.channels.trouble.send_replace(None);

        let practice = self.profile.is_practice().then_some(self.profile.solo.block_interval);
        let mut work = pin!(async {
            match practice {
                Some(block_interval) => {
                    match family.practice(rig.source_handle(0, &quota), block_interval).await {}
                }
                None => connections.await,
            }
            std::future::pending::<Infallible>().await
        });
        let mut running = Running { family: &family, rig: &rig, devices, failover, source_for };
        let ending = tokio::select! {
            biased;
            ending = self.attend(&mut running) => ending?,
            never = &mut work => match never {},
        };
        let wind_down = async {
            rig.stop().await;
            // Gives the source a turn to pick up the last launches' winners.
            sleep(Duration::from_millis(1)).await;
            quota.all_settled().await;
        };
        tokio::select! {
            biased;
            () = quota.met() => {}
            never = work => match never {},
            _ = timeout(WIND_DOWN, wind_down) => {}
        }
        Ok(ending)
    }

    /// Watches the devices, takes orders and reports, until mining is to end.
    async fn attend<F: Family>(&mut self, running: &mut Running<'_, F>) -> Result<Ending> {
        let mut last_status = Instant::now();
        let mut refusal = None;
        let mut watchdog = self.profile.watchdog;
        let mut watch = Box::pin(running.rig.watch(watchdog));
        loop {
            let time_is_up = self.time_limit();
            tokio::select! {
                biased;
                () = self.progress.quota.met() => return Ok(Ending::Done),
                () = time_is_up => return Ok(Ending::Done),
                failure = &mut watch => match failure {
                    DeviceFailure::Stopped(_) => bail!(failure),
                    DeviceFailure::NoDeviceLeft => return Ok(Ending::trouble(failure, false)),
                },
                Some((order, reply)) = self.channels.orders.recv() => {
                    let Some(answer) = self.obey(order, running).await else { return Ok(Ending::Done) };
                    let _ = reply.send(answer);
                }
                added = running.devices.add_next() => added?,
                changed = running.failover.next_refusal(refusal.clone()) => {
                    refusal = changed.clone();
                    self.channels.trouble.send_replace(changed.map(|reason| Trouble { reason, is_misconfigured: true }));
                }
                () = sleep_until(last_status + self.profile.status_interval) => {
                    last_status = Instant::now();
                    let reporter = &self.channels.reporter;
                    reporter.announce(Event::Status(reporter.snapshot().into()));
                }
            }
            if watchdog != self.profile.watchdog {
                watchdog = self.profile.watchdog;
                watch.set(running.rig.watch(watchdog));
            }
        }
    }

    /// None if the order is to stop.
    async fn obey<F: Family>(
        &mut self,
        order: Order,
        running: &mut Running<'_, F>,
    ) -> Option<Reply> {
        let outcome = match order {
            Order::Stop => return None,
            Order::SetPaused(is_paused) => {
                running.rig.set_paused(is_paused);
                Ok(self.note_pause(is_paused))
            }
            Order::UseServer(_) if self.profile.is_practice() => {
                return Some(Err("it has no server".into()));
            }
            Order::UseServer(choice) => {
                running.failover.prefer(&choice).map(|name| format!("{name} now comes first"))
            }
            Order::Reload(profile) => running.change(&self.profile, &profile).await.map(|()| {
                self.progress.quota.set_limits(profile.shares, profile.blocks);
                self.profile = *profile;
                "changed".into()
            }),
        };
        Some(outcome.map_err(|error| format!("{error:#}")))
    }
}

impl<'a> AlgorithmVisitor for &'a mut Miner {
    type Output = LocalBoxFuture<'a, Result<Ending>>;

    fn visit<F: Family>(self, family: F) -> Self::Output {
        self.mine(family).boxed_local()
    }
}

/// What a reload can change.
struct Running<'a, F: Family> {
    family: &'a F,
    rig: &'a Rig<F::Job>,
    devices: RunningDevices<'a, F::Job>,
    failover: Failover<'a, F::Job>,
    source_for: SourceFactory<F::Job>,
}

impl<F: Family> Running<'_, F> {
    /// After an error, the miner must be replaced.
    async fn change(&mut self, old: &Profile, new: &Profile) -> Result<()> {
        let has_new_solo = old.solo != new.solo;
        let has_new_hardware = match self.devices.are_processors() {
            true => old.hardware != new.hardware,
            false => old.hardware.simd != new.hardware.simd,
        };
        let needs_new_miner = old.algo != new.algo
            || old.family != new.family
            || old.is_practice() != new.is_practice()
            || (has_new_solo && new.is_practice())
            || (has_new_hardware && !self.devices.are_processors());
        if needs_new_miner {
            bail!("its algorithm, its kind of work or its own devices changed");
        }
        if has_new_solo {
            self.source_for = self.family.sources(&new.solo)?;
        }
        if has_new_solo || old.servers != new.servers {
            self.failover.set_servers(&new.servers, has_new_solo, &self.source_for)?;
        }
        if has_new_hardware {
            let plan = Plan::new(self.family, new, self.rig.reporter())?;
            self.devices.change_to(plan, new.thermostat).await?;
        }
        self.devices.set_thermostat(new.thermostat);
        Ok(())
    }
}
