//! Fuzzes config files, as far as the settings and servers of each profile.

use super::layers::ConfigFile;
use super::{EXAMPLE, parser, profile};
use crate::fuzz::texts;

/// Each section of the example, with its settings in use.
pub fn files() -> Vec<Vec<u8>> {
    let in_use = |section: &str| {
        let lines = section.lines().filter_map(|line| line.strip_prefix('#'));
        let settings = lines.filter(|line| !line.starts_with([' ', '#']) && !line.is_empty());
        // These two need others beside them.
        let settings =
            settings.filter(|line| !line.starts_with("tui") && !line.starts_with("mine"));
        Vec::from_iter(settings).join("\n")
    };
    let sections = EXAMPLE.split("\n\n").map(in_use).filter(|section| !section.is_empty());
    let inline =
        "mine = ['a']\nuser = 'u'\nprofile.a = { pools = ['h:1', { url = 'h:2', pass = 7 }] }";
    texts(sections.chain([inline.into()]))
}

pub fn read(input: &[u8]) -> bool {
    let mut file = match ConfigFile::parse("file".as_ref(), &String::from_utf8_lossy(input)) {
        Ok(file) => file,
        Err(error) => {
            assert!(format!("{error:#}").starts_with("file, line "), "{error:#}");
            return false;
        }
    };
    file.forget_password_files();
    let no_flags = parser().get_matches_from([""; 0]);
    for name in file.chosen(&[]).unwrap_or_else(|_| file.profiles.keys().cloned().collect()) {
        if let Ok(profile) = profile(&file, &name, &no_flags) {
            assert_eq!(profile.args.local, profile.servers.is_empty());
        }
    }
    true
}
