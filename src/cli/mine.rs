//! `orecart mine`

use std::convert::Infallible;
use std::io::{self, IsTerminal};

use anyhow::Result;

use super::hide::hide_secrets;
use super::outcome::{Error, Outcome, Status, bad_arguments};
use crate::keys::SecretArgument;
use crate::miner::{self, Process};
use crate::monitor::Monitor;
use crate::monitor::api::{Api, Control};
use crate::monitor::control::{Command, Remote};
use crate::monitor::tui::{self, Dashboard};
use crate::os::signals::{Signal, Signals};
use crate::settings::{Flags, Inputs, ProcessSettings, Settings};
use crate::util::crlf;

pub const EXAMPLES: &str = "Examples:
  orecart mine -a kawpow -o stratum+tcp://pool.example:4444 -u WALLET -w rig1
  orecart mine -a scrypt -o http://127.0.0.1:9332 --coinbase-addr ADDRESS
  orecart mine -a signum --plots /mnt/disk1 -o https://pool.example
  orecart mine -c orecart.toml --tui
  orecart mine --local";

/// `secrets` and `warnings` come of translating other miners' flags.
pub async fn run(flags: Flags, mut secrets: Vec<SecretArgument>, warnings: Vec<String>) -> Outcome {
    secrets.extend(flags.secrets());
    hide_secrets(&secrets);
    let inputs = Inputs::new(flags, crlf::variable).map_err(bad_arguments)?;
    let settings = load(&inputs).map_err(bad_arguments)?;
    let process = settings.process.clone();
    let can_reload = inputs.config_path().is_some();
    let signals = catch_signals(can_reload)?;

    let monitor = Monitor::new(&process.output).map_err(bad_arguments)?;
    warnings.into_iter().for_each(|warning| monitor.reporter().warn(warning));
    let (remote, requests) = Remote::new();
    let dashboard =
        process.tui.then(|| Dashboard::start(monitor.overview(), remote.clone())).transpose()?;
    listen(&process, &monitor, Control { remote: remote.clone(), can_reload })?;
    let outcome = tokio::select! {
        outcome = Process::run(&inputs, settings, &monitor, requests) => outcome.map_err(Error::from),
        never = pass_on(signals, &remote, can_reload) => match never {},
        never = monitor.overview().keep_history() => match never {},
    };
    drop(dashboard);
    if let Err(Error(_, error)) = &outcome {
        monitor.log_failure(error);
    }
    // A refused setting is the whole story, unless a program is waiting for the last line.
    if process.output.json || !matches!(outcome, Err(Error(Status::BadArguments, _))) {
        monitor.finish_with_summary();
    }
    outcome.map(|is_complete| if is_complete { Status::Done } else { Status::No })
}

/// Refuses what is wrong on any machine. What depends on this one is each miner's to find out.
fn load(inputs: &Inputs) -> Result<Settings> {
    let settings = inputs.load()?;
    for profile in &settings.profiles {
        miner::check(profile, None).map_err(|error| match settings.profiles.len() {
            1 => error,
            _ => error.context(format!("profile {}", profile.name)),
        })?;
    }
    if settings.process.tui {
        tui::expect_terminal()?;
    }
    Ok(settings)
}

fn listen(process: &ProcessSettings, monitor: &Monitor, control: Control) -> Result<()> {
    let web = Api::Web {
        token: process.api_token.clone(),
        control: process.api_control.then_some(control),
    };
    let listeners = [
        (web, process.api_bind),
        (Api::Cgminer, process.cgminer_api),
        (Api::Claymore, process.claymore_api),
    ];
    for (api, address) in listeners {
        address
            .map(|address| api.start(address, monitor.overview(), monitor.reporter()))
            .transpose()?;
    }
    Ok(())
}

fn catch_signals(can_reload: bool) -> io::Result<Signals> {
    let mut signals = vec![Signal::Interrupt, Signal::Terminate];
    // Under `nohup`, a closed terminal must not stop the run.
    if can_reload || !Signal::HangUp.is_ignored() {
        signals.push(Signal::HangUp);
    }
    Signals::catch(&signals)
}

async fn pass_on(mut signals: Signals, remote: &Remote, can_reload: bool) -> Infallible {
    let terminals = || [io::stdout().is_terminal(), io::stderr().is_terminal()];
    let at_start = terminals();
    loop {
        // A terminal that has been closed sends the same signal, and then is one no longer.
        let is_reload =
            signals.next().await == Signal::HangUp && can_reload && terminals() == at_start;
        remote.send(if is_reload { Command::Reload } else { Command::Stop }, None);
    }
}
