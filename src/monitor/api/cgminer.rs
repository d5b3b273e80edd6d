//! cgminer's API, for the first miner. Fields that orecart has no figure for are zero.

use anyhow::Result;
use serde_json::{Map, Value, json};
use tokio::io::AsyncWriteExt;

use super::stream::{Stream, read_more};
use crate::engine::{Counts, DeviceSnapshot, DeviceState, ServerSnapshot, ServerState};
use crate::monitor::overview::{Miner, Status};
use crate::monitor::{Overview, text};

const MAX_JOINED: usize = 8;
const WRITING_COMMANDS: [&str; 12] = [
    "quit",
    "restart",
    "addpool",
    "removepool",
    "switchpool",
    "enablepool",
    "disablepool",
    "poolpriority",
    "save",
    "zero",
    "setconfig",
    "privileged",
];

struct Reply {
    code: u32,
    message: String,
    /// Its name, and its records.
    section: Option<(&'static str, Vec<Value>)>,
}

pub(super) async fn converse(mut stream: impl Stream, overview: &Overview) -> Result<()> {
    let mut request = Vec::new();
    let is_cut_short = |request: &[u8]| {
        request.trim_ascii_start().starts_with(b"{")
            && serde_json::from_slice::<Value>(request).is_err_and(|error| error.is_eof())
    };
    while read_more(&mut stream, &mut request).await? && is_cut_short(&request) {}
    let request = String::from_utf8_lossy(&request);
    let answer = answer(request.trim_end_matches('\0').trim(), &overview.status());
    Ok(stream.write_all(format!("{answer}\0").as_bytes()).await?)
}

fn answer(request: &str, status: &Status) -> String {
    let is_json = request.starts_with('{');
    let commands = match serde_json::from_str::<Value>(request) {
        _ if !is_json => request.split('|').next().unwrap_or_default().to_owned(),
        Ok(object) if object["command"].is_string() => {
            object["command"].as_str().unwrap_or_default().into()
        }
        Ok(_) => return Reply::error(24, "Missing JSON 'command'").to_json().to_string(),
        Err(_) => return Reply::error(23, "Invalid JSON").to_json().to_string(),
    };
    let replies =
        commands.split('+').take(MAX_JOINED).map(|command| (command, reply(command, status)));
    match (is_json, commands.contains('+')) {
        (true, false) => reply(&commands, status).to_json().to_string(),
        (false, false) => reply(&commands, status).to_text(),
        (true, true) => {
            let members =
                replies.map(|(command, reply)| (command.into(), json!([reply.to_json()])));
            Value::Object(members.chain([("id".into(), 1.into())]).collect::<Map<_, _>>())
                .to_string()
        }
        (false, true) => replies
            .map(|(command, reply)| format!("CMD={}|{}", escaped(command), reply.to_text()))
            .collect(),
    }
}

fn reply(command: &str, status: &Status) -> Reply {
    let Some(miner) = status.miners.first() else { return Reply::error(10, "No GPUs") };
    let devices = &miner.snapshot.devices;
    let servers = &miner.snapshot.servers;
    let (code, message, name, records) = match command {
        "version" => (
            22,
            "CGMiner versions".into(),
            "VERSION",
            vec![json!({ "CGMiner": "4.11.1", "API": "3.7" })],
        ),
        "summary" => (11, "Summary".into(), "SUMMARY", vec![summary(miner)]),
        "devs" => (
            9,
            format!("{} GPU(s)", devices.len()),
            "DEVS",
            (0..).zip(devices).map(|(nth, device)| dev(nth, device, miner)).collect(),
        ),
        "pools" if servers.is_empty() => return Reply::error(8, "No pools"),
        "pools" => (
            7,
            format!("{} Pool(s)", servers.len()),
            "POOLS",
            (0..).zip(servers).map(|(nth, server)| pool(nth, server)).collect(),
        ),
        _ if WRITING_COMMANDS.contains(&command) => {
            return Reply::error(45, &format!("Access denied to '{command}' command"));
        }
        _ => return Reply::error(14, "Invalid command"),
    };
    Reply { code, message, section: Some((name, records)) }
}

fn percent(part: u64, counts: Counts) -> f64 {
    100.0 * part as f64
        / (counts.accepted + counts.rejected + counts.stale + counts.hardware_errors).max(1) as f64
}

fn per_minute(amount: f64, miner: &Miner) -> f64 {
    60.0 * amount / miner.snapshot.seconds.max(1.0)
}

fn summary(miner: &Miner) -> Value {
    let all = &miner.snapshot;
    let counts = miner.snapshot.counts;
    let total = |count: fn(&ServerSnapshot) -> u64| all.servers.iter().map(count).sum::<u64>();
    let mut record = json!({
        "Elapsed": all.seconds as u64, "MHS av": all.average_rate / 1e6, "MHS 5s": all.rate / 1e6,
        "MHS 1m": miner.rate_over(60.0) / 1e6, "MHS 5m": miner.rate_over(300.0) / 1e6, "MHS 15m": miner.rate_over(900.0) / 1e6,
        "Found Blocks": all.blocks, "Getworks": total(|server| server.jobs), "Accepted": counts.accepted,
        "Rejected": counts.rejected, "Hardware Errors": counts.hardware_errors, "Utility": per_minute(counts.accepted as f64, miner),
        "Discarded": 0, "Stale": counts.stale, "Get Failures": total(|server| server.failures), "Local Work": 0,
        "Remote Failures": 0, "Network Blocks": 0, "Total MH": all.devices.iter().map(|device| device.searched).sum::<f64>() / 1e6,
        "Work Utility": per_minute(counts.accepted_difficulty, miner), "Difficulty Accepted": counts.accepted_difficulty,
        "Difficulty Rejected": 0, "Difficulty Stale": 0, "Best Share": all.best_share as u64,
        "Device Hardware%": percent(counts.hardware_errors, counts), "Device Rejected%": percent(counts.rejected, counts),
        "Pool Rejected%": percent(counts.rejected, counts), "Pool Stale%": percent(counts.stale, counts), "Last getwork": 0,
    });
    // sgminer's, which HiveOS reads.
    record["KHS 15s"] = (all.rate / 1e3).into();
    record
}

fn dev(nth: usize, device: &DeviceSnapshot, miner: &Miner) -> Value {
    let counts = device.counts;
    let sensors = device.sensors;
    let seconds = miner.snapshot.seconds;
    let (enabled, state) = match device.state {
        DeviceState::Starting => ("Y", "Initialising"),
        DeviceState::Ready => ("Y", "Alive"),
        DeviceState::Paused | DeviceState::Hot => ("N", "Alive"),
        DeviceState::Degraded | DeviceState::Hung => ("Y", "Sick"),
        DeviceState::Failed => ("Y", "Dead"),
    };
    json!({
        "GPU": nth, "Enabled": enabled, "Status": state, "Temperature": sensors.temperature.unwrap_or(0.0), "Fan Speed": 0,
        "Fan Percent": sensors.fan.unwrap_or(0.0) as u64, "GPU Clock": 0, "Memory Clock": 0, "GPU Voltage": 0, "GPU Activity": 0,
        "Powertune": 0, "MHS av": device.average_rate / 1e6, "MHS 5s": device.rate / 1e6, "Accepted": counts.accepted,
        "Rejected": counts.rejected, "Hardware Errors": counts.hardware_errors, "Utility": per_minute(counts.accepted as f64, miner),
        "Intensity": "D", "Last Share Pool": -1, "Last Share Time": 0, "Total MH": device.searched / 1e6,
        "Diff1 Work": counts.accepted_difficulty, "Difficulty Accepted": counts.accepted_difficulty, "Difficulty Rejected": 0,
        "Last Share Difficulty": 0, "Last Valid Work": 0, "Device Hardware%": percent(counts.hardware_errors, counts),
        "Device Rejected%": percent(counts.rejected, counts), "Device Elapsed": seconds as u64, "KHS 15s": device.rate / 1e3,
    })
}

fn pool(nth: usize, server: &ServerSnapshot) -> Value {
    let counts = server.counts;
    let is_stratum = server.server.starts_with("stratum");
    let host = super::claymore::address_of(server).rsplit_once(':').map_or("", |(host, _)| host);
    let mut record = json!({
        "POOL": nth, "URL": server.server, "Status": if server.state == ServerState::Down { "Dead" } else { "Alive" },
        "Priority": nth, "Quota": 1, "Long Poll": "N", "Getworks": server.jobs, "Accepted": counts.accepted,
        "Rejected": counts.rejected, "Works": 0, "Discarded": 0, "Stale": counts.stale, "Get Failures": server.failures,
        "Remote Failures": 0, "User": "", "Last Share Time": 0, "Diff1 Shares": counts.accepted_difficulty, "Proxy Type": "", "Proxy": "",
    });
    let rest = json!({
        "Difficulty Accepted": counts.accepted_difficulty, "Difficulty Rejected": 0, "Difficulty Stale": 0,
        "Last Share Difficulty": 0, "Work Difficulty": server.difficulty, "Has Stratum": is_stratum,
        "Stratum Active": is_stratum && server.state == ServerState::Active, "Stratum URL": if is_stratum { host } else { "" },
        "Stratum Difficulty": server.difficulty, "Has Vmask": false, "Has GBT": false, "Best Share": 0,
        "Pool Rejected%": percent(counts.rejected, counts), "Pool Stale%": percent(counts.stale, counts), "Bad Work": 0,
        "Current Block Height": 0, "Current Block Version": 0,
    });
    // In two parts, since the macro has a limit.
    rest.as_object().into_iter().flatten().for_each(|(name, value)| record[name] = value.clone());
    record
}

/// Clients read up to the first NUL, so control characters are escaped too.
fn escaped(field: &str) -> String {
    text::escaped(field)
        .chars()
        .flat_map(|character| {
            "|,=\\".contains(character).then_some('\\').into_iter().chain([character])
        })
        .collect()
}

impl Reply {
    fn error(code: u32, message: &str) -> Self {
        Self { code, message: message.into(), section: None }
    }

