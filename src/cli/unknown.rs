//! Messages for words of `mine` that no flag takes. clap's would repeat a stray password, and
//! suggest an unrelated flag for one of another miner's.

use std::ffi::OsString;

use anyhow::anyhow;
use clap::Command;
use clap::error::{ContextKind, ContextValue, ErrorKind};

use crate::settings::stray_word;

/// A flag that differs by more letters than this is no typing mistake.
const MAX_TYPOS: usize = 2;

/// `words` begin with the command. None for an error that clap explains well.
pub fn explain(
    error: &clap::Error,
    words: &[OsString],
    program: &Command,
) -> Option<anyhow::Error> {
    let name = words.first().filter(|name| *name == "mine" || *name == "bench")?;
    let (ErrorKind::UnknownArgument, Some(ContextValue::String(word))) =
        (error.kind(), error.get(ContextKind::InvalidArg))
    else {
        return None;
    };
    if !word.starts_with('-') {
        let words = words.iter().map(|word| word.to_string_lossy());
        let before = words.take_while(|other| other != word).filter(|other| other.starts_with('-'));
        // A value may be joined to its flag, as in `-pSECRET` and `--pass=SECRET`.
        let flag = before.last().map_or(name.to_string_lossy().into(), |flag| {
            let length = if flag.starts_with("--") { usize::MAX } else { 2 };
            String::from_iter(flag.chars().take_while(|&letter| letter != '=').take(length))
        });
        return Some(anyhow!(stray_word(&flag)));
    }
    let flags = program.find_subcommand(name)?.get_arguments().filter_map(|flag| flag.get_long());
    let typos = |flag: &str| strsim::osa_distance(flag, word.trim_start_matches('-'));
    let nearest = flags.min_by_key(|flag| typos(flag));
    Some(
        match nearest
            .filter(|flag| word.starts_with("--") && typos(flag) <= MAX_TYPOS.min(flag.len() / 3))
        {
            Some(flag) => anyhow!("there is no flag {word}; did you mean --{flag}?"),
            None => anyhow!(
                "there is no flag {word}; leave it out, or see `orecart {} --help`",
                name.display()
            ),
        },
    )
}
