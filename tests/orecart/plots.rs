//! Writing and looking after Signum plots.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::kernels::edited;
use crate::support::miner::{Miner, command, run, run_command};
use crate::support::signum::{NONCE_BYTES, contents, edit, folder, folder_with, names, plot};
use crate::support::wait_until;
use crate::vectors::{self, text};

const ORECART: &str = env!("CARGO_BIN_EXE_orecart");

fn assert_known_plots(options: &str) {
    for case in vectors::list("signum/plots.json") {
        let (folder, [id, start]) =
            (folder(), ["account", "start_nonce"].map(|name| text(&case[name])));
        let [nonces, stagger, poc] = ["nonces", "stagger", "poc"].map(|name| &case[name]);
        let layout =
            format!("--id {id} --start {start} --nonces {nonces} --stagger {stagger} --poc {poc}");
        run(&format!("plot create {layout} {options} {}", folder.path().display())).exits(0);
        assert_eq!(names(folder.path()), [text(&case["file_name"])]);
        let bytes = fs::read(folder.path().join(text(&case["file_name"]))).unwrap();
        assert_eq!(hex::encode(Sha256::digest(bytes)), case["sha256"], "{layout}");
    }
}

#[test]
#[ignore = "needs ORECART_VECTORS"]
fn vectors_of_plots_are_written_by_the_cpu() {
    assert_known_plots("-d cpu --mem 11M");
}

