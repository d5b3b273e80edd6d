//! Gets a test chain's first block the payments that were made just before the run.
//!
//! A node reuses its last template for five seconds, whoever asked for it, unless its tip moves.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::template::{Hash, Template};
use crate::net::Rpc;

/// Nodes count in whole seconds, so their five can be nearly six.
const MAX_REUSE: Duration = Duration::from_secs(6);
/// With this much in it, a template may lack room for more. The smallest limit is a million bytes.
const FULL_BYTES: usize = 900_000;
const FETCH_GAP: Duration = Duration::from_millis(250);

/// A template that holds the whole mempool, or is full, or else one that was built after this call began.
pub async fn fresh_template(
    rpc: &Rpc,
    fetch: impl AsyncFn() -> Result<Template>,
) -> Result<Template> {
    let waiting = rpc.call::<Vec<Hash>>("getrawmempool", json!([])).await;
    // A server that does not show its mempool gives nothing to wait for.
    let waiting = waiting.map(|reply| reply.result).unwrap_or_default();
    let mut template = fetch().await?;
    let began = Instant::now();
    let first_id = template.long_poll_id.clone();
    loop {
        let included = HashSet::<_>::from_iter(
            template.transactions.iter().map(|transaction| transaction.id()),
        );
        let is_whole = waiting.iter().all(|id| included.contains(&id.digest()));
        let bytes: usize =
            template.transactions.iter().map(|transaction| transaction.data.0.len()).sum();
        let is_rebuilt =
            template.long_poll_id != first_id || began.elapsed() > MAX_REUSE + FETCH_GAP;
        if is_whole || is_rebuilt || bytes > FULL_BYTES {
            return Ok(template);
        }
        sleep(FETCH_GAP).await;
        template = fetch().await?;
    }
}
