//! A pool's end of Stratum V1, and of KawPoW's Stratum, which differs only in its jobs and shares.

use anyhow::Result;
use serde_json::json;

use super::pool::Pool;
use super::wire::PoolEnd;
use crate::engine::Verdict;
use crate::net::pool::{Message, Outgoing};

#[derive(Default)]
pub struct JsonEnd;

impl PoolEnd for JsonEnd {
    type Request = Outgoing;
    type Message = Result<Message>;

    /// The parameters are KawPoW's, filled up to V1's flag for a clean job. V1's toy coin reads no others.
    fn announce(&mut self, pool: &Pool, job: u32) -> Vec<Result<Message>> {
        let header = format!("{:02x}{job:062x}", pool.place);
        let seed = "00".repeat(32);
        let target = "0f".repeat(32);
        let params = json!([job, header, seed, target, true, job, "1b00c7e9", 0, true]);
        vec![Message::parse(&json!({ "method": "mining.notify", "params": params }).to_string())]
    }

    fn answer(&mut self, pool: &Pool, request: Outgoing) -> Result<Option<Result<Message>>> {
        let mut reply = match request.json["method"].as_str() {
            Some("mining.subscribe") => json!({ "result": [[], "aa", 4] }),
            Some("mining.submit") => match pool.judge()? {
                Some(Verdict::Accepted) => json!({ "result": true }),
                Some(Verdict::Stale(_)) => json!({ "error": [21, "no"] }),
                Some(Verdict::Rejected(_)) => json!({ "error": [23, "no"] }),
                None => return Ok(None),
            },
            Some("eth_submitHashrate") => {
                pool.tally.count("a KawPoW pool hears the rig's rate");
                return Ok(None);
            }
            _ => json!({ "result": true }),
        };
        reply["id"] = request.json["id"].clone();
        Ok(Some(Message::parse(&reply.to_string())))
    }
}
