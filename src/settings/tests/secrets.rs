//! A secret reaches only a server that it was given for.

use fastrand::Rng;

use super::load::{load, refusal};
use crate::net::{Protocol, Secret, Server};

fn password(server: &Server) -> &str {
    server.login.password.as_ref().map_or("", Secret::reveal)
}

fn logins(line: &str, file: &str) -> Vec<String> {
    let settings = load(line, file).unwrap();
    let describe = |server: &Server| {
        format!("{}:{}", server.login.user.as_deref().unwrap_or(""), password(server))
    };
    settings.profiles.iter().flat_map(|profile| &profile.servers).map(describe).collect()
}

#[test]
fn each_login_goes_to_the_server_that_it_was_meant_for() {
    for (line, expected) in [
        ("-u a -p 1 -o h:1 -o h:2", &["a:1", "a:1"][..]),
        ("-o h:1 -o h:2 -u a -p 1", &["a:1", "a:1"]),
        ("-o h:1 -o h:2 -u a -u b -p 1 -p 2", &["a:1", "b:2"]),
        ("-o h:1 -u a -p 1 -o h:2 -o h:3 -u c", &["a:1", "a:1", "c:"]),
        ("-u W -o h:1 -u rpc -p secret -o http://h:2", &["W:", "rpc:secret"]),
        ("-o http://h:1 --cookie file -o http://h:2 -u b -p 2", &[":", "b:2"]),
        ("-o a:1@h:1 -o h:2 -p 2", &["a:1", "a:2"]),
        ("-o http://h:1 -u rpc -p secret -o h:2", &["rpc:secret", ":"]),
        (
            "-o h:1 -u W.rig1/name@mail.example -p c=BTC,d=0.5:a%40b",
            &["W.rig1/name@mail.example:c=BTC,d=0.5:a%40b"],
        ),
        ("-o ssl://h:1 -u a -p 1 -o h:2 -o ssl://h:3", &["a:1", "a:", "a:1"]),
        ("-o ssl://h:1 -o h:2 -u a -p 1", &["a:1", "a:"]),
        ("-o ssl://h:1 -o h:2 -p 1 -u a -o h:3", &["a:1", "a:", "a:"]),
        ("ORECART_PASS=1 -o ssl://h:1 -o h:2 -u a", &["a:1", "a:"]),
        ("ORECART_PASS=1 -o h:1 -u a -p 2 -o h:2 -u a", &["a:2", "a:1"]),
        ("-o h:1 -u a -p 1 -o ssl://h:2", &["a:1", "a:1"]),
        ("-o h:1 -u a -p 1 -o stratum2+tcp://h:2", &["a:1", "a:"]),
        ("-o stratum2+tcp://h:1 -u a -p 1 -o h:2 -o ssl://h:3", &["a:1", "a:", "a:1"]),
        ("-o stratum2+tcp://h:1 -o h:2 -u a -p 1", &["a:", "a:1"]),
        ("ORECART_PASS=1 -o stratum2+tcp://h:1 -u a -o h:2 -u a", &["a:", "a:1"]),
        ("ORECART_PASS=1 -o stratum2+tcp://h:1 -u a -o h:2 -o ssl://h:3", &["a:1", "a:", "a:1"]),
        ("-a ethash -o stratum2+tcp://h:1 -u a -p 1 -o h:2", &["a:1", "a:1"]),
        ("-o http://127.0.0.1 -u a -p 1 -o http://h -o http://localhost:2", &["a:1", "a:", "a:1"]),
        ("ORECART_PASS=1 -o h:1 -u a -o h:2 -o h:3 -u b -p 2", &["a:1", "a:1", "b:2"]),
        ("ORECART_PASS=1 -o ssl://h:1 -u a -o h:2 -u a -o ssl://h:3 -u a", &["a:1", "a:", "a:1"]),
    ] {
        assert_eq!(logins(line, ""), expected, "{line}");
    }
    let shared = "user = 'a'\npass = '1'\nurl = ['ssl://h:1', 'h:2']";
    assert_eq!(logins("", shared), ["a:1", "a:"]);
    assert_eq!(logins("-p 2", shared), ["a:2", "a:"]);
    assert_eq!(logins("-p 2", "user = 'a'\nurl = ['h:1', 'h:2']"), ["a:2", "a:2"]);
    assert_eq!(logins("-o h:1", "user = 'a'\npass = '1'"), ["a:1"]);
    let with_cookie =
        "user = 'a'\npass = '1'\npools = ['http://h:1', { url = 'http://h:2', cookie = 'file' }]";
    assert_eq!(logins("", with_cookie), ["a:1", ":"]);
    for first in ["http://h:1", "ssl://h:1"] {
        let file = format!(
            "user = 'a'\npass = '1'\nmine = ['p', 'q']\nprofile.p.url = 'h:2'\nprofile.q.url = '{first}'"
        );
        assert_eq!(logins("", &file), ["a:", "a:1"], "{first}");
    }
    assert_eq!(logins("-o h:3 -u b", shared), ["b:"]);
    assert_eq!(logins("", &format!("{shared}\nmine = 'p'\n[profile.p]\nurl = 'h:4'")), ["a:"]);
    assert!(load("", shared).unwrap().warnings[0].contains("does not get the password"));
    assert!(load("-o ssl://h:1 -u a -p x -o h:2", "").unwrap().warnings.is_empty());
}

