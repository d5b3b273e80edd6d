//! What scripts/package.sh makes, unpacked and run away from the checkout.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::free_port;
use crate::support::miner::{Miner, run_command};
use crate::support::pool::Pool;
use crate::support::rig::serve_hostile;

#[test]
#[ignore = "needs dpkg-deb, jq and curl"]
fn dpkg_each_package_mines_and_hiveos_gets_its_statistics() {
    let folder = tempfile::tempdir().unwrap();
    let pool = Pool::new();
    let port = free_port();
    let bash = |script: &str| {
        let mut bash = Command::new("bash");
        bash.args(["-ec", script])
            .current_dir(&folder)
            .env("ORECART_API_PORT", port.to_string())
            .env("ORECART_LOG_BASENAME", "logs/orecart");
        bash
    };
    let package = format!(
        "'{}/scripts/package.sh' . '{}'",
        env!("CARGO_MANIFEST_DIR"),
        env!("CARGO_BIN_EXE_orecart")
    );
    run_command(&mut bash(&format!(
        "{package}; dpkg-deb -R *.deb root; for archive in *.tar.gz; do tar xf $archive; done"
    )))
    .exits(0);
    for mine in [
        "root/usr/bin/orecart mine -c root/etc/orecart/orecart.toml",
        "orecart-*-linux/orecart mine --local",
    ] {
        assert_eq!(
            run_command(&mut bash(&format!("{mine} -d cpu --blocks 1 --json"))).exits(0).counts(),
            [1, 0, 0]
        );
    }
    let listing = "ls root/DEBIAN root/lib/systemd/system; zgrep -c 'ORECART PLOT CREATE' root/usr/share/man/man1/*; \
        . root/usr/share/bash-completion/completions/orecart; complete -p orecart";
    let listing = run_command(&mut bash(listing)).exits(0).stdout;
    assert!(
        listing.contains("conffiles\ncontrol\n\n") && listing.contains("orecart.service\n1\n"),
        "{listing}"
    );

    let configure = "configure() { . orecart/h-config.sh; }; configure";
    run_command(&mut bash(configure)).exits(1);
    let sheet = [
        ("CUSTOM_ALGO", "sha256"),
        ("CUSTOM_URL", &format!("{}\n 127.0.0.1:1", pool.address())),
        ("CUSTOM_TEMPLATE", "wallet.rig"),
        ("CUSTOM_PASS", "a\"b\\$(touch oops)"),
        ("CUSTOM_USER_CONFIG", "-d cpu\n-t 1 --user-agent 'two words;$(touch oops)'"),
    ];
    run_command(bash(configure).envs(sheet)).exits(0);
    let poll =
        || run_command(&mut bash(r#". orecart/h-stats.sh; echo "[$khs, $stats]""#)).exits(0).last();
    assert_eq!(poll(), json!([0, null]));

    serve_hostile(pool);
    let miner = Miner::spawn(&mut bash("exec orecart/h-run.sh >&2"));
    miner.wait_for("accepted  share");
    let [khs, stats]: [Value; 2] = serde_json::from_value(poll()).unwrap();
    assert!(
        khs.as_f64() > Some(0.0)
            && stats["hs"] == json!([khs])
            && stats["ar"][0].as_u64() > Some(0),
        "{stats}"
    );
    assert_eq!(
        [&stats["algo"], &stats["temp"], &stats["bus_numbers"]],
        [&json!("sha256"), &json!([0]), &json!([null])]
    );
    miner.signal("TERM").exits(0);
    assert!(
        fs::read_to_string(folder.path().join("logs/orecart.log")).unwrap().contains("accepted")
    );
    assert!(!folder.path().join("oops").exists());

    run_command(bash(configure).envs(sheet).env("CUSTOM_USER_CONFIG", "-t 1 'oops -x none"))
        .exits(0);
    run_command(&mut bash("orecart/h-run.sh >&2")).exits(2).says("quote");

    // HiveOS goes on after a flight sheet that is refused.
    run_command(bash(configure).envs(sheet).env("CUSTOM_URL", "")).exits(1);
    run_command(&mut bash("orecart/h-run.sh")).exits(2).says("needs a pool URL");
}
