//! Keeps a found block on disk until a node has judged it, so that a crash cannot lose it.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::engine::{Reporter, Verdict};

const WAITING: &str = "hex";
const REFUSED: &str = "refused";

#[derive(Clone)]
pub struct BlockStore {
    folder: PathBuf,
    /// The files that were waiting when this run began.
    leftovers: Vec<PathBuf>,
}

/// A file that holds a block in hex, as it is submitted.
pub struct Saved(Option<PathBuf>);

impl BlockStore {
    pub fn new(folder: PathBuf) -> Self {
        let paths = fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let is_waiting = |path: &PathBuf| path.extension().is_some_and(|ending| ending == WAITING);
        Self { leftovers: paths.filter(is_waiting).collect(), folder }
    }

    /// A failure is only a warning: the block must be sent all the same.
    pub fn save(&self, name: &str, hex: &str, reporter: &Reporter) -> Saved {
        let path = self.folder.join(name).with_extension(WAITING);
        let write = || {
            fs::create_dir_all(&self.folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            writeln!(file, "{hex}")?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            #[cfg(unix)]
            fs::File::open(&self.folder)?.sync_all()?;
            io::Result::Ok(())
        };
        match write() {
            Ok(()) => Saved(Some(path)),
            Err(error) => {
                reporter.warn(format!(
                    "could not save the block as {}: {error}; see --block-dir",
                    path.display()
                ));
                Saved(None)
            }
        }
    }

    /// The blocks of earlier runs that have still had no verdict, with their hex.
    pub fn leftovers(&self) -> impl Iterator<Item = (Saved, String)> {
        self.leftovers.iter().filter_map(|path| {
            let hex = fs::read_to_string(path).ok()?.trim().into();
            Some((Saved(Some(path.clone())), hex))
        })
    }
}

impl Saved {
    pub fn path(&self) -> Option<&Path> {
        self.0.as_deref()
    }

    pub fn name(&self) -> Option<&str> {
        self.path()?.file_stem()?.to_str()
    }

    pub fn age(&self) -> Option<Duration> {
        self.path()?.metadata().ok()?.modified().ok()?.elapsed().ok()
    }

    /// An accepted block is the node's to keep. Any other stays, for its owner to look into.
    pub fn close(self, verdict: &Verdict, reporter: &Reporter) {
        let Some(path) = self.0 else { return };
        if *verdict == Verdict::Accepted {
            // If it stays, it is sent once more and called a duplicate.
            let _ = fs::remove_file(path);
        } else if fs::rename(&path, path.with_extension(REFUSED)).is_ok() {
            reporter
                .note(format!("the block is kept as {}", path.with_extension(REFUSED).display()));
        }
    }
}
