//! Makes flags of keys, and reads their values in the order in which they were typed.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::builder::{OsStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, ValueHint, value_parser};

use super::catalog::{self, CATALOG, KeyRef};
use super::spellings::aliases;
use crate::engine::{WATCHDOG_KEYS, Watchdog};
use crate::hardware::{self, HardwareSettings};
use crate::keys::{SecretArgument, Spec, Value, Values, parse};

/// One value of one flag.
#[derive(Clone)]
pub struct FlagUse {
    pub spec: &'static Spec,
    /// None for the word `none`.
    pub value: Option<Arc<dyn Value>>,
    pub text: OsString,
}

/// The command line of `mine`.
#[derive(Clone, Default)]
pub struct Flags {
    pub config: Option<PathBuf>,
    pub profiles: Vec<String>,
    pub(super) uses: Vec<FlagUse>,
}

impl Flags {
    pub fn secrets(&self) -> Vec<SecretArgument> {
        let secrets = self.uses.iter().filter(|flag| flag.spec.is_secret).filter_map(|flag| {
            Some(SecretArgument {
                text: flag.text.to_str()?.into(),
                is_url: flag.spec.value_name == "URL",
            })
        });
        secrets.collect()
    }
}

impl Args for Flags {
    fn augment_args(command: Command) -> Command {
        let config = Arg::new("config")
            .short('c')
            .long("config")
            .alias("configfile")
            .value_name("FILE")
            .value_parser(value_parser!(PathBuf))
            .help("Read settings from this TOML file; flags override it");
        let profile = Arg::new("profile")
            .long("profile")
            .value_name("NAME")
            .action(ArgAction::Append)
            .value_delimiter(',')
            .requires("config")
            .help("Mine this profile of the file. Repeat it to mine several at once");
        command
            .args([config, profile])
            .args(CATALOG.iter().map(|&(heading, key)| flag(key.spec(), heading)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self {
            config: matches.get_one("config").cloned(),
            profiles: matches.get_many("profile").into_iter().flatten().cloned().collect(),
            uses: read_uses(catalog::keys(), matches)?,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

/// Settings that other commands take too.
pub trait Section {
    const HEADING: &str;
    const KEYS: &[KeyRef];

    fn of(values: &Values) -> Self;
}

impl Section for HardwareSettings {
    const HEADING: &str = "Devices";
    const KEYS: &[KeyRef] = hardware::KEYS;

    fn of(values: &Values) -> Self {
        Self::read(values)
    }
}

impl Section for Watchdog {
    const HEADING: &str = "Devices";
    const KEYS: &[KeyRef] = WATCHDOG_KEYS;

    fn of(values: &Values) -> Self {
        Self::read(values)
    }
}

/// A section's flags, for `#[command(flatten)]`.
pub struct SectionFlags<S>(pub S);

impl<S: Section> Args for SectionFlags<S> {
    fn augment_args(command: Command) -> Command {
        command.args(S::KEYS.iter().map(|key| flag(key.spec(), S::HEADING)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<S: Section> FromArgMatches for SectionFlags<S> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(S::of(&values_of(&read_uses(S::KEYS.iter().copied(), matches)?))))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

pub fn values_of<'a>(uses: impl IntoIterator<Item = &'a FlagUse>) -> Values {
    let mut values = Values::default();
    uses.into_iter().for_each(|flag| values.add(flag.spec, flag.value.clone()));
    values
}

fn flag(spec: &'static Spec, heading: &'static str) -> Arg {
    let mut help = spec.help.to_owned();
    help.extend(
        spec.default.filter(|_| !spec.is_switch()).map(|text| format!(" [default: {text}]")),
    );
    help.extend(spec.variable.map(|name| format!(" [env: {name}]")));
    let may_repeat = spec.is_list || spec.is_per_server();
    let flag = Arg::new(spec.name)
        .long(spec.name)
        .short(spec.short)
        .aliases(aliases(spec.name).filter_map(|alias| alias.strip_prefix("--")))
        .short_aliases(aliases(spec.name).filter_map(|alias| alias[1..].parse::<char>().ok()))
        .help(help)
        .help_heading(Some(heading).filter(|&heading| heading != "Options"))
        .hide(spec.is_hidden)
        .action(if may_repeat { ArgAction::Append } else { ArgAction::Set })
        .value_parser(OsStringValueParser::new());
    if spec.is_switch() {
        return flag.num_args(0).default_missing_value("true");
    }
    let flag = flag.value_name(spec.value_name).allow_hyphen_values(spec.allows_hyphen);
    match (spec.choices, spec.value_name) {
        (Some(choices), _) => flag
            .ignore_case(true)
            .value_parser(parse::Trimmed(PossibleValuesParser::new(choices())).map(OsString::from)),
        (_, "FILE" | "DIR") if spec.is_greedy => flag.value_hint(ValueHint::AnyPath).num_args(1..),
        (_, "FILE" | "DIR") => flag.value_hint(ValueHint::AnyPath),
        _ => flag,
    }
}

/// Values are parsed here and not by clap, which would repeat a bad secret.
fn read_uses(
    keys: impl Iterator<Item = KeyRef>,
    matches: &ArgMatches,
) -> Result<Vec<FlagUse>, clap::Error> {
    let mut uses = Vec::new();
    for key in keys {
        let spec = key.spec();
        let places = matches.indices_of(spec.name).into_iter().flatten();
        for (place, text) in
            places.zip(matches.get_many::<OsString>(spec.name).into_iter().flatten())
        {
            let value = key.parse(text, Path::new("")).map_err(|error| {
                let refusal = spec.refusal(&format!("--{}", spec.name), &text.to_string_lossy());
                clap::Error::raw(ErrorKind::ValueValidation, format!("{refusal}: {error:#}\n"))
            })?;
            uses.push((place, FlagUse { spec, value, text: text.clone() }));
        }
    }
    uses.sort_by_key(|&(place, _)| place);
    Ok(uses.into_iter().map(|(_, flag)| flag).collect())
}
