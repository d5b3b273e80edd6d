//! Runs a dialect over its transport: connecting, timers and redirects.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::time::{sleep_until, timeout};

use super::dialect::{Action, Attempt, Dialect, Transport};
use super::share_time::ShareTime;
use crate::engine::{Event, Finding, Goal, Job, SourceHandle, Verdict, Verified};
use crate::net::{Server, Source};

/// More redirects than this, each soon after the last, are a loop.
const MAX_QUICK_REDIRECTS: u32 = 5;
const QUICK: Duration = Duration::from_secs(10);

type Start<D> = Box<dyn Fn(&Server, Attempt) -> D>;

/// By the runtime's clock, which the timers go by.
fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

pub struct Pool<D> {
    server: Server,
    start: Start<D>,
    /// Outlives a cancelled session, so that its shares can still be accounted for.
    dialect: Option<D>,
    advice: String,
}

impl<D: Dialect> Pool<D> {
    pub fn new(server: Server, advice: String, start: Start<D>) -> Self {
        Self { server, start, dialect: None, advice }
    }

    /// A redirect lasts for one session: the next starts from the configured server again.
    async fn follow_redirects(&mut self, handle: &mut SourceHandle<D::Job>) -> Result<Infallible> {
        let mut server = self.server.clone();
        let mut quick_redirects = 0;
        let mut is_fallback = false;
        loop {
            let began = now();
            let (next, wait) = match self.converse(&server, is_fallback, handle).await {
                Ok(redirect) => redirect,
                Err(error) => {
                    let Some(dialect) = &mut self.dialect else { return Err(error) };
                    dialect.ended(error, now())?;
                    handle.withdraw();
                    self.close(handle);
                    is_fallback = true;
                    continue;
                }
            };
            is_fallback = false;
            quick_redirects = if now() - began < QUICK { quick_redirects + 1 } else { 0 };
            if quick_redirects > MAX_QUICK_REDIRECTS {
                bail!("the pool keeps redirecting");
            }
            handle.withdraw();
            handle.reporter().note(format!("the pool redirects to {next}"));
            // No backup takes over meanwhile, so the pool may not ask for longer than any other silence.
            let _ = timeout(wait.min(server.options.timeout), self.abandon_shares(handle)).await;
            server = next;
        }
    }

    /// One connection. It ends well only in a redirect that may be followed.
    async fn converse(
        &mut self,
        server: &Server,
        is_fallback: bool,
        handle: &mut SourceHandle<D::Job>,
    ) -> Result<(Server, Duration)> {
        // One timeout for connecting, and one for a handshake.
        let opening =
            timeout(2 * server.options.timeout, D::Transport::open(server, handle.reporter()));
        let mut transport =
            opening.await.context("the pool did not finish its handshake in time")??;
        handle.reporter().announce(Event::Connected { server: server.to_string() });
        let dialect =
            self.dialect.insert((self.start)(server, Attempt { now: now(), is_fallback }));
        let mut share_time = ShareTime::default();
        loop {
            while let Some(action) = dialect.poll() {
                match action {
                    Action::Send(message) => {
                        let sent = timeout(server.options.timeout, transport.write(message)).await;
                        sent.context("the pool is not reading")??;
                    }
                    Action::Post(job) => {
                        handle.post(job, Goal::Every);
                        share_time.note_job(now());
                    }
                    Action::Withdraw => handle.withdraw(),
                    Action::Settle(winner, verdict) => handle.settle(&winner, verdict),
                    Action::Record(outcome) => handle.log().record(outcome),
                    Action::Announce(event) => handle.reporter().announce(event),
                    Action::Redirect(redirect) => match redirect.follow(server, &self.server) {
                        Ok(next) => return Ok((next, redirect.wait)),
                        Err(refusal) => handle.reporter().warn(refusal.to_string()),
                    },
                }
            }
            let submit_from = dialect.submit_from();
            let next_finding = async {
                if let Some(time) = submit_from.filter(|&time| time > now()) {
                    sleep_until(time.into()).await;
                }
                handle.next().await
            };
            tokio::select! {
                message = transport.read() => dialect.receive(message?, now())?,
                finding = next_finding, if submit_from.is_some() => match finding {
                    Finding::Winner(winner) => dialect.submit(winner, now()),
                    Finding::Spent(_) => handle.reporter().warn(
                        "the job leaves nothing more to vary; the devices idle until the next one",
                    ),
                },
                () = sleep_until(dialect.deadline().into()) => dialect.wake(now(), handle.reporter().snapshot().rate)?,
                () = sleep_until(share_time.due().unwrap_or_else(now).into()), if share_time.due().is_some() => {
                    share_time.check(dialect, handle.reporter(), now());
                }
            }
        }
    }

    fn close(&mut self, handle: &SourceHandle<D::Job>) {
        let unanswered = self.dialect.take().map(D::close).unwrap_or_default();
        unanswered.iter().for_each(|winner| lose(winner, handle));
    }

    /// Shares belong to their connection, since the next one has another extranonce.
    async fn abandon_shares(&mut self, handle: &mut SourceHandle<D::Job>) -> Infallible {
        self.close(handle);
        loop {
            lose(&handle.next_winner().await, handle);
        }
    }
}

fn lose<J: Job>(winner: &Verified<J>, handle: &SourceHandle<J>) {
    handle.settle(winner, Verdict::Stale("the connection ended before a verdict".into()));
}

impl<D: Dialect> Source<D::Job> for Pool<D> {
    fn session<'a>(
        &'a mut self,
        handle: &'a mut SourceHandle<D::Job>,
    ) -> LocalBoxFuture<'a, Result<Infallible>> {
        self.follow_redirects(handle).boxed_local()
    }

    fn offline<'a>(
        &'a mut self,
        handle: &'a mut SourceHandle<D::Job>,
    ) -> LocalBoxFuture<'a, Infallible> {
        self.abandon_shares(handle).boxed_local()
    }

    fn advice(&self) -> String {
        self.advice.clone()
    }
}
