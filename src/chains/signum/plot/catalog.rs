//! Finds the plots in a folder, and tells which of them are whole.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use dunce::canonicalize;

use super::folders::{self, MAX_DEPTH, MAX_FOLDERS};
use super::layout::{Layout, Plot};
use super::unfinished::{self, DATA_ENDING, MARK_ENDING, Mark, Purpose};
use crate::chains::signum::NONCE_BYTES;
use crate::os::files::{FileId, file_id};

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Finished,
    Unfinished(Mark),
    /// The file has this many bytes, which is not what its name implies.
    WrongSize(u64),
}

#[derive(Clone, PartialEq)]
pub struct Entry {
    pub plot: Plot,
    pub state: State,
    pub file: Option<FileId>,
}

impl Entry {
    /// Whether `plot convert` is writing it. Such a copy is meant to repeat its source.
    pub fn is_conversion(&self) -> bool {
        matches!(self.state, State::Unfinished(mark) if mark.purpose == Purpose::Convert)
    }

    /// Why the plot cannot be farmed, if it cannot.
    pub fn fault(&self) -> Option<String> {
        let Self { plot, state, .. } = self;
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
                let named = plot.layout.bytes();
                // To cut a larger plot that has the wrong name would spoil every nonce of it.
                let remedy = if *bytes < named {
                    "if the name is right, `plot repair` completes it".into()
                } else if bytes.is_multiple_of(NONCE_BYTES) {
                    format!("that is {} nonces, so correct its name", bytes / NONCE_BYTES)
                } else {
                    "if the name is right, cut it to that size".into()
                };
                Some(format!("{plot} has {bytes} bytes, and its name says {named}; {remedy}"))
            }
        }
    }
}

#[derive(Default)]
pub struct Listing {
    /// The plots, sorted by account and then by first nonce.
    pub entries: Vec<Entry>,
    /// Messages about files that are named like plots but are not valid ones.
    pub warnings: Vec<String>,
    /// Messages about files and folders that cannot be read.
    pub errors: Vec<String>,
    /// The folders that the user named and that hold no plot.
    pub empty_folders: Vec<PathBuf>,
}

/// Remembers which files were finished, since finding that out takes a seek.
#[derive(Default)]
pub struct Catalog {
    finished: HashMap<PathBuf, Option<SystemTime>>,
}

impl Catalog {
    /// The plots at these paths, which are files or folders, and in their subfolders. A path that
    /// cannot be read is an error.
    pub fn of(paths: &[PathBuf]) -> Result<Listing> {
        let mut catalog = Self::default();
        let mut listing = Listing::default();
        for path in paths {
            let before = listing.entries.len();
            let subfolders = catalog.add(path, &mut listing, &|| ())?;
            catalog.add_subfolders(path, subfolders, &mut listing);
            if listing.entries.len() == before && path.is_dir() {
                listing.empty_folders.push(path.clone());
            }
        }
        listing.tidy();
        Ok(listing)
    }

    /// The plots at exactly these paths. One that cannot be read is among the listing's errors.
    /// `step` is called before each file is looked at.
    pub fn refresh(&mut self, paths: &[PathBuf], step: &dyn Fn()) -> Listing {
        let mut listing = Listing::default();
        for path in paths {
            if let Err(error) = self.add(path, &mut listing, step) {
                listing.errors.push(format!("{error:#}"));
            }
        }
        listing.tidy();
        listing
    }

    fn add_subfolders(&mut self, root: &Path, mut level: Vec<PathBuf>, listing: &mut Listing) {
        // Track the folders seen, since symbolic links can make a loop.
        let mut visited = HashSet::<_>::from_iter(canonicalize(root));
        for _ in 0..MAX_DEPTH {
            for folder in std::mem::take(&mut level) {
                if visited.len() > MAX_FOLDERS {
                    let root = root.display();
                    return listing.errors.push(format!(
                        "{root} has over {MAX_FOLDERS} subfolders; name those that hold plots"
                    ));
                }
                if folder.is_dir() && canonicalize(&folder).is_ok_and(|real| visited.insert(real)) {
                    match self.add(&folder, listing, &|| ()) {
                        Ok(subfolders) => level.extend(subfolders),
                        Err(error) => listing.errors.push(format!("{error:#}")),
                    }
                }
            }
        }
    }

