//! Reads a config file. Each fault is reported with its line.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::catalog::{self, KeyRef};
use super::layer::{ConfigFile, Layer, Pool};
use super::logins::URL;
use super::spellings::find_key;
use crate::hardware::DeviceSection;
use crate::keys::parse::nearest;
use crate::keys::{Scope, Values};
use crate::util::small_file;

const MAX_FILE_BYTES: u64 = 1 << 20;
const SECTIONS: [&str; 4] = ["pool", "device", "profile", "mine"];

type Value<'a> = Spanned<DeValue<'a>>;

/// Where a key stands.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Top,
    Profile,
    Pool,
    Device,
}

impl Place {
    fn takes(self, scope: Scope) -> bool {
        match self {
            Self::Top => true,
            Self::Profile => scope != Scope::Process,
            Self::Pool => matches!(scope, Scope::Server(_)),
            Self::Device => scope == Scope::Device,
        }
    }

    fn find(self, name: &str) -> Result<KeyRef> {
        let Some(key) = find_key(&format!("--{name}")) else {
            let specs = catalog::keys().map(|key| key.spec());
            let known = specs.filter(|spec| self.takes(spec.scope)).map(|spec| spec.name);
            let sections =
                SECTIONS.into_iter().filter(|_| matches!(self, Self::Top | Self::Profile));
            bail!("there is no setting {name:?}{}", nearest(name, known.chain(sections)));
        };
        match self {
            _ if self.takes(key.spec().scope) => Ok(key),
            Self::Pool => bail!("{name} is not a pool's setting; put it above the first [[pool]]"),
            Self::Device => {
                bail!("{name} is not a device's setting; put it above the first [device]")
            }
            _ => bail!("{name} is for the whole process; put it above the first [section]"),
        }
    }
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
        let text = small_file::read(path, MAX_FILE_BYTES)
            .with_context(|| format!("could not read {}", path.display()))?;
        Self::parse(path, &text)
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let reader = Reader { path, text };
        let table = DeTable::parse(text).map_err(|error| {
            let span = error.span().unwrap_or_default();
            let advice = syntax_advice(text.lines().nth(reader.line(&span) - 1).unwrap_or(""));
            // Its own display would show the line, which may hold a password.
            reader.fault(&span, anyhow!("{}{advice}", error.message()))
        })?;
        reader.file(table.get_ref())
    }
}

