//! Commands for a running rig, from the terminal, the web API or a signal.

use tokio::sync::{mpsc, oneshot};

use crate::net::ServerChoice;

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Pause,
    Resume,
    UseServer(ServerChoice),
    Reload,
    Stop,
}

/// What was done, or why nothing was.
pub type Reply = Result<String, String>;

pub struct Request {
    pub command: Command,
    /// With none, it is for all.
    pub profile: Option<String>,
    pub reply: oneshot::Sender<Reply>,
}

/// Sends commands from any thread.
#[derive(Clone)]
pub struct Remote(mpsc::UnboundedSender<Request>);

impl Remote {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Request>) {
        let (sender, requests) = mpsc::unbounded_channel();
        (Self(sender), requests)
    }

    /// The command is sent at once, whether or not its reply is awaited. The log hears of it too.
    pub fn send(&self, command: Command, profile: Option<String>) -> oneshot::Receiver<Reply> {
        let (reply, receiver) = oneshot::channel();
        // It fails only when the run is ending.
        let _ = self.0.send(Request { command, profile, reply });
        receiver
    }
}
