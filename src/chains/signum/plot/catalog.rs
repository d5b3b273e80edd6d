//! Finds the plots in a folder, and tells which of them are whole.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::unfinished::{self, DATA_ENDING, MARK_ENDING, Mark};
use super::{Layout, Plot};

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Finished,
    Unfinished(Mark),
    /// It has this many bytes.
    WrongSize(u64),
}

#[derive(Clone)]
pub struct Entry {
    pub plot: Plot,
    pub state: State,
}

impl Entry {
    /// Why it cannot be farmed.
    pub fn fault(&self) -> Option<String> {
        let Self { plot, state } = self;
        match state {
            State::Finished => None,
            State::Unfinished(Mark { done, purpose }) => {
                let command = ["create", "convert", "repair"][*purpose as usize];
                Some(format!(
                    "{plot} is unfinished, at {done} of {} nonces; `plot {command}` resumes it",
                    plot.layout.count
                ))
            }
            State::WrongSize(bytes) => {
                Some(format!("{plot} has {bytes} bytes, and its name says {}", plot.layout.bytes()))
            }
        }
    }
}

#[derive(Default)]
pub struct Listing {
    /// By account, then by first nonce.
    pub entries: Vec<Entry>,
    /// About files that are named like plots and are none, or cannot be read.
    pub warnings: Vec<String>,
}

/// Remembers which files were finished, since finding that out takes a seek.
#[derive(Default)]
pub struct Catalog {
    finished: HashMap<PathBuf, Option<SystemTime>>,
}

impl Catalog {
    /// The plots at these paths, which are files or folders. Any that cannot be read is an error.
    pub fn of(paths: &[PathBuf]) -> Result<Listing> {
        let mut listing = Listing::default();
        paths.iter().try_for_each(|path| Self::default().add(path, &mut listing))?;
        listing.tidy();
        Ok(listing)
    }

    /// The same, but a path that cannot be read is a warning.
    pub fn refresh(&mut self, paths: &[PathBuf]) -> Listing {
        let mut listing = Listing::default();
        for path in paths {
            if let Err(error) = self.add(path, &mut listing) {
                listing.warnings.push(format!("{error:#}"));
            }
        }
        listing.tidy();
        listing
    }

    fn add(&mut self, path: &Path, listing: &mut Listing) -> Result<()> {
        let unfinished = path.with_added_extension(DATA_ENDING);
        let path = if !path.exists() && unfinished.exists() { &unfinished } else { path };
        path.metadata().with_context(|| format!("could not read {}", path.display()))?;
        // A link to a plot keeps its own name, which is what says what is in it.
        let path = match (path.is_dir(), path.parent(), path.file_name()) {
            (false, Some(folder), Some(name)) => {
                Path::new(".").join(folder).canonicalize()?.join(name)
            }
            _ => path.canonicalize()?,
        };
        // A shell's `*` brings these along.
        if !path.is_dir() && path.extension().is_some_and(|ending| ending == MARK_ENDING) {
            return Ok(());
        }
        if !path.is_dir() {
            let entry = self.look_at(&path).with_context(|| path.display().to_string())?;
            let stray = || format!("{} is not named like a plot, ID_START_COUNT", path.display());
            listing.entries.push(entry.with_context(stray)?);
            return Ok(());
        }
        let files = fs::read_dir(&path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        for file in files.with_context(|| format!("could not read {}", path.display()))? {
            match self.look_at(&file.path()) {
                Ok(entry) => listing.entries.extend(entry),
                Err(error) => {
                    listing.warnings.push(format!("{}: {error:#}", file.path().display()))
                }
            }
        }
        Ok(())
    }

    fn look_at(&mut self, path: &Path) -> Result<Option<Entry>> {
        let is_unfinished = path.extension().is_some_and(|ending| ending == DATA_ENDING);
        let final_path = if is_unfinished { path.with_extension("") } else { path.into() };
        let Some(layout) = final_path.file_name().and_then(|name| Layout::parse(name.to_str()?))
        else {
            return Ok(None);
        };
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Ok(None);
        }
        let (plot, modified) =
            (Plot { layout: layout?, path: final_path }, metadata.modified().ok());
        let state = if is_unfinished {
            State::Unfinished(Mark::load(&plot).unwrap_or_default())
        } else if metadata.len() != plot.layout.bytes() {
            State::WrongSize(metadata.len())
        } else if self.finished.get(path) == Some(&modified) {
            State::Finished
        } else if let Some(done) = unfinished::foreign_progress(&plot)? {
            State::Unfinished(Mark { done, ..Mark::default() })
        } else {
            self.finished.insert(path.into(), modified);
            State::Finished
        };
        Ok(Some(Entry { plot, state }))
    }
}

/// Two plots that have nonces in common.
pub struct Overlap<'a> {
    pub plots: [&'a Plot; 2],
    pub nonces: u64,
}

impl std::fmt::Display for Overlap<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "{} and {} share {} nonces, which count only once",
            self.plots[0], self.plots[1], self.nonces
        )
    }
}

/// For each plot that repeats nonces of those before it, the one that it shares most with. They
/// must be in order.
pub fn overlaps<'a>(plots: impl Iterator<Item = &'a Plot>) -> Vec<Overlap<'a>> {
    let (mut found, mut furthest) = (Vec::new(), None::<&Plot>);
    for plot in plots {
        let layout = plot.layout;
        let earlier = furthest.filter(|earlier| earlier.layout.account == layout.account);
        if let Some(earlier) = earlier.filter(|earlier| earlier.layout.last() >= layout.start) {
            let nonces = earlier.layout.last().min(layout.last()) - layout.start + 1;
            found.push(Overlap { plots: [earlier, plot], nonces });
        }
        furthest = earlier.filter(|earlier| earlier.layout.last() >= layout.last()).or(Some(plot));
    }
    found
}

impl Listing {
    fn tidy(&mut self) {
        self.entries.sort_by(|a, b| a.plot.cmp(&b.plot));
        self.entries.dedup_by(|a, b| a.plot == b.plot && a.state == b.state);
    }

    pub fn finished(&self) -> impl Iterator<Item = &Plot> {
        self.entries.iter().filter(|entry| entry.state == State::Finished).map(|entry| &entry.plot)
    }
}
