//! Config files.

use std::fs;

use serde_json::Value;

use crate::support::miner::{Miner, run};
use crate::support::pool::Pool;
use crate::support::saved;

#[test]
fn the_example_is_valid_with_or_without_its_comments_and_is_never_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new.toml").display().to_string();
    run(&format!("config init {path}")).exits(0);
    run(&format!("config init {path}")).exits(2).says("exists");
    run(&format!("mine -c {path} -d cpu --blocks 1")).exits(0);

    let example = fs::read_to_string(&path).unwrap();
    let is_setting =
        |line: &&str| line.starts_with('#') && !line.starts_with("# ") && !line.starts_with("##");
    let all: String =
        example.lines().filter(is_setting).map(|line| format!("{}\n", &line[1..])).collect();
    let (_folder, path) = saved(all);
    // Every key and value passes, and only then do the settings meet each other.
    run(&format!("config check {path}")).exits(2).says("profile disks").never_says("line");
}

#[test]
fn a_file_from_notepad_logs_in_to_its_pools_in_order_and_flags_override_it() {
    let first = Pool::new();
    let second = Pool::new();
    let text = format!(
        "\u{feff}Algo = ' SHA256D '\r\nretry_delay = 0.01\r\ndevices = ['cpu']\r\nthreads = 1\r\nshares = 99\r\n\r\n\
         [[pool]]\r\nurl = '{}'\r\nuser = 'w.rig1'\r\npass = 1234\r\n\
         [[pool]]\r\nurl = '{}'\r\nuser = 'bäckup'\r\npass-file = 'secret.txt'\r\n[device.cpu]\r\nlaunch-ms = 5\r\n",
        first.address(),
        second.address()
    );
    let utf_16 = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    for (bytes, flags, logins) in [
        (text.as_bytes(), "", [["w.rig1", "1234"], ["bäckup", "hunter2"]]),
        (&utf_16, "-u other", [["other", "x"]; 2]),
    ] {
        let (folder, path) = saved(bytes);
        fs::write(folder.path().join("secret.txt"), "hunter2\r\n").unwrap();
        let miner = Miner::start(&format!("mine -c {path} --time-limit 200 {flags}"));
        for (pool, login) in [&first, &second].into_iter().zip(logins) {
            let mut client = pool.accept();
            let subscribe = client.expect("mining.subscribe").unwrap();
            client.reply(&subscribe, serde_json::json!([[], "00", 4]));
            assert_eq!(client.expect("mining.authorize").unwrap()["params"], Value::from(login));
        }
        drop(miner);
        while first.was_called() || second.was_called() {}
        assert_eq!(
            run(&format!("mine -c {path} --local --shares 1 --json")).exits(0).counts(),
            [1, 0, 0]
        );
    }
}

#[test]
fn a_fault_is_reported_with_its_line_and_the_nearest_name_and_no_password() {
    for (text, line, advice) in [
        ("local = true\ntreads = 2", 2, "nearest is \"threads\""),
        ("\nalgo = 'scrpyt'", 2, "nearest is \"scrypt\""),
        ("threads = 0", 1, "from 1 to 1024"),
        ("tui = 'yes'", 1, "true or false"),
        ("[[pool]]\nurl = 'h:1'\npasword = 'hunter2'", 3, "nearest is \"pass\""),
        ("[[pool]]\nurl = 'h:1'\nalgo = 'scrypt'", 3, "above the first [[pool]]"),
        ("[[pool]]\nurl = 'u:hunter2@h'", 2, "port is missing"),
        ("\n[[pool]]\nuser = 'u'", 2, "no url"),
        ("pass = \"hunter2\n", 1, "string"),
        ("kernel-dir = \"C:\\kernels\"", 1, "single quotes"),
        ("kernel-dir = \"C:\\kim’s kernels\"", 1, "single quotes"),
        ("\npass =\u{a0}'hunter2'", 2, "no-break space"),
        ("pass = “hunter2”", 1, "curly quotes"),
        ("[device.first]\nlaunch-ms = 1", 1, "not cpu, an index"),
        ("[device.0]\ngpu-memory = '1G'", 2, "nearest is \"gpu-mem\""),
        ("mine = ['ect']\n[profile.etc]", 1, "nearest is \"etc\""),
        ("[profile.a]\napi-bind = 1", 2, "whole process"),
        ("gpu-mem = '1G'\ngpu_mem = '2G'", 2, "twice"),
    ] {
        let (_folder, path) = saved(text);
        run(&format!("config check {path}"))
            .exits(2)
            .says(&format!("rig.toml, line {line}: "))
            .says(advice)
            .never_says("hunter2");
    }
    let too_deep = format!("plots = {}", "[".repeat(100_000));
    for (text, cause) in [
        ("#".repeat(2 << 20), "over 1048576 bytes"),
        (too_deep, "line 1"),
        ("local = true\nurl = 'h:1'".into(), "both"),
        ("local = true\ndevices = 'banana'".into(), "not cpu, gpu"),
        ("algo = 'signum'\nlocal = true\nplots = 'nowhere'".into(), "nowhere"),
        ("algo = 'signum'\nlocal = true\ntarget-deadline = 0".into(), "line 3"),
    ] {
        let (_folder, path) = saved(text);
        run(&format!("config check {path}")).exits(2).says(cause);
    }
}

