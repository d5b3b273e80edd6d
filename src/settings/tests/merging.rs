//! Which setting wins, and what is said of one that has no effect.

use std::collections::HashSet;

use super::load::{load, refusal};
use crate::settings::spellings::{aliases, find_key};
use crate::settings::{EXAMPLE, catalog};

#[test]
fn every_key_has_a_name_of_its_own_a_valid_default_and_a_line_in_the_example() {
    let mut names = HashSet::new();
    for key in catalog::keys() {
        let spec = key.spec();
        let name = spec.name;
        let aliases = aliases(name).map(|alias| alias.trim_start_matches('-'));
        assert!([name].into_iter().chain(aliases).all(|name| names.insert(name)), "{name}");
        spec.default.inspect(|text| drop(key.parse(text.as_ref(), "".as_ref()).unwrap()));
        let rival = spec.rival.map(|rival| find_key(&format!("--{rival}")).unwrap().spec().rival);
        assert!(rival.is_none_or(|rival| rival == Some(name)), "{name}");
        let is_shown =
            ["#", "\n"].iter().any(|start| EXAMPLE.contains(&format!("{start}{name} = ")));
        assert!(spec.is_hidden || (is_shown && !spec.help.is_empty()), "{name}");
    }
}

#[test]
fn the_nearer_of_intensity_and_launch_time_wins() {
    let top = "local = true\nintensity = 20";
    for (line, file, expected) in [
        ("", top.to_owned(), (Some(20), 15)),
        ("", format!("{top}\nlaunch-ms = 5"), (Some(20), 5)),
        ("", format!("{top}\n[device.0]\nlaunch-ms = 5"), (None, 5)),
        ("", format!("{top}\nmine = 'a'\n[profile.a]\nlaunch-ms = 5"), (None, 5)),
        ("", "mine = 'a'\n[device.0]\nintensity = 20\n[profile.a]\nlocal = true\ndevice.0.launch-ms = 5".into(), (None, 5)),
        ("--launch-ms 5", format!("{top}\n[device.0]\nintensity = 21"), (None, 5)),
        ("-i 22", format!("{top}\n[device.0]\nlaunch-ms = 5"), (Some(22), 15)),
    ] {
        let hardware = &load(line, &file).unwrap().profiles[0].hardware;
        let device = hardware.sections.first().map_or(&hardware.general, |section| &section.settings);
        assert_eq!((device.intensity, device.launch_ms), expected, "{line} {file}");
    }
}

#[test]
fn the_environment_is_beneath_the_file_and_the_file_beneath_the_flags() {
    let folder = |line, file| load(line, file).unwrap().profiles[0].solo.block_folder.clone();
    let file = "block-dir = 'file'";
    assert_eq!(folder("ORECART_BLOCK_DIR=variable --local", ""), *"variable");
    assert_eq!(folder("ORECART_BLOCK_DIR=variable --local", file), *"file");
    assert_eq!(folder("--local --block-dir flag", file), *"flag");
}

#[test]
fn each_server_has_its_own_connection_settings() {
    let describe = |line: &str, file: &str| {
        let servers = load(line, file).unwrap().profiles.remove(0).servers;
        Vec::from_iter(servers.into_iter().map(|server| {
            let options = server.options;
            let proxy = options.proxy.map_or("direct".into(), |proxy| proxy.address);
            format!("{proxy} {}", options.timeout.as_secs())
        }))
    };
    for (line, expected) in [
        ("-o a:1 -x socks5://p:1 --timeout 3 -o b:1", ["p:1 3", "p:1 3"]),
        ("-o a:1 -x socks5://p:1 --timeout 3 -o b:1 -x none --timeout 4", ["p:1 3", "direct 4"]),
        ("-o a:1 -o b:1 -x socks5://p:1 -x socks5://q:1", ["p:1 15", "q:1 15"]),
        ("-x socks5://p:1 -o a:1 -x socks5://q:1 -o b:1", ["p:1 15", "q:1 15"]),
    ] {
        assert_eq!(describe(line, ""), expected, "{line}");
    }
    let file =
        "proxy = 'socks5://p:1'\npools = ['a:1', { url = 'b:1', proxy = 'none', timeout = 4 }]";
    assert_eq!(describe("", file), ["p:1 15", "direct 4"]);
    assert_eq!(describe("-o a:1 -x none -o b:1", file), ["direct 15", "p:1 15"]);
    assert_eq!(describe("-x none", file), ["direct 15", "direct 4"]);
    assert_eq!(describe("-x socks5://q:1", file), ["q:1 15", "q:1 4"]);
    assert!(
        refusal("-o a:1 -x socks5://p:1 -o b:1 -x socks5://q:1 -o c:1", "")
            .contains("--proxy none")
    );
}

#[test]
fn what_has_no_effect_is_warned_of() {
    for (line, file, expected) in [
        ("-o h:1/rig1 -u a", "", "the path in its URL has no effect"),
        ("-o http://h#xnsub", "", "#xnsub has no effect"),
        ("-o http://h -p secret", "", "a password without a user"),
        ("-o h:1 -u a --header A:b", "", "--header has no effect"),
        ("-o h:1 -u a --cookie file", "", "--cookie has no effect"),
        ("-o h:1 -u a --coinbase-addr 1A", "", "--coinbase-addr has no effect"),
        ("-o h:1 -u a --tls-cert file", "", "no server has TLS"),
        ("-o stratum2+tcp://h:1/key -u a -p secret", "", "a password has no effect"),
        ("-o h:1 -u a --standard-channel", "", "it is for Stratum V2 pools"),
        ("-o http://h --allow-redirect h", "", "it is for Stratum pools"),
        ("", "pass = '1'\nurl = 'a@h:1'", "the file's password has no effect"),
        ("--local -u a", "", "no server is in use"),
        ("--local --wake-interval 1", "", "needs -a signum"),
        ("--local --api-token t", "", "without api-bind"),
        ("", "pool = { url = 'h:1', user = 'a', header = 'A: b' }", "header has no effect"),
        (
            "",
            "pool = { url = 'h:1', user = 'a', target-deadline = 1 }",
            "no effect with -a sha256d",
        ),
    ] {
        let warnings = load(line, file).unwrap().warnings;
        assert!(
            matches!(&warnings[..], [only] if only.contains(expected)),
            "{line} {file}: {warnings:?}"
        );
    }
    for (line, file) in [
        ("-o h:1/ -u a -o http://h/wallet --coinbase-addr 1A --cookie file", ""),
        ("-a ethash -o stratum2+tcp://a@h:1/rig1 -R", ""),
        ("-o stratum2+tcp://h:1/key -u a -p x --standard-channel", ""),
        ("-o stratum2+tcp://h:1/key -u a -p secret -o ssl://h:2", ""),
        ("ORECART_API_TOKEN=t ORECART_BLOCK_DIR=d ORECART_PASS=p --local --block-interval 1", ""),
        (
            "",
            "mine = ['a', 'b']\nlocal = true\nwake-interval = 1\n[profile.a]\n[profile.b]\nalgo = 'signum'",
        ),
    ] {
        assert_eq!(load(line, file).unwrap().warnings, [""; 0], "{line} {file}");
    }
}

#[test]
fn a_family_has_schemes_of_its_own() {
    assert!(refusal("-o stratum1+tcp://a@h:1", "").contains("is for -a ethash"));
}
