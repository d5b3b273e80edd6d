//! `orecart config`

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::outcome::{Outcome, Status, bad_arguments};
use crate::miner;
use crate::monitor::{Monitor, text};
use crate::net::Server;
use crate::os::files::create_private;
use crate::settings::{EXAMPLE, Flags, Inputs};
use crate::util::crlf;

const DEFAULT_NAME: &str = "orecart.toml";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a commented example, unless the file exists
    Init {
        /// Where to write it; - prints it
        #[arg(default_value = DEFAULT_NAME)]
        file: PathBuf,
    },
    /// Check a file and each of its profiles, without mining or connecting
    Check {
        #[arg(default_value = DEFAULT_NAME)]
        file: PathBuf,
    },
}

pub fn run(command: Command) -> Outcome {
    match command {
        Command::Init { file } if file == Path::new("-") => text::print(EXAMPLE.trim_end()),
        Command::Init { file } => init(&file).map_err(bad_arguments)?,
        Command::Check { file } => check(&file, &Monitor::start()?).map_err(bad_arguments)?,
    }
    Ok(Status::Done)
}

fn init(path: &Path) -> Result<()> {
    // It will hold passwords.
    let written = create_private(path).and_then(|mut file| file.write_all(EXAMPLE.as_bytes()));
    written.with_context(|| format!("could not write {}", path.display()))?;
    text::print(&text::escaped(&format!(
        "Edit {0}, and then run: orecart mine -c {0}",
        path.display()
    )));
    Ok(())
}

fn check(path: &Path, monitor: &Monitor) -> Result<()> {
    for (name, settings) in Inputs::new(Flags::default(), crlf::variable)?.load_each(path)? {
        let place = match name.as_str() {
            "" => path.display().to_string(),
            name => format!("{}, profile {name}", path.display()),
        };
        let settings = settings.context(place.clone())?;
        settings
            .warnings
            .iter()
            .for_each(|text| monitor.reporter().warn(format!("{place}: {text}")));
        let profile = &settings.profiles[0];
        miner::check(profile, Some(monitor.reporter())).context(place.clone())?;
        let servers = Vec::from_iter(profile.servers.iter().map(Server::to_string));
        let source =
            if servers.is_empty() { "a practice chain".into() } else { servers.join(", ") };
        text::print(&text::escaped(&format!("{place} is valid: {} for {source}", profile.algo)));
    }
    Ok(())
}
