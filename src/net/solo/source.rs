//! Makes a [`Source`] of a family's calls to one server.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::node::{Node, OpenCalls};
use super::outbox::Outbox;
use super::session::Solo;
use crate::engine::{Job, SourceHandle};
use crate::net::Source;
use crate::util::Misconfigured;

/// What to try when a node refuses every block, for a family that knows nothing better.
pub const USUAL_ADVICE: &str =
    "check that -a names the chain's algorithm, and look in the node's log";

pub struct SoloServer<J: Job> {
    pub name: String,
    pub outbox: Rc<Outbox<J>>,
    pub open_calls: OpenCalls,
    /// The least time from one of our blocks to the next.
    pub block_interval: Duration,
    pub advice: String,
}

impl<J: Job> SoloServer<J> {
    /// `session` connects, and passes its [`WorkCalls`](super::WorkCalls) to [`Solo::run`].
    pub fn source(
        self,
        session: impl AsyncFn(&mut Solo<J>, &mut SourceHandle<J>) -> Result<Infallible> + 'static,
    ) -> Box<dyn Source<J>> {
        Box::new(SoloSource { server: self, session, solo: None })
    }

    fn start(&self, handle: &SourceHandle<J>) -> Solo<J> {
        let node = Node::new(self.name.clone(), handle.log().clone(), self.open_calls.clone());
        Solo::new(self.outbox.clone(), node, self.block_interval)
    }
}

struct SoloSource<J: Job, F> {
    server: SoloServer<J>,
    session: F,
    /// Made on first use, so that merely checking the settings sends no block.
    solo: Option<Solo<J>>,
}

impl<J, F> Source<J> for SoloSource<J, F>
where
    J: Job,
    F: AsyncFn(&mut Solo<J>, &mut SourceHandle<J>) -> Result<Infallible>,
{
    fn session<'a>(
        &'a mut self,
        handle: &'a mut SourceHandle<J>,
    ) -> LocalBoxFuture<'a, Result<Infallible>> {
        async {
            self.server.outbox.check_store().map_err(Misconfigured)?;
            let solo = self.solo.get_or_insert_with(|| self.server.start(handle));
            (self.session)(solo, handle).await
        }
        .boxed_local()
    }

    fn offline<'a>(
        &'a mut self,
        handle: &'a mut SourceHandle<J>,
    ) -> LocalBoxFuture<'a, Infallible> {
        async {
            let solo = self.solo.get_or_insert_with(|| self.server.start(handle));
            loop {
                solo.take(handle.next_winner().await, handle);
            }
        }
        .boxed_local()
    }

    fn advice(&self) -> String {
        self.server.advice.clone()
    }
}
