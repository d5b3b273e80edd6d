//! Fuzz targets for what a user types: command lines, single values, and files of settings.

use clap::{CommandFactory, FromArgMatches};

use super::mine::{farm, solo};
use super::{Cli, Command, config, input};
use crate::chains::signum::account;
use crate::chains::signum::farm::Farm;
use crate::fuzz::{PASSWORD, Target, expect, texts};
use crate::net::Options;
use crate::opencl::PciAddress;
use crate::simd::Simd;

pub const TARGETS: &[Target] = &[
    Target { name: "command-line", seeds: command_lines, run: command_line },
    Target {
        name: "value",
        seeds: || texts(["0x01 ab", "1536M", "1.5 GiB", "0.5", "4096", "0000:01:00.0"]),
        run: value,
    },
    Target { name: "config-file", seeds: config::fuzz::files, run: config::fuzz::read },
    Target {
        name: "passphrase-file",
        seeds: || {
            texts([format!("\u{feff}{PASSWORD}\r\n7 = two words\n{}=a=b", account::address(8))])
        },
        run: passphrase_file,
    },
];

fn command_lines() -> Vec<Vec<u8>> {
    texts([
        "mine -a ethash -P stratum1+tcp://w.rig@h:1 -o http://h:2 -u a -p b -x socks5://h:3".into(),
        "mine -u a -p 1 -o h:1 -o h:2 -o h:3 -u c --timeout 0.5 --allow-redirect *.pool.example"
            .into(),
        "mine --local --api-bind localhost:1 --api-port -3333 --temp-limit 80 --gpu-mem 1.5G"
            .into(),
        "mine -a signum -o http://h --target-deadline 7=60 --user-agent a/1 --wake-interval 0"
            .into(),
        format!("mine -o ssl://u@h:1 --tls-fingerprint sha256={}ab", "ab:".repeat(31)),
        "verify -a ethash 0x01ab ff --target 00ffff --height 0x10 --nonce 0x1".into(),
        "plot create plots --id 7 --size 2TiB --file-size 1G --shard 2/5".into(),
    ])
}

/// It runs no command, and opens no file that the line names.
fn command_line(input: &[u8]) -> bool {
    let line = String::from_utf8_lossy(input);
    let Ok(matches) =
        Cli::command().try_get_matches_from(["orecart"].into_iter().chain(line.split(' ')))
    else {
        return false;
    };
    match (Cli::from_arg_matches(&matches).unwrap().command, matches.subcommand()) {
        (Command::Verify(args), _) => args.header.given().is_ok(),
        (Command::Mine(args), Some((_, flags)))
            if args.config.is_none() && !flags.contains_id("pass_file") =>
        {
            let Ok(profiles) = config::profiles(*args, flags) else { return false };
            let urls = flags.get_many::<String>("url").into_iter().flatten();
            assert_eq!(profiles[0].servers.len(), urls.count());
            true
        }
        _ => true,
    }
}

fn value(input: &[u8]) -> bool {
    let text = &*String::from_utf8_lossy(input);
    let accepted = [
        input::bytes(text).is_ok_and(|bytes| {
            let digits = String::from_iter(text.split_whitespace()).to_lowercase();
            assert!(digits.ends_with(&hex::encode(bytes)));
            true
        }),
        input::number(text).is_ok_and(|number| {
            let spellings = [number.to_string(), format!("{number:x}")];
            assert!(spellings.iter().any(|digits| text.trim().to_lowercase().ends_with(digits)));
            true
        }),
        input::wide_nonce(text).is_ok(),
        input::size(text).inspect(|&size| assert!((1..u64::MAX).contains(&size), "{size}")).is_ok(),
        input::seconds(text).inspect(|time| assert!(!time.is_zero())).is_ok(),
        PciAddress::parse(text)
            .inspect(|&address| assert!(PciAddress::parse(&address.to_string()) == Some(address)))
            .is_some(),
    ];
    accepted.contains(&true)
}

fn passphrase_file(input: &[u8]) -> bool {
    #[derive(clap::Parser)]
    struct Flags {
        #[command(flatten)]
        farm: farm::Args,
        #[command(flatten)]
        solo: solo::Args,
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let words = ["mine".as_ref(), "--passphrase-file".as_ref(), file.path().as_os_str()];
    let flags: Flags = clap::Parser::parse_from(words);
    let (farm, options) =
        (Farm::new(&[], Simd::best(), None), flags.solo.options(Options::for_tests()));
    expect::ok_or_safe(flags.farm.sources(&farm, Vec::new(), &options)).is_some()
}
