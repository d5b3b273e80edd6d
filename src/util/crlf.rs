//! A script that was saved with CRLF leaves a CR on each line's last word, and on each variable.

use std::ffi::OsString;

pub fn without_cr(word: OsString) -> OsString {
    match word.to_str().and_then(|text| text.strip_suffix('\r')) {
        Some(text) => text.into(),
        None => word,
    }
}

/// An environment variable.
pub fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).map(without_cr)
}
