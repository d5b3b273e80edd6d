//! The one place where settings override each other. From the most general: the environment, the top
//! of the file, the profile, a pool's or a device's section, and the flags.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use super::catalog;
use super::flags::{FlagUse, values_of};
use super::layer::{ConfigFile, Layer};
use super::logins::{LooseSecret, URL};
use super::process::{self, API_TOKEN, ProcessSettings};
use super::profile::{ALGO, BLOCKS, LOCAL, Profile, SHARES, STATUS_INTERVAL, TIME_LIMIT};
use super::servers::{Gathered, ServerInputs};
use crate::chains::common::SoloSettings;
use crate::engine::Watchdog;
use crate::hardware::{DeviceSection, DeviceSettings, HardwareSettings};
use crate::keys::{Needs, Spec, Values};
use crate::net::Secret;

pub struct Settings {
    pub process: ProcessSettings,
    /// There is at least one.
    pub profiles: Vec<Profile>,
    /// They name what was given and has no effect.
    pub warnings: Vec<String>,
    pub loose_secrets: Vec<LooseSecret>,
}

pub struct Merge<'a> {
    pub environment: &'a Values,
    /// From the environment.
    pub password: Option<&'a Secret>,
    pub file: &'a ConfigFile,
    pub flags: &'a [FlagUse],
}

/// A profile, with what is needed to judge it among the others.
struct Merged<'a> {
    profile: Profile,
    section: Option<&'a Layer>,
    servers: Gathered,
}

impl<'a> Merge<'a> {
    /// `names` are those of the profiles, where the empty one stands for the top of the file.
    pub fn settings(&self, names: &[String]) -> Result<Settings> {
        let merge = |name: &String| match names.len() {
            1 => self.profile(name),
            _ => self.profile(name).with_context(|| format!("profile {name}")),
        };
        let all = names.iter().map(merge).collect::<Result<Vec<_>>>()?;
        let mut taken = BTreeSet::new();
        let loose_secrets =
            Vec::from_iter(all.iter().flat_map(|merged| merged.servers.loose_secrets.clone()));
        for LooseSecret { name: secret, .. } in &loose_secrets {
            ensure!(
                taken.insert(secret),
                "{secret} could be for more than one profile; give each [[pool]] its own"
            );
        }

        let process = ProcessSettings::read(&self.values(&[&self.file.top]))?;
        let mut warnings = self.unused_keys(&all)?;
        let has_token =
            self.file.top.values.has(&API_TOKEN.spec) || values_of(self.flags).has(&API_TOKEN.spec);
        if has_token && process.api_bind.is_none() {
            warnings.push(
                "api-token has no effect without api-bind; the other two APIs have no login".into(),
            );
        }
        warnings.extend(all.iter().flat_map(|merged| merged.servers.warnings.clone()));
        Ok(Settings {
            process,
            profiles: all.into_iter().map(|merged| merged.profile).collect(),
            warnings,
            loose_secrets,
        })
    }

    fn values(&self, layers: &[&Layer]) -> Values {
        self.layered(layers.iter().map(|layer| &layer.values))
    }

