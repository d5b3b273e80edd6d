//! Files that only save time, such as compiled kernels. Deleting or damaging them loses nothing.

use std::fs;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use super::crlf;
use crate::os::folders;

const CHECKSUM_BYTES: usize = 32;

#[derive(Clone, PartialEq)]
pub struct Cache {
    folder: Option<PathBuf>,
}

/// One file: a BLAKE3 checksum, then the content.
pub struct Entry {
    path: Option<PathBuf>,
}

impl Cache {
    /// `ORECART_CACHE_DIR`, or the platform's cache folder.
    pub fn for_user() -> Self {
        let chosen = crlf::variable("ORECART_CACHE_DIR").filter(|folder| !folder.is_empty());
        chosen.map(PathBuf::from).or_else(folders::cache).map_or(Self { folder: None }, Self::at)
    }

    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()) }
    }

    /// The entry of this kind that depends on exactly these inputs.
    pub fn entry(&self, kind: &str, inputs: &[&str]) -> Entry {
        let mut key = Sha256::new();
        inputs.iter().for_each(|input| key.update(Sha256::digest(input)));
        let name = hex::encode(&key.finalize()[..16]);
        Entry { path: self.folder.as_ref().map(|folder| folder.join(kind).join(name)) }
    }
}

impl Entry {
    /// The content, unless it is missing or damaged.
    pub fn load(&self) -> Option<Vec<u8>> {
        let mut checksum = fs::read(self.path.as_ref()?).ok()?;
        let content = checksum.split_off(CHECKSUM_BYTES.min(checksum.len()));
        (blake3::hash(&content) == checksum[..]).then_some(content)
    }

    /// Loads content of a known size in place, and marks it as used. False if it is missing or damaged.
    pub fn load_into(&self, content: &mut [u8]) -> bool {
        let mut load = || {
            let mut file = fs::File::open(self.path.as_ref()?).ok()?;
            let mut checksum = [0; CHECKSUM_BYTES];
            file.read_exact(&mut checksum).and_then(|()| file.read_exact(content)).ok()?;
            let _ = file.set_modified(SystemTime::now());
            Some(blake3::hash(content) == checksum)
        };
        load() == Some(true)
    }

    /// Deletes all but the files of this kind that were last stored or marked as used.
    pub fn prune_kind(&self, keep: usize) {
        let folder = self.path.as_ref().and_then(|path| fs::read_dir(path.parent()?).ok());
        let files = folder.into_iter().flatten().flatten();
        let mut files: Vec<_> = files
            .filter_map(|file| Some((file.metadata().ok()?.modified().ok()?, file.path())))
            .collect();
        files.sort_unstable();
        files.iter().rev().skip(keep).for_each(|(_, path)| drop(fs::remove_file(path)));
    }

    /// Replaces the file in one step, so that processes can share a cache.
    pub fn store(&self, content: &[u8]) -> io::Result<()> {
        let Some((path, folder)) = self.path.as_ref().and_then(|p| Some((p, p.parent()?))) else {
            return Err(io::Error::other("there is no home folder"));
        };
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(blake3::hash(content).as_bytes())?;
        file.write_all(content)?;
        file.persist(path)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_depends_on_each_input_and_on_where_inputs_end() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::at(folder.path());
        cache.entry("kind", &["ab", "c"]).store(b"content").unwrap();
        assert_eq!(cache.entry("kind", &["ab", "c"]).load().unwrap(), b"content");
        assert_eq!(cache.entry("kind", &["a", "bc"]).load(), None);
        assert_eq!(cache.entry("other", &["ab", "c"]).load(), None);
    }

    #[test]
    fn a_cut_or_altered_entry_is_missing() {
        let folder = tempfile::tempdir().unwrap();
        let entry = Cache::at(folder.path()).entry("kind", &[]);
        entry.store(b"content").unwrap();
        let path = entry.path.as_ref().unwrap();
        let whole = fs::read(path).unwrap();
        for place in 0..whole.len() {
            let mut altered = whole.clone();
            altered[place] ^= 1;
            for damaged in [&altered, &whole[..place]] {
                fs::write(path, damaged).unwrap();
                assert_eq!(entry.load(), None);
                assert!(!entry.load_into(&mut [0; 7]));
            }
        }
    }

    #[test]
    fn pruning_keeps_what_was_used_last() {
        let folder = tempfile::tempdir().unwrap();
        let entries = ["a", "b", "c"].map(|name| Cache::at(folder.path()).entry("kind", &[name]));
        for (age, entry) in (1..).zip(&entries) {
            entry.store(b"content").unwrap();
            let time = SystemTime::now() - std::time::Duration::from_secs(100 * age);
            fs::File::open(entry.path.as_ref().unwrap()).unwrap().set_modified(time).unwrap();
        }
        assert!(entries[2].load_into(&mut [0; 7]));
        entries[0].prune_kind(2);
        assert_eq!(entries.map(|entry| entry.load().is_some()), [true, false, true]);
    }
}
