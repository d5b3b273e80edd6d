//! The OpenCL path, on device 0: PoCL where there is no GPU.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::commands::{assert_real_headers, assert_solves};
use crate::support::miner::{Miner, Output, command, run, run_command};
use crate::support::pool::Pool;
use crate::support::{GENESIS, GENESIS_NONCE};

/// A `--kernel-dir` in which one file has one edit.
pub fn edited(file: &str, from: &str, to: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let file = Path::new(file);
    let source = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)).unwrap();
    assert!(source.contains(from), "{from} is no longer in the kernel");
    fs::write(folder.path().join(file.file_name().unwrap()), source.replace(from, to)).unwrap();
    folder
}

fn solve_genesis(options: &str) -> std::process::Command {
    command(&format!("solve -d 0 {GENESIS} --start {} --count 99 {options}", GENESIS_NONCE - 50))
}

/// Repeats a run that the driver's compiler, or a busy machine, left too little time to judge by.
fn bench_with(kernels: &TempDir) -> Output {
    let mut bench = command("bench -a sha256d -d 0 --seconds 2 --work-size 64 --json --kernel-dir");
    bench.arg(kernels.path());
    let is_telling =
        |output: &Output| output.lines().iter().all(|line| line["expected"].as_f64() > Some(300.0));
    (0..50).map(|_| run_command(&mut bench)).find(is_telling).unwrap()
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_solve_finds_the_lowest_winner_at_every_edge() {
    assert_solves("0");
    assert_eq!(run("devices --json").exits(0).lines()[0]["device"], "0");
}

#[test]
#[ignore = "needs an OpenCL device and ORECART_VECTORS"]
fn opencl_vectors_of_real_headers() {
    assert_real_headers("bitcoin/headers.json", "0");
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_workers_and_the_cpu_together_send_only_valid_distinct_shares() {
    let pool = Pool::new();
    let miner = Miner::start(&format!("mine -o {} -u rig -d 0,0,cpu -t 1 --json", pool.address()));
    let mut client = pool.accept().start();
    while miner.devices_with_shares() < 3 {
        client.accept_share().unwrap();
    }
    drop(client);
    let output = miner.signal("TERM").exits(0);
    assert_eq!(output.counts()[1..], [0, 0]);
    let devices = output.last()["devices"].as_array().unwrap().clone();
    assert!(
        devices.len() == 3 && devices.iter().all(|device| device["accepted"].as_u64() > Some(0))
    );
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_bench_fails_for_a_kernel_that_skips_half_its_nonces() {
    let even_nonces_skipped = "&& offset < count && (first + offset) % 2 == 1)";
    let kernels = edited("src/chains/common/scan.cl", "&& offset < count)", even_nonces_skipped);
    bench_with(&kernels).exits(3).says("ready").says("skips work");
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_results_that_fail_the_check_are_hardware_errors() {
    let kernels = edited(
        "src/chains/common/scan.cl",
        "report(results, offset)",
        "report(results, offset ^ (threshold > 0))",
    );
    bench_with(&kernels).exits(3).says("hardware error");
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_a_wrong_kernel_fails_its_self_test_and_a_broken_one_shows_the_log() {
    let wrong =
        edited("src/chains/bitcoin/sha256.cl", "0x428a2f98, 0x71374491", "0x428a2f98, 0x71374490");
    run_command(solve_genesis("--kernel-dir").arg(wrong.path())).exits(3).says("self-test failed");
    let broken =
        edited("src/chains/bitcoin/sha256d/sha256d.cl", "s[0] += nonce;", "s[0] += misspelt;");
    run_command(solve_genesis("--kernel-dir").arg(broken.path()))
        .exits(3)
        .says("sha256d.cl:")
        .says("misspelt");
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_algorithms_that_share_a_kernel_are_tuned_apart() {
    let cache = tempfile::tempdir().unwrap();
    let with_cache = |arguments: &str| {
        run_command(command(arguments).env("ORECART_CACHE_DIR", cache.path())).exits(0)
    };
    for (tuned, algo) in (1..).zip(["decred-blake256", "decred-blake3"]) {
        with_cache(&format!("tune -a {algo} -d 0"));
        assert_eq!(fs::read_dir(cache.path().join("tuning")).unwrap().count(), tuned);
    }
    with_cache("bench -a decred-blake256 -d 0 --seconds 0.1").never_says("tuning");
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_tunes_once_and_recovers_from_a_damaged_cache() {
    let cache = tempfile::tempdir().unwrap();
    let bench = || {
        run_command(
            command("bench -a sha256d -d 0 --seconds 0.1").env("ORECART_CACHE_DIR", cache.path()),
        )
        .exits(0)
    };
    let entries = || {
        let entries = |kind| {
            fs::read_dir(cache.path().join(kind)).unwrap().map(|entry| entry.unwrap().path())
        };
        Vec::from_iter(entries("programs").chain(entries("tuning")))
    };
    bench().says("tuning");
    bench().never_says("tuning");
    entries().iter().for_each(|entry| fs::write(entry, "damaged").unwrap());
    bench().says("tuning");
    assert!(entries().iter().all(|entry| fs::read(entry).unwrap() != b"damaged"));
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_the_amd_path_of_the_prelude_computes_the_same() {
    let emulation =
        "#define amd_bitalign(high, low, bits) ((uint)(upsample(high, low) >> (bits)))\n#if 1";
    let kernels = edited("src/opencl/prelude.cl", "#if defined(VENDOR_AMD)", emulation);
    run_command(solve_genesis("--kernel-dir").arg(kernels.path())).exits(0);
}

fn under_oclgrind(arguments: &str) -> Output {
    let cache = tempfile::tempdir().unwrap();
    let mut oclgrind = std::process::Command::new("oclgrind");
    oclgrind.args([
        "--data-races",
        "--uniform-writes",
        "--check-api",
        env!("CARGO_BIN_EXE_orecart"),
    ]);
    oclgrind.args(arguments.split(' ')).args(["-d", "0", "--work-size", "8"]);
    // orecart opens the loader by name, which passes a preloaded library by.
    oclgrind.env("OPENCL_DYLIB_PATH", "liboclgrind-rt.so;/usr/lib/oclgrind/liboclgrind-rt.so");
    run_command(oclgrind.env("ORECART_CACHE_DIR", cache.path())).says("Oclgrind")
}

#[test]
#[ignore = "needs Oclgrind"]
fn oclgrind_finds_no_race_or_stray_access() {
    let everything_wins = format!("--count 7 --target {}", "f".repeat(64));
    let decred = format!("{} --network simnet", "00".repeat(180));
    for (algo, header) in [("sha256d", GENESIS), ("scrypt", GENESIS), ("decred", &decred)] {
        let output =
            under_oclgrind(&format!("solve -a {algo} {header} {everything_wins}")).exits(0);
        assert_eq!(output.stderr.lines().count(), 1, "{}", output.stderr);
    }
    // The self-test runs both kernels on a tiny DAG, and the cap then refuses the real one.
    let ethash =
        format!("solve -a ethash {} --height 0 --gpu-mem 1M {everything_wins}", "00".repeat(32));
    let output = under_oclgrind(&ethash).exits(3).says("ready").says("are available");
    assert_eq!(output.stderr.lines().count(), 3, "{}", output.stderr);
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_scrypt_mines_for_a_pool_within_a_memory_cap() {
    let hash = |header: &[u8]| {
        let mut digest = [0; 32];
        scrypt::scrypt(header, header, &scrypt::Params::new(10, 1, 1).unwrap(), &mut digest)
            .unwrap();
        digest
    };
    let pool = Pool::new();
    let miner = Miner::start(&format!(
        "mine -a scrypt -o {} -u rig -d 0 --gpu-mem 16M --shares 20 --json",
        pool.address()
    ));
    let mut client = pool.accept();
    client.algorithm = (hash, 16);
    client.difficulty = 0.001;
    assert_eq!(client.start().accept_all().len(), 20);
    assert_eq!(miner.finish().exits(0).counts(), [20, 0, 0]);
    run("bench -a scrypt -d 0 --gpu-mem 1M").exits(3).says("see --gpu-mem");
}

#[test]
fn the_device_report_has_every_algorithm() {
    let report = run("devices --test -d cpu").exits(0).stdout;
    assert!(report.starts_with("orecart "), "{report}");
    for algo in ["sha256d", "kawpow", "progpowz", "primecoin", "signum"] {
        assert!(report.contains(&format!("cpu   {algo:<16}passed")), "{report}");
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs an OpenCL device"]
fn opencl_each_self_test_gets_every_driver_though_the_loader_cuts_their_list_short() {
    let folder = tempfile::tempdir().unwrap();
    let loader = folder.path().join("loader.so");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/counterparts/cutting_loader.c");
    let flags = ["-shared", "-fPIC", source, "-Wl,--no-as-needed", "-l:libOpenCL.so.1", "-o"];
    run_command(std::process::Command::new("cc").args(flags).arg(&loader)).exits(0);

    let mut test = command("devices --test -a sha256d -d 0 --json");
    test.env("OPENCL_DYLIB_PATH", loader).env("OCL_ICD_FILENAMES", "first.so:second.so");
    let finding = run_command(&mut test).exits(0).last();
    assert!(finding["log"].as_str().unwrap().contains("first.so:second.so"), "{finding}");
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_a_kernel_that_fails_is_reported_and_the_other_tests_still_run() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("scrypt.cl"), "not a kernel").unwrap();
    let line = format!(
        "devices --test -a scrypt -d 0,cpu --json --kernel-dir {}",
        folder.path().display()
    );
    let mut lines = run(&line).exits(3).says("1 of 2 self-tests failed").lines();
    lines.retain(|line| line["algo"] == "scrypt");
    assert_eq!([&lines[0]["passed"], &lines[1]["passed"]], [false, true]);
    assert!(lines[0]["log"].as_str().unwrap().contains("error"), "{}", lines[0]);
}
