//! Turns a command line that was written for another miner into one of ours.

mod line;
mod rules;
mod table;

use std::ffi::OsString;

use anyhow::{Context, Result, bail, ensure};
use clap::Command;

use self::line::{Given, Line};
use self::table::{BACKUP_FLAGS, Meaning, SPELLINGS};
use super::catalog::{self, KeyRef};
use super::logins::URL;
use crate::keys::{SecretArgument, Spec};
use crate::util::crlf;

const MINE: &str = "mine";
const BENCH: &str = "bench";
const LIST: &str = "devices";

#[derive(Default)]
pub struct Translation {
    /// Without the program's name.
    pub words: Vec<OsString>,
    pub warnings: Vec<String>,
    /// Those that were rewritten, as they were typed.
    pub secrets: Vec<SecretArgument>,
}

/// Only `mine` is translated, and flags with no command mean `mine`. `program` tells which flags
/// the other commands take.
pub fn translate(words: Vec<OsString>, program: &Command) -> Result<Translation> {
    let has_stray_cr = words.iter().any(has_stray_cr);
    let mut words = Vec::from_iter(words.into_iter().map(crlf::without_cr));
    match words.first().map(|word| word.to_string_lossy()).as_deref() {
        Some(MINE) => drop(words.remove(0)),
        Some(flag)
            if flag.starts_with('-') && !["-h", "--help", "-V", "--version"].contains(&flag) => {}
        _ => return Ok(Translation { words, ..Translation::default() }),
    }
    ensure!(
        !has_stray_cr,
        "the command line has a carriage return in it; save its script with LF line ends, not CRLF"
    );
    let mut line = Line::split(words, |flag| own_key(flag).is_some_and(|spec| spec.allows_hyphen));
    BACKUP_FLAGS.iter().for_each(|names| line.move_to_end(names));
    let mut translator = Translator { command: MINE, ..Translator::default() };
    line.0.iter().try_for_each(|given| translator.add(given, &line))?;
    translator.edit_urls()?;
    Ok(translator.finish(program))
}

/// Within a word it comes of a variable, as in `$WALLET.rig1`. By itself, it may come of a backslash
/// that failed to continue the line, so that flags are missing.
fn has_stray_cr(word: &OsString) -> bool {
    word == "\r" || word.to_string_lossy().trim_end().contains('\r')
}

/// The message for a word that no flag takes.
pub fn stray_word(flag_before: &str) -> String {
    format!(
        "a word after {flag_before} belongs to no flag; put quotes around a value that has spaces, and -o before each server"
    )
}

/// The other names of a key, with their hyphens. They work wherever the key does.
pub fn aliases(key: &str) -> impl Iterator<Item = &'static str> {
    let rows = SPELLINGS
        .iter()
        .filter(move |row| matches!(row.meaning, Meaning::Alias(own) if own == key));
    rows.flat_map(|row| row.names.split_whitespace())
}

fn own_key(flag: &str) -> Option<&'static Spec> {
    find_key(flag).map(|key| key.spec())
}

/// The key that a flag names with no translation.
pub fn find_key(flag: &str) -> Option<KeyRef> {
    catalog::keys().find(|key| {
        let spec = key.spec();
        flag.strip_prefix("--") == Some(spec.name)
            || spec.short.is_some_and(|letter| flag == format!("-{letter}"))
            || aliases(spec.name).any(|alias| alias == flag)
    })
}

#[derive(Default)]
struct Translator<'a> {
    command: &'static str,
    flags: Vec<Given>,
    /// Each with the number of `flags` before it.
    url_edits: Vec<(usize, &'a Given, rules::UrlEdit)>,
    done: Translation,
}

