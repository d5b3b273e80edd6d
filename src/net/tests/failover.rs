//! The order in which servers are tried.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::engine::{Goal, Quota, SourceHandle};
use crate::net::tests::toy::{HOUR, Toy, with_rig};
use crate::net::{Failover, Server, Source, Stalled};
use crate::util::Misconfigured;

const MOMENT: Duration = Duration::from_millis(100);

/// In each session it posts a job, and fails after `lasts`.
#[derive(Clone)]
struct Fickle {
    name: &'static str,
    lasts: Duration,
    stall: Option<Duration>,
    log: mpsc::UnboundedSender<String>,
}

impl Source<Toy> for Fickle {
    fn session<'a>(
        &'a mut self,
        handle: &'a mut SourceHandle<Toy>,
    ) -> LocalBoxFuture<'a, Result<Infallible>> {
        async {
            self.log.send(format!("{} begins", self.name))?;
            handle.post(Arc::new(Toy(())), Goal::Every);
            sleep(self.lasts).await;
            self.log.send(format!("{} fails", self.name))?;
            Err(self.stall.map_or(Misconfigured(anyhow!("no")).into(), |rest| {
                Stalled { ignored_shares: None, rest }.into()
            }))
        }
        .boxed_local()
    }

    fn offline<'a>(&'a mut self, _: &'a mut SourceHandle<Toy>) -> LocalBoxFuture<'a, Infallible> {
        pending().boxed_local()
    }

    fn advice(&self) -> String {
        String::new()
    }
}

/// What happens from the first server's stall until it is tried again.
fn meanwhile(rest: Duration, backup_lasts: Option<Duration>) -> Vec<String> {
    with_rig(async |rig| {
        let (log, mut entries) = mpsc::unbounded_channel();
        let first = Fickle { name: "first", lasts: MOMENT, stall: Some(rest), log: log.clone() };
        let backup = backup_lasts.map(|lasts| Fickle { name: "backup", lasts, stall: None, log });
        let sources = Vec::from_iter([first].into_iter().chain(backup));
        let servers = Vec::from_iter((1..=sources.len()).map(|port| {
            let mut server = Server::at(&format!("pool.example:{port}"));
            server.options.retry_delay = if port == 1 { Duration::from_millis(1) } else { HOUR };
            server
        }));
        let quota = Quota::unlimited();
        let (failover, connections) = Failover::new(rig, &quota);
        let source_for = |server: Server| {
            Ok(Box::new(sources[usize::from(server.url.port) - 1].clone()) as Box<dyn Source<Toy>>)
        };
        failover.set_servers(&servers, false, source_for).unwrap();
        let story = async {
            while entries.recv().await.unwrap() != "first fails" {}
            let mut story = Vec::new();
            while let Some(entry) = entries.recv().await.filter(|entry| entry != "first begins") {
                story.push(entry);
            }
            story
        };
        tokio::select! {
            () = connections => unreachable!(),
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

#[test]
fn a_server_that_hangs_up_soon_after_each_job_is_tried_less_and_less_often() {
    let longest_wait = |lasts| {
        with_rig(async |rig| {
            tokio::time::pause();
            let (log, mut entries) = mpsc::unbounded_channel();
            let source = Fickle { name: "it", lasts, stall: Some(Duration::ZERO), log };
            let quota = Quota::unlimited();
            let (failover, connections) = Failover::new(rig, &quota);
            let source_for = |_| Ok(Box::new(source.clone()) as Box<dyn Source<Toy>>);
            failover.set_servers(&[Server::at("pool.example:1")], false, source_for).unwrap();
            let waits = async {
                let mut longest = Duration::ZERO;
                for _ in 0..6 {
                    while entries.recv().await.unwrap() != "it fails" {}
                    let failed = tokio::time::Instant::now();
                    entries.recv().await;
                    longest = longest.max(failed.elapsed());
                }
                longest
            };
            tokio::select! {
                () = connections => unreachable!(),
                longest = waits => longest,
            }
        })
    };
    assert!(longest_wait(MOMENT) >= Duration::from_secs(8));
    assert!(longest_wait(Duration::from_secs(31)) < Duration::from_secs(1));
}
