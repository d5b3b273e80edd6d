//! Settings from a command line, a file's text and an environment.

use anyhow::Result;
use clap::{Args, FromArgMatches};

use crate::settings::layer::ConfigFile;
use crate::settings::{Flags, Inputs, Settings};

/// Words of the form `NAME=VALUE` at the start of the line are its environment.
pub fn load(line: &str, file: &str) -> Result<Settings> {
    let words = Vec::from_iter(line.split_whitespace());
    let (variables, words) =
        words.split_at(words.iter().take_while(|word| word.starts_with("ORECART_")).count());
    let command = Flags::augment_args(clap::Command::new("mine").no_binary_name(true));
    let flags = Flags::from_arg_matches(&command.try_get_matches_from(words)?)?;
    let variable =
        |name: &str| variables.iter().find_map(|word| Some(word.strip_prefix(name)?[1..].into()));
    Inputs::new(flags, variable)?.with_file(&ConfigFile::parse("rig.toml".as_ref(), file)?)
}

pub fn refusal(line: &str, file: &str) -> String {
    format!("{:#}", load(line, file).err().unwrap_or_else(|| panic!("{line} {file} is accepted")))
}
