//! The dashboards, the APIs and the watchdog, read by the programs that people use.

use std::fs;
use std::net::TcpStream;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::kernels::edited;
use crate::support::chromium::Chromium;
use crate::support::miner::{Miner, command, run, run_command};
use crate::support::pool::Pool;
use crate::support::rig::{PASSWORD, Rig, exchange, get, serve_hostile};
use crate::support::tmux::Tmux;
use crate::support::{Process, free_port, wait_until};

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn the_web_server_only_reads_and_guards_its_door() {
    let rig = Rig::start("--api-token s3cret");
    let login = "Authorization: Bearer s3cret\r\n";
    for (path, headers, expected) in [
        ("/", login, 200),
        ("/metrics", "Host: [::1]:1\r\nAuthorization: Basic dTpzM2NyZXQ=\r\n", 200),
        ("/healthz", "Host: LOCALHOST\r\n", 200),
        ("/api/v1/status", "", 401),
        ("/metrics", "Authorization: Bearer s3cre\r\n", 401),
        ("/healthz", "Host: localhost.rebound.example\r\n", 403),
        ("/../Cargo.toml", login, 404),
    ] {
        assert_eq!(rig.get(path, headers).0, expected, "{path} {headers}");
    }
    assert!(exchange(rig.ports[0], &["POST / HTTP/1.1\r\n\r\n"], false).contains(" 405 "));
    assert_ne!(rig.get("/healthz", &format!("Big: {}\r\n", "x".repeat(1 << 16))).0, 200);

    let text = rig.get("/api/v1/status", login).1;
    let miner = &serde_json::from_str::<Value>(&text).unwrap()["miners"][0];
    assert_eq!(
        [&miner["algo"], &miner["servers"][0]["state"], &miner["devices"][0]["state"]],
        ["sha256d", "active", "ready"]
    );
    assert!(
        miner["credited_rate"].as_f64() > Some(0.0)
            && miner["servers"][0]["accepted"] == miner["accepted"]
    );
    assert!(text.contains("<img") && !text.contains(PASSWORD) && !text.contains("s3cret"));

    // Connections that say nothing fill it up, and are then dropped.
    let _idle =
        Vec::from_iter((0..100).map(|_| TcpStream::connect(("127.0.0.1", rig.ports[0])).unwrap()));
    wait_until("it answers again", || rig.get("/healthz", "").0 == 200);
    run(&format!("mine --local -d cpu --api-bind {}", rig.ports[0]))
        .exits(3)
        .says("could not listen");
    rig.miner.signal("TERM").exits(0).never_says("s3cret");
}

#[test]
fn the_other_miners_apis_keep_their_framing_and_change_nothing() {
    let rig = Rig::start("");
    let cgminer = |pieces: &[&str]| exchange(rig.ports[1], pieces, false);
    assert!(cgminer(&["version\n"]).ends_with("|VERSION,CGMiner=4.11.1,API=3.7|\0"));
    let joined = cgminer(&["summary+devs+pools"]);
    assert!(
        [
            "CMD=summary|STATUS=S,",
            "|SUMMARY,Elapsed=",
            "|GPU=0,Enabled=Y,Status=Alive,",
            "|POOL=0,URL="
        ]
        .iter()
        .all(|part| joined.contains(part))
    );
    for (pieces, code) in [
        (&["{\"comm", "and\":\"devs\"}"][..], 9),
        (&["{\"command\":\"quit\"}"], 45),
        (&["{}"], 24),
        (&["{]"], 23),
    ] {
        let reply: Value =
            serde_json::from_str(cgminer(pieces).strip_suffix('\0').unwrap()).unwrap();
        assert_eq!(reply["STATUS"][0]["Code"], code);
    }
    let pieces = [
        "{\"id\":7,\"method\":\"miner_ge",
        "tstat2\"}\n{\"id\":\"a\",\"method\":\"miner_reboot\"}",
        "nonsense\n",
    ];
    let replies = Vec::from_iter(
        exchange(rig.ports[2], &pieces, true)
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()),
    );
    assert_eq!(
        (&replies[0]["id"], replies[0]["result"].as_array().unwrap().len()),
        (&json!(7), 16)
    );
    assert_eq!([&replies[1]["error"]["code"], &replies[2]["error"]["code"]], [-32601, -32600]);
    for port in &rig.ports[1..] {
        assert_eq!(exchange(*port, &[&format!("{{\"a\":\"{}", "x".repeat(1 << 16))], false), "");
    }
}