#[test]
#[ignore = "needs an OpenCL device and ORECART_VECTORS"]
fn opencl_vectors_of_plots() {
    assert_known_plots("-d 0");
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_plots_equal_the_cpus_at_any_batch_size_and_in_any_mix() {
    let create = "--id 12345 --start 0 --nonces 64 --file-size 8M";
    let expected = contents(folder_with(create).path());
    for options in ["-d 0 --mem 4M", "-d 0 --mem 12M --work-size 24", "-d 0,cpu -t 1"] {
        let folder = folder();
        run(&format!("plot create {create} {options} {}", folder.path().display())).exits(0);
        assert_eq!(contents(folder.path()), expected, "{options}");
    }
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_a_wrong_nonce_stops_the_run_and_nothing_gets_a_plots_name() {
    let (from, to) =
        ("first_nonce + get_global_id(0)", "first_nonce + min((uint)get_global_id(0), 2u)");
    let (kernels, folder) = (edited("src/chains/signum/nonces/nonces.cl", from, to), folder());
    let mut create = command("plot create --id 1 --start 0 --nonces 4 -d 0 --kernel-dir");
    run_command(create.arg(kernels.path()).arg(folder.path())).exits(3).says("wrongly");
    assert_eq!(names(folder.path()), ["1_0_4.progress", "1_0_4.unfinished"]);
}

/// Kills the command at random moments until it ends by itself. Returns how often.
fn kill_until_done(arguments: &str, rng: &mut fastrand::Rng, after_kill: impl Fn()) -> u32 {
    let mut kills = 0;
    loop {
        let mut miner = Miner::start(arguments);
        // Later and later, so that a slow machine gets there too.
        let moment = Instant::now() + Duration::from_millis(rng.u64(..900 + 40 * u64::from(kills)));
        wait_until("it is time", || Instant::now() > moment || miner.has_ended());
        if miner.has_ended() {
            miner.finish().exits(0);
            return kills;
        }
        drop(miner);
        after_kill();
        kills += 1;
    }
}

#[test]
fn a_hundred_kills_across_create_convert_and_repair_lose_nothing() {
    let layouts = ["--poc 1 --stagger 6", "--poc 1", "--stagger 4", ""];
    let wholes = layouts.map(|layout| {
        contents(
            folder_with(&format!("--id 9 --start 0 --nonces 24 --file-size 3M {layout}")).path(),
        )
    });
    let (mut rng, mut kills) = (fastrand::Rng::with_seed(1), 0);
    for turn in 0.. {
        let folder = folder();
        let (path, layout) = (folder.path(), turn % 3);
        let common = format!("-d cpu -t 1 --mem 3M {}", path.display());
        let only_whole_plots_have_names = || {
            for (name, checksum) in
                contents(path).into_iter().filter(|(name, _)| !name.contains('.'))
            {
                assert!(wholes.iter().any(|whole| whole.get(&name) == Some(&checksum)), "{name}");
            }
        };
        let create = format!(
            "plot create --id 9 --start 0 --nonces 24 --file-size 3M {} {common}",
            layouts[layout]
        );
        kills += kill_until_done(&create, &mut rng, only_whole_plots_have_names);
        assert_eq!(contents(path), wholes[layout]);

        let convert = format!("plot convert {} {common}", ["", "--in-place"][turn % 2]);
        kills += kill_until_done(&convert, &mut rng, only_whole_plots_have_names);
        assert_eq!(contents(path), wholes[3]);

        edit(&path.join("9_12_12"), |bytes| bytes[rng.usize(..NONCE_BYTES)..].fill(7));
        edit(&path.join("9_0_12"), |bytes| bytes.truncate(bytes.len() - turn % 2 * 999));
        kills += kill_until_done(&format!("plot repair {common}"), &mut rng, || ());
        assert_eq!(contents(path), wholes[3]);
        if kills >= 100 && turn >= 3 {
            break;
        }
    }
}

#[test]
#[cfg(unix)]
fn a_write_error_names_the_file_and_leaves_it_resumable() {
    let (create, folder) = ("create --id 5 --start 0 --nonces 16 --stagger 4 --mem 2M", folder());
    fs::File::create(folder.path().join("5_0_16_4_2.unfinished"))
        .unwrap()
        .set_len(16 * NONCE_BYTES as u64)
        .unwrap();
    let limited = format!(
        "ulimit -f 2500; exec '{ORECART}' plot {create} -d cpu '{}'",
        folder.path().display()
    );
    run_command(Command::new("bash").args(["-c", &limited]))
        .exits(3)
        .says("5_0_16_4_2")
        .says("File too large");
    assert!(plot("verify", folder.path()).exits(1).stdout.contains("unfinished, at 8 of 16"));
    plot(create, folder.path()).exits(0).says("after 8 nonces");
    assert_eq!(contents(folder.path()), contents(folder_with(&create[7..]).path()));
}

#[test]
#[ignore = "needs a mount namespace"]
fn unshare_a_full_disk_refuses_a_new_plot_and_resumes_an_old_one() {
    let folder = folder();
    let script = format!(
        r#"mount -t tmpfs -o size=8M small "$0" && cd "$0" || exit 9
        plot() {{ '{ORECART}' plot "$@" -d cpu -t 1 --mem 2M .; echo "status $?"; }}
        plot create --id 1 --start 0 --nonces 64; ls
        '{ORECART}' plot create --id 1 --start 0 --nonces 28 --poc 1 -d cpu -t 1 --mem 2M . &
        until '{ORECART}' plot list . 2>&1 | grep -q 'at [1-9]'; do sleep 0.01; done
        kill -9 $!; wait; cat /dev/zero > ballast
        plot create --id 1 --start 0 --nonces 28 --poc 1; rm ballast
        plot convert; plot verify; rm 1_0_28
        plot create --id 1 --fill; ls"#
    );
    let output =
        run_command(Command::new("unshare").args(["-rm", "sh", "-c", &script]).arg(folder.path()));
    let output = output
        .exits(0)
        .says("needs 16777216 bytes (16.0 MiB), and has 8388608 bytes")
        .says("resuming")
        .says("in place");
    let lines = Vec::from_iter(output.stdout.lines().filter(|line| !line.contains('/')));
    assert_eq!(
        lines,
        ["status 2", "status 0", "status 0", "status 0", "status 0", "1_0_27"],
        "{output:?}"
    );
}

#[test]
fn another_plotters_unfinished_file_is_resumed_as_far_as_it_is_right() {
    let create = "--id 7 --start 100 --nonces 72";
    let (folder, whole) = (folder_with(create), |bytes: &mut Vec<u8>, good: usize| {
        bytes.chunks_mut(72 * 64).for_each(|row| row[good * 64..].fill(0));
        *bytes.last_chunk_mut().unwrap() = [64, 0, 0, 0, 0xaf, 0xfe, 0xaf, 0xfe];
    });
    let expected = contents(folder.path());
    for (good, made) in [(64, "made 8 nonces"), (60, "made 72 nonces")] {
        edit(&folder.path().join("7_100_72"), |bytes| whole(bytes, good));
        plot("verify", folder.path()).exits(1);
        plot(&format!("create {create}"), folder.path()).exits(0).says(made);
        assert_eq!(contents(folder.path()), expected);
    }
}

#[test]
fn a_locked_file_fails_its_own_disk_only_and_a_finished_plot_is_left_alone() {
    let [first, second] = [folder(), folder()];
    let held = fs::File::create(first.path().join("3_0_2.unfinished")).unwrap();
    held.lock().unwrap();
    let create = format!("create --id 3 --start 0 --nonces 2 --json {}", first.path().display());
    plot(&create, second.path()).exits(3).says("another run is writing it");
    assert_eq!(names(second.path()), ["3_2_2"]);

    drop(held);
    edit(&second.path().join("3_2_2"), |bytes| bytes[0] ^= 1);
    let before = contents(second.path());
    let states =
        plot(&create, second.path()).exits(0).lines().into_iter().map(|line| line["state"].clone());
    assert_eq!(Vec::from_iter(states), ["exists", "finished"]);
    assert_eq!(contents(second.path()), before);
}

#[test]
fn plans_follow_what_is_on_the_disks() {
    let (folder, other) = (folder(), folder_with("--id 1 --start 10 --nonces 2"));
    let planned = |options: &str| {
        let lines = plot(
            &format!("create --id S-2223-2222-KB8Y-22222 --dry-run --json {options}"),
            folder.path(),
        )
        .exits(0)
        .lines();
        Vec::from_iter(
            lines.iter().map(|line| text(&line["path"]).rsplit('/').next().unwrap().to_owned()),
        )
        .join(" ")
    };
    assert_eq!(planned("--nonces 7 --file-size 1M"), "1_0_4 1_4_3");
    assert_eq!(planned(&format!("--size 0.75MiB --avoid {}", other.path().display())), "1_12_3");
    assert_eq!(planned("--nonces 1 --shard 1/3"), format!("1_{}_1", 1_u64 << 61));
    assert_eq!(planned("--nonces 40 --sequential --mem 24M"), "1_0_32 1_32_8");
    assert!(names(folder.path()).is_empty());
    fs::write(folder.path().join("1_50_5.unfinished"), "").unwrap();
    assert_eq!(planned("--fill"), "1_50_5");

    for (options, cause) in [
        ("--id S-2223-2222-KB8Y-22223 --nonces 1", "mistyped"),
        ("--id 1 --start 18446744073709551615 --nonces 2", "past the last nonce"),
        ("--id 1 --start 0 --size 9000TiB", "free"),
        ("--id 1 --start 0 --nonces 10 --stagger 4", "not a multiple"),
        ("--id 1 --start 0 --nonces 9999999 --file-size 256K", "raise --file-size"),
        ("--id 1 --size 1K", "256 KiB"),
        ("--id 1 --nonces 1 --shard 4/3", "not one of 3"),
        ("--id 1 --nonces 1 --mem 256K", "--mem is too small"),
        ("--id 1 --start 0 --nonces 9 --sequential --file-size 2M --mem 1M", "raise --mem"),
        ("--id 1 --nonces 1 /no/such/folder", "not a folder"),
    ] {
        plot(&format!("create {options}"), folder.path()).exits(2).says(cause);
    }
}

#[test]
fn damage_is_named_and_only_it_is_rewritten() {
    let folder = folder_with("--id 2 --start 1000 --nonces 40");
    let (file, expected) = (folder.path().join("2_1000_40"), contents(folder.path()));
    edit(&file, |bytes| *bytes.last_chunk_mut().unwrap() = [0; 8]);
    assert!(plot("verify", &file).exits(0).stdout.contains("last 8 bytes are zero"));

    edit(&file, |bytes| {
        [(1, 3), (2000, 4), (4095, 39)]
            .iter()
            .for_each(|(row, column)| bytes[(row * 40 + column) * 64] ^= 1)
    });
    let damaged = json!([["1003", "1004"], ["1039", "1039"]]);
    assert_eq!(plot("verify --full --json --mem 2M", &file).exits(1).last()["damaged"], damaged);
    let sampled = plot("verify --samples 1", &file).exits(1).stdout;
    assert!(
        sampled.contains(": 1039.") && sampled.contains("32 of 4096 scoops in 8 of 40"),
        "{sampled}"
    );
    assert_eq!(plot("repair --json", &file).exits(0).last()["damaged"], damaged);
    assert_eq!(contents(folder.path()), expected);

    edit(&file, |bytes| bytes.truncate(999_999));
    assert!(plot("verify", &file).exits(1).stdout.contains("has 999999 bytes"));
    plot("repair", &file).exits(0);
    assert_eq!(contents(folder.path()), expected);
}

#[test]
#[cfg(unix)]
fn no_other_file_is_written_over_or_left_with_a_false_name() {
    let (real, other) = (folder_with("--id 1 --start 0 --nonces 2 --poc 1"), folder());
    fs::write(other.path().join("2023_12_2"), "a diary".repeat(20)).unwrap();
    std::os::unix::fs::symlink(real.path().join("1_0_2_2"), other.path().join("1_0_2_2")).unwrap();
    let before = contents(other.path());
    plot("repair", other.path()).exits(3).says("left alone");
    plot("convert --in-place", &other.path().join("1_0_2_2")).exits(3).says("symbolic link");
    assert_eq!(contents(other.path()), before);
}

#[test]
fn leftovers_neither_shrink_a_plan_nor_block_one() {
    let folder = folder_with("--id 1 --start 0 --nonces 1");
    let touch = |name: &str| fs::write(folder.path().join(name), "").unwrap();
    let planned =
        || plot("create --id 1 --nonces 3 --file-size 256K --dry-run", folder.path()).exits(0);
    ["1_0_1.unfinished", "1_0_1.progress"].into_iter().for_each(touch);
    assert_eq!(planned().says("can be removed").stdout.lines().count(), 3);
    plot(
        &format!("verify {}", folder.path().join("1_0_1.progress").display()),
        &folder.path().join("1_0_1"),
    )
    .exits(0);
    fs::remove_file(folder.path().join("1_0_1.unfinished")).unwrap();
    ["1.planning", "1_1_1.unfinished"].into_iter().for_each(touch);
    assert!(planned().stdout.trim().ends_with("1_3_1"));
}

#[test]
fn a_list_of_ten_thousand_plots_counts_each_nonce_once_and_passes_over_strays() {
    let folder = folder();
    let sparse = |name: &str, nonces: usize| {
        fs::File::create(folder.path().join(name))
            .unwrap()
            .set_len((nonces * NONCE_BYTES) as u64)
            .unwrap();
    };
    (0..10_000).for_each(|nth| sparse(&format!("1_{}_2", 2 * nth), 2));
    [("1_19999_3", 3), ("2_0_4", 3), ("2_4_4.unfinished", 4), ("notes.txt", 0), ("2_0_0", 0)]
        .iter()
        .for_each(|(name, nonces)| sparse(name, *nonces));
    let lines = run(&format!("plot list --json {}", folder.path().display()))
        .exits(0)
        .says("2_0_0")
        .never_says("notes")
        .lines();
    let values = |kind: &str, name: &str| {
        Vec::from_iter(
            lines.iter().filter(|line| line["kind"] == kind).map(|line| line[name].clone()),
        )
    };
    assert_eq!(
        (values("account", "nonces"), values("overlap", "nonces")),
        (vec![json!(20_002), json!(0)], vec![json!(1)])
    );
    assert_eq!(values("plot", "state")[10_000..], ["finished", "wrong_size", "unfinished"]);
}

#[test]
#[cfg(target_os = "linux")]
fn memory_stays_within_the_cap_whatever_the_threads() {
    let folder = folder();
    let mut create = command("plot create --id 1 --nonces 1024 --mem 16M -d cpu -t 64");
    let miner = Miner::spawn(create.arg(folder.path()));
    let list = format!("plot list {}", folder.path().display());
    let done = || run(&list).stdout.split(", at ").nth(1)?.split(' ').next()?.parse::<u32>().ok();
    wait_until("each sheet has been used", || done() > Some(64));
    assert!(miner.gauge("VmHWM") < 116 << 10, "{} KiB", miner.gauge("VmHWM"));
}
