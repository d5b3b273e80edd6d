//! Turns `-o` and the login flags into servers, each with its login.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ArgMatches;

use crate::net::{Login, Protocol, Secret, Server};

const PASSWORD_VARIABLE: &str = "ORECART_PASS";

#[derive(clap::Args)]
#[group(id = "servers")]
#[command(next_help_heading = "Servers")]
pub struct Args {
    /// A pool (stratum+tcp://HOST:PORT, stratum+ssl://...) or a node (http://...). Repeat it for failover
    #[arg(
        short = 'o',
        long,
        short_alias = 'P',
        alias = "pool",
        value_name = "URL",
        conflicts_with = "local"
    )]
    url: Vec<String>,
    /// The user name or wallet address for the -o before it
    #[arg(short, long, aliases = ["rpcuser", "pooluser"], allow_hyphen_values = true)]
    user: Vec<String>,
    /// Its password, which other users of this machine can see [default: $ORECART_PASS, else x]
    #[arg(short, long, aliases = ["password", "rpcpass", "poolpass"], allow_hyphen_values = true)]
    pass: Vec<String>,
    /// A file whose first line is its password
    #[arg(long, value_name = "FILE", alias = "password-file")]
    pass_file: Vec<PathBuf>,
}

impl Args {
    /// `matches` tells where each flag stood on the command line. Those of a config file count if
    /// there is no `-o`.
    pub fn servers(
        &self,
        matches: &ArgMatches,
        configured: Vec<Server>,
        has_cookie: bool,
    ) -> Result<Vec<Server>> {
        let parse = |(nth, url): (usize, &String)| {
            ensure!(url != "exit", "orecart never gives up on its servers; leave out -P exit");
            Server::parse(url)
                .with_context(|| format!("the URL of server {} (-o) is not valid", nth + 1))
        };
        let mut servers = self.url.iter().enumerate().map(parse).collect::<Result<Vec<_>>>()?;
        if servers.is_empty() {
            servers = configured;
            // A user on the command line stands for all of the file's, and must not get their passwords.
            servers
                .iter_mut()
                .filter(|_| !self.user.is_empty())
                .for_each(|server| server.login = Login::default());
        }
        ensure!(
            !servers.is_empty(),
            "name a pool or a node with -o (--url) or in a config file (-c FILE), or try --local"
        );
        let places = |flag| Vec::from_iter(matches.indices_of(flag).into_iter().flatten());
        let (count, mut anchors) =
            (servers.len(), Vec::from_iter(places("url").into_iter().zip(0..)));
        let user_owners = owners(count, &anchors, &places("user"), "-u")?;
        for (&owner, user) in user_owners.iter().zip(&self.user) {
            servers[owner].login.user = Some(user.clone());
        }
        // A password that follows a user goes where that user went.
        anchors.extend(places("user").into_iter().zip(user_owners));
        anchors.sort_unstable();
        for (owner, pass) in
            owners(count, &anchors, &places("pass"), "-p")?.into_iter().zip(&self.pass)
        {
            servers[owner].login.password = Some(Secret::from(pass.clone()));
        }
        let file_owners = owners(count, &anchors, &places("pass_file"), "--pass-file")?;
        for (owner, path) in file_owners.into_iter().zip(&self.pass_file) {
            servers[owner].login.password = Some(read_password(path)?);
        }
        inherit_logins(&mut servers, has_cookie);
        if let Ok(password) = std::env::var(PASSWORD_VARIABLE) {
            fill_passwords(&mut servers, &password.into())?;
        }
        Ok(servers)
    }
}

/// The server that each use of a flag belongs to: one each if there are as many, else that of the
/// anchor before it. An anchor is a place on the command line, and its server.
fn owners(
    servers: usize,
    anchors: &[(usize, usize)],
    uses: &[usize],
    flag: &str,
) -> Result<Vec<usize>> {
    if uses.len() == servers {
        return Ok((0..servers).collect());
    }
    let before = |place: &usize| {
        anchors.iter().rfind(|(anchor, _)| anchor < place).map_or(0, |&(_, owner)| owner)
    };
    let owners: Vec<_> = uses.iter().map(before).collect();
    ensure!(
        owners.is_sorted_by(|a, b| a < b),
        "{flag} is given twice for one server; put each after its -o"
    );
    Ok(owners)
}

/// A server with no user takes the nearest login of its own kind, so that a node's password never
/// goes to a pool. A node that has a cookie needs none.
fn inherit_logins(servers: &mut [Server], has_cookie: bool) {
    for heir in 0..servers.len() {
        let Server { protocol, login, .. } = servers[heir].clone();
        if has_cookie && protocol == Protocol::Http {
            continue;
        }
        let mut others = servers[..heir].iter().rev().chain(&servers[heir..]);
        let donor = others.find(|other| other.protocol == protocol && other.login.user.is_some());
        if let (None, Some(Server { login: Login { user, password }, .. })) =
            (login.user, donor.cloned())
        {
            servers[heir].login = Login { user, password: login.password.or(password) };
        }
    }
}

fn fill_passwords(servers: &mut [Server], password: &Secret) -> Result<()> {
    let mut kind = None;
    for Server { protocol, login, .. } in servers {
        if login.user.is_some() && login.password.is_none() {
            ensure!(
                kind.get_or_insert(*protocol) == protocol,
                "{PASSWORD_VARIABLE} could be the pool's password or the node's; give the other one its own -p"
            );
            login.password = Some(password.clone());
        }
    }
    Ok(())
}

pub fn read_password(path: &Path) -> Result<Secret> {
    let text = crate::small_file::read(path, 1 << 16)
        .with_context(|| format!("could not read --pass-file {}", path.display()))?;
    let password = text.trim().lines().next();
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
        Ok(Args::from_arg_matches(&matches)?
            .servers(&matches, Vec::new(), line.contains("cookie"))?
            .into_iter()
            .map(describe)
            .collect())
    }

    #[test]
    fn each_login_goes_to_the_server_that_it_was_meant_for() {
        for (line, expected) in [
            ("-u a -p 1 -o h:1 -o h:2", &["a:1", "a:1"][..]),
            ("-o h:1 -o h:2 -u a -p 1", &["a:1", "a:1"]),
            ("-o h:1 -o h:2 -u a -u b -p 1 -p 2", &["a:1", "b:2"]),
            ("-o h:1 -u a -p 1 -o h:2 -o h:3 -u c", &["a:1", "a:1", "c:"]),
            ("-u W -o h:1 -u rpc -p secret -o http://h:2", &["W:", "rpc:secret"]),
            ("-o http://cookie:1 -o http://h:2 -u b -p 2", &[":", "b:2"]),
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
