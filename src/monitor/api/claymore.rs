//! The API of Claymore's miner and of ethminer. A second miner is their second coin.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use super::stream::{EXCHANGE_TIME, Stream, read_more};
use crate::engine::{DeviceSnapshot, ServerSnapshot, ServerState};
use crate::monitor::Overview;
use crate::monitor::overview::{Miner, Status};

/// Monitors keep their connection between polls.
const MAX_IDLE_TIME: Duration = Duration::from_secs(120);

pub(super) async fn converse(mut stream: impl Stream, overview: &Overview) -> Result<()> {
    let mut pending = Vec::new();
    while timeout(MAX_IDLE_TIME, read_more(&mut stream, &mut pending)).await?? {
        timeout(EXCHANGE_TIME, answer_all(&mut stream, &mut pending, overview)).await??;
    }
    Ok(())
}

/// Answers requests until none is begun. A complete object needs no newline after it.
async fn answer_all(
    stream: &mut impl Stream,
    pending: &mut Vec<u8>,
    overview: &Overview,
) -> Result<()> {
    loop {
        let mut requests = serde_json::Deserializer::from_slice(pending).into_iter::<Value>();
        let next = requests.next();
        let length = requests.byte_offset();
        let (reply, length) = match next {
            None => {
                pending.clear();
                return Ok(());
            }
            Some(Ok(request)) => (answer(&request, &overview.status()), length),
            Some(Err(error)) if error.is_eof() => {
                anyhow::ensure!(read_more(stream, pending).await?, "the request is cut short");
                continue;
            }
            Some(Err(_)) => (answer(&Value::Null, &overview.status()), pending.len()),
        };
        pending.drain(..length);
        stream.write_all(format!("{reply}\n").as_bytes()).await?;
    }
}

fn answer(request: &Value, status: &Status) -> Value {
    let (member, value) = match (request["method"].as_str(), status.miners.first()) {
        (Some("miner_ping"), _) => ("result", json!("pong")),
        (Some("miner_getstat1"), Some(first)) => ("result", json!(statistics(status, first)[..9])),
        (Some("miner_getstat2"), Some(first)) => ("result", json!(statistics(status, first))),
        (Some(_), _) => ("error", json!({ "code": -32601, "message": "Method not found" })),
        (None, _) => ("error", json!({ "code": -32600, "message": "Invalid request" })),
    };
    json!({ "id": request["id"], "jsonrpc": "2.0", member: value })
}

pub fn address_of(server: &ServerSnapshot) -> &str {
    server.server.rsplit('/').next().unwrap_or_default()
}

fn statistics(status: &Status, first: &Miner) -> Vec<String> {
    let second = status.miners.get(1);
    let kilo = |rate: f64| (rate / 1e3).round() as u64;
    let totals = |miner: Option<&Miner>| {
        let all = miner
            .map(|miner| (kilo(miner.snapshot.rate), miner.snapshot.counts))
            .unwrap_or_default();
        format!("{};{};{}", all.0, all.1.accepted, all.1.rejected)
    };
    let each = |field: &dyn Fn(&DeviceSnapshot) -> String| {
        Vec::from_iter(first.snapshot.devices.iter().map(field)).join(";")
    };
    let second_rate = |device: &DeviceSnapshot| {
        let same = second.and_then(|miner| {
            miner.snapshot.devices.iter().find(|other| other.device == device.device)
        });
        same.map_or("off".into(), |same| kilo(same.rate).to_string())
    };
    let whole = |reading: Option<f64>| reading.unwrap_or(0.0).round() as i64;
    let bus = |device: &DeviceSnapshot| {
        u32::from_str_radix(device.pci.as_deref()?.split(':').nth(1)?, 16).ok()
    };
    let pool = first.snapshot.servers.iter().find(|server| server.state == ServerState::Active);
    let failures: u64 = first.snapshot.servers.iter().map(|server| server.failures).sum();
    vec![
        format!("orecart-{}", status.version),
        (status.seconds as u64 / 60).to_string(),
        totals(Some(first)),
        each(&|device| kilo(device.rate).to_string()),
        totals(second),
        each(&second_rate),
        each(&|device| {
            format!("{};{}", whole(device.sensors.temperature), whole(device.sensors.fan))
        }),
        pool.map_or("", address_of).into(),
        format!("{};{failures};0;0", first.snapshot.counts.hardware_errors),
        each(&|device| device.counts.accepted.to_string()),
        each(&|device| device.counts.rejected.to_string()),
        each(&|device| device.counts.hardware_errors.to_string()),
        each(&|_| "0".into()),
        each(&|_| "0".into()),
        each(&|_| "0".into()),
        each(&|device| bus(device).unwrap_or(0).to_string()),
    ]
}
