//! Looks a block up on a node that has Bitcoin's RPC calls, as Decred's has too.

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::net::solo::Place;
use crate::net::{Refusal, Rpc};

const NOT_FOUND: i64 = -5;
/// No fork between two nodes of one chain is expected to be longer.
const SETTLED_DEPTH: u64 = 1000;

/// None if the server cannot say.
pub async fn locate(rpc: &Rpc, name: &str) -> Result<Option<Place>> {
    #[derive(Deserialize)]
    struct Header {
        confirmations: i64,
    }
    // Nodes from before 2016 have only the second.
    for method in ["getblockheader", "getblock"] {
        match rpc.call::<Box<RawValue>>(method, json!([name])).await {
            Ok(reply) => {
                let header = serde_json::from_str::<Header>(reply.result.get()).ok();
                return Ok(header.map(|header| match header.confirmations {
                    ..=0 => Place::OffChain,
                    count => Place::Under(count.unsigned_abs() - 1),
                }));
            }
            Err(error) => match Refusal::of_ready_server(&error) {
                Some(refusal) if refusal.code == NOT_FOUND => return Ok(Some(Place::Unknown)),
                Some(_) => {}
                None => return Err(error),
            },
        }
    }
    Ok(None)
}

pub async fn settled_block(rpc: &Rpc) -> Result<Option<String>> {
    let height: u64 = rpc.call("getblockcount", json!([])).await?.result;
    Ok(rpc.call("getblockhash", json!([height.saturating_sub(SETTLED_DEPTH)])).await?.result)
}
