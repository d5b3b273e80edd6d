//! Writing and looking after Signum plots.

use std::fs;
use std::process::Command;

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
        let folder = folder();
        let [id, start] = ["account", "start_nonce"].map(|name| text(&case[name]));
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
    let from = "first_nonce + get_global_id(0)";
    let to = "first_nonce + min((uint)get_global_id(0), 2u)";
    let kernels = edited("src/chains/signum/nonces/nonces.cl", from, to);
    let folder = folder();
    let mut create = command("plot create --id 1 --start 0 --nonces 4 -d 0 --kernel-dir");
    run_command(create.arg(kernels.path()).arg(folder.path())).exits(3).says("wrongly");
    assert_eq!(names(folder.path()), ["1_0_4.progress", "1_0_4.unfinished"]);
}

#[test]
#[cfg(unix)]
fn a_write_error_names_the_file_and_leaves_it_resumable() {
    let create = "create --id 5 --start 0 --nonces 16 --stagger 4 --mem 2M";
    let folder = folder();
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
        plot create --id 1 --start 0 --nonces 28 --poc 1; cat /dev/zero >> ballast
        plot convert --in-place; ls; truncate -s -4096 ballast
        plot convert; rm ballast; plot verify; rm 1_0_28
        plot create --id 1 --start 0 --fill; ls"#
    );
    let output =
        run_command(Command::new("unshare").args(["-rm", "sh", "-c", &script]).arg(folder.path()));
    let output = output
        .exits(0)
        .says("needs 16777216 bytes (16.0 MiB), and has 8388608 bytes")
        .says("resuming")
        .says("free 4096 bytes")
        .says("in place");
    let lines = Vec::from_iter(output.stdout.lines().filter(|line| !line.contains('/')));
    assert_eq!(
        lines,
        [
            "status 2",
            "status 0",
            "status 3",
            "1_0_28_28",
            "ballast",
            "status 0",
            "status 0",
            "status 0",
            "1_0_27"
        ],
        "{output:?}"
    );
}

