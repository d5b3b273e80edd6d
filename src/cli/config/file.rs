//! Reads a config file into flags and pools. Each fault is reported with its line.

use std::any::TypeId;
use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Arg, ArgAction, Args as _};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::layers::{ConfigFile, Flags, Layer, Pool, PoolLogin};
use super::parser;
use crate::cli::hardware::DeviceSettings;
use crate::cli::mine::monitoring;
use crate::net::Server;
use crate::opencl::PciAddress;

const LARGEST_FILE: u64 = 1 << 20;
const POOL_KEYS: [&str; 4] = ["url", "user", "pass", "pass-file"];

type Value<'a> = Spanned<DeValue<'a>>;

/// Whether a flag is about servers or about the file, and so is not passed on like the rest.
pub fn is_special(flag: &Arg) -> bool {
    flag.get_long()
        .is_none_or(|long| POOL_KEYS.contains(&long) || ["config", "profile"].contains(&long))
}

pub fn word(flag: &Arg, value: &OsStr) -> OsString {
    let mut word = OsString::from(format!("--{}", flag.get_long().unwrap_or_default()));
    if flag.get_action().takes_values() {
        word.extend([OsStr::new("="), value]);
    }
    word
}

/// What the flags' parser has against a value, without its advice for command lines.
pub fn complaint(error: clap::Error) -> anyhow::Error {
    let text = error.to_string();
    let lines = text
        .lines()
        .map(str::trim)
        .take_while(|line| !line.starts_with("Usage") && !line.starts_with("For more"));
    anyhow!(
        Vec::from_iter(lines.filter(|line| !line.is_empty())).join("; ").replacen("error: ", "", 1)
    )
}

pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let likeness = |other: &&str| {
        (1e6 * strsim::jaro_winkler(&name[..name.floor_char_boundary(64)], other)) as u32
    };
    known
        .into_iter()
        .max_by_key(likeness)
        .map_or(String::new(), |other| format!("; the nearest is {other:?}"))
}

/// For the faults that are hard to see in a line that is not TOML.
fn syntax_advice(line: &str) -> &'static str {
    if line.contains('\\') {
        "; put a path with backslashes in 'single quotes'"
    } else if line.contains('\u{a0}') {
        "; the line has a no-break space, as text from a web page may"
    } else if line.contains(['“', '”', '‘', '’']) {
        "; the line has curly quotes, where TOML takes straight ones"
    } else {
        ""
    }
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<Self> {
        let text = crate::small_file::read(path, LARGEST_FILE)
            .with_context(|| format!("could not read {}", path.display()))?;
        Self::parse(path, &text)
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let mut parser = parser();
        parser.build();
        let reader = Reader { path, text, parser };
        let table = DeTable::parse(text).map_err(|error| {
            let span = error.span().unwrap_or_default();
            let advice = syntax_advice(text.lines().nth(reader.line(&span) - 1).unwrap_or(""));
            // Its own display would show the line, which may hold a password.
            reader.fault(&span, anyhow!("{}{advice}", error.message()))
        })?;
        let mut file = Self::default();
        file.top = reader.layer(table.get_ref(), Some(&mut file))?;
        Ok(file)
    }
}

struct Reader<'a> {
    path: &'a Path,
    text: &'a str,
    parser: clap::Command,
}

