//! The command line: one file for each command.

mod bench;
mod config;
mod devices;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod generate;
mod grind;
mod hardware;
mod input;
mod mine;
mod output;
mod plot;
mod solve;
mod tune;
mod verify;

use std::io::Write;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::monitor::text;

#[derive(Parser)]
#[command(
    version,
    about,
    after_help = "Try it with no account and no network: orecart mine --local"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Mine for a pool or a node, or on a practice chain
    Mine(Box<mine::Args>),
    /// Check one header's proof of work
    Verify(verify::Args),
    /// Find the lowest nonce that solves a header
    Solve(solve::Args),
    /// Solve a Bitcoin header, as `bitcoin-util grind` does
    Grind(grind::Args),
    /// Measure each device's sustained, checked rate
    Bench(bench::Args),
    /// Write and look after Signum plots
    #[command(subcommand)]
    Plot(Box<plot::Command>),
    /// List the devices that -d can name
    Devices(devices::Args),
    /// Search each device's kernel variants thoroughly, and remember the fastest
    Tune(tune::Args),
    /// Write an example config file, or check one
    #[command(subcommand)]
    Config(config::Command),
    /// Print the manual page, or a shell's completions
    Generate(generate::Args),
}

/// The exit status.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Done = 0,
    No = 1,
    BadArguments = 2,
    Failed = 3,
    DeviceHung = 4,
}

/// An error with its exit status. `?` makes a failure while running; [`bad_arguments`] the other kind.
pub struct Error(Status, anyhow::Error);

impl<E: Into<anyhow::Error>> From<E> for Error {
    fn from(error: E) -> Self {
        Self(Status::Failed, error.into())
    }
}

fn bad_arguments(error: anyhow::Error) -> Error {
    Error(Status::BadArguments, error)
}

type Outcome = Result<Status, Error>;

pub fn run() -> Status {
    let status = run_command().unwrap_or_else(|Error(status, error)| {
        let _ = writeln!(std::io::stderr(), "error: {}", text::indented(&format!("{error:#}")));
        status
    });
    let _ = std::io::stdout().flush();
    status
}

fn run_command() -> Outcome {
    let matches = Cli::command().get_matches();
    let Cli { command } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Mine(args) => {
                mine::run(*args, matches.subcommand_matches("mine").unwrap_or(&matches)).await
            }
            Command::Verify(args) => args.header.algo.run(args).await,
            Command::Solve(args) => args.header.algo.run(args).await,
            Command::Grind(args) => grind::run(args).await,
            Command::Bench(args) => bench::run(args).await,
            Command::Plot(command) => plot::run(*command),
            Command::Tune(args) => tune::run(args).await,
            Command::Config(command) => config::run(command).await,
            Command::Generate(args) => generate::run(&args),
            Command::Devices(args) => Ok(devices::run(&args)),
        }
    });
    // A name look-up that is still under way would hold up the exit.
    runtime.shutdown_background();
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_do_not_clash() {
        Cli::command().debug_assert();
    }
}
