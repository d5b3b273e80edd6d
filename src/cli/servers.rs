//! Turns `-o` and the login flags into servers, each with its login.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ArgMatches;

use crate::net::{Login, Secret, Server};

const PASSWORD_VARIABLE: &str = "ORECART_PASS";

#[derive(clap::Args)]
#[group(id = "servers")]
#[command(next_help_heading = "Servers")]
pub struct Args {
    /// A pool (stratum+tcp://HOST:PORT, stratum+ssl://...) or a node (http://...). Repeat it for failover
    #[arg(
        short = 'o',
        long,
        value_name = "URL",
        required_unless_present = "local",
        conflicts_with = "local"
    )]
    url: Vec<String>,
    /// The user name or wallet address for the -o before it
    #[arg(short, long, allow_hyphen_values = true)]
    user: Vec<String>,
    /// Its password, which other users of this machine can see [default: $ORECART_PASS, else x]
    #[arg(short, long, alias = "password", allow_hyphen_values = true)]
    pass: Vec<String>,
    /// A file whose first line is its password
    #[arg(long, value_name = "FILE", alias = "password-file")]
    pass_file: Vec<PathBuf>,
}

impl Args {
    /// `matches` tells where each flag stood on the command line.
    pub fn servers(&self, matches: &ArgMatches) -> Result<Vec<Server>> {
        let parse = |(nth, url): (usize, &String)| {
            Server::parse(url)
                .with_context(|| format!("the URL of server {} (-o) is not valid", nth + 1))
        };
        let mut servers = self.url.iter().enumerate().map(parse).collect::<Result<Vec<_>>>()?;
        if servers.is_empty() {
            return Ok(servers);
        }
        let places = |flag| Vec::from_iter(matches.indices_of(flag).into_iter().flatten());
        for (owner, user) in
            owners(&places("url"), &places("user"), "-u")?.into_iter().zip(&self.user)
        {
            servers[owner].login.user = Some(user.clone());
        }
        for (owner, pass) in
            owners(&places("url"), &places("pass"), "-p")?.into_iter().zip(&self.pass)
        {
            servers[owner].login.password = Some(Secret::from(pass.clone()));
        }
        for (owner, path) in owners(&places("url"), &places("pass_file"), "--pass-file")?
            .into_iter()
            .zip(&self.pass_file)
        {
            servers[owner].login.password = Some(read_password(path)?);
        }
        inherit_logins(&mut servers);
        if let Ok(password) = std::env::var(PASSWORD_VARIABLE) {
            fill_passwords(&mut servers, &password.into());
        }
        Ok(servers)
    }
}

/// The server that each use of a flag belongs to: one each if there are as many, else the one before it.
fn owners(urls: &[usize], uses: &[usize], flag: &str) -> Result<Vec<usize>> {
    if uses.len() == urls.len() {
        return Ok((0..urls.len()).collect());
    }
    let before = |place: &usize| urls.iter().rposition(|url| url < place).unwrap_or(0);
    let owners: Vec<_> = uses.iter().map(before).collect();
    ensure!(
        owners.is_sorted_by(|a, b| a < b),
        "{flag} is given twice for one server; put each after its -o"
    );
    Ok(owners)
}

/// A server with no user takes the nearest login of its own kind, so that a node's password never
/// goes to a pool.
fn inherit_logins(servers: &mut [Server]) {
    for heir in 0..servers.len() {
        let Server { protocol, login, .. } = servers[heir].clone();
        let mut others = servers[..heir].iter().rev().chain(&servers[heir..]);
        let donor = others.find(|other| other.protocol == protocol && other.login.user.is_some());
        if let (None, Some(Server { login: Login { user, password }, .. })) =
            (login.user, donor.cloned())
        {
            servers[heir].login = Login { user, password: login.password.or(password) };
        }
    }
}

/// Again only for one kind of server: that of the first which lacks a password.
fn fill_passwords(servers: &mut [Server], password: &Secret) {
    let mut kind = None;
    for Server { protocol, login, .. } in servers {
        if login.user.is_some()
            && login.password.is_none()
            && kind.get_or_insert(*protocol) == protocol
        {
            login.password = Some(password.clone());
        }
    }
}

fn read_password(path: &Path) -> Result<Secret> {
    let text = std::fs::read_to_string(path)
        .with_context(|| format!("could not read --pass-file {}", path.display()))?;
    let password = text.trim_start_matches('\u{feff}').trim().lines().next();
    Ok(password
        .with_context(|| format!("--pass-file {} is empty", path.display()))?
        .trim()
        .to_owned()
        .into())
}

#[cfg(test)]
mod tests {
    use clap::{Args as _, FromArgMatches};

    use super::*;

    fn logins(line: &str) -> Result<Vec<String>> {
        let command = clap::Command::new("mine").arg(clap::arg!(--local)).no_binary_name(true);
        let matches = Args::augment_args(command).try_get_matches_from(line.split(' '))?;
        let describe = |Server { login: Login { user, password }, .. }| {
            format!("{}:{}", user.unwrap_or_default(), password.as_ref().map_or("", Secret::reveal))
        };
        Ok(Args::from_arg_matches(&matches)?.servers(&matches)?.into_iter().map(describe).collect())
    }

    #[test]
    fn each_login_goes_to_the_server_that_it_was_meant_for() {
        for (line, expected) in [
            ("-u a -p 1 -o h:1 -o h:2", &["a:1", "a:1"][..]),
            ("-o h:1 -o h:2 -u a -p 1", &["a:1", "a:1"]),
            ("-o h:1 -o h:2 -u a -u b -p 1 -p 2", &["a:1", "b:2"]),
            ("-o h:1 -u a -p 1 -o h:2 -o h:3 -u c", &["a:1", "a:1", "c:"]),
            ("-o a:1@h:1 -o h:2 -p 2", &["a:1", "a:2"]),
            ("-o http://h:1 -u rpc -p secret -o h:2", &["rpc:secret", ":"]),
            (
                "-o h:1 -u W.rig1/name@mail.example -p c=BTC,d=0.5:a%40b",
                &["W.rig1/name@mail.example:c=BTC,d=0.5:a%40b"],
            ),
        ] {
            assert_eq!(logins(line).unwrap(), expected, "{line}");
        }
        assert!(logins("-o h:1 -u a -u b").unwrap_err().to_string().contains("twice"));
    }
}