    fn layered<'b>(&self, general_first: impl Iterator<Item = &'b Values>) -> Values {
        let mut values = self.environment.clone();
        general_first.for_each(|particular| values.cover(particular));
        values.cover(&values_of(self.flags));
        values
    }

    fn profile(&self, name: &str) -> Result<Merged<'a>> {
        let section = self.file.profiles.get(name);
        let layers = Vec::from_iter([&self.file.top].into_iter().chain(section));
        let values = self.values(&layers);
        let algo = values.get(&ALGO);
        let others = self.file.profiles.iter().filter(|(other, _)| *other != name);
        let other_profiles = Vec::from_iter(others.map(|(_, layer)| layer));
        let inputs = ServerInputs {
            other_profiles: &other_profiles,
            layers: &layers,
            flags: self.flags,
            password_from_variable: self.password,
            read_scheme: algo.syntax().read_scheme,
        };
        let servers = if self.is_practice(&layers)? {
            Gathered::default()
        } else {
            Gathered::gather(&inputs)?
        };
        let profile = Profile {
            name: if name.is_empty() { algo.to_string() } else { name.into() },
            algo,
            servers: servers.servers()?,
            solo: SoloSettings::read(&values),
            hardware: HardwareSettings {
                sections: self.device_sections(&layers),
                ..HardwareSettings::read(&values)
            },
            family: values
                .only(|spec| !spec.is_per_server() && catalog::owners(spec).contains(&algo)),
            shares: values.given(&SHARES),
            blocks: values.given(&BLOCKS),
            time_limit: values.given(&TIME_LIMIT),
            status_interval: values.get(&STATUS_INTERVAL),
            watchdog: Watchdog::read(&values),
            thermostat: process::thermostat(&values)?,
        };
        Ok(Merged { profile, section, servers })
    }

    /// The most particular place that names any work decides.
    fn is_practice(&self, layers: &[&Layer]) -> Result<bool> {
        let flags = values_of(self.flags);
        let of_layers =
            layers.iter().map(|layer| (layer.values.given(&LOCAL), !layer.pools.is_empty()));
        let places = of_layers.chain([(flags.given(&LOCAL), flags.has(&URL.spec))]);
        match places.rev().find(|&(local, has_servers)| local.is_some() || has_servers) {
            Some((Some(true), true)) => bail!("both a server and local are given; remove one"),
            decisive => Ok(matches!(decisive, Some((Some(true), _)))),
        }
    }

    fn device_sections(&self, layers: &[&Layer]) -> Vec<DeviceSection> {
        // The profile's come first, in case the top calls the same device by another name.
        let mut names = Vec::new();
        for name in layers.iter().rev().flat_map(|layer| layer.devices.keys()) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        let section = |name: &String| {
            let general = layers.iter().map(|layer| &layer.values);
            let own = layers.iter().filter_map(|layer| layer.devices.get(name));
            DeviceSection {
                name: name.clone(),
                settings: DeviceSettings::read(&self.layered(general.chain(own))),
                is_shared: layers.last().is_some_and(|layer| !layer.devices.contains_key(name)),
            }
        };
        names.into_iter().map(section).collect()
    }

    /// A flag, or a key at the top of the file, needs only one profile that uses it.
    fn unused_keys(&self, all: &[Merged]) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        let flags = values_of(self.flags);
        let is_whole_file =
            self.file.profiles.len() <= all.iter().flat_map(|merged| merged.section).count();
        let mut places = vec![(&flags, "--", all)];
        places.extend(is_whole_file.then_some((&self.file.top.values, "", all)));
        for (nth, merged) in all.iter().enumerate() {
            places.extend(merged.section.map(|section| (&section.values, "", &all[nth..=nth])));
            let layers = [&self.file.top].into_iter().chain(merged.section);
            let pools = layers.rev().map(|layer| &layer.pools).find(|pools| !pools.is_empty());
            let specs = pools.into_iter().flatten().flat_map(|pool| pool.values.specs());
            let algo = merged.profile.algo;
            let foreign = specs.filter(|spec| !catalog::is_for(spec, algo));
            warnings
                .extend(foreign.map(|spec| format!("{} has no effect with -a {algo}", spec.name)));
        }
        for (values, prefix, users) in places {
            for spec in values.specs().filter(|spec| values.has(spec)) {
                let name = spec.name;
                if !users.iter().any(|merged| catalog::is_for(spec, merged.profile.algo)) {
                    let complaint = format!("{prefix}{name} needs -a {}", catalog::owners(spec)[0]);
                    ensure!(!spec.implies_family, complaint);
                    warnings.push(format!("{complaint}, and has no effect"));
                } else if !users.iter().any(|merged| merged.has_server_for(spec)) {
                    warnings.push(format!("{prefix}{name} has no effect, since {}", lack(spec)));
                }
            }
        }
        Ok(warnings)
    }
}

impl Merged<'_> {
    fn has_server_for(&self, spec: &Spec) -> bool {
        let needs_none = !spec.is_per_server() && spec.needs == Needs::Nothing;
        let suits_practice = spec.needs == Needs::OwnBlocks && self.profile.is_practice();
        needs_none || suits_practice || self.servers.drafts.iter().any(|draft| draft.takes(spec))
    }
}

fn lack(spec: &Spec) -> &'static str {
    match spec.needs {
        Needs::Nothing => "no server is in use",
        Needs::Pool => "it is for Stratum pools",
        Needs::StratumV2 => "it is for Stratum V2 pools",
        Needs::Http | Needs::OwnBlocks => "it is for nodes and other HTTP servers",
        Needs::HttpWithoutUser => "it is for a node that has no user",
        Needs::Tls => "no server has TLS; write stratum+ssl:// or https://",
    }
}
