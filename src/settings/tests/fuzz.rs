//! Fuzzes config files, as far as the settings and servers of each profile.

use crate::keys::Values;
use crate::settings::layer::ConfigFile;
use crate::settings::{EXAMPLE, Flags, Inputs};
use crate::tests::fuzz::{Target, texts};

pub const TARGETS: &[Target] = &[Target { name: "config-file", seeds: files, run: read }];

/// Each section of the example, with its settings in use.
fn files() -> Vec<Vec<u8>> {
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

fn read(input: &[u8]) -> bool {
    let file = match ConfigFile::parse("file".as_ref(), &String::from_utf8_lossy(input)) {
        Ok(file) => file,
        Err(error) => {
            assert!(format!("{error:#}").starts_with("file, line "), "{error:#}");
            return false;
        }
    };
    // A fuzzer's paths must never be opened.
    let names_file = |values: &Values| values.specs().any(|spec| spec.value_name == "FILE");
    let mut layers = file.profiles.values().chain([&file.top]);
    if layers.any(|layer| {
        names_file(&layer.values) || layer.pools.iter().any(|pool| names_file(&pool.values))
    }) {
        return true;
    }
    if let Ok(settings) = Inputs::new(Flags::default(), |_| None).unwrap().with_file(&file) {
        assert_eq!(settings.profiles.len(), file.chosen(&[]).unwrap().len());
    }
    true
}
