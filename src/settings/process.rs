//! The settings for watching and controlling a rig. They are the whole process's, whatever it mines.

use std::convert::identity;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::hardware::sensors::Thermostat;
use crate::keys::{AnyKey, Key, Scope, Values, parse};
use crate::monitor::Output;
use crate::net::Secret;

const DEFAULT_COOLING: u8 = 10;

static JSON: Key<bool> = Key::switch("json")
    .help("Also print each event as a line of JSON on standard output")
    .scope(Scope::Process)
    .rival("tui");
static TUI: Key<bool> =
    Key::switch("tui").help("Show a dashboard in the terminal").scope(Scope::Process).rival("json");
static QUIET: Key<bool> = Key::switch("quiet")
    .help("Leave jobs and accepted shares out of the log on the terminal")
    .short('q')
    .scope(Scope::Process);
static NO_COLOR: Key<bool> =
    Key::switch("no-color").help("Use no colour, as with $NO_COLOR").scope(Scope::Process);
static LOG_FILE: Key<PathBuf> = Key::path("log-file", "FILE", identity)
    .help("Also add the log to this file, with dates. At 10 MiB it becomes FILE.1")
    .scope(Scope::Process);
static API_BIND: Key<SocketAddr> = Key::new("api-bind", "[ADDRESS:]PORT", address)
    .help("Serve a web page, /api/v1/status, /metrics and /healthz; a bare port is on loopback")
    .scope(Scope::Process);
pub static API_TOKEN: Key<Secret> = Key::new("api-token", "TOKEN", token)
    .help("Ask for this there, as a bearer token or as the password")
    .variable("ORECART_API_TOKEN")
    .scope(Scope::Process)
    .allow_hyphen()
    .secret();
static API_CONTROL: Key<bool> = Key::switch("api-control")
    .help("Let those who have the token pause, resume, reload and change the server")
    .scope(Scope::Process);
static CGMINER_API: Key<SocketAddr> = Key::new("cgminer-api", "[ADDRESS:]PORT", address)
    .help("Serve cgminer's API, read-only")
    .scope(Scope::Process);
static CLAYMORE_API: Key<SocketAddr> = Key::new("claymore-api", "[ADDRESS:]PORT", address)
    .help("Serve the API of Claymore's miner and ethminer, read-only")
    .scope(Scope::Process)
    .allow_hyphen();
static TEMP_LIMIT: Key<u8> =
    Key::new("temp-limit", "CELSIUS", |text| parse::within(text, 20..=120))
        .help("Rest a GPU that reaches this temperature")
        .scope(Scope::Process);
static TEMP_RESUME: Key<u8> =
    Key::new("temp-resume", "CELSIUS", |text| parse::within(text, 0..=120))
        .help("Until it is down to this [default: 10 below the limit]")
        .scope(Scope::Process);

pub static KEYS: &[&dyn AnyKey] = &[
    &JSON,
    &TUI,
    &QUIET,
    &NO_COLOR,
    &LOG_FILE,
    &API_BIND,
    &API_TOKEN,
    &API_CONTROL,
    &CGMINER_API,
    &CLAYMORE_API,
    &TEMP_LIMIT,
    &TEMP_RESUME,
];

/// A reload cannot change these.
#[derive(Clone, PartialEq)]
pub struct ProcessSettings {
    pub output: Output,
    pub tui: bool,
    pub api_bind: Option<SocketAddr>,
    pub api_token: Option<Secret>,
    pub api_control: bool,
    pub cgminer_api: Option<SocketAddr>,
    pub claymore_api: Option<SocketAddr>,
}

impl ProcessSettings {
    pub(super) fn read(values: &Values) -> Result<Self> {
        let settings = Self {
            output: Output {
                json: values.get(&JSON),
                is_quiet: values.get(&QUIET),
                is_plain: values.get(&NO_COLOR),
                log_file: values.given(&LOG_FILE),
            },
            tui: values.get(&TUI),
            api_bind: values.given(&API_BIND),
            api_token: values.given(&API_TOKEN),
            api_control: values.get(&API_CONTROL),
            cgminer_api: values.given(&CGMINER_API),
            claymore_api: values.given(&CLAYMORE_API),
        };
        ensure!(
            !(settings.output.json && settings.tui),
            "--tui and --json both want the terminal; leave one out"
        );
        ensure!(
            !settings.api_control || (settings.api_bind.is_some() && settings.api_token.is_some()),
            "--api-control needs --api-bind and --api-token"
        );
        Ok(settings)
    }
}

pub fn thermostat(values: &Values) -> Result<Option<Thermostat>> {
    let limit = values.given(&TEMP_LIMIT);
    let resume = values.given(&TEMP_RESUME);
    ensure!(resume.is_none() || resume < limit, "--temp-resume needs a --temp-limit above it");
    Ok(limit.map(|limit| Thermostat {
        limit: limit.into(),
        resume: resume.unwrap_or(limit - DEFAULT_COOLING).into(),
    }))
}

fn token(text: &str) -> Result<Secret> {
    ensure!(!text.trim().is_empty(), "it is empty");
    Ok(text.trim().to_owned().into())
}

fn address(text: &str) -> Result<SocketAddr> {
    // ethminer marks a read-only port with a minus sign.
    let text = text.trim().to_lowercase().replace(":-", ":");
    let port = text.trim_start_matches("localhost").trim_start_matches([':', '-']).parse();
    let address = port.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse());
    address.ok().context("expected a port, or an IP address and a port such as 0.0.0.0:4067")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_address_leaves_loopback() {
        for text in ["4067", " :4067", "LocalHost:4067", "-4067", "127.0.0.1:-4067"] {
            assert_eq!(address(text).unwrap().to_string(), "127.0.0.1:4067", "{text}");
        }
        assert_eq!(
            ["0.0.0.0:1", "[::1]:1"].map(|text| address(text).unwrap().to_string()),
            ["0.0.0.0:1", "[::1]:1"]
        );
        assert!(
            ["", "65536", "rig.example:1", "0.0.0.0"].iter().all(|text| address(text).is_err())
        );
    }
}