impl Reader<'_> {
    fn line(&self, span: &Range<usize>) -> usize {
        1 + self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count()
    }

    fn fault(&self, span: &Range<usize>, error: anyhow::Error) -> anyhow::Error {
        error.context(format!("{}, line {}", self.path.display(), self.line(span)))
    }

    /// Reads each key of a table, as it is spelt for flags. An error without a line gets the key's.
    fn each_key(
        &self,
        table: &DeTable,
        mut read: impl FnMut(&str, &Value) -> Result<()>,
    ) -> Result<()> {
        let (mut entries, mut seen) = (Vec::from_iter(table), std::collections::HashSet::new());
        entries.sort_by_key(|(key, _)| key.span().start);
        entries.into_iter().try_for_each(|(key, value)| {
            let name = key.get_ref().trim().to_lowercase().replace('_', "-");
            let outcome = if seen.insert(name.clone()) {
                read(&name, value)
            } else {
                Err(anyhow!("{name} is given twice"))
            };
            outcome.map_err(|error| {
                if error.is::<Placed>() {
                    error
                } else {
                    Placed(self.fault(&key.span(), error)).into()
                }
            })
        })
    }

    /// `file` is given for the top of it, and takes what only the top may have.
    fn layer(&self, table: &DeTable, mut file: Option<&mut ConfigFile>) -> Result<Layer> {
        let (mut layer, mut place_of_mine) = (Layer::default(), None);
        let of_process = monitoring::Args::augment_args(clap::Command::new("mine"));
        self.each_key(table, |key, value| {
            match (key, &mut file) {
                ("profile" | "profiles", Some(file)) => {
                    for (name, own) in as_table(value, "[profile.NAME]")? {
                        let own = self.layer(as_table(own, "[profile.NAME]")?, None)?;
                        let name = name.get_ref().trim().to_lowercase();
                        ensure!(
                            !name.is_empty() && file.profiles.insert(name, own).is_none(),
                            "each profile needs a name of its own"
                        );
                    }
                }
                ("mine", Some(file)) => {
                    file.mine = scalars(value)?;
                    place_of_mine = Some(value.span());
                }
                ("pool" | "pools" | "url", _) => {
                    for entry in entries(value) {
                        layer.pools.push(self.pool(entry)?);
                    }
                }
                ("device", _) => {
                    self.each_key(as_table(value, "[device.INDEX]")?, |name, own| {
                        let is_device = name == "cpu"
                            || name.parse::<usize>().is_ok()
                            || PciAddress::parse(name).is_some();
                        ensure!(is_device, "{name:?} is not cpu, an index or a PCI address");
                        layer
                            .devices
                            .insert(name.into(), self.device(as_table(own, "[device.INDEX]")?)?);
                        Ok(())
                    })?
                }
                _ if self.login_key(key, value, &mut layer.login)? => {}
                (_, file) => {
                    let flag = find_flag(
                        &self.parser,
                        key,
                        &["pool", "device", "profile", "mine", "url", "user", "pass", "pass-file"],
                    )?;
                    let is_of_process =
                        of_process.get_arguments().any(|other| other.get_id() == flag.get_id());
                    ensure!(
                        file.is_some() || !is_of_process,
                        "{key} is for the whole process; put it above the first [section]"
                    );
                    layer.flags.insert(flag.get_id().to_string(), self.words(flag, value)?);
                }
            }
            Ok(())
        })?;
        if let Some((file, place)) =
            file.zip(place_of_mine).filter(|(file, _)| !file.mine.is_empty())
        {
            file.chosen(&[]).map_err(|error| self.fault(&place, error))?;
        }
        Ok(layer)
    }

    fn device(&self, table: &DeTable) -> Result<Flags> {
        let (mut flags, mut known) = (
            Flags::new(),
            DeviceSettings::augment_args(clap::Command::new("mine")).disable_help_flag(true),
        );
        known.build();
        self.each_key(table, |key, value| {
            let flag = find_flag(&known, key, &[])?;
            flags.insert(flag.get_id().to_string(), self.words(flag, value)?);
            Ok(())
        })?;
        Ok(flags)
    }

    /// A table, or just a URL.
    fn pool(&self, entry: &Value) -> Result<Pool> {
        let parse = |url: &Value| Server::parse(&scalar(url)?).context("the URL is not valid");
        let (mut server, mut login) = (None, PoolLogin::default());
        let Some(table) = entry.get_ref().as_table() else {
            return Ok(Pool { server: parse(entry)?, login });
        };
        self.each_key(table, |key, value| {
            if key == "url" {
                server = Some(parse(value)?);
            } else {
                ensure!(
                    self.login_key(key, value, &mut login)?,
                    self.stray_key(key, POOL_KEYS.into())
                );
            }
            Ok(())
        })?;
        let server = server
            .ok_or_else(|| Placed(self.fault(&entry.span(), anyhow!("this pool has no url"))))?;
        Ok(Pool { server, login })
    }

    fn stray_key(&self, key: &str, known: Vec<&str>) -> String {
        match find_flag(&self.parser, key, &[]) {
            Ok(_) => format!("{key} is not a pool's setting; put it above the first [[pool]]"),
            Err(_) => format!("there is no setting {key:?}{}", nearest(key, known)),
        }
    }

    /// False if the key is not one of a login's.
    fn login_key(&self, key: &str, value: &Value, login: &mut PoolLogin) -> Result<bool> {
        match key {
            "user" | "rpcuser" | "pooluser" => login.given.user = Some(scalar(value)?),
            "pass" | "password" | "rpcpass" | "poolpass" => {
                login.given.password = Some(scalar(value)?.into())
            }
            "pass-file" | "password-file" => {
                login.pass_file = Some(self.beside_file(&scalar(value)?))
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// A service's working folder is not its owner's, so paths start from the file's.
    fn beside_file(&self, path: &str) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(path.trim())
    }

    /// Has the flag's own parser check the value.
    fn words(&self, flag: &Arg, value: &Value) -> Result<Vec<OsString>> {
        if !flag.get_action().takes_values() {
            let is_on =
                value.get_ref().as_bool().context("expected true or false, without quotes")?;
            return Ok(Vec::from_iter(is_on.then(|| word(flag, OsStr::new("")))));
        }
        let texts = if matches!(flag.get_action(), ArgAction::Append) {
            scalars(value)?
        } else {
            vec![scalar(value)?]
        };
        let is_path = flag.get_value_parser().type_id() == TypeId::of::<PathBuf>();
        let word = |text: &String| {
            if is_path {
                word(flag, self.beside_file(text).as_os_str())
            } else {
                word(flag, text.trim().as_ref())
            }
        };
        let words: Vec<_> = texts.iter().map(word).collect();
        self.parser.clone().try_get_matches_from(&words).map_err(complaint)?;
        Ok(words)
    }
}

/// An error that has its line.
#[derive(Debug)]
struct Placed(anyhow::Error);

impl std::fmt::Display for Placed {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:#}", self.0)
    }
}

