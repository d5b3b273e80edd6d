//! Hears of a new tip without tying the node up.
//!
//! A node gives each long poll one of its four RPC threads, and keeps it even after the rig has gone.
//! So a node is asked for its tip, which costs it next to nothing.

use std::cell::Cell;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep};

use super::template::Hash;
use crate::chains::bitcoin::merkle::Digest;
use crate::net::{Refusal, Rpc};

const METHOD: &str = "getbestblockhash";
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A node that is slow to answer is left alone for this many times as long, up to a limit.
const REST_PER_ANSWER: u32 = 10;
const MAX_REST: Duration = Duration::from_secs(1);

/// How a server can tell of a new tip.
#[derive(Clone, Copy, PartialEq)]
pub enum TipWatch {
    Poll,
    /// It lacks the call for the tip, so it is a pool or a proxy, which is made for long polls.
    LongPoll,
    /// A node that keeps the call from us. Only a new template can tell.
    None,
}

impl TipWatch {
    pub async fn detect(rpc: &Rpc) -> Result<Self> {
        let error = match rpc.call::<Box<RawValue>>(METHOD, json!([])).await {
            Ok(reply) if serde_json::from_str::<Hash>(reply.result.get()).is_ok() => {
                return Ok(Self::Poll);
            }
            Ok(_) => return Ok(Self::LongPoll),
            Err(error) => error,
        };
        match Refusal::of_ready_server(&error) {
            Some(refusal) if Refusal::is_unknown_method(&error) && !refusal.is_forbidden => {
                Ok(Self::LongPoll)
            }
            Some(_) => Ok(Self::None),
            None => Err(error),
        }
    }
}

/// Ends when the node's tip is other than `known`, which may change meanwhile.
pub async fn until_new(rpc: &Rpc, known: &Cell<Digest>) -> Result<()> {
    let interval = rpc.server().options.poll_interval.unwrap_or(POLL_INTERVAL);
    let mut rest = Duration::ZERO;
    loop {
        // Shortened at random, so that rigs do not fall into step.
        sleep(interval.max(rest).mul_f64(1.0 - fastrand::f64() / 4.0)).await;
        let asked = Instant::now();
        if rpc.call::<Hash>(METHOD, json!([])).await?.result.digest() != known.get() {
            return Ok(());
        }
        rest = MAX_REST.min(asked.elapsed() * REST_PER_ANSWER);
    }
}
