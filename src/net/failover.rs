//! Keeps servers connected for ever. A server is in use while all those before it are down, and
//! they go on being tried, so the devices return to the first one that recovers.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join_all};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::Options;
use super::backoff::Backoff;
use crate::engine::{Event, Feed, Job, ServerState};

/// Lets a backup's last shares be answered before it is dropped.
const HANDOVER: Duration = Duration::from_secs(2);
/// How long a stalled server is passed over, in work timeouts. Each new try may waste one.
const REST_IN_TIMEOUTS: u32 = 6;

/// One server, spoken to in one protocol.
pub trait Source<J: Job> {
    /// For the log. It holds no secret.
    fn name(&self) -> String;

    /// Connects afresh and works until something fails. It may be cancelled at any await.
    fn session<'a>(&'a mut self, feed: &'a mut Feed<J>) -> LocalBoxFuture<'a, Result<Infallible>>;

    /// Between sessions, deals with the winners that were under way and any that still arrive.
    fn offline<'a>(&'a mut self, feed: &'a mut Feed<J>) -> LocalBoxFuture<'a, Infallible>;
}

/// An error that only the user can mend. Its server is not tried again.
#[derive(Debug)]
pub struct Misconfigured(pub anyhow::Error);

impl std::fmt::Display for Misconfigured {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:#}", self.0)
    }
}

impl std::error::Error for Misconfigured {}

/// The server is up, but its work no longer changes. One whose node has died gives every connection
/// its last job, which would take the devices straight back from a backup.
#[derive(Debug)]
pub struct Stalled {
    rest: Duration,
}

impl Stalled {
    pub fn new(options: &Options) -> Self {
        Self { rest: options.work_timeout * REST_IN_TIMEOUTS }
    }
}

impl std::fmt::Display for Stalled {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("the server sent no new work in time")
    }
}

impl std::error::Error for Stalled {}

/// Runs the sources, best first, each with its feed. Ends only if all are [`Misconfigured`].
pub async fn serve<J: Job>(
    sources: Vec<(Box<dyn Source<J>>, Feed<J>)>,
    retry_delay: Duration,
) -> anyhow::Error {
    sources.iter().for_each(|(source, feed)| feed.reporter().add_server(source.name()));
    let down = watch::Sender::new(vec![false; sources.len()]);
    let keep = |(rank, (source, feed))| {
        Keeper { rank, source, feed, down: &down, backoff: Backoff::new(retry_delay) }.run()
    };
    let mut errors = join_all(sources.into_iter().enumerate().map(keep)).await;
    errors.swap_remove(0)
}

struct Keeper<'a, J: Job> {
    rank: usize,
    source: Box<dyn Source<J>>,
    feed: Feed<J>,
    /// By rank: whether the server has failed and not sent a job since.
    down: &'a watch::Sender<Vec<bool>>,
    backoff: Backoff,
}

impl<J: Job> Keeper<'_, J> {
    async fn run(mut self) -> anyhow::Error {
        loop {
            self.offline_until(needed(self.down, self.rank, true)).await;
            let failure = self.attempt().await;
            self.feed.withdraw();
            self.down.send_modify(|down| down[self.rank] = failure.is_some());
            match failure {
                None => {
                    self.feed.reporter().set_server_state(ServerState::Standby, None);
                    self.feed.reporter().note(format!("{} is on standby", self.source.name()));
                }
                Some(error) if error.is::<Misconfigured>() => {
                    self.feed
                        .reporter()
                        .set_server_state(ServerState::Down, Some(format!("{error:#}")));
                    let error = error.context(self.source.name());
                    if self.down.borrow().len() > 1 {
                        self.feed.reporter().warn(format!("giving up on {error:#}"));
                    }
                    return error;
                }
                Some(error) => self.wait_after(error).await,
            }
        }
    }

    /// A stalled server waits longer, for as long as a later one can take its place.
    async fn wait_after(&mut self, error: anyhow::Error) {
        let (rank, mut down, delay) = (self.rank, self.down.subscribe(), self.backoff.next());
        let has_backup = |down: &[bool]| down[rank + 1..].contains(&false);
        let stall = error.downcast_ref::<Stalled>().filter(|_| has_backup(&down.borrow()));
        let longest = stall.map_or(delay, |stall| stall.rest.max(delay));
        self.feed.reporter().announce(Event::Disconnected {
            server: self.source.name(),
            reason: format!("{error:#}"),
            retry_seconds: longest.as_secs_f64(),
        });
        self.offline_until(async {
            sleep(delay).await;
            if longest > delay {
                let _ = timeout(longest - delay, down.wait_for(|down| !has_backup(down))).await;
            }
        })
        .await;
    }

    /// One session. None if it was ended because a better server is back.
    async fn attempt(&mut self) -> Option<anyhow::Error> {
        let (rank, down, name) = (self.rank, self.down, self.source.name());
        let (mut has_work, reporter) = (self.feed.has_work(), self.feed.reporter().clone());
        let come_up = async {
            let _ = has_work.wait_for(|&has_work| has_work).await;
            self.backoff.reset();
            down.send_modify(|down| down[rank] = false);
            if down.borrow().len() > 1 {
                reporter.note(format!("mining for {name}"));
            }
            std::future::pending().await
        };
        let superseded = async {
            loop {
                needed(down, rank, false).await;
                sleep(HANDOVER).await;
                if needed(down, rank, false).now_or_never().is_some() {
                    break;
                }
            }
        };
        tokio::select! {
            failure = self.source.session(&mut self.feed) => failure.err(),
            () = superseded => None,
            never = come_up => never,
        }
    }

    async fn offline_until(&mut self, event: impl Future<Output = ()>) {
        tokio::select! {
            biased;
            never = self.source.offline(&mut self.feed) => match never {},
            () = event => {}
        }
    }
}

