//! Reads a file that the user names, which may turn out to be endless.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};

/// The text is UTF-8, or what its byte-order mark says.
pub fn read(path: &Path, largest: u64) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(largest + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= largest, "it has over {largest} bytes");
    let (text, _, is_garbled) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_garbled, "it must be saved as UTF-8");
    Ok(text.into())
}