impl std::error::Error for Placed {}

/// `others` are further keys that may have been meant.
fn find_flag<'a>(parser: &'a clap::Command, key: &str, others: &[&'a str]) -> Result<&'a Arg> {
    let flags = || parser.get_arguments().filter(|flag| !is_special(flag));
    let is_called = |flag: &&Arg| {
        flag.get_long() == Some(key)
            || flag.get_all_aliases().is_some_and(|names| names.contains(&key))
    };
    flags().find(is_called).with_context(|| {
        format!(
            "there is no setting {key:?} here{}",
            nearest(key, flags().filter_map(Arg::get_long).chain(others.iter().copied()))
        )
    })
}

fn as_table<'a, 'b>(value: &'a Value<'b>, form: &str) -> Result<&'a DeTable<'b>> {
    value.get_ref().as_table().with_context(|| format!("expected a section such as {form}"))
}

/// A list's entries, or a lone value.
fn entries<'a, 'b>(value: &'a Value<'b>) -> &'a [Value<'b>] {
    value.get_ref().as_array().map_or(std::slice::from_ref(value), |list| list)
}

fn scalars(value: &Value) -> Result<Vec<String>> {
    entries(value).iter().map(scalar).collect()
}

fn scalar(value: &Value) -> Result<String> {
    match value.get_ref() {
        DeValue::String(text) => Ok(text.to_string()),
        DeValue::Integer(number) => Ok(number.to_string()),
        DeValue::Float(number) => Ok(number.to_string()),
        other => Err(anyhow!("expected text or a number, not this {}", other.type_str())),
    }
}
