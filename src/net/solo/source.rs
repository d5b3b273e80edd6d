//! A server that builds its own blocks. Only it can complete them, so it shares no outbox.

use std::convert::Infallible;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::{BlockStore, Outbox, Solo, WorkCalls};
use crate::engine::{Feed, Job, Reporter};
use crate::net::Source;

/// `connect` opens each session.
pub fn source<C: WorkCalls + 'static>(
    name: String,
    block_folder: PathBuf,
    block_interval: Duration,
    connect: impl AsyncFn(&Reporter) -> Result<C> + 'static,
) -> Box<dyn Source<C::Job>> {
    let solo = Solo::new(Outbox::new(BlockStore::new(block_folder)), block_interval);
    Box::new(Node { name, connect, solo })
}

struct Node<J: Job, F> {
    name: String,
    connect: F,
    solo: Solo<J>,
}

impl<J, C, F> Source<J> for Node<J, F>
where
    J: Job,
    C: WorkCalls<Job = J> + 'static,
    F: AsyncFn(&Reporter) -> Result<C>,
{
    fn name(&self) -> String {
        self.name.clone()
    }

    fn session<'a>(&'a mut self, feed: &'a mut Feed<J>) -> LocalBoxFuture<'a, Result<Infallible>> {
        async {
            let calls = Rc::new((self.connect)(feed.reporter()).await?);
            self.solo.run(&calls, feed).await
        }
        .boxed_local()
    }

    fn offline<'a>(&'a mut self, feed: &'a mut Feed<J>) -> LocalBoxFuture<'a, Infallible> {
        async {
            loop {
                self.solo.take(feed.next_winner().await, feed);
            }
        }
        .boxed_local()
    }
}
