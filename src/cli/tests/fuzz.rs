//! Fuzz targets for what a user types: command lines and single values.

use clap::{CommandFactory, FromArgMatches};

use crate::cli::{Cli, Command};
use crate::keys::parse;
use crate::opencl::PciAddress;
use crate::settings::{Inputs, Translation, translate};
use crate::tests::fuzz::{Target, texts};

pub const TARGETS: &[Target] = &[
    Target { name: "command-line", seeds: command_lines, run: command_line },
    Target {
        name: "value",
        seeds: || texts(["0x01 ab", "1536M", "1.5 GiB", "0.5", "4096", "0000:01:00.0"]),
        run: value,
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
        "--algo ETCHASH --pool h.example --port 1 --tls on -O a:b -w rig -U --farm-recheck 200"
            .into(),
        "verify -a ethash 0x01ab ff --target 00ffff --height 0x10 --nonce 0x1".into(),
        "plot create plots --id 7 --size 2TiB --file-size 1G --shard 2/5".into(),
    ])
}

/// It runs no command, and opens no file that the line names.
fn command_line(input: &[u8]) -> bool {
    let line = String::from_utf8_lossy(input);
    let program = Cli::command();
    let Ok(Translation { words, .. }) =
        translate(line.split(' ').map(Into::into).collect(), &program)
    else {
        return false;
    };
    let Ok(matches) = program.try_get_matches_from(["orecart".into()].into_iter().chain(words))
    else {
        return false;
    };
    match Cli::from_arg_matches(&matches).map(|cli| cli.command) {
        Ok(Command::Verify(args)) => args.header.input().is_ok(),
        Ok(Command::Mine(flags))
            if flags.config.is_none() && !line.contains("file") && !line.contains("cert") =>
        {
            let Ok(settings) = Inputs::new(flags, |_| None).unwrap().load() else { return false };
            let urls = matches.subcommand().unwrap().1.get_raw("url").into_iter().flatten();
            assert_eq!(settings.profiles[0].servers.len(), urls.count());
            true
        }
        command => command.is_ok(),
    }
}

fn value(input: &[u8]) -> bool {
    let text = &*String::from_utf8_lossy(input);
    let accepted = [
        parse::bytes(text).is_ok_and(|bytes| {
            let digits = String::from_iter(text.split_whitespace()).to_lowercase();
            assert!(digits.ends_with(&hex::encode(bytes)));
            true
        }),
        parse::number(text).is_ok_and(|number| {
            let spellings = [number.to_string(), format!("{number:x}")];
            assert!(spellings.iter().any(|digits| text.trim().to_lowercase().ends_with(digits)));
            true
        }),
        parse::wide_nonce(text).is_ok(),
        parse::size(text).inspect(|&size| assert!((1..u64::MAX).contains(&size), "{size}")).is_ok(),
        parse::seconds(text).inspect(|time| assert!(!time.is_zero())).is_ok(),
        PciAddress::parse(text)
            .inspect(|&address| assert!(PciAddress::parse(&address.to_string()) == Some(address)))
            .is_some(),
    ];
    accepted.contains(&true)
}