/// Waits until the server of this rank is, or is not, needed.
async fn needed(down: &watch::Sender<Vec<bool>>, rank: usize, wanted: bool) {
    let _ = down.subscribe().wait_for(|down| down[..rank].iter().all(|&down| down) == wanted).await;
}

#[cfg(test)]
mod tests {
    use std::future::pending;
    use std::sync::Arc;

    use anyhow::anyhow;
    use tokio::sync::mpsc;

    use super::*;
    use crate::engine::{Goal, Quota};
    use crate::net::toy::{HOUR, Toy, with_rig};

    const MOMENT: Duration = Duration::from_millis(100);

    /// In each session it posts a job, and fails after `lasts`.
    struct Fickle {
        name: &'static str,
        lasts: Duration,
        stall: Option<Duration>,
        log: mpsc::UnboundedSender<String>,
    }

    impl Source<Toy> for Fickle {
        fn name(&self) -> String {
            self.name.into()
        }

        fn session<'a>(
            &'a mut self,
            feed: &'a mut Feed<Toy>,
        ) -> LocalBoxFuture<'a, Result<Infallible>> {
            async {
                self.log.send(format!("{} begins", self.name))?;
                feed.post(Arc::new(Toy), Goal::Every);
                sleep(self.lasts).await;
                self.log.send(format!("{} fails", self.name))?;
                Err(self
                    .stall
                    .map_or(Misconfigured(anyhow!("no")).into(), |rest| Stalled { rest }.into()))
            }
            .boxed_local()
        }

        fn offline<'a>(&'a mut self, _: &'a mut Feed<Toy>) -> LocalBoxFuture<'a, Infallible> {
            pending().boxed_local()
        }
    }

    /// What happens from the first server's stall until it is tried again.
    fn meanwhile(rest: Duration, backup_lasts: Option<Duration>) -> Vec<String> {
        with_rig(async |rig| {
            let (log, mut entries) = mpsc::unbounded_channel();
            let first =
                Fickle { name: "first", lasts: MOMENT, stall: Some(rest), log: log.clone() };
            let backup =
                backup_lasts.map(|lasts| Fickle { name: "backup", lasts, stall: None, log });
            let sources = [first].into_iter().chain(backup).enumerate().map(|(rank, source)| {
                (Box::new(source) as Box<dyn Source<Toy>>, rig.feed(rank, &Quota::unlimited()))
            });
            let story = async {
                while entries.recv().await.unwrap() != "first fails" {}
                let mut story = Vec::new();
                while let Some(entry) = entries.recv().await.filter(|entry| entry != "first begins")
                {
                    story.push(entry);
                }
                story
            };
            tokio::select! {
                error = serve(sources.collect(), Duration::from_millis(1)) => panic!("{error}"),
                story = story => story,
            }
        })
    }

    #[test]
    fn a_stalled_server_rests_until_its_time_is_up_or_no_backup_is_left() {
        assert_eq!(meanwhile(HOUR, Some(MOMENT)), ["backup begins", "backup fails"]);
        assert_eq!(meanwhile(MOMENT, Some(HOUR)), ["backup begins"]);
        assert!(meanwhile(HOUR, None).is_empty());
    }
}