#[test]
#[ignore = "needs PyPI's pyasic and pyethminer"]
fn api_clients_read_both_apis() {
    let rig = Rig::start("");
    let mut python = Command::new("python3");
    python
        .arg(format!("{PROJECT}/tests/counterparts/api_clients.py"))
        .args(rig.ports[1..].iter().map(u16::to_string));
    let answers = run_command(&mut python).exits(0).never_says(PASSWORD).last();
    assert_eq!(
        [&answers["version"]["VERSION"][0]["API"], &answers["pools"]["POOLS"][0]["Status"]],
        ["3.7", "Alive"]
    );
    let [summary, device] =
        [&answers["joined"]["summary"][0]["SUMMARY"][0], &answers["joined"]["devs"][0]["DEVS"][0]];
    assert!(
        summary["Accepted"].as_u64() > Some(0) && device["MHS av"].as_f64() > Some(0.0),
        "{answers}"
    );
    assert!(answers["claymore"]["sharesAccepted"].as_u64() > Some(0), "{answers}");
}

#[test]
#[ignore = "needs Prometheus"]
fn prometheus_accepts_the_metrics_and_rules_and_scrapes_two_miners() {
    let rig = Rig::start("");
    let folder = tempfile::tempdir().unwrap();
    let [other, port] = [free_port(), free_port()];
    let farm = Miner::start(&format!("mine --local -a signum --api-bind {other}"));
    farm.wait_for("accepted");
    for port in [rig.ports[0], other] {
        fs::write(folder.path().join("metrics"), get(port, "/metrics", "").1).unwrap();
        run_command(
            Command::new("sh")
                .args(["-c", "promtool check metrics < metrics"])
                .current_dir(&folder),
        )
        .exits(0);
    }
    let rules = format!("{PROJECT}/packaging/monitoring/alerts.yml");
    run_command(Command::new("promtool").args(["check", "rules", &rules])).exits(0);

    let targets = [rig.ports[0], other].map(|port| format!("127.0.0.1:{port}"));
    let scrape = json!({ "job_name": "orecart", "scrape_interval": "1s", "static_configs": [{ "targets": targets }] });
    fs::write(
        folder.path().join("prometheus.yml"),
        json!({ "rule_files": [rules], "scrape_configs": [scrape] }).to_string(),
    )
    .unwrap();
    let mut prometheus = Command::new("prometheus");
    prometheus.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        &format!("--web.listen-address=127.0.0.1:{port}"),
    ]);
    let _prometheus =
        Process(prometheus.current_dir(&folder).stderr(Stdio::null()).spawn().unwrap());
    let query = |expression: &str| {
        let query: String = url::form_urlencoded::byte_serialize(expression.as_bytes()).collect();
        serde_json::from_str::<Value>(&get(port, &format!("/api/v1/query?query={query}"), "").1)
            .unwrap_or_default()
    };
    wait_until("both are scraped", || {
        query("count(orecart_shares_total > 0)")["data"]["result"][0]["value"][1] == "2"
    });

    let dashboard =
        fs::read_to_string(format!("{PROJECT}/packaging/monitoring/grafana.json")).unwrap();
    let metrics = rig.get("/metrics", "").1 + &get(other, "/metrics", "").1;
    for name in [&dashboard, &fs::read_to_string(rules).unwrap()]
        .iter()
        .flat_map(|text| text.split(|c: char| !c.is_ascii_lowercase() && c != '_'))
    {
        assert!(
            !name.starts_with("orecart_") || metrics.contains(&format!("# TYPE {name} ")),
            "{name}"
        );
    }
    for panel in serde_json::from_str::<Value>(&dashboard).unwrap()["panels"].as_array().unwrap() {
        assert_eq!(
            query(&panel["targets"][0]["expr"].as_str().unwrap().replace("$rig", ".*"))["status"],
            "success",
            "{panel}"
        );
    }
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_shows_the_rig_and_hostile_text_as_text() {
    let rig = Rig::start("");
    rig.wait_for_history();
    let mut chromium = Chromium::open(&format!("http://127.0.0.1:{}/", rig.ports[0]));
    chromium.wait_for("healthy");
    let page = chromium.evaluate("document.documentElement.outerHTML");
    let page = page.as_str().unwrap();
    for part in [
        "<title>orecart<",
        ">healthy<",
        "<polyline",
        "Credited by the pool",
        ">ready<",
        ">active<",
        "&lt;img src=x",
    ] {
        assert!(page.contains(part), "no {part} in {page}");
    }
    assert!(!page.contains("<img") && !page.contains("<button") && !page.contains(PASSWORD));
}

