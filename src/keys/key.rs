//! Declaring a key.

use std::any::Any;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::ValueEnum;
use clap::builder::PossibleValue;

use super::parse;

/// What a setting can differ between.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Process,
    Profile,
    Device,
    Server(Sharing),
}

/// When a server's flag is for every server of a command line, and not just for the `-o` before it.
#[derive(Clone, Copy, PartialEq)]
pub enum Sharing {
    /// Wherever it stands, unless it is given again with another value.
    Always,
    /// Before the first `-o` or after the last.
    AtEitherEnd,
    /// Before the first `-o`.
    AtStart,
    /// For what could hand a secret to the wrong server.
    Never,
    /// It is part of a login, which has rules of its own.
    Login,
}

/// The servers on which a setting has an effect.
#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    Nothing,
    /// One that pushes jobs.
    Pool,
    StratumV2,
    Http,
    /// Over HTTP, with no user of its own.
    HttpWithoutUser,
    Tls,
    /// Over HTTP, or the practice chain.
    OwnBlocks,
}

/// All of a key but its type.
pub struct Spec {
    pub name: &'static str,
    pub help: &'static str,
    /// For `--help`. Empty for a switch; `FILE` and `DIR` get completions, and a secret `URL` keeps its
    /// address in `ps`.
    pub value_name: &'static str,
    pub short: Option<char>,
    pub default: Option<&'static str>,
    pub variable: Option<&'static str>,
    pub scope: Scope,
    pub needs: Needs,
    /// A key for the same thing. Giving either sets aside the other's more general value.
    pub rival: Option<&'static str>,
    pub choices: Option<fn() -> Vec<PossibleValue>>,
    pub is_list: bool,
    /// It takes several values after one flag.
    pub is_greedy: bool,
    /// Its value may begin with a hyphen.
    pub allows_hyphen: bool,
    /// No message repeats its value, and `ps` does not show it.
    pub is_secret: bool,
    pub is_hidden: bool,
    /// The word `none` gives it no value, so that one server can do without.
    pub allows_none: bool,
    /// With another family's algorithm, it shows that `-a` was forgotten.
    pub implies_family: bool,
}

impl Spec {
    pub fn is_per_server(&self) -> bool {
        matches!(self.scope, Scope::Server(_))
    }

    pub fn is_login(&self) -> bool {
        self.scope == Scope::Server(Sharing::Login)
    }

    pub fn is_switch(&self) -> bool {
        self.value_name.is_empty()
    }

    /// The start of an error about `text`, which was given under `name`.
    pub fn refusal(&self, name: &str, text: &str) -> String {
        match self.is_secret {
            true => format!("{name} is not valid"),
            false => format!("{name} {:?} is not valid", &text[..text.floor_char_boundary(80)]),
        }
    }
}

/// A flag's value that `ps` should not show.
pub struct SecretArgument {
    pub text: String,
    pub is_url: bool,
}

enum Parser<T> {
    Text(fn(&str) -> Result<T>),
    Path(fn(PathBuf) -> T),
}

/// A setting whose values are `T`.
pub struct Key<T> {
    pub spec: Spec,
    parser: Parser<T>,
}

/// Each sets one field of the [`Spec`].
macro_rules! setters {
    ($($name:ident($($argument:ident: $type:ty)?) => $field:ident = $value:expr;)*) => {$(
        pub const fn $name(mut self, $($argument: $type)?) -> Self {
            self.spec.$field = $value;
            self
        }
    )*};
}

impl<T> Key<T> {
    pub const fn new(
        name: &'static str,
        value_name: &'static str,
        parse: fn(&str) -> Result<T>,
    ) -> Self {
        Self::with_parser(name, value_name, Parser::Text(parse))
    }

    /// In a config file, the path starts from the file's folder.
    pub const fn path(
        name: &'static str,
        value_name: &'static str,
        make: fn(PathBuf) -> T,
    ) -> Self {
        Self::with_parser(name, value_name, Parser::Path(make))
    }

    const fn with_parser(name: &'static str, value_name: &'static str, parser: Parser<T>) -> Self {
        let spec = Spec {
            name,
            help: "",
            value_name,
            short: None,
            default: None,
            variable: None,
            scope: Scope::Profile,
            needs: Needs::Nothing,
            rival: None,
            choices: None,
            is_list: false,
            is_greedy: false,
            allows_hyphen: false,
            is_secret: false,
            is_hidden: false,
            allows_none: false,
            implies_family: false,
        };
        Self { spec, parser }
    }

    setters! {
        help(text: &'static str) => help = text;
        short(letter: char) => short = Some(letter);
        default(text: &'static str) => default = Some(text);
        variable(name: &'static str) => variable = Some(name);
        scope(scope: Scope) => scope = scope;
        per_server(sharing: Sharing) => scope = Scope::Server(sharing);
        needs(needs: Needs) => needs = needs;
        rival(name: &'static str) => rival = Some(name);
        list() => is_list = true;
        greedy() => is_greedy = true;
        allow_hyphen() => allows_hyphen = true;
        secret() => is_secret = true;
        hidden() => is_hidden = true;
        allow_none() => allows_none = true;
        implies_family() => implies_family = true;
    }

    pub(super) fn default_value(&self) -> Option<T> {
        let Parser::Text(parse) = self.parser else { return None };
        self.spec.default.map(|text| parse(text).expect("a default is valid"))
    }
}

impl Key<bool> {
    pub const fn switch(name: &'static str) -> Self {
        Self::new(name, "", |text| Ok(text.parse()?)).default("false")
    }
}

impl<T: ValueEnum> Key<T> {
    pub const fn choice(name: &'static str, value_name: &'static str) -> Self {
        let mut key = Self::new(name, value_name, parse::choice);
        key.spec.choices =
            Some(|| T::value_variants().iter().filter_map(T::to_possible_value).collect());
        key
    }
}

/// A parsed value of some key.
pub trait Value: Any + Send + Sync {
    fn equals(&self, other: &dyn Value) -> bool;
}

impl<T: Any + PartialEq + Send + Sync> Value for T {
    fn equals(&self, other: &dyn Value) -> bool {
        (other as &dyn Any).downcast_ref() == Some(self)
    }
}

/// A key of any type, for the code that reads flags and files.
pub trait AnyKey: Sync {
    fn spec(&self) -> &Spec;

    /// A path starts from `folder`. None stands for the word `none`.
    fn parse(&self, text: &OsStr, folder: &Path) -> Result<Option<Arc<dyn Value>>>;
}

impl<T: Value> AnyKey for Key<T> {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn parse(&self, text: &OsStr, folder: &Path) -> Result<Option<Arc<dyn Value>>> {
        let trimmed = text.to_str().map_or(text, |text| text.trim().as_ref());
        if self.spec.allows_none && trimmed.eq_ignore_ascii_case("none") {
            return Ok(None);
        }
        let value = match self.parser {
            Parser::Text(parse) => parse(text.to_str().context("it is not UTF-8")?)?,
            Parser::Path(make) => {
                anyhow::ensure!(!trimmed.is_empty(), "it is empty");
                make(folder.join(trimmed))
            }
        };
        Ok(Some(Arc::new(value)))
    }
}
