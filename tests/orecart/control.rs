//! Commands for a running rig: from the web API, the page, the terminal and SIGHUP.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::chromium::Chromium;
use crate::support::http::status;
use crate::support::miner::{Miner, run};
use crate::support::node::{ADDRESS, Chain};
use crate::support::pool::OpenPool;
use crate::support::rig::{BEARER, Controlled, Rig, post};
use crate::support::tmux::Tmux;
use crate::support::{saved, wait_until};

const CPU: &str = "devices = 'cpu'\nthreads = 1\n";

fn config(pools: &[&OpenPool]) -> String {
    format!(
        "{CPU}user = 'rig'\nurl = {}\n",
        json!(Vec::from_iter(pools.iter().map(|pool| &pool.address)))
    )
}

fn ids(rig: &Controlled) -> Vec<Value> {
    rig.miners()[0]["servers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|server| server["id"].clone())
        .collect()
}

#[test]
fn commands_are_off_unless_asked_for_and_need_the_token() {
    let rig = Rig::start("--api-token s3cret");
    assert_eq!(
        post(rig.ports[0], "pause", BEARER, "{}"),
        (405, "commands are off; see --api-control\n".into())
    );
    run("mine --local --api-bind 0 --api-control").exits(2).says("--api-token");

    let rig = Controlled::start(&format!("{CPU}local = true"), "");
    let basic = "Authorization: Basic dTpzM2NyZXQ=\r\n";
    let json = format!("{basic}Content-Type: application/json\r\n");
    for (headers, body, expected) in [
        (String::new(), "{}", 401),
        ("Authorization: Bearer wrong\r\n".into(), "{}", 401),
        (format!("{basic}Content-Type: text/plain\r\n"), "{}", 415),
        (format!("{json}Origin: http://other.example\r\n"), "{}", 403),
        (format!("{json}Origin: null\r\n"), "{}", 403),
        (format!("{json}Sec-Fetch-Site: same-site\r\n"), "{}", 403),
        (json.clone(), "{", 400),
        (json.clone(), r#"{"profil":"a"}"#, 400),
        (json.clone(), r#"{"server":1}"#, 400),
        (json.clone(), r#"{"profile":"other"}"#, 409),
    ] {
        assert_eq!(post(rig.port, "pause", &headers, body).0, expected, "{headers} {body}");
    }
    assert_ne!(post(rig.port, "pause", BEARER, &" ".repeat(1 << 16)).0, 200);
    assert_eq!(rig.miners()[0]["paused"], false);
    assert_eq!(
        post(rig.port, "pause", &format!("{json}Origin: http://localhost:{}\r\n", rig.port), "").0,
        200
    );
    assert_eq!(rig.miners()[0]["paused"], true);
}

#[test]
fn a_rig_pauses_resumes_and_changes_its_pool() {
    let [first, second] = [(); 2].map(|()| OpenPool::start());
    let rig = Controlled::start(&config(&[&first, &second]), "");
    first.wait_for_shares();
    rig.command("pause", json!({}), 200);
    assert_eq!(rig.miners()[0]["devices"][0]["state"], "paused");
    rig.command("resume", json!({ "profile": " SHA256D" }), 200);
    first.wait_for_shares();

    for (choice, pool, order) in [
        (json!({ "server": 2 }), &second, [2, 1]),
        (json!({ "server": first.address }), &first, [1, 2]),
        (json!({}), &second, [2, 1]),
    ] {
        assert!(rig.command("server", choice, 200).contains(&pool.address));
        pool.wait_for_shares();
        wait_until("the other is on standby", || {
            rig.miners()[0]["servers"][1]["state"] == "standby"
        });
        assert_eq!(ids(&rig), order);
    }
    assert!(rig.command("server", json!({ "server": 3 }), 409).contains("no such server"));
    assert_eq!(rig.miners()[0]["stale"], 0);
}

#[test]
fn a_reload_touches_only_what_has_changed_and_a_bad_file_changes_nothing() {
    let [first, second] = [(); 2].map(|()| OpenPool::start());
    let rig = Controlled::start(&config(&[&first]), "");
    first.wait_for_shares();
    for (bad, cause) in [
        (format!("{}treads = 2", config(&[&second])), "line 5"),
        (config(&[&second]).replace("'cpu'", "'banana'"), "banana"),
        (format!("{}coinbase-addr = 'mistyped'", config(&[&second])), "coinbase-addr"),
    ] {
        rig.save(&bad);
        assert!(rig.command("reload", json!({}), 409).contains(cause));
    }
    assert_eq!(rig.miner.times_said("nothing was reloaded"), 3);

    rig.save(&config(&[&first, &second]));
    rig.miner.send_signal("HUP");
    rig.miner.wait_for("sha256d changed");
    first.wait_for_shares();
    assert_eq!((ids(&rig), first.logins.lock().len()), (vec![1.into(), 2.into()], 1));

    rig.save(&format!("{}pass = 'new'", config(&[&second, &first])));
    rig.command("reload", json!({}), 200);
    second.wait_for_shares();
    assert_eq!(
        (ids(&rig), second.logins.lock().clone()),
        (vec![2.into(), 1.into()], vec![json!(["rig", "new"])])
    );
    assert_eq!(rig.miner.times_said(" ready "), 1);

    let accepted = rig.miners()[0]["accepted"].as_u64();
    rig.save(&format!("{}pass = 'new'\nlaunch-ms = 5", config(&[&second, &first])));
    rig.command("reload", json!({}), 200);
    second.wait_for_shares();
    let miner = rig.miners()[0].clone();
    assert_eq!((rig.miner.times_said(" ready "), second.logins.lock().len()), (2, 1));
    assert!(miner["devices"][1].is_null() && miner["devices"][0]["accepted"].as_u64() > accepted);

    rig.save(&format!("{}pass = 'new'\nlaunch-ms = 5\nshares = 1", config(&[&second, &first])));
    rig.miner.signal("HUP").exits(0);
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_a_reload_restarts_only_the_device_whose_settings_changed() {
    let config = |ms| {
        format!("local = true\nthreads = 1\ndevices = '0,cpu'\n[device.cpu]\nlaunch-ms = {ms}")
    };
    let rig = Controlled::start(&config(10), "");
    wait_until("both are ready", || rig.miner.times_said(" ready ") == 2);
    rig.save(&config(20));
    rig.command("reload", json!({}), 200);
    wait_until("the CPU is ready again", || rig.miner.times_said("cpu     ready") == 2);
    assert_eq!(
        (rig.miner.times_said("cl0     ready"), &rig.miners()[0]["devices"][0]["state"]),
        (1, &json!("ready"))
    );
}

#[test]
fn after_a_reload_blocks_pay_the_new_address() {
    const OTHER: &str = "mipcBbFg9gMiCh81Kj8tqqdgoZub1ZJRfn";
    const OTHERS_HASH: &str = "243f1394f44554f4ce3fd68649c19adc483ce924";
    let chain = Chain::new(json!({}));
    chain.addresses.lock()[OTHER] = json!(format!("76a914{OTHERS_HASH}88ac"));
    let node = chain.serve();
    let config = |address| {
        format!(
            "{CPU}url = 'http://{}'\nblock-interval = 0.05\ncoinbase-addr = '{address}'",
            node.address()
        )
    };
    let rig = Controlled::start(&config(ADDRESS), "");
    rig.miner.wait_for("accepted  block");
    rig.save(&config(OTHER));
    rig.command("reload", json!({}), 200);
    wait_until("a block pays it", || {
        node.calls("submitblock").last().unwrap().params[0].as_str().unwrap().contains(OTHERS_HASH)
    });
    assert_eq!((ids(&rig), rig.miner.times_said(" ready ")), (vec![1.into()], 1));
}

#[test]
fn a_block_that_awaits_its_verdict_during_a_reload_is_counted_once() {
    for is_node_down in [false, true] {
        let chain = Chain::new(json!({}));
        let is_held = Arc::new(AtomicBool::new(true));
        let holds = is_held.clone();
        let node = chain.serve_with(move |call| {
            if call.method == "submitblock" && !is_node_down {
                wait_until("the verdict is let go", || !holds.load(Relaxed));
            }
            (call.method == "submitblock" && holds.load(Relaxed)).then(|| status(503, "busy"))
        });
        let config = format!(
            "{CPU}url = 'http://{}'\ncoinbase-addr = '{ADDRESS}'\nretry-delay = 0.05\n",
            node.address()
        );
        let rig = Controlled::start(&config, "--blocks 1 --json");
        wait_until("a block is found", || !node.calls("submitblock").is_empty());
        rig.save(&format!("{config}coinbase-sig = 'new'"));
        rig.command("reload", json!({}), 200);
        // Longer than a server is given for its last shares.
        std::thread::sleep(Duration::from_secs(3));
        is_held.store(false, Relaxed);
        assert_eq!((rig.miner.finish().exits(0).counts(), chain.height()), ([1, 0, 0], 1));
    }
}

#[test]
fn a_reload_hands_a_password_of_the_command_line_to_no_other_account() {
    let [first, second] = [(); 2].map(|()| OpenPool::start());
    let rig = Controlled::start(&config(&[&first]), "-p hunter2");
    rig.save(&config(&[&second]).replace("'rig'", "'other'"));
    assert!(rig.command("reload", json!({}), 409).contains("--pass was given for"));
    rig.save(&config(&[&second]));
    rig.command("reload", json!({}), 200);
    second.wait_for_shares();
    assert_eq!(*second.logins.lock(), [json!(["rig", "hunter2"])]);
}

#[test]
fn a_hang_up_with_no_file_stops_in_good_order_unless_nohup_ignores_it() {
    let arguments = "mine --local -d cpu -t 1 --json";
    let miner = Miner::start(arguments);
    miner.wait_for("ready");
    assert_eq!(miner.signal("HUP").exits(0).last()["event"], "summary");

    let miner = Miner::spawn(
        Command::new("nohup")
            .arg(env!("CARGO_BIN_EXE_orecart"))
            .args(arguments.split(' '))
            .args(["--blocks", "2"]),
    );
    miner.wait_for("ready");
    assert_eq!(miner.signal("HUP").exits(0).last()["blocks"], 2);
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_works_the_buttons_and_another_site_cannot() {
    let [first, second] = [(); 2].map(|()| OpenPool::start());
    let rig = Controlled::start(&config(&[&first, &second]), "");
    first.wait_for_shares();
    let mut chromium = Chromium::open(&format!("http://owner:s3cret@127.0.0.1:{}/", rig.port));
    for (button, is_paused) in [("Pause", true), ("Resume", false)] {
        chromium.click(button);
        wait_until("the rig obeys", || rig.miners()[0]["paused"] == is_paused);
    }
    chromium.wait_for("Pause");
    chromium.click("Use first");
    chromium.wait_for("now comes first");
    second.wait_for_shares();
    rig.save("<b>bad</b>");
    chromium.click("Reload config");
    chromium.wait_for("nothing was reloaded");
    rig.save(&config(&[&first]));
    chromium.click("Reload config");
    wait_until("the file is read", || ids(&rig) == [1]);

    // The browser now adds the password to any request for the rig.
    let other_site = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", other_site.server_addr());
    std::thread::spawn(move || {
        for request in other_site.incoming_requests() {
            let html = crate::support::http::header("Content-Type", "text/html");
            let _ = request.respond(
                tiny_http::Response::from_string("<form>another site</form>").with_header(html),
            );
        }
    });
    chromium.go_to(&url);
    chromium.wait_for("another site");
    let pause = format!("http://127.0.0.1:{}/api/v1/pause", rig.port);
    for extra in ["mode: 'no-cors'", "headers: { 'Content-Type': 'application/json' }"] {
        chromium.evaluate(&format!("fetch('{pause}', {{ method: 'POST', credentials: 'include', body: '{{}}', {extra} }}).catch(() => {{}})"));
    }
    chromium.evaluate(&format!(
        "Object.assign(document.forms[0], {{ method: 'POST', action: '{pause}' }}).submit()"
    ));
    chromium.wait_for("another site may not send commands");
    assert_eq!(rig.miners()[0]["paused"], false);
}

#[test]
#[ignore = "needs tmux"]
fn tmux_has_a_key_to_change_pool_and_closing_it_ends_the_run() {
    let [first, second] = [(); 2].map(|()| OpenPool::start());
    let (_folder, path) = saved(config(&[&first, &second]));
    let tmux = Tmux(tempfile::tempdir().unwrap());
    tmux.run(&[
        "new-session",
        "-d",
        "-x",
        "80",
        "-y",
        "24",
        env!("CARGO_BIN_EXE_orecart"),
        "mine",
        "--tui",
        "-c",
        &path,
    ]);
    first.wait_for_shares();
    tmux.wait_for("s switch pool");
    tmux.run(&["send-keys", "s"]);
    second.wait_for_shares();
    let pid = tmux.run(&["display-message", "-p", "#{pane_pid}"]);
    drop(tmux);
    wait_until("it ends with its terminal", || {
        std::fs::read(format!("/proc/{}/cmdline", pid.trim())).unwrap_or_default().is_empty()
    });
}
