//! Sends what has been solved: a whole block to `submitblock`, and anything else to `getwork`.

use anyhow::{Result, ensure};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use serde_json::json;
use serde_json::value::RawValue;

use super::getwork;
use crate::chains::common::locate::{locate, settled_block};
use crate::engine::Verdict;
use crate::net::solo::{Place, SavedBlock, Submission, SubmitCalls};
use crate::net::{Refusal, Rpc};

/// RPC errors that are a verdict on the block itself: bad parameter, undecodable, invalid.
const JUDGING_CODES: [i64; 4] = [-8, -22, -25, -26];
/// The start of the reason with which a node turns away a block whose parent it lacks.
const LACKS_PARENT: &str = "prev-blk";
/// Prefixes of the reject reasons that only mean that the chain's tip has moved.
const TOO_LATE: [&str; 5] =
    ["inconclusive", "duplicate-inconclusive", "stale", "bad-prevblk", LACKS_PARENT];

pub fn is_too_late(reason: &str) -> bool {
    TOO_LATE.iter().any(|start| reason.starts_with(start))
}

/// Reads a saved block. A whole one is ours if it pays the address that has this hash.
pub fn read_saved(hex: &str, payee: Option<&[u8]>) -> Option<SavedBlock> {
    if let Some(parent) = getwork::parent_of(hex) {
        return Some(SavedBlock { parent: Some(parent), is_whole_block: false });
    }
    let mut parent = [0; 32];
    hex::decode_to_slice(hex.get(8..72)?, &mut parent).ok()?;
    hex.contains(&hex::encode(payee?))
        .then_some(SavedBlock { parent: Some(parent), is_whole_block: true })
}

pub struct Submitter(pub Rpc);

impl Submitter {
    async fn submit_block(&self, hex: &str) -> Result<Verdict> {
        let reason = match self.0.call::<Box<RawValue>>("submitblock", json!([hex])).await {
            Ok(reply) => reply.result.get().trim_matches('"').to_owned(),
            Err(error) => match Refusal::of(&error) {
                Some(refusal) if JUDGING_CODES.contains(&refusal.code) => refusal.message.clone(),
                _ => return Err(error),
            },
        };
        ensure!(!reason.starts_with(LACKS_PARENT), "the node lacks the block's parent");
        Ok(match reason.as_str() {
            // No other rig builds the same block, so a duplicate is ours.
            "null" | "true" | "duplicate" => Verdict::Accepted,
            reason if is_too_late(reason) => Verdict::Stale(self.0.redact(reason)),
            reason => Verdict::Rejected(self.0.redact(reason)),
        })
    }
}

impl SubmitCalls for Submitter {
    fn submit<'a>(&'a self, submission: Submission<'a>) -> LocalBoxFuture<'a, Result<Verdict>> {
        match submission.is_whole_block {
            true => self.submit_block(submission.hex).boxed_local(),
            false => getwork::submit(&self.0, submission.hex).boxed_local(),
        }
    }

    fn locate<'a>(&'a self, name: &'a str) -> LocalBoxFuture<'a, Result<Option<Place>>> {
        locate(&self.0, name).boxed_local()
    }

    fn settled_block(&self) -> LocalBoxFuture<'_, Result<Option<String>>> {
        settled_block(&self.0).boxed_local()
    }
}
