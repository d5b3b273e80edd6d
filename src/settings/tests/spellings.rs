//! Other miners' command lines, word by word. tests/orecart/habits.rs runs them.

use clap::{Args, Command};

use super::load::load;
use crate::settings::{Flags, translate};

fn translated(line: &str) -> Result<String, String> {
    let program = Command::new("orecart").subcommand(Flags::augment_args(Command::new("mine")));
    let done = translate(line.split(' ').map(Into::into).collect(), &program);
    let words = done.map_err(|error| format!("{error:#}"))?.words;
    Ok(words.join(" ".as_ref()).into_string().unwrap())
}

#[test]
fn a_letter_with_several_meanings_is_read_by_its_value_and_its_line() {
    for (line, ours) in [
        ("-P -o h:1", "--protocol-dump -o h:1"),
        ("-u w -P h:1", "-u w -P h:1"),
        ("-u w -P stratum://h", "-u w -P stratum://h"),
        ("-u me -P secret", "-u me --pass=secret"),
        ("-u me -P a:1 -s h:2 --notls", "-u me --pass=a:1 --url=http://h:2"),
        ("-p h.example:1 -u w", "--url=h.example:1 -u w"),
        ("-p h.example:1 -o h:1", "-p h.example:1 -o h:1"),
        ("-c rig.toml -p h.example:1", "-c rig.toml -p h.example:1"),
        ("-w 256", "--work-size=256"),
        ("-w 01", "-w 01"),
        ("-o h -r 8332", "--url=http://h:8332"),
        ("-o h:1 -r 5", "-o h:1"),
        ("-R -R 3", "-R --retry-delay=3"),
        ("-l 5 -l a.log -l http://h", "--status-interval=5 --log-file=a.log --url=http://h"),
        ("-G", "--devices=gpu"),
        ("-U", "--devices=nvidia"),
        ("-U --cu-devices 0 2 --cu-streams 4", "--devices=0,2"),
        ("--api-listen --api-port 1", "--cgminer-api=1"),
        ("--api-port -3333", "--api-port -3333"),
        ("-O a:b:c -f 30", "--user=a --pass=b:c --launch-ms=34"),
    ] {
        assert_eq!(translated(line), Ok(format!("mine {ours}")), "{line}");
    }
}

#[test]
fn a_password_that_looks_like_another_miners_flag_stays_a_password() {
    for line in ["mine -o h:1 -u a -p -G", "mine -o h:1 -u --tls --pass=--benchmark", "verify -G"] {
        assert_eq!(translated(line).as_deref(), Ok(line));
    }
}

#[test]
fn tls_once_is_for_every_pool_and_otherwise_for_the_pool_before_it() {
    for (line, ours) in [
        (
            "--tls ON -o a:1 -o stratum1+tcp://b:2",
            "--url=stratum+ssl://a:1 --url=stratum1+ssl://b:2",
        ),
        ("-o a:1 --tls off -o b:2 --tls 1", "--url=a:1 --url=stratum+ssl://b:2"),
        ("--pool a --port 1 --tls", "--url=stratum+ssl://a:1"),
    ] {
        assert_eq!(translated(line), Ok(format!("mine {ours}")), "{line}");
    }
    for (line, cause) in [
        ("-o ssl://u:hunter2@a:1 --tls off", "has TLS"),
        ("-o u:hunter2@a:1 --tls maybe", "on or off"),
        ("-c rig.toml --tls on", "add -o"),
        ("-O :hunter2", "USER:PASSWORD"),
    ] {
        let error = translated(line).unwrap_err();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{line}: {error}");
    }
}

#[test]
fn a_worker_is_added_once_and_only_for_pools() {
    let line = "-w rig -o a:1 -u W -o b:1 -u W.rig -o c:1 -u W/me@mail.example -o http://d -u rpc";
    let settings = load(line, "").unwrap();
    let users =
        settings.profiles[0].servers.iter().map(|server| server.login.user.as_deref().unwrap());
    assert_eq!(Vec::from_iter(users), ["W.rig", "W.rig", "W.rig/me@mail.example", "rpc"]);
}
