//! The status as Prometheus reads it. No label holds text that a server chose.

use std::collections::BTreeMap;

use crate::engine::{
    Counts, DeviceSnapshot, DeviceState, Figure, ServerSnapshot, ServerState, Snapshot,
};
use crate::monitor::overview::Status;

type Labels = Vec<(&'static str, String)>;

struct Page(String);

impl Page {
    /// A name that ends in `_total` is a counter's.
    fn family(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (Labels, f64)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.0 += &format!("# HELP orecart_{name} {help}\n# TYPE orecart_{name} {kind}\n");
        for (labels, value) in samples {
            let escaped =
                |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            let labels = Vec::from_iter(
                labels.iter().map(|(label, text)| format!("{label}=\"{}\"", escaped(text))),
            );
            self.0 += &format!("orecart_{name}{{{}}} {value}\n", labels.join(","));
        }
    }

    fn each<T>(
        &mut self,
        things: &[(Labels, &T)],
        name: &str,
        help: &str,
        value: impl Fn(&T) -> Option<f64>,
    ) {
        self.family(
            name,
            help,
            things.iter().filter_map(|(labels, thing)| Some((labels.clone(), value(thing)?))),
        );
    }

    /// A family for each name that any of `things` has a figure of.
    fn figures<T>(&mut self, things: &[(Labels, &T)], figures_of: impl Fn(&T) -> &[Figure]) {
        let all = things.iter().flat_map(|(_, thing)| figures_of(thing));
        for (name, help) in BTreeMap::from_iter(all.map(|figure| (figure.name, figure.help))) {
            self.each(things, name, help, |thing| {
                Some(figures_of(thing).iter().find(|figure| figure.name == name)?.value)
            });
        }
    }
}

fn with(labels: &Labels, name: &'static str, text: &str) -> Labels {
    labels.iter().cloned().chain([(name, text.into())]).collect()
}

fn by_verdict(labels: &Labels, counts: Counts) -> [(Labels, f64); 3] {
    [("accepted", counts.accepted), ("rejected", counts.rejected), ("stale", counts.stale)]
        .map(|(verdict, count)| (with(labels, "verdict", verdict), count as f64))
}

pub fn render(status: &Status) -> String {
    let mut page = Page(String::new());
    page.family(
        "build_info",
        "The version, as a label.",
        [(vec![("version", status.version.into())], 1.0)],
    );
    page.family(
        "uptime_seconds",
        "The time since the process began.",
        [(Labels::new(), status.seconds)],
    );
    page.family(
        "faults",
        "The faults that /healthz lists. 0 is healthy.",
        [(Labels::new(), status.faults.len() as f64)],
    );

    let mut miners = Vec::new();
    let mut devices = Vec::new();
    let mut servers = Vec::new();
    for miner in &status.miners {
        let labels = vec![("miner", miner.name.clone()), ("algo", miner.algo.clone())];
        devices.extend(
            miner
                .snapshot
                .devices
                .iter()
                .map(|device| (with(&labels, "device", &device.device), device)),
        );
        let ranked = miner.snapshot.servers.iter().enumerate();
        servers.extend(ranked.map(|(rank, server)| {
            (with(&with(&labels, "server", &server.server), "rank", &rank.to_string()), server)
        }));
        miners.push((with(&labels, "unit", miner.snapshot.unit), &miner.snapshot));
    }
    add_miners(&mut page, &miners);
    add_devices(&mut page, &devices);
    add_servers(&mut page, &servers);
    page.0
}

fn add_miners(page: &mut Page, miners: &[(Labels, &Snapshot)]) {
    page.each(miners, "rate", "The rate over the last 10 s, in the unit of the label.", |miner| {
        Some(miner.rate)
    });
    page.each(miners, "credited_rate", "The rate that the accepted shares stand for.", |miner| {
        miner.credited_rate
    });
    page.each(miners, "blocks_total", "Accepted blocks.", |miner| Some(miner.blocks as f64));
    page.figures(miners, |miner| &miner.figures);
}

fn add_devices(page: &mut Page, devices: &[(Labels, &DeviceSnapshot)]) {
    page.family(
        "device_info",
        "The device's name, as a label.",
        devices.iter().map(|(labels, device)| (with(labels, "name", &device.name), 1.0)),
    );
    let states = devices.iter().flat_map(|(labels, device)| {
        DeviceState::ALL
            .map(|state| (with(labels, "state", state.name()), f64::from(state == device.state)))
    });
    page.family("device_state", "1 for the state that the device is in.", states);
    page.family(
        "shares_total",
        "Shares by verdict.",
        devices.iter().flat_map(|(labels, device)| by_verdict(labels, device.counts)),
    );
    let mut each = |name, help, value: &dyn Fn(&DeviceSnapshot) -> Option<f64>| {
        page.each(devices, name, help, value)
    };
    each("device_rate", "The rate over the last 10 s, in the miner's unit.", &|device| {
        Some(device.rate)
    });
    each("hardware_errors_total", "Results that failed the check.", &|device| {
        Some(device.counts.hardware_errors as f64)
    });
    each("results_checked_total", "Results that passed the check.", &|device| {
        Some(device.checked as f64)
    });
    each("results_expected_total", "Results that a sound device finds on average.", &|device| {
        Some(device.expected)
    });
    each("device_restarts_total", "Restarts by the watchdog.", &|device| {
        Some(device.restarts as f64)
    });
    each("temperature_celsius", "The GPU's temperature.", &|device| device.sensors.temperature);
    each("power_watts", "The GPU's power.", &|device| device.sensors.power);
    each("fan_ratio", "The fan's speed, from 0 to 1.", &|device| Some(device.sensors.fan? / 100.0));
    page.figures(devices, |device| &device.figures);
}

fn add_servers(page: &mut Page, servers: &[(Labels, &ServerSnapshot)]) {
    page.each(servers, "server_active", "1 while it gives work.", |server| {
        Some(f64::from(server.state == ServerState::Active))
    });
    page.each(servers, "server_fault", "1 while it accepts none of our work.", |server| {
        Some(f64::from(server.fault.is_some()))
    });
    page.each(servers, "server_difficulty", "That of its latest job.", |server| {
        Some(server.difficulty)
    });
    page.each(servers, "server_jobs_total", "Jobs received.", |server| Some(server.jobs as f64));
    page.each(servers, "server_failures_total", "Connections that failed.", |server| {
        Some(server.failures as f64)
    });
    page.family(
        "server_shares_total",
        "Shares by verdict.",
        servers.iter().flat_map(|(labels, server)| by_verdict(labels, server.counts)),
    );
}
