//! The settings for farming.

use std::convert::identity;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::account;
use super::farm::{Passphrases, SourceSettings};
use crate::keys::{AnyKey, Key, Sharing, TextFile, Values, parse};

pub static PLOTS: Key<PathBuf> =
    Key::path("plots", "DIR", identity).help("Folders of plots").list().greedy().implies_family();
pub static WAKE_INTERVAL: Key<Duration> =
    Key::new("wake-interval", "SECONDS", parse::seconds_or_zero)
        .help("Read from each disk this often, so that it does not spin down; 0 never does")
        .default("240");
static TARGET_DEADLINE: Key<(Option<u64>, u64)> =
    Key::new("target-deadline", "SECONDS", deadline_limit)
        .help("Send no deadline above this; ACCOUNT=SECONDS sets one account's limit")
        .per_server(Sharing::Always)
        .list();
/// Servers may share this setting, since each must still prove to be a trusted node.
static PASSPHRASE_FILE: Key<TextFile> = Key::path("passphrase-file", "FILE", TextFile::new)
    .help("For solo mining: a file with the passphrase, or with lines of ACCOUNT=PASSPHRASE")
    .per_server(Sharing::AtEitherEnd)
    .allow_none();
static TRUST_NODE: Key<String> = Key::new("trust-node", "HOST", parse::domain)
    .help("Let a node on this host have the passphrase over HTTPS; otherwise only loopback does")
    .per_server(Sharing::Always)
    .list();

pub static KEYS: &[&dyn AnyKey] =
    &[&PLOTS, &WAKE_INTERVAL, &TARGET_DEADLINE, &PASSPHRASE_FILE, &TRUST_NODE];

/// Reads one server's farming settings from its `values`.
pub fn for_source(values: &Values) -> Result<SourceSettings> {
    let read = |file: TextFile| {
        let passphrases = file.text().and_then(read_passphrases);
        passphrases.with_context(|| format!("--passphrase-file {}", file.path().display()))
    };
    Ok(SourceSettings {
        limits: values.all(&TARGET_DEADLINE).into_iter().collect(),
        passphrases: values.given(&PASSPHRASE_FILE).map(read).transpose()?,
        trusted_hosts: values.all(&TRUST_NODE),
    })
}

fn deadline_limit(text: &str) -> Result<(Option<u64>, u64)> {
    let (account, seconds) =
        text.split_once('=').map_or((None, text), |(account, seconds)| (Some(account), seconds));
    Ok((account.map(account::parse).transpose()?, parse::positive(seconds)?))
}

/// Parses a passphrase file. Errors never quote a line, since it may hold a passphrase.
pub fn read_passphrases(text: &str) -> Result<Passphrases> {
    let mut found: Vec<(Option<u64>, _)> = Vec::new();
    for (number, line) in
        (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty())
    {
        let (account, passphrase) =
            match line.split_once('=').filter(|(account, _)| account::is_meant(account)) {
                Some((account, rest)) => {
                    (
                        Some(account::parse(account).ok().with_context(|| {
                            format!("the account on line {number} is mistyped")
                        })?),
                        rest.trim(),
                    )
                }
                None => (None, line),
            };
        ensure!(!passphrase.is_empty(), "line {number} has no passphrase");
        ensure!(
            found.iter().all(|(other, _)| *other != account),
            "line {number} is a second passphrase for the same accounts; write ACCOUNT=PASSPHRASE"
        );
        found.push((account, passphrase.to_owned().into()));
    }
    ensure!(!found.is_empty(), "it is empty");
    Ok(found.into_iter().collect())
}
