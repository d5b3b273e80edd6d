//! The log's wording and layout: time, subject and kind in columns, then the particulars.

use anstyle::{AnsiColor, Style};

use super::text::{escaped, indented, plain};
use crate::engine::{
    Counts, DeviceSnapshot, DeviceState, Direction, Event, Figure, Sensors, Snapshot, Verdict,
};
use crate::util::units::{difficulty, duration, rate};

const GOOD: Style = AnsiColor::Green.on_default();
const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
const BAD: Style = AnsiColor::Red.on_default().bold();
const NOTABLE: Style = AnsiColor::Cyan.on_default();
const QUIET: Style = Style::new().dimmed();

/// Colours are always written; the stream drops them where they do not belong.
pub fn line(event: &Event) -> String {
    line_of(None, event)
}

/// With the name of the miner that it is about, where a process has several.
pub fn line_of(miner: Option<&str>, event: &Event) -> String {
    let miner = miner.map_or(String::new(), |name| format!("{:<10} ", plain(name)));
    let row = |subject: &str, style: Style, kind: &str, text: &str| {
        let time = chrono::Local::now().format("%H:%M:%S");
        format!("{QUIET}{time}{QUIET:#}  {miner}{subject:<7} {style}{kind:<9}{style:#} {text}")
    };
    match event {
        Event::Note { text } => row("orecart", QUIET, "note", &plain(text)),
        Event::Warning { text } => row("orecart", DOUBTFUL, "warning", &indented(text)),
        Event::DeviceReady { device, name, method } => {
            row(device, GOOD, "ready", &plain(&format!("{name} ({method})")))
        }
        Event::DeviceFailed { device, error } => row(device, BAD, "failed", &indented(error)),
        Event::DeviceHung { device } => row(device, BAD, "hung", "it has stopped answering"),
        Event::HardwareError { device, reason } => {
            row(device, BAD, "wrong", &format!("hardware error: {}", plain(reason)))
        }
        Event::Connected { server } => row("server", GOOD, "connected", &plain(server)),
        Event::Disconnected { server, reason, retry_seconds } => {
            let text = format!(
                "{server}: {}; trying again in {}",
                plain(reason),
                duration(*retry_seconds)
            );
            row("server", BAD, "down", &text)
        }
        Event::Job { id, difficulty: level, clean } => {
            let ending = if *clean { ", replaces earlier jobs" } else { "" };
            row(
                "server",
                QUIET,
                "job",
                &format!("{}, difficulty {}{ending}", plain(id), difficulty(*level)),
            )
        }
        Event::Message { text } => row("server", NOTABLE, "says", &plain(text)),
        Event::Share { device, verdict, difficulty: level, block, caption, .. } => {
            let name =
                block.as_ref().map(|name| format!("{}block {name}{:#}", GOOD.bold(), GOOD.bold()));
            let what = match (name, &caption.text) {
                (Some(name), Some(text)) => format!("{name}, {text}"),
                (Some(name), None) => name,
                (None, Some(text)) => text.clone(),
                (None, None) => format!("share of difficulty {}", difficulty(*level)),
            };
            match verdict {
                Verdict::Accepted => row(device, GOOD, "accepted", &what),
                Verdict::Rejected(why) => {
                    row(device, BAD, "rejected", &format!("{what}: {}", plain(why)))
                }
                Verdict::Stale(why) => {
                    row(device, DOUBTFUL, "stale", &format!("{what}: {}", plain(why)))
                }
            }
        }
        Event::Wire { direction, text, .. } => {
            let kind = if *direction == Direction::Sent { "sent" } else { "received" };
            row("server", QUIET, kind, &escaped(text))
        }
        Event::Status(snapshot) => {
            let mut rows = Vec::new();
            let is_notable = |device: &DeviceSnapshot| {
                device.state != DeviceState::Ready || device.sensors != Sensors::default()
            };
            if snapshot.devices.len() > 1 || snapshot.devices.iter().any(is_notable) {
                rows.extend(
                    snapshot
                        .devices
                        .iter()
                        .map(|d| row(&d.device, QUIET, "rate", &device_status(d, snapshot.unit))),
                );
            }
            let text = format!(
                "{}  {}",
                rates(snapshot.rate, snapshot.average_rate, snapshot.unit),
                shares(snapshot)
            );
            rows.push(row("total", NOTABLE, "rate", &text));
            rows.extend(
                outlook(snapshot)
                    .map(|(results, text)| row("total", QUIET, &results.to_lowercase(), &text)),
            );
            rows.extend(
                snapshot.faults.iter().map(|fault| row("total", BAD, "fault", &plain(fault))),
            );
            rows.join("\n")
        }
        Event::Summary(snapshot) if miner.is_empty() => summary(snapshot),
        Event::Summary(snapshot) => format!("\n{miner}{}", summary(snapshot)),
    }
}