    fn status(&self) -> Value {
        json!({
            "STATUS": if self.section.is_some() { "S" } else { "E" }, "When": chrono::Utc::now().timestamp(),
            "Code": self.code, "Msg": self.message, "Description": concat!("orecart ", env!("CARGO_PKG_VERSION")),
        })
    }

    fn to_json(&self) -> Value {
        let mut reply = json!({ "STATUS": [self.status()] });
        self.section.iter().for_each(|(name, records)| reply[name] = json!(records));
        reply["id"] = 1.into();
        reply
    }

    fn to_text(&self) -> String {
        let text = |title: Option<&str>, record: &Value| {
            let fields = record.as_object().into_iter().flatten();
            let fields = fields.map(|(name, value)| {
                format!("{name}={}", value.as_str().map_or_else(|| value.to_string(), escaped))
            });
            Vec::from_iter(title.map(String::from).into_iter().chain(fields)).join(",") + "|"
        };
        // A list's records start with their number instead of a title.
        let records = self.section.iter().flat_map(|(name, records)| {
            records.iter().map(|record| text((!name.ends_with('S')).then_some(*name), record))
        });
        text(None, &self.status()) + &String::from_iter(records)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_repeated_without_its_control_characters() {
        let answer = answer("a\0\u{1b}+b", &Overview::new().status());
        assert!(answer.starts_with(r"CMD=a\\0\\u{1b}|STATUS=E,"), "{answer:?}");
    }
}