#[test]
#[ignore = "needs tmux"]
fn tmux_shows_the_dashboard_at_any_size_and_gets_its_terminal_back() {
    for ending in ["q", "C-c", "TERM"] {
        let tmux = Tmux(tempfile::tempdir().unwrap());
        let pool = Pool::new();
        let mine = format!(
            "'{}' mine -o {} -u rig -p {PASSWORD} -d cpu -t 1 --tui",
            env!("CARGO_BIN_EXE_orecart"),
            pool.address()
        );
        let script = format!(
            r#"old=$(stty -g); sh -c 'echo $$ > pid; exec "$@"' - {mine}; echo "status $? $([ "$old" = "$(stty -g)" ] && echo restored)"; sleep 600"#
        );
        tmux.run(&[
            "new-session",
            "-d",
            "-x",
            "80",
            "-y",
            "24",
            "-c",
            tmux.0.path().to_str().unwrap(),
            "sh",
            "-c",
            &script,
        ]);
        let mut client = pool.accept().start();
        client.accept_share().unwrap();
        client.call(
            "client.show_message",
            json!([format!("{} {PASSWORD}", crate::support::rig::HOSTILE)]),
        );
        let screen = tmux.wait_for("<img src=x");
        assert!(
            ["sha256d", "ready", "active", "Pools", "q quit"]
                .iter()
                .all(|part| screen.contains(part)),
            "{screen}"
        );
        assert!(screen.lines().count() == 24 && screen.contains(r"\u{1b}[2J"), "{screen}");

        tmux.run(&["send-keys", "p"]);
        tmux.wait_for("paused");
        tmux.run(&["resize-window", "-x", "9", "-y", "3"]);
        tmux.run(&["send-keys", "p"]);
        tmux.run(&["resize-window", "-x", "200", "-y", "50"]);
        wait_until("it fills the window", || {
            tmux.run(&["capture-pane", "-p"])
                .lines()
                .nth(49)
                .is_some_and(|line| line.contains("p pause"))
        });
        assert!(!tmux.wait_for("***").contains(PASSWORD));

        drop(client);
        match ending {
            "TERM" => drop(
                run_command(
                    Command::new("sh").args(["-c", "kill $(cat pid)"]).current_dir(&tmux.0),
                )
                .exits(0),
            ),
            key => drop(tmux.run(&["send-keys", key])),
        }
        tmux.wait_for("status 0 restored");
        assert_eq!(
            tmux.run(&["display-message", "-p", "#{alternate_on} #{cursor_flag}"]).trim(),
            "0 1"
        );
    }
    run("mine --local --tui").exits(2).says("needs a terminal");
}

#[test]
#[ignore = "needs an OpenCL device and Chromium"]
fn opencl_a_hung_device_is_marked_in_chromium_and_everywhere_while_the_other_mines_on() {
    // The self-test and tuning use hard targets, and only the pool's easy one makes it spin.
    let spin = "while (threshold > 1 << 16 && ((volatile __global uint *)results)[0] != 0xdeadbeef) {} uint offset =";
    let kernels = edited("src/chains/common/scan.cl", "uint offset =", spin);
    let start = |flags: &str| {
        let pool = Pool::new();
        let mut mine = command(&format!(
            "mine -o {} -u rig -d 0,cpu -t 1 --work-size 64 --hang-timeout 15 --json {flags}",
            pool.address()
        ));
        serve_hostile(pool);
        Miner::spawn(
            mine.arg("--kernel-dir").arg(kernels.path()).env("POCL_MAX_PTHREAD_COUNT", "1"),
        )
    };
    let ports @ [web, cgminer, _] = [(); 3].map(|()| free_port());
    let rig = Rig { miner: start(&format!("--api-bind {web} --cgminer-api {cgminer}")), ports };
    rig.miner.wait_for("cl0     hung");
    let shares = rig.miner.times_said("cpu     accepted");
    wait_until("the CPU goes on", || rig.miner.times_said("cpu     accepted") > shares + 50);

    let devices = rig.status()["miners"][0]["devices"].clone();
    assert!(
        devices[0]["state"] == "hung"
            && devices[0]["rate"] == 0.0
            && devices[1]["rate"].as_f64() > Some(0.0),
        "{devices}"
    );
    assert_eq!(rig.get("/healthz", ""), (503, "sha256d: cl0 is hung\n".into()));
    assert!(rig.get("/metrics", "").1.contains(r#"device="cl0",state="hung"} 1"#));
    assert!(exchange(cgminer, &["devs"], false).contains("GPU=0,Enabled=Y,Status=Sick"));
    Chromium::open(&format!("http://127.0.0.1:{}/", web)).wait_for("cl0 is hung");
    rig.miner.signal("TERM").exits(0);

    start("--on-hang exit").finish().exits(4).says("cl0 has stopped working");
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_tune_stores_what_mining_then_uses() {
    let cache = tempfile::tempdir().unwrap();
    let run = |arguments: &str| {
        run_command(command(arguments).env("ORECART_CACHE_DIR", cache.path())).exits(0)
    };
    let method = run("tune -a decred-blake3 -d 0 --json").says("tuning").last()["method"].clone();
    run("bench -a decred-blake3 -d 0 --seconds 0.1")
        .never_says("tuning")
        .says(method.as_str().unwrap());
}