    /// Adds a file, or a folder's files. Returns the folder's subfolders.
    fn add(&mut self, path: &Path, listing: &mut Listing, step: &dyn Fn()) -> Result<Vec<PathBuf>> {
        let unfinished = path.with_added_extension(DATA_ENDING);
        let path = if !path.exists() && unfinished.exists() { &unfinished } else { path };
        let failure = || format!("could not read {}", path.display());
        if !path.metadata().with_context(failure)?.is_dir() {
            return self.add_file(path, listing).map(|()| Vec::new());
        }
        let contents =
            canonicalize(path).and_then(|path| folders::read(&path)).with_context(failure)?;
        for file in contents.plots {
            step();
            match self.look_at(&file) {
                Ok(entry) => listing.entries.extend(entry),
                Err(error) if error.is::<io::Error>() => {
                    listing.errors.push(format!("could not read {}: {error:#}", file.display()))
                }
                Err(error) => listing.warnings.push(format!("{}: {error:#}", file.display())),
            }
        }
        Ok(contents.subfolders)
    }

    fn add_file(&mut self, path: &Path, listing: &mut Listing) -> Result<()> {
        // A link to a plot keeps its own name, which is what says what is in it.
        let folder = canonicalize(Path::new(".").join(path.parent().unwrap_or(path)))?;
        let path = folder.join(path.file_name().unwrap_or_default());
        // Skip progress marks, which a shell's `*` matches too.
        if path.extension().is_none_or(|ending| ending != MARK_ENDING) {
            let entry = self.look_at(&path).with_context(|| path.display().to_string())?;
            let stray = || format!("{} is not named like a plot, ID_START_COUNT", path.display());
            listing.entries.push(entry.with_context(stray)?);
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
        let plot = Plot { layout: layout?, path: final_path };
        let modified = metadata.modified().ok();
        let state = if is_unfinished {
            State::Unfinished(Mark::load(&plot).unwrap_or_default())
        } else if metadata.len() != plot.layout.bytes() {
            State::WrongSize(metadata.len())
        } else if self.finished.get(path) == Some(&modified) {
            State::Finished
        } else if let Ok(Some(done)) = unfinished::foreign_progress(&plot) {
            State::Unfinished(Mark { done, ..Mark::default() })
        } else {
            // A plot whose end cannot be read counts as finished too: it is damaged, but still a plot.
            self.finished.insert(path.into(), modified);
            State::Finished
        };
        Ok(Some(Entry { plot, state, file: file_id(path, &metadata) }))
    }
}

impl Listing {
    fn tidy(&mut self) {
        // A file with several names is one plot, under a name that is no link if it has one.
        self.entries.sort_by_cached_key(|entry| entry.plot.path.is_symlink());
        let mut files = HashSet::new();
        self.entries
            .retain(|entry| entry.file.is_none() || files.insert((entry.file, entry.plot.layout)));
        self.entries.sort_by(|a, b| a.plot.cmp(&b.plot));
        self.entries.dedup_by(|a, b| a.plot == b.plot && a.state == b.state);
    }

    /// Turns `empty_folders` into warnings, for commands that expect plots in every folder.
    pub fn warn_of_empty_folders(&mut self) {
        let warning = |folder: PathBuf| {
            format!("there is no plot in {}; is its disk mounted?", folder.display())
        };
        self.warnings.extend(self.empty_folders.drain(..).map(warning));
    }

    pub fn complaints(&self) -> impl Iterator<Item = &String> {
        self.errors.iter().chain(&self.warnings)
    }

    pub fn finished(&self) -> impl Iterator<Item = &Plot> {
        self.entries.iter().filter(|entry| entry.state == State::Finished).map(|entry| &entry.plot)
    }
}