fn rates(recent: f64, average: f64, unit: &str) -> String {
    format!("{:>10} (average {})", rate(recent, unit), rate(average, unit))
}

fn device_status(device: &DeviceSnapshot, unit: &str) -> String {
    let Counts { accepted, hardware_errors, .. } = device.counts;
    if device.state != DeviceState::Ready {
        let faults = device.faults.iter().map(|fault| format!("; {}", plain(fault)));
        return format!("{}{}{}", device.state.name(), sensors(device), String::from_iter(faults));
    }
    let rates = rates(device.rate, device.average_rate, unit);
    format!("{rates}  {accepted} accepted, {hardware_errors} hardware errors{}", sensors(device))
}

fn sensors(device: &DeviceSnapshot) -> String {
    let Sensors { temperature, power, fan } = device.sensors;
    let readings = [(temperature, " C"), (power, " W"), (fan, "% fan")];
    readings
        .into_iter()
        .filter_map(|(value, unit)| Some(format!(", {:.0}{unit}", value?)))
        .collect()
}

fn shares(Snapshot { counts, .. }: &Snapshot) -> String {
    format!("{} accepted, {} rejected, {} stale", counts.accepted, counts.rejected, counts.stale)
}

/// For results that come in grades: what they are called, their counts, and the wait for a block.
fn outlook(snapshot: &Snapshot) -> Option<(&'static str, String)> {
    let wait = duration(snapshot.seconds_per_block?);
    let grades = snapshot.grades.as_ref()?;
    let measure = grades.wording.measure;
    let counts =
        grades.counts.iter().map(|(grade, count)| format!("{count} of {measure} {grade}, "));
    Some((grades.wording.results, format!("{}a block every {wait}", String::from_iter(counts))))
}

/// Its value, with its remark.
pub fn figure_text(figure: &Figure) -> String {
    let remark = figure.remark.as_ref().map(|remark| format!(" ({remark})"));
    plain(&format!("{}{}", figure.text, remark.unwrap_or_default()))
}

fn summary(snapshot: &Snapshot) -> String {
    let mut rows = vec![
        ("Ran for", duration(snapshot.seconds)),
        ("Average rate", rate(snapshot.average_rate, snapshot.unit)),
        ("Shares", shares(snapshot)),
        ("Blocks", snapshot.blocks.to_string()),
        ("Best share", difficulty(snapshot.best_share)),
        ("Hardware errors", snapshot.counts.hardware_errors.to_string()),
    ];
    rows.extend(outlook(snapshot));
    rows.extend(snapshot.figures.iter().map(|figure| (figure.label, figure_text(figure))));
    rows.extend(snapshot.devices.iter().map(|device| {
        (
            device.device.as_str(),
            format!("{}  {}", rate(device.average_rate, snapshot.unit), plain(&device.name)),
        )
    }));
    rows.iter().map(|(name, value)| format!("\n{name:<20}{value}")).collect()
}
