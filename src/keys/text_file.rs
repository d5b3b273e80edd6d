//! A setting that names a small file, such as a password's.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};

use crate::util::small_file;

const MAX_BYTES: u64 = 1 << 20;

/// It is read when it is first needed, and only once, since it may be a pipe.
#[derive(Clone)]
pub struct TextFile {
    path: PathBuf,
    text: Arc<OnceLock<Result<String, String>>>,
}

impl TextFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, text: Arc::default() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn text(&self) -> Result<&str> {
        let read = || small_file::read(&self.path, MAX_BYTES).map_err(|error| format!("{error:#}"));
        self.text.get_or_init(read).as_deref().map_err(|cause| anyhow!(cause.clone()))
    }
}

/// By content, so that a reload notices an edit.
impl PartialEq for TextFile {
    fn eq(&self, other: &Self) -> bool {
        self.text().ok() == other.text().ok()
    }
}
