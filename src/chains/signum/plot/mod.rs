//! Plot files: writing, resuming, checking, repairing and converting them.

pub mod catalog;
pub mod check;
pub mod convert;
pub mod create;
pub mod disks;
mod file;
mod layout;
mod meter;
mod mill;
pub mod plan;
mod unfinished;

use std::path::{Path, PathBuf};

pub use self::file::{PlotFile, Scratch};
pub use self::layout::{LARGEST_SPAN, Layout};
pub use self::meter::Meter;
pub use self::mill::{Budget, Mill};
pub use self::unfinished::Purpose;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Plot {
    pub layout: Layout,
    /// Where it is once it is finished.
    pub path: PathBuf,
}

impl Plot {
    pub fn new(folder: &Path, layout: Layout) -> Self {
        Self { layout, path: folder.join(layout.to_string()) }
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }
}

impl std::fmt::Display for Plot {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.path.display().fmt(f)
    }
}
