//! The queue from the workers to one source. Adding to it never blocks, so a source that stalls
//! cannot trap a device: workers just start no more of its job while the queue is long.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use tokio::sync::mpsc;

use super::board::JobBoard;
use super::{Job, Verified};

/// Findings that may wait for a source before the devices are held up.
pub const BACKLOG: usize = 64;

pub enum Finding<J: Job> {
    Winner(Verified<J>),
    /// The job's space, or a device's own, has been searched, and its winners have been delivered.
    Spent(Arc<J>),
}

pub struct Sender<J: Job> {
    channel: mpsc::UnboundedSender<Finding<J>>,
    waiting: Arc<AtomicUsize>,
}

pub struct Queue<J: Job> {
    sender: Sender<J>,
    receiver: mpsc::UnboundedReceiver<Finding<J>>,
}

impl<J: Job> Sender<J> {
    pub fn send(&self, finding: Finding<J>) {
        self.waiting.fetch_add(1, SeqCst);
        // Sending fails only when the source is gone.
        let _ = self.channel.send(finding);
    }

    pub fn is_backed_up(&self) -> bool {
        self.waiting.load(SeqCst) >= BACKLOG
    }
}

impl<J: Job> Queue<J> {
    pub fn new() -> Self {
        let (channel, receiver) = mpsc::unbounded_channel();
        Self { sender: Sender { channel, waiting: Arc::default() }, receiver }
    }

    pub fn sender(&self) -> Sender<J> {
        Sender { channel: self.sender.channel.clone(), waiting: self.sender.waiting.clone() }
    }

    /// Waits for the next finding, and wakes `board`'s workers once the backlog clears. Cancel safe.
    pub async fn receive<W>(&mut self, board: &JobBoard<W>) -> Finding<J> {
        let finding = self.receiver.recv().await.expect("the queue holds a sender");
        if self.sender.waiting.fetch_sub(1, SeqCst) == BACKLOG {
            board.wake();
        }
        finding
    }
}
