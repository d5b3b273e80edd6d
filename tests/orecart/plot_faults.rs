//! Plotting with disks that fail, devices that lie or hang, and systems that run short.

use std::fs;

use crate::support::faults::{BadKernel, DiskFaults, ENOSPC, SLOW_DISK};
use crate::support::miner::{Miner, command, limited, run, run_command};
use crate::support::signum::{contents, edit, folder, folder_with, names, plot};
use crate::support::{GENESIS, GENESIS_NONCE, wait_until};

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_a_device_that_lies_is_blamed_and_changes_no_plot() {
    // Neither the last nonce of a batch nor likely to be its other sample.
    let kernel = BadKernel::wrong_nonce("number == 3");
    let folder = folder_with("--id 5 --start 0 --nonces 16 --poc 1");
    let before = contents(folder.path());
    let on_liar = |command: &str| {
        let output =
            run(&format!("plot {command} -d 0 {} {}", kernel.flag(), folder.path().display()));
        output.exits(3).says("cl0 made nonce 3 wrongly")
    };
    for command in ["verify", "repair", "convert"] {
        on_liar(command);
        assert_eq!(contents(folder.path())["5_0_16_16"], before["5_0_16_16"], "{command}");
    }
    // Until the CPU has started, the liar gets every first pass.
    let in_place =
        format!("plot convert --in-place -d 0 -t 1 {} {}", kernel.flag(), folder.path().display());
    let output = run(&in_place);
    assert!(output.status == Some(0) || output.stderr.contains("cl0 made nonce 3"), "{output:?}");
    plot("convert", folder.path()).exits(0);
    assert_eq!(
        contents(folder.path()),
        contents(folder_with("--id 5 --start 0 --nonces 16").path())
    );
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_flaky_memory_cannot_write_a_bad_plot_to_a_slow_disk() {
    let create = "--id 5 --start 0 --nonces 16";
    let expected = contents(folder_with(create).path());
    let faults = DiskFaults::new(SLOW_DISK);
    for kernel in [BadKernel::wrong_nonce_at_random(12), BadKernel::flipped_bit_at_random(12)] {
        let has_stopped = |_| {
            let folder = folder();
            let output = faults.run(&format!(
                "plot create {create} -d 0 {} {}",
                kernel.flag(),
                folder.path().display()
            ));
            let has_stopped = output.status != Some(0);
            if has_stopped {
                output.exits(3).says("wrongly");
                plot(&format!("create {create}"), folder.path()).exits(0);
            }
            assert_eq!(contents(folder.path()), expected);
            has_stopped
        };
        assert!((0..20).any(has_stopped));
    }
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_what_a_lying_device_made_only_once_is_made_again_by_the_next_run() {
    // The first is missed, as a fast disk leaves no time for a second pass. The other is sampled.
    let kernel = BadKernel::wrong_nonce("number == 1 || number == 47");
    let create = "--id 5 --start 0 --nonces 64";
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    let on_liar =
        format!("plot create {create} -d 0 --mem 8M {} {}", kernel.flag(), folder.path().display());
    run(&on_liar).exits(3).says("wrongly");
    plot(&format!("create {create}"), folder.path()).exits(0);
    assert_eq!(contents(folder.path()), contents(folder_with(create).path()));
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_the_cpu_takes_over_from_a_kernel_that_never_ends() {
    let kernel = BadKernel::endless();
    let devices = format!("-d 0,cpu -t 1 --hang-timeout 5 {}", kernel.flag());
    run(&format!("bench -a signum --seconds 0.1 {devices}"))
        .exits(3)
        .says("cl0     hung")
        .says("cl0 stopped working");

    // The slow disk keeps work waiting until the kernel has been built, however long that takes.
    let create = "--id 5 --start 0 --nonces 256";
    let folder = folder();
    let faults = DiskFaults::new("s .unfinished 0 block 0");
    let plotter = faults
        .start(&format!("plot create {create} --mem 16M {devices} {}", folder.path().display()));
    plotter.wait_for("cl0     ready");
    faults.set("");
    plotter.finish().exits(0).says("cl0     hung");
    assert_eq!(contents(folder.path()), contents(folder_with(create).path()));
}

#[test]
fn a_conversion_mends_damage_and_bad_sectors_also_when_it_is_resumed_after_a_repair() {
    let expected = contents(folder_with("--id 5 --start 0 --nonces 16").path());
    let folder = folder_with("--id 5 --start 0 --nonces 16 --poc 1 --stagger 4");
    let path = folder.path().display();
    edit(&folder.path().join("5_0_16_4_1"), |bytes| bytes[9000] ^= 1);
    let convert = format!("plot convert -d cpu --mem 2M {path}");
    let bad_sector = format!("rw 5_0_16_4_1 0 bad {}", 7 << 19);
    let faults = DiskFaults::new(&format!("{bad_sector}\nw .progress 3 kill 0"));
    assert_eq!(faults.run(&convert).status, None);
    // An older release copied damage that it had not noticed.
    edit(&folder.path().join("5_0_16.unfinished"), |bytes| bytes[1024] ^= 1);

    faults.set(&bad_sector);
    let repaired =
        faults.run(&format!("plot repair -d cpu --json {path}/5_0_16_4_1")).exits(0).last();
    assert!(repaired["unreadable_scoops"].as_u64() > Some(0), "{repaired}");
    faults.run(&convert).exits(0);
    assert_eq!(contents(folder.path()), expected);
}

#[test]
fn a_bad_sector_is_repaired_wherever_it_lies() {
    let folder = folder_with("--id 5 --start 0 --nonces 6");
    let expected = contents(folder.path());
    // Each sector holds parts of several rows, and of each pass.
    for sector in [0, 77, 6 * 64 - 1] {
        let faults = DiskFaults::new(&format!("rw 5_0_6 0 bad {}", sector * 4096));
        let run = |command| {
            faults.run(&format!("plot {command} -d cpu --mem 1M {}", folder.path().display()))
        };
        assert!(run("verify").exits(1).stdout.contains("unreadable"));
        run("repair").exits(0);
        run("verify").exits(0);
        assert_eq!(contents(folder.path()), expected);
    }
}

#[test]
fn a_disk_that_cannot_take_its_part_of_a_plan_stops_it_before_any_is_written() {
    let [first, second] = [folder(), folder()];
    let blocker = second.path().join("5_2_2.unfinished");
    fs::create_dir(&blocker).unwrap();
    let create = |start| format!("create --id 5 {start} --nonces 2 {}", first.path().display());
    plot(&create("--start 0"), second.path()).exits(3).says("could not write");
    fs::remove_dir(&blocker).unwrap();
    plot(&create(""), second.path()).exits(0);
    assert_eq!([names(first.path()).len(), names(second.path()).len()], [1, 1]);
}

#[test]
fn a_repair_that_does_not_read_back_fails() {
    let folder = folder_with("--id 5 --start 0 --nonces 32");
    let faults = DiskFaults::new(&format!("r 5_0_32 0 bad {}", 5 << 20));
    faults
        .run(&format!("plot repair -d cpu {}", folder.path().display()))
        .exits(3)
        .says("the disk is failing");
}

#[test]
fn a_run_that_is_killed_at_any_step_is_finished_and_not_repeated() {
    for step in 0.. {
        let folder = folder();
        let create = format!(
            "plot create --id 5 --nonces 2 --file-size 256K -d cpu -t 1 {}",
            folder.path().display()
        );
        let first =
            DiskFaults::new(&format!("snu {} {step} kill 0", folder.path().display())).run(&create);
        if first.status.is_none() {
            run(&create).exits(0);
        }
        let names = names(folder.path());
        assert!(
            names.len() == 2 && names.iter().all(|name| !name.contains('.')),
            "{step}: {names:?}"
        );
        if first.status.is_some() {
            assert!(step > 10);
            return drop(first.exits(0));
        }
    }
}

#[test]
fn another_plotters_file_on_a_full_disk_is_left_as_it_was_with_the_bytes_to_free() {
    let folder = folder_with("--id 5 --start 0 --nonces 2");
    edit(&folder.path().join("5_0_2"), |bytes| {
        *bytes.last_chunk_mut().unwrap() = [1, 0, 0, 0, 0xaf, 0xfe, 0xaf, 0xfe]
    });
    let before = contents(folder.path());
    let create = format!("plot create --id 5 --fill -d cpu {}", folder.path().display());
    DiskFaults::new(&format!("w .progress 0 error {ENOSPC}"))
        .run(&create)
        .exits(3)
        .says("no room for its progress mark; free ");
    assert_eq!(contents(folder.path()), before);
}

/// The first line of progress in the log: the percentage, and the rest.
fn progress(plotter: &Miner) -> (f64, String) {
    wait_until("it has measured", || plotter.line_with(" left, ").is_some());
    let line = plotter.line_with(" left, ").unwrap();
    let (before, rest) = line.split_once("% of ").unwrap();
    (before.rsplit(' ').next().unwrap().parse().unwrap(), rest.into())
}

#[test]
fn progress_names_the_true_bottleneck_and_an_interruption_says_how_to_resume() {
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    let path = folder.path().display();
    // The first buffer is far from full when the first line is due.
    let plotter = Miner::start(&format!(
        "plot create --id 5 --size 64G --discard -d cpu -t 1 --simd scalar --mem 1G {path}"
    ));
    assert!(progress(&plotter).1.ends_with("hashing-bound"));
    let output = plotter.signal("INT").says("the same command resumes it");
    assert_eq!(output.status, None);

    let plotter = Miner::start(&format!(
        "plot create --id 5 --nonces 2000 --stagger 2000 -d cpu -t 1 --simd scalar --mem 1G {path}"
    ));
    let (percent, rest) = progress(&plotter);
    assert!(percent > 0.0 && rest.ends_with("hashing-bound"), "{percent}% of {rest}");
    drop(plotter);

    let faults = DiskFaults::new("w .unfinished 0 delay 2000");
    let plotter = faults
        .start(&format!("plot create --id 6 --nonces 64 --stagger 2 --mem 1M -d cpu -t 1 {path}"));
    plotter.wait_for("disk-bound");
}

#[test]
fn the_summary_says_what_share_was_made_twice() {
    let folder = folder();
    let create = format!("plot create --id 5 --nonces 8 -d cpu {}", folder.path().display());
    DiskFaults::new(SLOW_DISK).run(&create).exits(0).says("100% of them were confirmed");
}

#[test]
fn too_little_memory_is_an_error_and_no_panic() {
    let mut errors = 0;
    let can_start = |mib: &u64| {
        run_command(&mut limited(&format!("--as={}", mib << 20), "--version")).status == Some(0)
    };
    for mib in (16..140).step_by(3).filter(can_start).chain([1024]) {
        let folder = folder();
        let create = format!(
            "plot create --id 5 --nonces 2 -d cpu -t 2 --mem 2M {}",
            folder.path().display()
        );
        let output = run_command(&mut limited(&format!("--as={}", mib << 20), &create));
        assert!(
            matches!(output.status, Some(0 | 3)) && !output.stderr.contains("panic"),
            "{mib} MiB: {output:?}"
        );
        errors += u32::from(output.status == Some(3));
    }
    assert!(errors > 0);
}

#[test]
fn a_result_that_cannot_be_written_is_an_error() {
    let folder = folder_with("--id 5 --nonces 1");
    for arguments in [
        format!("solve -d cpu {GENESIS} --start {GENESIS_NONCE}"),
        format!("verify {GENESIS}"),
        format!("plot list --json {}", folder.path().display()),
        format!("plot verify -d cpu {}", folder.path().display()),
        "mine --local -d cpu --json --time-limit 0.1".into(),
        "generate man".into(),
        "--help".into(),
    ] {
        let output =
            command(&arguments).stdout(fs::File::create("/dev/full").unwrap()).output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(3) && log.contains("could not write to standard output"),
            "{arguments}: {log}"
        );
    }
}

#[test]
fn a_conversion_that_another_command_finished_is_checked_before_its_source_goes() {
    let folder = folder_with("--id 5 --start 0 --nonces 4 --poc 1");
    let converted = folder_with("--id 5 --start 0 --nonces 4");
    let target = folder.path().join("5_0_4");
    fs::copy(converted.path().join("5_0_4"), &target).unwrap();
    edit(&target, |bytes| bytes[70_000] ^= 1);
    plot("convert", folder.path()).exits(0);
    assert_eq!(contents(folder.path()), contents(converted.path()));
}
