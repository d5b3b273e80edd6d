//! What scripts/package.sh makes, unpacked and run away from the checkout; its systemd unit; and the
//! workflow that releases it.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::free_port;
use crate::support::miner::{Miner, run_command};
use crate::support::pool::Pool;
use crate::support::rig::serve_hostile;

const UNIT: &str = include_str!("../../packaging/debian/orecart.service");
const WORKFLOW: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/.github/workflows/build.yml");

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
    for blank in ["CUSTOM_URL", "CUSTOM_ALGO"] {
        run_command(bash(configure).envs(sheet)).exits(0);
        run_command(bash(configure).envs(sheet).env(blank, "")).exits(1);
        run_command(&mut bash("orecart/h-run.sh")).exits(2).says("needs a pool URL");
    }
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_accepts_the_unit_without_a_warning() {
    let folder = tempfile::tempdir().unwrap();
    let unit = folder.path().join("orecart.service");
    fs::write(&unit, UNIT.replace("/usr/bin/orecart", env!("CARGO_BIN_EXE_orecart"))).unwrap();
    // A setting that it cannot read is only a warning, which names the file.
    run_command(Command::new("systemd-analyze").args(["verify", "--man=no"]).arg(unit))
        .exits(0)
        .never_says("orecart.service");
}

/// The words of all the unit's lines with this key.
fn unit_setting(key: &str) -> Vec<&'static str> {
    let values = UNIT.lines().filter_map(|line| line.strip_prefix(key)?.strip_prefix('='));
    values.flat_map(str::split_whitespace).collect()
}

#[test]
fn the_unit_finds_its_config_with_only_the_specifiers_of_ubuntu_22_04() {
    // That has systemd 249, and %d came with 251.
    for after in UNIT.split('%').skip(1) {
        assert!(after.starts_with(['C', 'S']), "%{after}");
    }
    assert_eq!(unit_setting("LoadCredential"), ["orecart.toml:/etc/orecart/orecart.toml"]);
    let config = ["--config", "${CREDENTIALS_DIRECTORY}/orecart.toml"];
    assert!(unit_setting("ExecStart").ends_with(&config));
}

#[test]
fn the_unit_has_its_cards_at_boot() {
    for key in ["Wants", "After"] {
        assert!(unit_setting(key).contains(&"modprobe@nvidia_uvm.service"), "{key}");
    }
    // As root, and with no harm done where there is no such program.
    let before = unit_setting("ExecStartPre").join(" ");
    assert!(before.contains("-+/usr/bin/nvidia-modprobe --unified-memory"), "{before}");
    let allowed = unit_setting("DeviceAllow");
    for rule in [["char-drm", "rw"], ["char-kfd", "rw"], ["char-nvidia*", "rwm"]] {
        assert!(allowed.chunks(2).any(|other| other == rule), "{rule:?}");
    }
    assert_eq!(unit_setting("SupplementaryGroups"), ["video", "render"]);
    assert!(unit_setting("PrivateDevices").is_empty());
}

#[test]
#[ignore = "needs actionlint"]
fn actionlint_accepts_the_workflow() {
    run_command(Command::new("actionlint").arg(WORKFLOW)).exits(0);
}

#[test]
fn a_release_needs_no_retired_runner_and_does_not_wait_for_macos() {
    let workflow = fs::read_to_string(WORKFLOW).unwrap();
    for retired in ["macos-13", "macos-14", "ubuntu-20.04", "windows-2019"] {
        assert!(!workflow.contains(retired), "{retired}");
    }
    for line in ["fail-fast: false", "continue-on-error: ${{ startsWith(matrix.os, 'macos') }}"] {
        assert!(workflow.lines().any(|other| other.trim() == line), "{line}");
    }
}

#[test]
fn a_release_for_linux_is_built_with_the_glibc_of_the_oldest_hiveos() {
    let workflow = fs::read_to_string(WORKFLOW).unwrap();
    let steps = workflow.split("\n      - ");
    let on_linux = steps.filter(|step| !step.starts_with("if: runner.os != 'Linux'"));
    let builds = Vec::from_iter(on_linux.filter(|step| step.contains("cargo build")));
    let is_in_container = |step: &str| step.contains("docker run") && step.contains("ubuntu:18.04");
    assert!(matches!(builds[..], [step] if is_in_container(step)), "{builds:?}");
    // With no binary named, the script would build another.
    assert!(workflow.contains("scripts/package.sh packages target/release/orecart"));
}
