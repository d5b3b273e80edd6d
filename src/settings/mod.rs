//! Flags, a config file and the environment each give partial settings, and one merge gives
//! [`Settings`].

mod catalog;
mod file;
mod flags;
mod inputs;
mod layer;
mod logins;
mod merge;
mod placement;
mod process;
mod profile;
mod servers;
mod spellings;
#[cfg(any(test, fuzzing))]
pub mod tests;

pub use self::flags::{Flags, Section, SectionFlags};
pub use self::inputs::Inputs;
pub use self::logins::LooseSecret;
pub use self::merge::Settings;
pub use self::process::ProcessSettings;
pub use self::profile::Profile;
pub use self::spellings::{Translation, stray_word, translate};

/// What `config init` writes.
pub const EXAMPLE: &str = include_str!("example.toml");
