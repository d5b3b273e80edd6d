//! The log as a file of bounded size.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub const MAX_BYTES: u64 = 10 << 20;

/// Each write is whole lines. They get the date, and lose their colours.
pub struct LogFile {
    path: PathBuf,
    max_bytes: u64,
}

impl LogFile {
    pub fn new(path: &Path, max_bytes: u64) -> io::Result<Self> {
        let log = Self { path: path.into(), max_bytes };
        log.open().map(|_| log)
    }

    /// For each write anew, so that the file may be moved or removed at any time.
    fn open(&self) -> io::Result<File> {
        File::options().create(true).append(true).open(&self.path)
    }
}

impl Write for LogFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let date = chrono::Local::now().format("%Y-%m-%d");
        let text = anstream::adapter::strip_str(&String::from_utf8_lossy(bytes)).to_string();
        let lines = text.lines().filter(|line| !line.is_empty());
        let dated = String::from_iter(lines.map(|line| format!("{date} {line}\n")));
        let is_full = |size: u64| size > 0 && size + dated.len() as u64 > self.max_bytes;
        if self.path.metadata().is_ok_and(|file| file.is_file() && is_full(file.len())) {
            let full = self.path.canonicalize()?;
            fs::rename(&full, full.with_added_extension("1"))?;
        }
        self.open()?.write_all(dated.as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_files_hold_the_latest_lines_and_neither_passes_the_limit() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("rig.log");
        for number in 0..100 {
            // A restart goes on with the same file.
            let mut log = LogFile::new(&path, 100).unwrap();
            log.write_all(format!("\u{1b}[1mline {number}\n").as_bytes()).unwrap();
        }
        let texts = ["rig.log.1", "rig.log"]
            .map(|name| fs::read_to_string(folder.path().join(name)).unwrap());
        assert!(texts.iter().all(|text| text.len() <= 100));
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
        let lines = Vec::from_iter(texts.iter().flat_map(|text| text.lines()));
        assert!(lines.len() > 5);
        for (line, number) in lines.iter().rev().zip((0..100).rev()) {
            let (date, text) = line.split_once(' ').unwrap();
            assert!(date.parse::<chrono::NaiveDate>().is_ok(), "{line}");
            assert_eq!(text, format!("line {number}"));
        }
    }
}
