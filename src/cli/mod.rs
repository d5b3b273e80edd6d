//! The command line: one file for each command.

mod bench;
mod config;
mod devices;
mod generate;
mod grind;
mod header_args;
mod hide;
mod mine;
mod outcome;
mod output;
mod plot;
mod self_tests;
mod solve;
#[cfg(any(test, fuzzing))]
pub mod tests;
mod tune;
mod unknown;
mod verify;

use std::io::Write;

use anyhow::Context;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::outcome::{Error, Outcome, Status, bad_arguments};
use crate::monitor::{Monitor, text};
use crate::settings::{self, Flags, Translation};

/// For the stacks and heaps of the threads that any command starts.
const MIN_ADDRESS_SPACE: usize = 128 << 20;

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
    /// Mine for a pool or a node, or on a practice chain. Flags with no command mean this one
    #[command(before_help = mine::EXAMPLES)]
    Mine(Flags),
    /// Check one header's proof of work
    Verify(verify::Args),
    /// Find the lowest nonce that solves a header
    Solve(Box<solve::Args>),
    /// Solve a Bitcoin header, as `bitcoin-util grind` does
    Grind(Box<grind::Args>),
    /// Measure each device's sustained, checked rate
    Bench(Box<bench::Args>),
    /// Write and look after Signum plots
    #[command(subcommand)]
    Plot(Box<plot::Command>),
    /// List the devices that -d can name, or test them
    Devices(Box<devices::Args>),
    /// Search each device's kernel variants thoroughly, and remember the fastest
    Tune(Box<tune::Args>),
    /// Write an example config file, or check one
    #[command(subcommand)]
    Config(config::Command),
    /// Print the manual page, or a shell's completions
    Generate(generate::Args),
}

pub fn run() -> Status {
    let outcome = run_command().and_then(|status| {
        text::check_output().context("could not write to standard output")?;
        Ok(status)
    });
    outcome.unwrap_or_else(|Error(status, error)| {
        let _ = writeln!(std::io::stderr(), "error: {}", text::indented(&format!("{error:#}")));
        status
    })
}

fn run_command() -> Outcome {
    let program = Cli::command();
    let Translation { words, mut warnings, secrets } =
        settings::translate(std::env::args_os().skip(1).collect(), &program)
            .map_err(bad_arguments)?;
    let arguments = std::env::args_os().take(1).chain(words.clone());
    let matches = match program.try_get_matches_from(arguments) {
        Err(help) if !help.use_stderr() => {
            text::record_output(help.print());
            return Ok(Status::Done);
        }
        Err(error) => {
            let explained = unknown::explain(&error, &words, &Cli::command());
            return Err(bad_arguments(explained.unwrap_or_else(|| error.exit())));
        }
        Ok(matches) => matches,
    };
    let Cli { command } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    crate::os::memory::expect_address_space(MIN_ADDRESS_SPACE)?;
    if !matches!(command, Command::Mine(_)) && !warnings.is_empty() {
        let monitor = Monitor::start()?;
        warnings.drain(..).for_each(|warning| monitor.reporter().warn(warning));
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Mine(flags) => mine::run(flags, secrets, warnings).await,
            Command::Verify(args) => verify::run(&args),
            Command::Solve(args) => solve::run(&args).await,
            Command::Grind(args) => grind::run(*args).await,
            Command::Bench(args) => bench::run(&args).await,
            Command::Plot(command) => plot::run(*command),
            Command::Tune(args) => tune::run(&args),
            Command::Config(command) => config::run(command),
            Command::Generate(args) => generate::run(&args, Cli::command()),
            Command::Devices(args) => devices::run(&args),
        }
    });
    // A name look-up that is still under way would hold up the exit.
    runtime.shutdown_background();
    outcome
}
