//! The legacy `getwork` call: the server builds the block, and we vary the nonce and perhaps the time.

use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use ruint::aliases::U256;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::chains::bitcoin::ProofOfWork;
use crate::chains::bitcoin::header::Header;
use crate::chains::bitcoin::job::{Job, difficulty_one};
use crate::chains::common::target::Target;
use crate::engine::{Goal, Verdict};
use crate::net::solo::{Work, WorkCalls};
use crate::net::{Refusal, Reply, Rpc};

const LIFETIME: Duration = Duration::from_secs(60);
const LIFETIME_WITHOUT_LONG_POLL: Duration = Duration::from_secs(5);
const DEFAULT_ROLL_SECONDS: u32 = 60;
const MAX_ROLL_SECONDS: u32 = 3600;

pub struct Getwork<P> {
    rpc: Rc<Rpc>,
    proof_of_work: PhantomData<P>,
}

#[derive(Deserialize)]
struct Answer {
    /// The header and SHA-256's padding, with each four bytes reversed.
    #[serde(with = "hex")]
    data: [u8; 128],
    #[serde(with = "hex")]
    target: [u8; 32],
}

/// The HTTP header that lists our getwork extensions. Other servers ignore it.
pub fn headers() -> HeaderMap {
    let extensions = HeaderName::from_static("x-mining-extensions");
    HeaderMap::from_iter([(
        extensions,
        HeaderValue::from_static("longpoll rollntime reject-reason"),
    )])
}

fn swap_words(mut data: [u8; 128]) -> [u8; 128] {
    data.chunks_exact_mut(4).for_each(<[u8]>::reverse);
    data
}

fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

/// Reads `X-Roll-NTime`.
fn roll_seconds(permission: Option<&str>) -> u32 {
    match permission.map(str::to_lowercase).as_deref() {
        None | Some("n") => 0,
        Some(text) => {
            let seconds = text.strip_prefix("expire=").and_then(|seconds| seconds.parse().ok());
            seconds.unwrap_or(DEFAULT_ROLL_SECONDS).min(MAX_ROLL_SECONDS)
        }
    }
}

impl<P: ProofOfWork> Getwork<P> {
    pub fn new(rpc: Rc<Rpc>) -> Self {
        Self { rpc, proof_of_work: PhantomData }
    }

    /// Turns a reply into work. `known_path` is the long-poll path, which a long poll's reply may omit.
    fn work(
        self: &Rc<Self>,
        Reply { result, headers }: Reply<Answer>,
        known_path: Option<&str>,
    ) -> Result<Work<Job>> {
        let data = swap_words(result.data);
        let header = Header::new(&data[..80])?;
        let target = Target::new(U256::from_le_bytes(result.target))?;
        let is_solo = header.target().is_ok_and(|block_target| target <= block_target);
        let mut job = Job::new::<P>(header, target);
        job.scale = difficulty_one(if is_solo { 0 } else { P::POOL_DISCOUNT });
        job.headers.rolling.seconds = roll_seconds(header_text(&headers, "x-roll-ntime"));

        let update = header_text(&headers, "x-long-polling").or(known_path).map(|path| {
            let this = self.clone();
            let path = path.to_owned();
            async move {
                this.work(this.rpc.long_poll(&path, "getwork", json!([])).await?, Some(&path))
                    .map(Some)
            }
            .boxed_local()
        });
        let mut lifetime = if update.is_some() { LIFETIME } else { LIFETIME_WITHOUT_LONG_POLL };
        if job.headers.rolling.seconds > 0 {
            lifetime = lifetime.min(Duration::from_secs(job.headers.rolling.seconds.into()));
        }
        Ok(Work {
            goal: if is_solo { Goal::Lowest } else { Goal::Every },
            id: hex::encode(&data[36..40]),
            difficulty: job.scale.difficulty_of(target),
            job: Arc::new(job),
            parent: header.parent(),
            content: [&data[..76], &result.target].concat(),
            lifetime,
            update,
            is_whole_block: false,
            encode: Box::new(move |winner| {
                let mut solved = data;
                solved[..80].copy_from_slice(winner.job().header_at(*winner.proof()).bytes());
                hex::encode(swap_words(solved))
            }),
        })
    }
}

impl<P: ProofOfWork> WorkCalls for Getwork<P> {
    type Job = Job;

    async fn fetch(self: &Rc<Self>) -> Result<Work<Job>> {
        self.work(self.rpc.call("getwork", json!([])).await?, None)
    }
}

pub async fn submit(rpc: &Rpc, hex: &str) -> Result<Verdict> {
    let reason = match rpc.call::<Box<RawValue>>("getwork", json!([hex])).await {
        Ok(reply) if reply.result.get() == "true" => return Ok(Verdict::Accepted),
        Ok(Reply { headers, .. }) => {
            rpc.redact(header_text(&headers, "x-reject-reason").unwrap_or("no reason given"))
        }
        Err(error) => match Refusal::of_ready_server(&error) {
            Some(refusal) if !refusal.is_forbidden => refusal.message.clone(),
            _ => return Err(error),
        },
    };
    let is_stale =
        ["stale", "unknown-work"].iter().any(|word| reason.to_lowercase().contains(word));
    Ok(if is_stale { Verdict::Stale(reason) } else { Verdict::Rejected(reason) })
}

/// None unless the hex is a submission to `getwork`. A whole block is longer.
pub fn parent_of(hex: &str) -> Option<[u8; 32]> {
    let mut data = [0; 128];
    hex::decode_to_slice(hex, &mut data).ok()?;
    Some(Header::new(&swap_words(data)[..80]).ok()?.parent())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_rolls_only_as_far_as_the_server_allows() {
        let permissions = [
            None,
            Some("N"),
            Some("Y"),
            Some("expire=120"),
            Some("Expire=99999"),
            Some("expire=x"),
        ];
        assert_eq!(permissions.map(roll_seconds), [0, 0, 60, 120, 3600, 60]);
    }
}
