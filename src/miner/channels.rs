//! What passes between the process and one of its miners.

use tokio::sync::{mpsc, oneshot, watch};

use crate::engine::Reporter;
use crate::monitor::control::Reply;
use crate::net::ServerChoice;
use crate::settings::Profile;

/// A [`Command`](crate::monitor::control::Command), as one miner gets it.
pub enum Order {
    SetPaused(bool),
    UseServer(ServerChoice),
    /// It is refused if the change needs another miner.
    Reload(Box<Profile>),
    Stop,
}

/// Why a miner cannot mine. It goes on trying.
#[derive(Clone, PartialEq)]
pub struct Trouble {
    pub reason: String,
    /// The settings do not suit this machine or any server. Otherwise its devices have failed.
    pub is_misconfigured: bool,
}

/// A miner's ends of the channels.
pub struct Channels {
    pub orders: mpsc::UnboundedReceiver<(Order, oneshot::Sender<Reply>)>,
    pub trouble: watch::Sender<Option<Trouble>>,
    pub reporter: Reporter,
}