impl<'a> Translator<'a> {
    fn add(&mut self, given: &'a Given, line: &Line) -> Result<()> {
        let Given { name, .. } = given;
        let value = given.value();
        let is_text = given.words.iter().all(|word| word.to_str().is_some());
        let mut rows = SPELLINGS.iter().filter(|row| is_text && given.is_among(row.names));
        let Some(row) = rows.find(|row| (row.applies)(given, line)) else {
            self.flags.push(given.clone());
            return Ok(());
        };
        // The words are not repeated, since they may be a secret.
        let has_stray_word = match row.meaning {
            Meaning::Flag(key) => {
                given.values.len() > 1
                    && own_key(&format!("--{key}")).is_none_or(|spec| !spec.is_list)
            }
            Meaning::Rewrite(_) | Meaning::EditUrl(_) => given.values.len() > 1,
            Meaning::Default | Meaning::Fixed(..) => value.contains(':'),
            _ => false,
        };
        ensure!(!has_stray_word, "{}", stray_word(name));
        match row.meaning {
            Meaning::Alias(_) => self.flags.push(given.clone()),
            Meaning::Flag(key) => self.flags.push(Given::new(key, &value)),
            Meaning::Each(key) => {
                self.flags.extend(given.values.iter().map(|value| Given::new(key, value)));
                self.hide(given);
            }
            Meaning::Fixed(key, value) => self.flags.push(Given::new(key, value)),
            Meaning::Rewrite(rewrite) => {
                let flags =
                    rewrite(&value, line).with_context(|| format!("{name} is not valid"))?;
                if flags.iter().any(|flag| own_key(&flag.name).is_some_and(|spec| spec.is_secret)) {
                    self.done.secrets.push(SecretArgument { text: value, is_url: false });
                }
                self.flags.extend(flags);
            }
            Meaning::EditUrl(edit) => self.url_edits.push((self.flags.len(), given, edit)),
            Meaning::ListDevices => self.command = LIST,
            Meaning::Benchmark => {
                self.command = BENCH;
                self.flags.extend(rules::benchmark_subject(&value));
            }
            Meaning::Default => {}
            Meaning::Ignored(reason) => {
                self.done.warnings.push(format!("{name} has no effect: {reason}"))
            }
            Meaning::Unused(reason) => {
                self.done.warnings.push(format!("{name} has no effect: {reason}"));
                self.hide(given);
            }
            Meaning::Refused(reason) => bail!("{name} {reason}"),
        }
        Ok(())
    }

    fn hide(&mut self, given: &Given) {
        let secret = |text: &String| SecretArgument { text: text.clone(), is_url: false };
        self.done.secrets.extend(given.values.iter().map(secret));
    }

    /// A flag that is given once is for every server. Otherwise each is for the server before it.
    fn edit_urls(&mut self) -> Result<()> {
        let is_url = |flag: &Given| {
            flag.values.len() == 1
                && own_key(&flag.name).is_some_and(|spec| spec.name == URL.spec.name)
        };
        let urls = Vec::from_iter((0..self.flags.len()).filter(|&nth| is_url(&self.flags[nth])));
        for &(place, given, edit) in &self.url_edits {
            let name = &given.name;
            ensure!(
                !urls.is_empty(),
                "{name} needs a server's address beside it; add -o HOST:PORT"
            );
            let uses = self.url_edits.iter().filter(|(_, other, _)| other.name == *name).count();
            let nearest = urls.iter().rposition(|&url| url < place).unwrap_or(0);
            for &nth in if uses == 1 { &urls[..] } else { &urls[nearest..=nearest] } {
                let text = self.flags[nth].value();
                let edited = edit(text.trim(), &given.value().trim().to_lowercase())
                    .with_context(|| format!("{name} is not valid"))?;
                self.flags[nth] = Given::new(URL.spec.name, &edited);
                self.done.secrets.push(SecretArgument { text, is_url: true });
            }
        }
        Ok(())
    }

    fn finish(mut self, program: &Command) -> Translation {
        let command = self.command;
        self.done.words.push(command.into());
        let takes = |flag: &Given| {
            let key = own_key(&flag.name).map(|spec| spec.name);
            let mut known =
                program.find_subcommand(command).into_iter().flat_map(Command::get_arguments);
            match command {
                // The list is the same whatever else the line says.
                LIST => key.is_none_or(|key| key == "json"),
                _ => key.is_none() || known.any(|argument| argument.get_long() == key),
            }
        };
        for flag in self.flags {
            if takes(&flag) {
                self.done.words.extend(flag.words);
            } else if command == BENCH {
                self.done.warnings.push(format!("{} has no effect on a benchmark", flag.name));
            }
        }
        self.done
    }
}
