//! What a config file holds: its top, and its profiles.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};

use super::profile::LOCAL;
use crate::keys::Values;
use crate::keys::parse::nearest;
use crate::net::Secret;

#[derive(Default)]
pub struct ConfigFile {
    pub top: Layer,
    pub profiles: BTreeMap<String, Layer>,
    /// The profiles to mine when the command line names none.
    pub mine: Vec<String>,
}

/// The top of the file, or a profile.
#[derive(Default)]
pub struct Layer {
    pub values: Values,
    /// By the device's name.
    pub devices: BTreeMap<String, Values>,
    pub pools: Vec<Pool>,
}

#[derive(Clone)]
pub struct Pool {
    /// It is read once the algorithm is known, since each has its own schemes.
    pub url: Secret,
    pub values: Values,
}

impl Layer {
    pub fn has_work(&self) -> bool {
        !self.pools.is_empty() || self.values.get(&LOCAL)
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
}
