//! What a folder holds, by name alone, and which of its subfolders are searched for plots.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::layout::Layout;
use super::unfinished::DATA_ENDING;

/// How many levels are searched below a folder that the user names.
pub const MAX_DEPTH: usize = 4;
/// How many subfolders are searched below one folder that the user names.
pub const MAX_FOLDERS: usize = 10_000;
/// Trash and system folders, which are skipped like every name that begins with a dot.
const SKIPPED: [&str; 6] =
    ["lost+found", "$recycle.bin", "system volume information", "#recycle", "#snapshot", "@eadir"];

#[derive(Default)]
pub struct Contents {
    /// The files that are named like plots, finished or not.
    pub plots: Vec<PathBuf>,
    /// The subfolders, and symbolic links that may lead to one.
    pub subfolders: Vec<PathBuf>,
    pub is_empty: bool,
}

/// Lists a folder without opening its entries, so a disk that is mounted in it cannot block this.
pub fn read(folder: &Path) -> io::Result<Contents> {
    let mut contents = Contents { is_empty: true, ..Contents::default() };
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        contents.is_empty = false;
        let name = entry.file_name().to_string_lossy().into_owned();
        let kind = entry.file_type()?;
        let stem = name.strip_suffix(&format!(".{DATA_ENDING}")).unwrap_or(&name);
        if !kind.is_dir() && Layout::parse(stem).is_some() {
            contents.plots.push(entry.path());
        } else if (kind.is_dir() || kind.is_symlink())
            && !name.starts_with('.')
            && !SKIPPED.contains(&name.to_lowercase().as_str())
        {
            contents.subfolders.push(entry.path());
        }
    }
    contents.subfolders.sort();
    Ok(contents)
}
