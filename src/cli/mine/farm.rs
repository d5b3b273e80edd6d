//! The flags for farming Signum.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::connection;
use crate::chains::signum::account;
use crate::chains::signum::farm::{self, Farm, Passphrases, Round, Settings};
use crate::chains::{SourceOptions, Sources};
use crate::cli::input;
use crate::net::Server;
use crate::simd::Simd;

const LARGEST_PASSPHRASE_FILE: u64 = 1 << 20;

#[derive(clap::Args)]
#[group(id = "farm")]
#[command(next_help_heading = "Farming Signum")]
pub struct Args {
    /// Folders of plots
    #[arg(long, value_name = "DIR", num_args = 1..)]
    plots: Vec<PathBuf>,
    /// Send no deadline above this; ACCOUNT=SECONDS sets one account's limit
    #[arg(long, value_name = "SECONDS", value_parser = deadline_limit)]
    target_deadline: Vec<(Option<u64>, u64)>,
    /// For solo mining: a file with the passphrase, or with lines of ACCOUNT=PASSPHRASE
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
    /// Let this host have the passphrase over HTTPS; otherwise only loopback does
    #[arg(long, value_name = "HOST", value_parser = connection::domain)]
    trust_node: Vec<String>,
    /// Send this with every request to every server, as "Name: value"
    #[arg(long, value_name = "HEADER")]
    header: Vec<String>,
    /// Read from each disk this often, so that it does not spin down; 0 never does
    #[arg(long, value_name = "SECONDS", value_parser = input::seconds_or_zero, default_value = "240")]
    wake_interval: Duration,
}

fn deadline_limit(text: &str) -> Result<(Option<u64>, u64)> {
    let (account, seconds) =
        text.split_once('=').map_or((None, text), |(account, seconds)| (Some(account), seconds));
    Ok((account.map(account::parse).transpose()?, input::positive(seconds)?))
}

impl Args {
    pub fn expect_none(&self) -> Result<()> {
        let is_unused =
            self.plots.is_empty() && self.target_deadline.is_empty() && self.header.is_empty();
        ensure!(
            is_unused && self.passphrase_file.is_none(),
            "the flags for farming need -a signum"
        );
        Ok(())
    }

    pub fn open(&self, is_local: bool, simd: Simd) -> Result<Farm> {
        if self.plots.is_empty() {
            ensure!(is_local, "Signum is farmed from plots; add --plots DIR");
            return Farm::for_practice(simd).context("could not make a temporary plot");
        }
        Ok(Farm::new(
            &self.plots,
            simd,
            Some(self.wake_interval).filter(|period| !period.is_zero()),
        ))
    }

    pub fn sources(
        &self,
        farm: &Farm,
        servers: Vec<Server>,
        options: &SourceOptions,
    ) -> Result<Sources<Round>> {
        ensure!(
            options.payout_address.is_none(),
            "a plot's account is what gets paid; leave out --coinbase-addr"
        );
        let read = |path: &Path| {
            read_passphrases(path).with_context(|| format!("--passphrase-file {}", path.display()))
        };
        let settings = Settings {
            limits: self.target_deadline.iter().copied().collect(),
            passphrases: self
                .passphrase_file
                .as_deref()
                .map_or_else(|| Ok(Passphrases::from_iter([])), read)?,
            trusted_hosts: self.trust_node.clone(),
            headers: self.headers()?,
            capacity: farm.capacity.clone(),
        };
        servers.into_iter().map(|server| farm::source(server, &settings, &options.net)).collect()
    }

    /// Parsed here, because clap would repeat a bad one with the key in it.
    fn headers(&self) -> Result<HeaderMap> {
        let parse = |text: &String| {
            let (name, value) = text.split_once(':')?;
            Some((
                HeaderName::try_from(name.trim()).ok()?,
                HeaderValue::try_from(value.trim()).ok()?,
            ))
        };
        self.header
            .iter()
            .map(parse)
            .collect::<Option<_>>()
            .context("a --header is not like \"Name: value\"")
    }
}

/// No error repeats a line.
fn read_passphrases(path: &Path) -> Result<Passphrases> {
    let text = crate::small_file::read(path, LARGEST_PASSPHRASE_FILE)?;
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
