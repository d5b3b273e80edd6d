//! The flags for watching a rig. They are the whole process's, whatever it mines.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::cli::{Error, bad_arguments, input};
use crate::engine::{Remedy, Watchdog};
use crate::monitor::Monitor;
use crate::monitor::api::Api;
use crate::monitor::sensors::Thermostat;
use crate::monitor::tui::{self, Dashboard};

const USUAL_COOLING: u8 = 10;

#[derive(Clone, clap::Args)]
#[group(id = "monitoring")]
#[command(next_help_heading = "Monitoring")]
pub struct Args {
    /// Also print each event as a line of JSON on standard output
    #[arg(long)]
    pub json: bool,
    /// Show a dashboard in the terminal
    #[arg(long, conflicts_with = "json")]
    tui: bool,
    /// Serve a web page, /api/v1/status, /metrics and /healthz; a bare port is on loopback
    #[arg(long, value_name = "[ADDRESS:]PORT", value_parser = address)]
    api_bind: Option<SocketAddr>,
    /// Ask for this there, as a bearer token or as the password
    #[arg(
        long,
        value_name = "TOKEN",
        env = "ORECART_API_TOKEN",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    api_token: Option<String>,
    /// Serve cgminer's API, read-only
    #[arg(long, value_name = "[ADDRESS:]PORT", value_parser = address)]
    cgminer_api: Option<SocketAddr>,
    /// Serve the API of Claymore's miner and ethminer, read-only
    #[arg(long, value_name = "[ADDRESS:]PORT", value_parser = address, alias = "api-port", allow_negative_numbers = true)]
    claymore_api: Option<SocketAddr>,
    /// Rest a GPU that reaches this temperature
    #[arg(long, value_name = "CELSIUS", alias = "tstop", value_parser = clap::value_parser!(u8).range(20..=120))]
    temp_limit: Option<u8>,
    /// Until it is down to this [default: 10 below the limit]
    #[arg(long, value_name = "CELSIUS", alias = "tstart")]
    temp_resume: Option<u8>,
    /// A device has hung once a launch takes this long, or getting ready ten times as long
    #[arg(long, value_name = "SECONDS", value_parser = input::seconds, default_value = "30")]
    hang_timeout: Duration,
    /// What to do when a device hangs or fails
    #[arg(long, value_name = "ACTION", ignore_case = true, default_value = "restart")]
    on_hang: Remedy,
}

fn address(text: &str) -> Result<SocketAddr> {
    // ethminer marks a read-only port with a minus sign.
    let text = text.trim().to_lowercase().replace(":-", ":");
    let port = text.trim_start_matches("localhost").trim_start_matches([':', '-']).parse();
    let address = port.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse());
    address.ok().context("expected a port, or an IP address and a port such as 0.0.0.0:4067")
}

impl Args {
    pub fn watchdog(&self) -> Watchdog {
        Watchdog { patience: self.hang_timeout, remedy: self.on_hang }
    }

    pub fn thermostat(&self) -> Option<Thermostat> {
        let limit = self.temp_limit?;
        Some(Thermostat {
            limit: limit.into(),
            resume: self.temp_resume.unwrap_or(limit - USUAL_COOLING).into(),
        })
    }

    pub fn check(&self) -> Result<()> {
        ensure!(
            self.temp_resume.is_none() || self.temp_resume < self.temp_limit,
            "--temp-resume needs a --temp-limit above it"
        );
        ensure!(
            self.api_token.as_ref().is_none_or(|token| !token.trim().is_empty()),
            "--api-token is empty"
        );
        Ok(())
    }

    /// Starts the listeners, and the dashboard with its way to `quit`.
    pub fn start(
        &self,
        monitor: &Monitor,
        quit: impl FnOnce() + Send + 'static,
    ) -> Result<Option<Dashboard>, Error> {
        self.check()
            .and_then(|()| if self.tui { tui::expect_terminal() } else { Ok(()) })
            .map_err(bad_arguments)?;
        let dashboard = self.tui.then(|| Dashboard::start(monitor.overview(), quit)).transpose()?;
        let web =
            Api::Web { token: self.api_token.as_ref().map(|token| token.trim().to_owned().into()) };
        for (api, address) in [
            (web, self.api_bind),
            (Api::Cgminer, self.cgminer_api),
            (Api::Claymore, self.claymore_api),
        ] {
            address
                .map(|address| api.start(address, monitor.overview(), monitor.reporter()))
                .transpose()?;
        }
        Ok(dashboard)
    }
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