#[test]
fn another_plotters_unfinished_file_is_resumed_as_far_as_it_is_right() {
    let create = "--id 7 --start 100 --nonces 72";
    let folder = folder_with(create);
    let whole = |bytes: &mut Vec<u8>, good: usize| {
        bytes.chunks_mut(72 * 64).for_each(|row| row[good * 64..].fill(0));
        *bytes.last_chunk_mut().unwrap() = [64, 0, 0, 0, 0xaf, 0xfe, 0xaf, 0xfe];
    };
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
fn damage_is_named_and_only_it_is_rewritten() {
    let folder = folder_with("--id 2 --start 1000 --nonces 40");
    let file = folder.path().join("2_1000_40");
    let expected = contents(folder.path());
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
    let verdict = plot("verify", &file).exits(1).stdout;
    assert!(verdict.contains("has 999999 bytes") && verdict.contains("`plot repair` completes it"));
    plot("repair", &file).exits(0);
    assert_eq!(contents(folder.path()), expected);

    edit(&file, |bytes| bytes.push(0));
    let too_long = contents(folder.path());
    assert!(plot("repair", &file).exits(1).stdout.contains("cut it to that size"));
    assert_eq!(contents(folder.path()), too_long);

    edit(&file, |bytes| bytes.resize(41 << 18, 0));
    assert!(plot("verify", &file).exits(1).stdout.contains("41 nonces, so correct its name"));
}

#[test]
fn a_lack_of_room_names_the_folders_that_share_the_disk() {
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let [first, second] = folders.each_ref().map(|folder| folder.path().display().to_string());
    plot(&format!("create --id 1 --size 4096TiB {first}"), folders[1].path())
        .exits(2)
        .says(&format!("{first} needs 9007199254740992 bytes (8.0 PiB)"))
        .says(&format!("that counts {second} too, which is on the same disk"));
}

#[test]
fn verify_compares_every_byte_unless_samples_are_asked_for() {
    let folder = folder_with("--id 2 --start 0 --nonces 272");
    let file = folder.path().join("2_0_272");
    edit(&file, |bytes| fastrand::Rng::with_seed(1).fill(&mut bytes[30 << 20..][..64 << 10]));
    let verdict = plot("verify --json", &file).exits(1).last();
    let counts = ["checked_nonces", "damaged_scoops", "damaged_bytes"].map(|name| &verdict[name]);
    assert_eq!(
        (&verdict["valid"], counts),
        (&json!(false), [272, 1024, 65_536].map(|n| json!(n)).each_ref())
    );
    let quick = run(&format!("plot verify -d cpu --json --samples {}", file.display())).last();
    assert_eq!([&quick["checked_nonces"], &quick["checked_scoops"]], [256, 32]);

    edit(&file, |bytes| bytes[..20 << 20].fill(0));
    plot("verify", &file).exits(1).says("sampled scoops are wrong");
    let misnamed = folder.path().join("3_0_272");
    fs::rename(&file, &misnamed).unwrap();
    let reason = plot("verify --json", &misnamed).exits(1).last()["reason"].clone();
    assert!(text(&reason).contains("nothing in it matches its name"), "{reason}");
}

#[test]
fn a_file_that_matches_its_name_nowhere_is_left_alone() {
    let folder = folder_with("--id 12345 --start 0 --nonces 4");
    let sound = fs::read(folder.path().join("12345_0_4")).unwrap();
    fs::remove_file(folder.path().join("12345_0_4")).unwrap();
    let mut noise = vec![0; sound.len()];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let mut foreign = sound.clone();
    *foreign.last_chunk_mut().unwrap() = [2, 0, 0, 0, 0xaf, 0xfe, 0xaf, 0xfe];
    for (name, bytes, commands) in [
        ("12354_0_4", &sound, &["repair"][..]),
        ("12354_0_8", &sound, &["repair"]),
        ("2024_1_4", &noise, &["repair"]),
        // The right account, but PoC2 under the name of PoC1.
        ("12345_0_4_4", &sound, &["repair", "convert", "convert --in-place"]),
        ("12354_0_4_4_2", &sound, &["convert"]),
        ("12354_0_4", &foreign, &["create --id 12354 --nonces 4"]),
    ] {
        fs::write(folder.path().join(name), bytes).unwrap();
        let before = contents(folder.path());
        for command in commands {
            plot(command, folder.path()).exits(3).says("nothing in it matches its name");
            assert_eq!(contents(folder.path()), before, "{command} {name}");
        }
        fs::remove_file(folder.path().join(name)).unwrap();
    }
}

#[test]
fn a_mistyped_count_and_an_empty_mount_point_are_named() {
    let [folder, empty] = [folder_with("--id 7 --start 0 --nonces 2"), folder()];
    let both = format!("verify {}", empty.path().display());
    plot(&both, folder.path()).exits(1).says("is its disk mounted?");
    fs::rename(folder.path().join("7_0_2"), folder.path().join("7_0_3")).unwrap();
    plot("repair", folder.path()).exits(3).says("rename it to 7_0_2");
}

/// The files are as the first release left them when it was killed.
#[test]
fn unfinished_files_of_the_first_format_are_resumed() {
    let whole = folder_with("--id 7 --start 100 --nonces 128");
    let mut half = fs::read(whole.path().join("7_100_128")).unwrap();
    half.chunks_mut(128 * 64).for_each(|row| row[64 * 64..].fill(0));
    for (command, mark, words) in [
        ("create --id 7 --fill", "0000000000000000c08b162f7b5eba56", "made 64 nonces"),
        ("convert", "010000000000000021495aae9a6f8d74", "in place"),
        ("repair", "0200000000000000ffac0cf791d14cd5", "cpu"),
    ] {
        let folder = folder();
        let mark = hex::decode(format!("6f726563617274314000000000000000{mark}")).unwrap();
        fs::write(folder.path().join("7_100_128.progress"), mark).unwrap();
        fs::write(folder.path().join("7_100_128.unfinished"), &half).unwrap();
        plot(command, folder.path()).exits(0).says(words);
        assert_eq!(contents(folder.path()), contents(whole.path()), "{command}");
    }
}

#[test]
#[cfg(unix)]
fn no_other_file_is_written_over_or_left_with_a_false_name() {
    let real = folder_with("--id 1 --start 0 --nonces 2 --poc 1");
    let other = folder();
    fs::write(other.path().join("2023_12_2"), "a diary".repeat(20)).unwrap();
    std::os::unix::fs::symlink(real.path().join("1_0_2_2"), other.path().join("1_0_2_2")).unwrap();
    let before = contents(other.path());
    plot("repair", other.path()).exits(3).says("left alone");
    plot("convert --in-place", &other.path().join("1_0_2_2")).exits(3).says("symbolic link");
    assert_eq!(contents(other.path()), before);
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