#[test]
fn profiles_mine_different_algorithms_in_one_process() {
    let (_folder, path) = saved(
        "local = true\nblocks = 1\nthreads = 1\ndevices = 'cpu'\nmine = ['coin', 'disks']\n\
         [profile.coin]\nalgo = 'scrypt'\nblocks = 2\n[profile.disks]\nalgo = 'signum'\n",
    );
    let summaries = |flags: &str| {
        let lines = run(&format!("mine -c {path} --json {flags}")).exits(0).lines().into_iter();
        let summaries = lines.filter(|line| line["event"] == "summary");
        Vec::from_iter(
            summaries.map(|line| format!("{} {} {}", line["miner"], line["unit"], line["blocks"])),
        )
    };
    assert_eq!(summaries(""), [r#""coin" "H/s" 2"#, r#""disks" "scoops/s" 1"#]);
    assert_eq!(summaries("--profile COIN --blocks 1"), [r#"null "H/s" 1"#]);
    run(&format!("mine -c {path} --profile disk")).exits(2).says("nearest is \"disks\"");
}

#[test]
fn a_shared_login_reaches_only_its_own_kind_of_server_and_a_profile_may_change_its_password() {
    let node =
        "user = 'rpc'\npass = 'hunter2'\ncoinbase-addr = '1A1zP1eP5QGefi2DMPTfTL5SLmv7DivfNa'";
    for text in [
        format!("url = ['http://127.0.0.1:1', 'stratum+tcp://127.0.0.1:1']\n{node}"),
        format!("url = 'http://127.0.0.1:1'\n{node}\n[profile.p]\nurl = '127.0.0.1:1'"),
    ] {
        let (_folder, path) = saved(text);
        run(&format!("config check {path}")).exits(2).says("user name");
    }

    let pool = Pool::new();
    let (_folder, path) = saved(format!(
        "mine = 'p'\nurl = '{}'\nuser = 'w'\npass-file = 'gone'\n[Profile.p]\npass = 'own'",
        pool.address()
    ));
    let _miner = Miner::start(&format!("mine -c {path} -d cpu -t 1"));
    let mut client = pool.accept();
    let subscribe = client.expect("mining.subscribe").unwrap();
    client.reply(&subscribe, serde_json::json!([[], "00", 4]));
    assert_eq!(client.expect("mining.authorize").unwrap()["params"], Value::from(["w", "own"]));
}

#[test]
fn a_flag_displaces_the_settings_that_it_is_an_alternative_to() {
    let (_folder, path) = saved("tui = true\nurl = 'h:1'\nuser = 'w'\npass-file = 'gone'");
    let output = run(&format!("mine -c {path} --local --json -d cpu --shares 1")).exits(0);
    assert_eq!(output.counts(), [1, 0, 0]);
}