#[test]
fn a_line_that_is_ambiguous_about_a_secret_is_refused_with_advice() {
    let two_users = "pools = ['http://a@h:1', 'http://b@h:2']";
    let two_profiles =
        "mine = ['a', 'b']\nprofile.a.url = 'http://a@h:1'\nprofile.b.url = 'http://b@h:2'";
    for (line, file, advice) in [
        ("-o h:1 -u a -u b", "", "twice"),
        ("ORECART_PASS=1 -o h:1 -u a -o h:2 -u b", "", "its own -p"),
        ("ORECART_PASS=1 -o h:1 -u a -o http://h:2 -u a", "", "its own -p"),
        ("--header A:1 -o http://h:1 -o http://h:2", "", "--header none"),
        ("-o http://h:1 -o http://h:2 --header A:1", "", "--header none"),
        ("-o http://h:1 -o http://h:2 --header A:1 --header B:2", "", "--header none"),
        ("-o http://h:1 -o http://h:2 --cookie file", "", "--cookie none"),
        ("-o h:1 -u a --header A:1 -o http://h:2", "", "its own -o"),
        ("--header A:1", two_users, "[[pool]]"),
        ("-p 1", two_users, "[[pool]]"),
        ("ORECART_PASS=1", two_profiles, "more than one profile"),
        ("-p 1", two_profiles, "more than one profile"),
        ("--header A:1", two_profiles, "more than one profile"),
    ] {
        let error = refusal(line, file);
        assert!(error.contains(advice), "{line} {file}: {error}");
    }
}

#[test]
fn a_files_header_is_for_its_own_servers_and_keeps_its_tls() {
    let has_header = |line: &str, file: &str| {
        let servers = load(line, file).unwrap().profiles.remove(0).servers;
        Vec::from_iter(servers.iter().map(|server| !server.options.headers.is_empty()))
    };
    let file = "header = 'A: 1'\nurl = ['https://h:1', 'https://h:2', 'http://h:3']";
    assert_eq!(has_header("", file), [true, true, false]);
    for elsewhere in ["url = 'https://h:1'", "profile.q.url = 'https://h:1'"] {
        let file =
            format!("header = 'A: 1'\nmine = 'p'\n{elsewhere}\nprofile.p.url = 'http://h:2'");
        assert_eq!(has_header("", &file), [false], "{elsewhere}");
    }
    assert_eq!(has_header("-o https://other", file), [false]);
    assert_eq!(has_header("-o https://other", "header = 'A: 1'"), [true]);
    assert_eq!(
        has_header("-o http://h:1 --header none -o http://h:2 --header A:1", ""),
        [false, true]
    );
}

#[test]
fn a_general_pin_covers_every_server_that_has_none_of_its_own() {
    let [one, two] = [1, 2].map(|number| format!("{number:064x}"));
    let pins = |line: &str, file: &str| {
        let servers = load(line, file).unwrap().profiles.remove(0).servers;
        Vec::from_iter(servers.iter().map(|server| owners_of_the_rest(server)[2].clone()))
    };
    let flags = format!("--tls-fingerprint {one} --tls-fingerprint {two}");
    assert_eq!(pins(&format!("{flags} -o ssl://h:1 -o ssl://h:2"), ""), [[1, 2], [1, 2]]);
    assert_eq!(pins(&format!("-o ssl://h:1 -o ssl://h:2 {flags}"), ""), [[1], [2]]);
    let file =
        format!("tls-cert = 'missing'\npool = {{ url = 'ssl://h:1', tls-fingerprint = '{two}' }}");
    assert_eq!(pins("", &file), [[2]]);
}

