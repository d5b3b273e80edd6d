//! The user's choices for where work comes from and where rewards go.

use std::path::PathBuf;
use std::time::Duration;

use crate::net;

pub struct SourceOptions {
    pub net: net::Options,
    /// The chain, for a server that cannot say.
    pub network: Option<String>,
    pub cookie: Option<PathBuf>,
    pub payout_address: Option<String>,
    pub coinbase_text: String,
    /// The least time from one of our blocks to the next.
    pub block_interval: Duration,
    /// Where found blocks wait for a node's verdict.
    pub block_folder: PathBuf,
}
