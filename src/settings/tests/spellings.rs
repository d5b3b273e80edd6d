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
        ("-u w -P exit", "-u w -P exit"),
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
        ("-a kawpow -w 256", "-a kawpow -w 256"),
        ("--scrypt -w 256,128 -k scrypt", "--algo=scrypt"),
        ("-k scrypt --intensity d --temp-cutoff 90,85", "--algo=scrypt --temp-limit=85"),
        ("-P tcp://h:1 tcp://h:2", "--url=tcp://h:1 --url=tcp://h:2"),
        ("-c ETC -p h.example --port 1 --nocolor on", "--algo=ETC --url=h.example:1 --no-color"),
        ("--host h --port 1 --tstop 0 --api-port 0 --nocolor off", "--url=http://h:1"),
        ("--socks5 socks5://h:1 -O a:", "--proxy=socks5://h:1 --user=a --pass=x"),
        ("-G", "--devices=all"),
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
fn a_login_whose_flag_names_its_server_goes_to_that_one_in_any_order() {
    for (line, ours) in [
        (
            "--rpcuser=n --rpcpass=1 --pool=h:1 --pooluser=p --poolpass=2 --rpcserver=h:2 --notls",
            "--pool=h:1 --pooluser=p --poolpass=2",
        ),
        ("-a decred -u n -P 1 -o h:1 -m p -n 2 -s h:2", "-a decred -o h:1 --user=p --pass=2"),
        (
            "-FO b:2 -FS h:2 -S h:1 -O a:1",
            "--url=h:1 --user=a --pass=1 --url=h:2 --user=b --pass=2",
        ),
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
        ("-O me:my hunter2", "belongs to no flag"),
        ("--failover-only u:hunter2@a:1", "belongs to no flag"),
        ("--pool a:1 --port 2", "another port"),
        ("-o a:1 -m 0.5", "-a decred"),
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

#[test]
fn a_cr_is_dropped_from_the_end_of_a_word_and_refused_elsewhere() {
    for line in ["mine -o h:1 -u rig -p secret", "-a kawpow", "plot list disk1"] {
        assert_eq!(translated(&format!("{line}\r")), translated(line));
    }
    for line in ["mine -u rig \r", "-u W\r.rig", "-o u:secret\r@h:1"] {
        assert!(translated(line).unwrap_err().ends_with("not CRLF"), "{line:?}");
    }
}

#[test]
fn spaces_around_a_user_are_dropped_and_those_in_a_password_are_kept() {
    let settings = load("", "pool = { url = 'h:1', user = ' W.rig 1 ', pass = ' a ' }").unwrap();
    let login = &settings.profiles[0].servers[0].login;
    assert_eq!(login.user.as_deref(), Some("W.rig 1"));
    assert_eq!(login.password.as_ref().unwrap().reveal(), " a ");
}
