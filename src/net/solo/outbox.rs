//! Winners on their way to a node. Each stays here, through reconnections, until it has a verdict.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::Result;
use tokio::sync::Notify;

use super::block_store::{BlockStore, Saved};
use crate::engine::{Feed, Job, Verdict, Verified};

/// Past these, shares are given up. Blocks never are.
const MOST_SHARES: usize = 256;
const MOST_ATTEMPTS: u32 = 3;

/// Clones share their parcels, so that a block found for one node can go to the next.
pub struct Outbox<J: Job> {
    parcels: Rc<RefCell<VecDeque<Parcel<J>>>>,
    arrival: Rc<Notify>,
    store: BlockStore,
}

struct Parcel<J: Job> {
    winner: Verified<J>,
    hex: String,
    failed_attempts: u32,
    saved: Option<Saved>,
}

/// A winner, as its server is to get it.
#[derive(Clone, Copy)]
pub struct Submission<'a> {
    pub hex: &'a str,
    /// The block's name, if it is one.
    pub block: Option<&'a str>,
    /// Whether an earlier attempt may have arrived, though its answer did not.
    pub is_repeat: bool,
}

impl<J: Job> Clone for Outbox<J> {
    fn clone(&self) -> Self {
        Self {
            parcels: self.parcels.clone(),
            arrival: self.arrival.clone(),
            store: self.store.clone(),
        }
    }
}

impl<J: Job> Outbox<J> {
    pub fn new(store: BlockStore) -> Self {
        Self { parcels: Rc::default(), arrival: Rc::default(), store }
    }

    pub fn store(&self) -> &BlockStore {
        &self.store
    }

    /// Takes a winner and the hex to submit for it. A block goes to disk first.
    pub fn add(&self, winner: Verified<J>, hex: String, feed: &Feed<J>) {
        let saved =
            winner.score().block.as_ref().map(|name| self.store.save(name, &hex, feed.reporter()));
        let mut parcels = self.parcels.borrow_mut();
        if saved.is_none() && parcels.len() >= MOST_SHARES {
            return feed.settle(&winner, Verdict::Stale("too many shares are waiting".into()));
        }
        parcels.push_back(Parcel { winner, hex, failed_attempts: 0, saved });
        self.arrival.notify_waiters();
    }

    /// Waits until there is a parcel to send, which may be another source's.
    pub async fn filled(&self) {
        while self.parcels.borrow().is_empty() {
            self.arrival.notified().await;
        }
    }

    /// Sends the oldest parcel, if there is one, and returns its verdict. After an error or a
    /// cancellation the parcel is still here.
    pub async fn send_next(
        &self,
        feed: &Feed<J>,
        submit: impl AsyncFnOnce(Submission) -> Result<Verdict>,
    ) -> Result<Option<Verdict>> {
        let mut sending = Sending { parcel: self.parcels.borrow_mut().pop_front(), outbox: self };
        let Some(parcel) = &sending.parcel else { return Ok(None) };
        let (block, is_repeat) =
            (parcel.winner.score().block.as_deref(), parcel.failed_attempts > 0);
        let outcome = if block.is_none() && parcel.failed_attempts >= MOST_ATTEMPTS {
            Ok(Verdict::Stale("the server gave no verdict".into()))
        } else {
            submit(Submission { hex: &parcel.hex, block, is_repeat }).await
        };
        let verdict = outcome.inspect_err(|_| {
            if let Some(path) = parcel.saved.as_ref().and_then(Saved::path).filter(|_| !is_repeat) {
                feed.reporter().warn(format!(
                    "a found block has no verdict yet; it is safe in {}",
                    path.display()
                ));
            }
        })?;
        if let Some(Parcel { winner, saved, .. }) = sending.parcel.take() {
            feed.settle(&winner, verdict.clone());
            saved.into_iter().for_each(|saved| saved.close(&verdict, feed.reporter()));
        }
        Ok(Some(verdict))
    }
}

/// Puts an unanswered parcel back.
struct Sending<'a, J: Job> {
    parcel: Option<Parcel<J>>,
    outbox: &'a Outbox<J>,
}

impl<J: Job> Drop for Sending<'_, J> {
    fn drop(&mut self) {
        if let Some(mut parcel) = self.parcel.take() {
            parcel.failed_attempts = parcel.failed_attempts.saturating_add(1);
            self.outbox.parcels.borrow_mut().push_front(parcel);
            self.outbox.arrival.notify_waiters();
        }
    }
}
