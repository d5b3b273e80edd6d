//! What `verify` and `solve` print. The names are a public interface.

use anyhow::Result;
use ruint::aliases::U256;
use serde_json::{Value, json};

use super::target::{Scale, Target, to_hex};
use crate::engine::Score;

/// Named results, printed as text or as a JSON object.
pub type Report = Vec<(&'static str, Value)>;

/// Whether a header with this proof-of-work hash is valid, and the details to print.
pub fn of_header(
    hash: U256,
    block_name: String,
    scale: Scale,
    target: Result<Target>,
) -> (bool, Report) {
    of_hash(hash, vec![("block_hash", json!(block_name))], scale, target)
}

pub fn of_hash(
    hash: U256,
    particulars: Report,
    scale: Scale,
    target: Result<Target>,
) -> (bool, Report) {
    let mut report = vec![("hash", json!(to_hex(hash)))];
    report.extend(particulars);
    report.push(("difficulty", json!(scale.difficulty(hash))));
    let fault = match target {
        Ok(target) => {
            report.push(("target", json!(target.to_string())));
            (!target.is_met_by(hash)).then(|| "the hash is above the target".into())
        }
        Err(unusable) => Some(unusable.to_string()),
    };
    report.extend(fault.iter().map(|reason| ("reason", json!(reason))));
    (fault.is_none(), report)
}

pub fn of_solution(nonce: u32, score: &Score, header: &[u8]) -> Report {
    vec![
        ("nonce", json!(nonce)),
        ("hash", json!(hex::encode(score.hash))),
        ("header", json!(hex::encode(header))),
    ]
}
