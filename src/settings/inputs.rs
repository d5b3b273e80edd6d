//! Where the settings of a run come from.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result};

use super::catalog;
use super::flags::Flags;
use super::layer::ConfigFile;
use super::logins::PASSWORD_VARIABLE;
use super::merge::{Merge, Settings};
use crate::keys::Values;
use crate::net::Secret;

/// The flags and the environment, which last for the whole run.
pub struct Inputs {
    flags: Flags,
    environment: Values,
    password: Option<Secret>,
}

impl Inputs {
    pub fn new(flags: Flags, variable: impl Fn(&'static str) -> Option<OsString>) -> Result<Self> {
        let mut environment = Values::default();
        for key in catalog::keys() {
            let Some(name) = key.spec().variable else { continue };
            if let Some(text) = variable(name).filter(|text| !text.is_empty()) {
                let value = key
                    .parse(&text, Path::new(""))
                    .with_context(|| format!("{name} is not valid"))?;
                environment.add(key.spec(), value);
            }
        }
        let password = variable(PASSWORD_VARIABLE).and_then(|text| text.into_string().ok());
        Ok(Self { flags, environment, password: password.map(Secret::from) })
    }

    pub fn config_path(&self) -> Option<&Path> {
        self.flags.config.as_deref()
    }

    /// Reads the config file as it is now.
    pub fn load(&self) -> Result<Settings> {
        let file = self.config_path().map(ConfigFile::read).transpose()?;
        self.with_file(&file.unwrap_or_default())
    }

    pub(super) fn with_file(&self, file: &ConfigFile) -> Result<Settings> {
        self.merge(file).settings(&file.chosen(&self.flags.profiles)?)
    }

    /// Each profile of the file by itself, chosen or not, with its section's name if it has one.
    pub fn load_each(&self, path: &Path) -> Result<Vec<(String, Result<Settings>)>> {
        let file = ConfigFile::read(path)?;
        if file.mine.len() > 1 {
            // They must also suit each other.
            self.with_file(&file)?;
        }
        let top = file.chosen(&[]).unwrap_or_default().into_iter().filter(String::is_empty);
        let names = file.profiles.keys().cloned().chain(top);
        Ok(names.map(|name| (name.clone(), self.merge(&file).settings(&[name]))).collect())
    }

    fn merge<'a>(&'a self, file: &'a ConfigFile) -> Merge<'a> {
        Merge {
            environment: &self.environment,
            password: self.password.as_ref(),
            file,
            flags: &self.flags.uses,
        }
    }
}
