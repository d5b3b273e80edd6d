//! Runs a dialect over a socket: connecting, timers and redirects.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::time::{sleep_until, timeout};

use super::opening::Opening;
use super::{Action, Dialect};
use crate::engine::{Direction, Event, Feed, Finding, Goal, Job, Verdict, Verified};
use crate::net::connect::connect;
use crate::net::dump::Dump;
use crate::net::lines::Lines;
use crate::net::{Options, Rejections, Secret, Server, Source};

/// More redirects than this, each soon after the last, are a loop.
const MOST_QUICK_REDIRECTS: u32 = 5;
const QUICK: Duration = Duration::from_secs(10);

type Start<D> = Box<dyn Fn(&Server, &Options) -> D>;

pub struct Pool<D> {
    server: Server,
    options: Options,
    start: Start<D>,
    /// Outlives a cancelled session, so that its shares can still be accounted for.
    dialect: Option<D>,
    rejections: Rejections,
}

impl<D: Dialect> Pool<D> {
    pub fn new(server: Server, options: Options, start: Start<D>) -> Self {
        Self { server, options, start, dialect: None, rejections: Rejections::default() }
    }

    /// A redirect lasts for one session: the next starts from the configured server again.
    async fn follow_redirects(&mut self, feed: &mut Feed<D::Job>) -> Result<Infallible> {
        let mut server = self.server.clone();
        let mut quick_redirects = 0;
        loop {
            let began = Instant::now();
            let (next, wait) = match self.converse(&server, feed).await {
                Ok(redirect) => redirect,
                Err(error) => {
                    let Some(dialect) = &mut self.dialect else { return Err(error) };
                    dialect.ended(error)?;
                    self.dialect = None;
                    continue;
                }
            };
            quick_redirects = if began.elapsed() < QUICK { quick_redirects + 1 } else { 0 };
            if quick_redirects > MOST_QUICK_REDIRECTS {
                bail!("the pool keeps redirecting");
            }
            feed.withdraw();
            feed.reporter().note(format!("the pool redirects to {next}"));
            // No backup takes over meanwhile, so the pool may not ask for longer than any other silence.
            let _ = timeout(wait.min(self.options.timeout), self.abandon_shares(feed)).await;
            server = next;
        }
    }

    /// One connection. It ends well only in a redirect that may be followed.
    async fn converse(
        &mut self,
        server: &Server,
        feed: &mut Feed<D::Job>,
    ) -> Result<(Server, Duration)> {
        let mut lines = Lines::new(connect(server, &self.options).await?);
        feed.reporter().announce(Event::Connected { server: server.to_string() });
        let dump = Dump::new(server, &self.options, feed.reporter());
        let dialect = self.dialect.insert((self.start)(server, &self.options));
        let mut opening = Opening::default();
        loop {
            while let Some(action) = dialect.poll() {
                match action {
                    Action::Send(message) => {
                        dump.record(
                            Direction::Sent,
                            without_password(message.clone()).as_bytes(),
                            &server.login,
                        );
                        let sent =
                            timeout(self.options.timeout, lines.write(&message.to_string())).await;
                        sent.context("the pool is not reading")??;
                    }
                    Action::Post(job) => feed.post(job, Goal::Every),
                    Action::Settle(winner, verdict) => {
                        let warning = self.rejections.hear(&verdict, || dialect.advice());
                        feed.settle(&winner, verdict);
                        warning.into_iter().for_each(|text| feed.reporter().warn(text));
                    }
                    Action::Announce(event) => feed.reporter().announce(event),
                    Action::Redirect(redirect) => {
                        match redirect.follow(server, &self.server, &self.options.redirect_domains)
                        {
                            Ok(next) => return Ok((next, redirect.wait)),
                            Err(refusal) => feed.reporter().warn(refusal.to_string()),
                        }
                    }
                }
            }
            let submit_from = dialect.submit_from();
            let next_finding = async {
                if let Some(time) = submit_from.filter(|&time| time > Instant::now()) {
                    sleep_until(time.into()).await;
                }
                feed.next().await
            };
            tokio::select! {
                line = lines.read() => match opening.judge(line, server)?.as_str() {
                    "" => {}
                    line => {
                        dump.record(Direction::Received, line.as_bytes(), &server.login);
                        dialect.receive(line, Instant::now())?;
                    }
                },
                finding = next_finding, if submit_from.is_some() => match finding {
                    Finding::Winner(winner) => dialect.submit(winner, Instant::now()),
                    Finding::Spent(_) => feed.reporter().warn(
                        "the job leaves nothing more to vary; the devices idle until the next one",
                    ),
                },
                () = sleep_until(dialect.deadline().into()) => dialect.wake(Instant::now(), feed.reporter().snapshot().rate)?,
            }
        }
    }

    /// Shares belong to their connection, since the next one has another extranonce.
    async fn abandon_shares(&mut self, feed: &mut Feed<D::Job>) -> Infallible {
        let unanswered = self.dialect.take().map(D::close).unwrap_or_default();
        unanswered.iter().for_each(|winner| lose(winner, feed));
        loop {
            lose(&feed.next_winner().await, feed);
        }
    }
}

fn lose<J: Job>(winner: &Verified<J>, feed: &Feed<J>) {
    feed.settle(winner, Verdict::Stale("the connection ended before a verdict".into()));
}

/// Hides even a password that is too short to be searched for.
fn without_password(mut message: serde_json::Value) -> String {
    if message["method"] == "mining.authorize" || message["method"] == "eth_submitLogin" {
        message["params"][1] = Secret::MASK.into();
    }
    message.to_string()
}

impl<D: Dialect> Source<D::Job> for Pool<D> {
    fn name(&self) -> String {
        self.server.to_string()
    }

    fn session<'a>(
        &'a mut self,
        feed: &'a mut Feed<D::Job>,
    ) -> LocalBoxFuture<'a, Result<Infallible>> {
        self.follow_redirects(feed).boxed_local()
    }

    fn offline<'a>(&'a mut self, feed: &'a mut Feed<D::Job>) -> LocalBoxFuture<'a, Infallible> {
        self.abandon_shares(feed).boxed_local()
    }
}
