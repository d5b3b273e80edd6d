//! Files that only save time, such as compiled kernels. Deleting or damaging them loses nothing.

use std::io::{self, Write};
use std::path::PathBuf;
use std::{env, fs};

use sha2::{Digest, Sha256};

const CHECKSUM_BYTES: usize = 32;

#[derive(Clone)]
pub struct Cache {
    folder: Option<PathBuf>,
}

/// One file: a SHA-256 checksum, then the content.
pub struct Entry {
    path: Option<PathBuf>,
}

impl Cache {
    /// `ORECART_CACHE_DIR`, or the platform's cache folder.
    pub fn for_user() -> Self {
        let chosen = env::var_os("ORECART_CACHE_DIR").filter(|folder| !folder.is_empty());
        let usual = || Some(dirs::cache_dir()?.join("orecart"));
        Self { folder: chosen.map(PathBuf::from).or_else(usual) }
    }

    #[cfg(test)]
    pub fn at(folder: &std::path::Path) -> Self {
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
        (Sha256::digest(&content)[..] == checksum).then_some(content)
    }

    /// Replaces the file in one step, so that processes can share a cache.
    pub fn store(&self, content: &[u8]) -> io::Result<()> {
        let Some((path, folder)) = self.path.as_ref().and_then(|p| Some((p, p.parent()?))) else {
            return Err(io::Error::other("there is no home folder"));
        };
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&Sha256::digest(content))?;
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
            }
        }
    }
}
