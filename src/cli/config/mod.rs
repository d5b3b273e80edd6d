//! Config files, and `orecart config`. A key is a flag's long name, so that whatever the command
//! line can say, a file can say too, and the same code reads it.

mod file;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod layers;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::parser::ValueSource;
use clap::{ArgMatches, Args as _, FromArgMatches};

use self::layers::{ConfigFile, Flags, Layer};
use super::hardware::DeviceSettings;
use super::{Error, Outcome, Status, bad_arguments, mine};
use crate::monitor::text;
use crate::net::Server;

const EXAMPLE: &str = include_str!("example.toml");
const USUAL_NAME: &str = "orecart.toml";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a commented example, unless the file exists
    Init {
        /// Where to write it; - prints it
        #[arg(default_value = USUAL_NAME)]
        file: PathBuf,
    },
    /// Check a file and each of its profiles, without mining or connecting
    Check {
        #[arg(default_value = USUAL_NAME)]
        file: PathBuf,
    },
}

pub async fn run(command: Command) -> Outcome {
    match command {
        Command::Init { file } if file == Path::new("-") => text::print(EXAMPLE.trim_end()),
        Command::Init { file } => {
            let mut options = File::options();
            // It will hold passwords.
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
            let written = options
                .write(true)
                .create_new(true)
                .open(&file)
                .and_then(|mut new| new.write_all(EXAMPLE.as_bytes()));
            written
                .with_context(|| format!("could not write {}", file.display()))
                .map_err(bad_arguments)?;
            text::print(&text::escaped(&format!(
                "Edit {0}, and then run: orecart mine -c {0}",
                file.display()
            )));
        }
        Command::Check { file: path } => {
            let (file, no_flags) = (
                ConfigFile::read(&path).map_err(bad_arguments)?,
                parser().get_matches_from([""; 0]),
            );
            let mut names: Vec<_> = file.profiles.keys().cloned().collect();
            names.extend(file.chosen(&[]).unwrap_or_default().into_iter().filter(String::is_empty));
            for name in names {
                let place = if name.is_empty() {
                    path.display().to_string()
                } else {
                    format!("{}, profile {name}", path.display())
                };
                let profile = profile(&file, &name, &no_flags)
                    .context(place.clone())
                    .map_err(bad_arguments)?;
                let (algo, servers) = (
                    profile.args.algo,
                    Vec::from_iter(profile.servers.iter().map(Server::to_string)),
                );
                mine::check(profile)
                    .await
                    .map_err(|Error(status, error)| Error(status, error.context(place.clone())))?;
                let algo = clap::ValueEnum::to_possible_value(&algo)
                    .map(|value| value.get_name().to_owned())
                    .unwrap_or_default();
                let source =
                    if servers.is_empty() { "a practice chain".into() } else { servers.join(", ") };
                text::print(&text::escaped(&format!("{place} is valid: {algo} for {source}")));
            }
        }
    }
    Ok(Status::Done)
}

/// All the settings for one algorithm.
pub struct Profile {
    /// Empty if it has none.
    pub name: String,
    pub args: mine::Args,
    pub servers: Vec<Server>,
}

/// Reads `mine`'s flags by themselves.
fn parser() -> clap::Command {
    mine::Args::augment_args(clap::Command::new("mine"))
        .no_binary_name(true)
        .disable_help_flag(true)
}

/// What to mine, of which there is at least one.
pub fn profiles(args: mine::Args, matches: &ArgMatches) -> Result<Vec<Profile>> {
    let Some(path) = &args.config else {
        let servers = if args.local {
            Vec::new()
        } else {
            args.servers.servers(matches, Vec::new(), args.solo.cookie.is_some())?
        };
        return Ok(vec![Profile { name: String::new(), args, servers }]);
    };
    let file = ConfigFile::read(path)?;
    file.chosen(&args.profile)?.iter().map(|name| profile(&file, name, matches)).collect()
}

/// The flags that were typed, but for those that say where the other settings come from.
fn typed_flags(matches: &ArgMatches) -> Flags {
    let (parser, mut flags) = (parser(), Flags::new());
    for flag in parser.get_arguments().filter(|flag| !file::is_special(flag)) {
        let id = flag.get_id().as_str();
        if matches.value_source(id) == Some(ValueSource::CommandLine) {
            let values = matches.get_raw(id).into_iter().flatten();
            flags.insert(id.into(), values.map(|value| file::word(flag, value)).collect());
        }
    }
    flags
}

/// Whether a typed flag takes the place of the file's setting of this id.
fn is_overridden(id: &str, typed: &Flags) -> bool {
    const ALTERNATIVES: [[&str; 2]; 3] =
        [["tui", "json"], ["report_hashrate", "no_report_hashrate"], ["intensity", "launch_ms"]];
    let pair = ALTERNATIVES.into_iter().find(|pair| pair.contains(&id));
    pair.unwrap_or([id; 2]).iter().any(|id| typed.contains_key(*id))
}

fn parse<T: FromArgMatches>(parser: clap::Command, flags: Flags) -> Result<T> {
    let matches =
        parser.try_get_matches_from(flags.into_values().flatten()).map_err(file::complaint)?;
    Ok(T::from_arg_matches(&matches)?)
}

/// Flags override a profile, and a profile the top of the file.
fn profile(file: &ConfigFile, name: &str, matches: &ArgMatches) -> Result<Profile> {
    let (typed, mut layer) = (typed_flags(matches), file.top.clone());
    file.profiles.get(name).into_iter().for_each(|own| layer.cover(own));
    let has_url = matches.value_source("url").is_some();
    let configured =
        if has_url || typed.contains_key("local") { Vec::new() } else { layer.servers()? };
    let Layer { mut flags, devices, .. } = layer;
    if has_url {
        flags.remove("local");
    }
    flags.retain(|id, _| !is_overridden(id, &typed));
    flags.extend(typed.clone());
    let mut args: mine::Args = parse(parser(), flags)?;

    for (device, mut own) in devices {
        own.retain(|id, _| !is_overridden(id, &typed));
        let parser = DeviceSettings::augment_args(clap::Command::new("mine")).no_binary_name(true);
        args.hardware.own.push((device, parse(parser, own)?));
    }
    let servers = match args.local {
        true if configured.is_empty() => Vec::new(),
        true => bail!("it has both pools and local = true; remove one"),
        false => mine::Args::from_arg_matches(matches)?.servers.servers(
            matches,
            configured,
            args.solo.cookie.is_some(),
        )?,
    };
    Ok(Profile { name: name.into(), args, servers })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_example_names_every_option() {
        for flag in parser().get_arguments().filter(|flag| {
            !flag.is_hide_set() && flag.get_id() != "config" && flag.get_id() != "profile"
        }) {
            let key = flag.get_long().unwrap();
            assert!(
                EXAMPLE.contains(&format!("#{key} = ")) || EXAMPLE.contains(&format!("\n{key} = ")),
                "{key}"
            );
        }
    }
}