struct Reader<'a> {
    path: &'a Path,
    text: &'a str,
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
        let mut entries = Vec::from_iter(table);
        let mut seen = HashSet::new();
        entries.sort_by_key(|(key, _)| key.span().start);
        entries.into_iter().try_for_each(|(key, value)| {
            let name = key.get_ref().trim().to_lowercase().replace('_', "-");
            let outcome = if seen.insert(name.clone()) {
                read(&name, value)
            } else {
                Err(anyhow!("{name} is given twice"))
            };
            outcome.map_err(|error| {
                if error.is::<ErrorWithLine>() {
                    error
                } else {
                    ErrorWithLine(self.fault(&key.span(), error)).into()
                }
            })
        })
    }

    fn file(&self, table: &DeTable) -> Result<ConfigFile> {
        let mut file = ConfigFile::default();
        let mut span_of_mine = 0..0;
        self.each_key(table, |key, value| match key {
            "profile" | "profiles" => self.profiles(value, &mut file),
            "mine" => {
                span_of_mine = value.span();
                file.mine = entries(value).iter().map(scalar).collect::<Result<_>>()?;
                Ok(())
            }
            _ => self.layer_key(key, value, Place::Top, &mut file.top),
        })?;
        if !file.mine.is_empty() {
            file.chosen(&[]).map_err(|error| self.fault(&span_of_mine, error))?;
        }
        Ok(file)
    }

    fn profiles(&self, value: &Value, file: &mut ConfigFile) -> Result<()> {
        for (name, section) in as_table(value, "[profile.NAME]")? {
            let mut layer = Layer::default();
            let table = as_table(section, "[profile.NAME]")?;
            self.each_key(table, |key, value| {
                self.layer_key(key, value, Place::Profile, &mut layer)
            })?;
            let name = name.get_ref().trim().to_lowercase();
            let is_new = !name.is_empty() && file.profiles.insert(name, layer).is_none();
            ensure!(is_new, "each profile needs a name of its own");
        }
        Ok(())
    }

    fn layer_key(&self, key: &str, value: &Value, place: Place, layer: &mut Layer) -> Result<()> {
        match key {
            "pool" | "pools" | "url" => entries(value).iter().try_for_each(|entry| {
                layer.pools.push(self.pool(entry)?);
                Ok(())
            }),
            "device" => self.each_key(as_table(value, "[device.INDEX]")?, |name, section| {
                DeviceSection::check_name(name)?;
                let values = self.section(as_table(section, "[device.INDEX]")?, Place::Device)?;
                layer.devices.insert(name.into(), values);
                Ok(())
            }),
            _ => self.add(place.find(key)?, value, &mut layer.values),
        }
    }

    /// A table, or just a URL.
    fn pool(&self, entry: &Value) -> Result<Pool> {
        let mut values = Values::default();
        match entry.get_ref().as_table() {
            Some(table) => values = self.section(table, Place::Pool)?,
            None => self.add(&URL, entry, &mut values)?,
        }
        let no_url = || ErrorWithLine(self.fault(&entry.span(), anyhow!("this pool has no url")));
        let url = values.given(&URL).ok_or_else(no_url)?;
        Ok(Pool { url, values: values.only(|spec| spec.name != URL.spec.name) })
    }

    fn section(&self, table: &DeTable, place: Place) -> Result<Values> {
        let mut values = Values::default();
        self.each_key(table, |key, value| self.add(place.find(key)?, value, &mut values))?;
        Ok(values)
    }

    fn add(&self, key: KeyRef, value: &Value, values: &mut Values) -> Result<()> {
        let spec = key.spec();
        ensure!(!values.has(spec), "{} is given twice", spec.name);
        let texts = if spec.is_switch() {
            let is_on =
                value.get_ref().as_bool().context("expected true or false, without quotes")?;
            vec![is_on.to_string()]
        } else if spec.is_list {
            entries(value).iter().map(scalar).collect::<Result<_>>()?
        } else {
            vec![scalar(value)?]
        };
        // A service's working folder is not its owner's, so paths start from the file's.
        let folder = self.path.parent().unwrap_or(Path::new(""));
        values.add(spec, None);
        for text in texts {
            let item = key.parse(text.as_ref(), folder);
            values.add(spec, item.with_context(|| spec.refusal(spec.name, &text))?);
        }
        Ok(())
    }
}

/// An error that has its line.
#[derive(Debug)]
struct ErrorWithLine(anyhow::Error);

impl std::fmt::Display for ErrorWithLine {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:#}", self.0)
    }
}

impl std::error::Error for ErrorWithLine {}

fn as_table<'a, 'b>(value: &'a Value<'b>, form: &str) -> Result<&'a DeTable<'b>> {
    value.get_ref().as_table().with_context(|| format!("expected a section such as {form}"))
}

/// A list's entries, or a lone value.
fn entries<'a, 'b>(value: &'a Value<'b>) -> &'a [Value<'b>] {
    value.get_ref().as_array().map_or(std::slice::from_ref(value), |list| list)
}

fn scalar(value: &Value) -> Result<String> {
    match value.get_ref() {
        DeValue::String(text) => Ok(text.to_string()),
        DeValue::Integer(number) => Ok(number.to_string()),
        DeValue::Float(number) => Ok(number.to_string()),
        other => Err(anyhow!("expected text or a number, not this {}", other.type_str())),
    }
}
