//! The block store on disk: a file of hex for each block, written on threads of its own.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use super::block_store::{BlockStore, Leftover};
use crate::engine::Reporter;
use crate::os::files::sync_folder;

const WAITING: &str = "hex";
const REFUSED: &str = "refused";
/// How long the end of a run waits for blocks to be written.
const MAX_FLUSH: Duration = Duration::from_secs(30);

pub struct BlockFolder {
    folder: PathBuf,
    writer: TaskThread,
    /// Syncing can take many seconds, and only a power cut needs it, so no write waits for it.
    syncer: TaskThread,
}

/// Runs tasks in order.
#[derive(Clone)]
struct TaskThread(mpsc::Sender<Box<dyn FnOnce() + Send>>);

impl TaskThread {
    fn start(name: &str) -> io::Result<Self> {
        let (sender, tasks) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        std::thread::Builder::new()
            .name(name.into())
            .spawn(|| tasks.into_iter().for_each(|task| task()))?;
        Ok(Self(sender))
    }

    fn run(&self, task: impl FnOnce() + Send + 'static) {
        // The thread ends only with its last sender.
        let _ = self.0.send(Box::new(task));
    }
}

impl BlockFolder {
    /// Touches no file yet.
    pub fn new(folder: PathBuf) -> Result<Self> {
        Ok(Self {
            folder,
            writer: TaskThread::start("block-writer")?,
            syncer: TaskThread::start("block-syncer")?,
        })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.{WAITING}"))
    }
}

fn write_temporary(folder: &Path, text: &str) -> io::Result<NamedTempFile> {
    fs::create_dir_all(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    writeln!(file, "{text}")?;
    Ok(file)
}

fn read_leftover(path: &Path) -> Option<Leftover> {
    path.extension().filter(|&ending| ending == WAITING)?;
    Some(Leftover {
        name: path.file_stem()?.to_str()?.into(),
        hex: fs::read_to_string(path).ok()?.trim().into(),
        age: path.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default(),
    })
}

impl BlockStore for BlockFolder {
    fn check(&self) -> Result<()> {
        write_temporary(&self.folder, "").map(drop).with_context(|| {
            let folder = self.folder.display();
            format!(
                "found blocks could not be saved in {folder}; name another place with --block-dir"
            )
        })
    }

    fn leftovers(&self) -> Vec<Leftover> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries.filter_map(|entry| read_leftover(&entry.path())).collect()
    }

    fn save(&self, name: &str, hex: Arc<str>, reporter: &Reporter) {
        let folder = self.folder.clone();
        let path = self.path(name);
        let reporter = reporter.clone();
        let syncer = self.syncer.clone();
        self.writer.run(move || {
            let written = write_temporary(&folder, &hex).and_then(|file| Ok(file.persist(&path)?));
            if let Err(error) = written {
                let path = path.display();
                return reporter
                    .warn(format!("could not save the block as {path}: {error}; see --block-dir"));
            }
            syncer.run(move || {
                // The file is gone if the block has had its verdict meanwhile.
                if File::options().append(true).open(&path).and_then(|file| file.sync_all()).is_ok()
                {
                    sync_folder(&folder);
                }
            });
        });
    }

    fn announce(&self, name: &str, reporter: &Reporter) {
        let path = self.path(name);
        let reporter = reporter.clone();
        self.writer.run(move || {
            if path.exists() {
                reporter.note(format!(
                    "until the block has a verdict, it is safe in {}",
                    path.display()
                ));
            }
        });
    }

    fn close(&self, name: &str, is_accepted: bool, reporter: &Reporter) {
        let path = self.path(name);
        let reporter = reporter.clone();
        self.writer.run(move || {
            let kept = path.with_extension(REFUSED);
            if is_accepted {
                // If it stays, the next run finds that the node has it.
                let _ = fs::remove_file(path);
            } else if fs::rename(path, &kept).is_ok() {
                reporter.note(format!("the block is kept as {}", kept.display()));
            }
        });
    }
}

impl Drop for BlockFolder {
    fn drop(&mut self) {
        let (flushed, wait) = mpsc::channel();
        self.writer.run(move || _ = flushed.send(()));
        let _ = wait.recv_timeout(MAX_FLUSH);
    }
}