/// A server as its user thinks of it. Each of its secrets holds its number.
struct Intended {
    url: String,
    /// Keys and their values.
    own: Vec<(&'static str, String)>,
}

fn random_servers(rng: &mut Rng) -> Vec<Intended> {
    let server = |nth: usize, rng: &mut Rng| {
        let scheme = ["tcp", "ssl", "http", "https"][rng.usize(..4)];
        let host = ["127.0.0.1", "remote.example"][rng.usize(..2)];
        let is_http = scheme.starts_with("http");
        let has_user = rng.bool();
        let possible = [
            ("user", format!("user{nth}"), has_user),
            ("pass", format!("{nth}"), has_user && rng.bool()),
            ("header", format!("Key:{nth}"), is_http && rng.bool()),
            ("cookie", format!("{nth}"), is_http && !has_user && rng.bool()),
            (
                "tls-fingerprint",
                format!("{nth:064x}"),
                ["ssl", "https"].contains(&scheme) && rng.bool(),
            ),
        ];
        let own = possible.into_iter().filter(|key| key.2).map(|(key, value, _)| (key, value));
        Intended { url: format!("{scheme}://{host}:{}", nth + 1), own: own.collect() }
    };
    (0..rng.usize(1..6)).map(|nth| server(nth, rng)).collect()
}

/// The numbers in a server's header, cookie and pin.
fn owners_of_the_rest(server: &Server) -> [Vec<usize>; 3] {
    let options = &server.options;
    [
        options.headers.values().map(|value| value.to_str().unwrap().parse().unwrap()).collect(),
        options.cookie.iter().map(|path| path.to_str().unwrap().parse().unwrap()).collect(),
        options.trust.fingerprints.iter().map(|pin| pin[31].into()).collect(),
    ]
}

fn assert_is_safe_heir(owner: &Server, heir: &Server, story: &str) {
    assert_eq!(
        (owner.url.protocol, &owner.login.user),
        (heir.url.protocol, &heir.login.user),
        "{story}"
    );
    assert!(heir.url.tls || !owner.url.tls, "{story}");
    assert!(heir.url.tls || heir.url.is_loopback() || !owner.url.is_loopback(), "{story}");
}

#[test]
fn no_secret_reaches_a_server_that_it_was_not_given_for() {
    let mut accepted = 0;
    let mut inherited = 0;
    for seed in 0..2000 {
        let mut rng = Rng::with_seed(seed);
        let intended = random_servers(&mut rng);
        let mut line = String::from(if rng.bool() { "ORECART_PASS=variable" } else { "" });
        let mut file = String::new();
        for Intended { url, own } in &intended {
            let pairs = [("url", url.clone())].into_iter().chain(own.clone());
            if seed % 2 == 0 {
                line.extend(pairs.map(|(key, value)| format!(" --{key} {value}")));
            } else {
                file += "[[pool]]\n";
                file.extend(pairs.map(|(key, value)| format!("{key} = '{value}'\n")));
            }
        }
        let story = format!("{line}\n{file}");
        let (servers, warnings) = match load(&line, &file) {
            Ok(mut settings) => (settings.profiles.remove(0).servers, settings.warnings),
            Err(error) => {
                assert!(format!("{error:#}").contains("could be"), "{story}: {error:#}");
                continue;
            }
        };
        accepted += 1;
        for (nth, server) in servers.iter().enumerate() {
            let has = |name| intended[nth].own.iter().any(|(key, _)| *key == name);
            let expected = ["header", "cookie", "tls-fingerprint"]
                .map(|key| Vec::from_iter(has(key).then_some(nth)));
            assert_eq!(owners_of_the_rest(server), expected, "{story}");
            let owner = match password(server) {
                "" => nth,
                // That of the one account that lacks a password.
                "variable" => server.login.user.as_ref().unwrap()["user".len()..].parse().unwrap(),
                number => number.parse().unwrap(),
            };
            // A login after a row of servers is for them all, so a plain one may be denied a TLS one's.
            let denial = format!("{} does not get the password", server.url);
            let is_denied = warnings.iter().any(|warning| warning.starts_with(&denial));
            assert!(!has("pass") || password(server) == nth.to_string() || is_denied, "{story}");
            if owner != nth {
                assert!(!has("user") && !has("cookie"), "{story}");
                assert_is_safe_heir(&servers[owner], server, &story);
                inherited += 1;
            }
        }
        let mut users = Vec::from_iter(
            servers
                .iter()
                .filter(|server| password(server) == "variable")
                .map(|server| &server.login.user),
        );
        users.dedup();
        assert!(users.len() < 2, "{story}");
    }
    assert!(accepted > 1500 && inherited > 200, "{accepted} accepted, {inherited} inherited");
}

#[test]
fn in_any_order_of_flags_a_secret_is_refused_or_stays_with_one_account() {
    let mut accepted = 0;
    for seed in 0..2000 {
        let mut rng = Rng::with_seed(seed);
        let flags = random_servers(&mut rng)
            .into_iter()
            .flat_map(|server| [("url", server.url)].into_iter().chain(server.own));
        let mut flags = Vec::from_iter(flags.map(|(key, value)| format!("--{key} {value}")));
        rng.shuffle(&mut flags);
        let line = flags.join(" ");
        let Ok(settings) = load(&line, "") else { continue };
        accepted += 1;
        let servers = &settings.profiles[0].servers;
        for (nth, server) in servers.iter().enumerate() {
            for other in &servers[..nth] {
                let [ours, theirs] = [server, other].map(owners_of_the_rest);
                assert!(
                    (0..2)
                        .all(|kind| ours[kind].iter().all(|secret| !theirs[kind].contains(secret))),
                    "{line}"
                );
                let is_shared = !password(server).is_empty() && password(server) == password(other);
                let account = |server: &Server| -> (Protocol, _) {
                    (server.url.protocol, server.login.user.clone())
                };
                assert!(!is_shared || account(server) == account(other), "{line}");
            }
        }
    }
    assert!(accepted > 700, "{accepted}");
}
