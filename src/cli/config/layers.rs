//! What a config file holds: its top and its profiles, and how one covers the other.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use super::file::nearest;
use crate::cli::mine::servers;
use crate::net::{Login, Protocol, Server};

/// By each flag's id, the words that would give it on a command line.
pub type Flags = BTreeMap<String, Vec<OsString>>;

#[derive(Default)]
pub struct ConfigFile {
    pub top: Layer,
    pub profiles: BTreeMap<String, Layer>,
    /// The profiles to mine when the command line names none.
    pub mine: Vec<String>,
}

/// The top of the file, or a profile.
#[derive(Clone, Default)]
pub struct Layer {
    pub flags: Flags,
    pub devices: BTreeMap<String, Flags>,
    pub pools: Vec<Pool>,
    /// For the pools that have no user, if they are of one kind: a node's password is not for a pool.
    pub login: PoolLogin,
    /// The kind that it stood beside, if a profile has since replaced those pools.
    login_kind: Option<Protocol>,
}

#[derive(Clone)]
pub struct Pool {
    pub server: Server,
    pub login: PoolLogin,
}

/// A password file is read only if its pool is used.
#[derive(Clone, Default)]
pub struct PoolLogin {
    pub given: Login,
    pub pass_file: Option<PathBuf>,
}

impl Pool {
    fn has_user(&self) -> bool {
        self.login.given.user.is_some() || self.server.login.user.is_some()
    }
}

impl Layer {
    fn login_kind(&self) -> Option<Protocol> {
        let first = self.pools.iter().find(|pool| !pool.has_user());
        self.login_kind.or(first.map(|pool| pool.server.protocol))
    }

    pub fn has_work(&self) -> bool {
        !self.pools.is_empty() || self.flags.get("local").is_some_and(|words| !words.is_empty())
    }

    pub fn cover(&mut self, own: &Self) {
        if own.has_work() {
            self.login_kind = self.login_kind();
            self.flags.remove("local");
            self.pools = own.pools.clone();
        }
        let PoolLogin { given, pass_file } = own.login.clone();
        if given.user.is_some() || given.password.is_some() || pass_file.is_some() {
            let user = given.user.or(self.login.given.user.take());
            self.login = PoolLogin { given: Login { user, ..given }, pass_file };
            self.login_kind = None;
        }
        self.flags.extend(own.flags.clone());
        own.devices.iter().for_each(|(name, flags)| {
            self.devices.entry(name.clone()).or_default().extend(flags.clone())
        });
    }

    pub fn servers(&self) -> Result<Vec<Server>> {
        let kind = self.login_kind();
        let server = |pool: &Pool| {
            let mut server = pool.server.clone();
            let shared = (!pool.has_user() && kind == Some(server.protocol)).then_some(&self.login);
            for PoolLogin { given, pass_file } in shared.into_iter().chain([&pool.login]) {
                let from_file = pass_file.as_deref().map(servers::read_password).transpose()?;
                server.login.user = given.user.clone().or(server.login.user);
                server.login.password =
                    from_file.or(given.password.clone()).or(server.login.password);
            }
            Ok(server)
        };
        self.pools.iter().map(server).collect()
    }
}

impl ConfigFile {
    /// The profiles to mine, where the empty name stands for the top of the file alone.
    pub fn chosen(&self, asked: &[String]) -> Result<Vec<String>> {
        let known = Vec::from_iter(self.profiles.keys().map(String::as_str));
        let mut names = Vec::from_iter(
            if asked.is_empty() { &self.mine } else { asked }
                .iter()
                .map(|name| name.trim().to_lowercase()),
        );
        if names.is_empty() {
            names = match known[..] {
                _ if known.is_empty() || self.top.has_work() => vec![String::new()],
                [only] => vec![only.into()],
                _ => bail!(
                    "choose among the profiles {} with --profile, or with mine = [...]",
                    known.join(", ")
                ),
            };
            return Ok(names);
        }
        for (nth, name) in names.iter().enumerate() {
            ensure!(
                known.contains(&name.as_str()),
                "there is no profile {name:?}{}",
                nearest(name, known)
            );
            ensure!(!names[..nth].contains(name), "the profile {name:?} is named twice");
        }
        Ok(names)
    }

    /// So that a fuzzer's paths are never opened.
    #[cfg(any(test, fuzzing))]
    pub fn forget_password_files(&mut self) {
        for layer in self.profiles.values_mut().chain([&mut self.top]) {
            layer.login.pass_file = None;
            layer.pools.iter_mut().for_each(|pool| pool.login.pass_file = None);
        }
    }
}
