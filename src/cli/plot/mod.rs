//! `orecart plot`

mod common;
mod convert;
mod create;
mod list;
mod verdict;
mod verify;

use super::outcome::Outcome;
use crate::os::signals::{advise_on_interruption, survive_file_size_limit};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write plots, or resume them
    Create(create::Args),
    /// Compare plots with nonces that are made afresh
    Verify(verify::Args),
    /// Find damaged nonces and rewrite only those
    Repair(verify::RepairArgs),
    /// Take PoC1 and staggered plots to the PoC2 layout
    Convert(convert::Args),
    /// Show each account's capacity, overlaps and unfinished files
    List(list::Args),
}

pub fn run(command: Command) -> Outcome {
    survive_file_size_limit();
    // Nothing needs winding down, since every command can be killed at any moment.
    match command {
        Command::Create(_) | Command::Convert(_) => {
            advise_on_interruption("the same command resumes it")?
        }
        Command::Repair(_) => {
            advise_on_interruption("what is repaired stays so, and the same command does the rest")?
        }
        Command::Verify(_) => {
            advise_on_interruption("the plots with no verdict yet were not verified")?
        }
        Command::List(_) => {}
    }
    match command {
        Command::Create(args) => create::run(&args),
        Command::Verify(args) => verify::verify(&args),
        Command::Repair(args) => verify::repair(&args),
        Command::Convert(args) => convert::run(&args),
        Command::List(args) => list::run(&args),
    }
}
