//! A key is one setting: its name, its help and its parser. It is both a flag and a line of a config
//! file. Each is declared beside the code that reads it, and `settings/` gathers them.

mod key;
pub mod parse;
mod text_file;
mod values;

pub use self::key::{AnyKey, Key, Needs, Scope, SecretArgument, Sharing, Spec, Value};
pub use self::text_file::TextFile;
pub use self::values::Values;
