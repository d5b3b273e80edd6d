//! The Windows build, which `ORECART_EXE` names, under Wine. Its plots must equal this build's.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use crate::farming::{ACCOUNT, DEADLINE, round_635539};
use crate::support::miner::{Miner, Output, command};
use crate::support::node::{ADDRESS, Chain};
use crate::support::pool::OpenPool;
use crate::support::signum::{Node, contents, edit, folder, folder_with, plot};
use crate::support::wait_until;

fn exe() -> String {
    std::env::var("ORECART_EXE").expect("ORECART_EXE is not set")
}

/// Paths are relative to `folder`.
fn wine(arguments: &str, folder: &Path) -> Command {
    let mut wine = Command::new("wine");
    wine.arg(exe()).args(command(arguments).get_args()).current_dir(folder);
    wine
}

fn run_in(folder: &Path, arguments: &str) -> Output {
    Miner::spawn(&mut wine(arguments, folder)).finish()
}

/// Wine logs each call on a file to the standard error.
fn traced(folder: &Path, arguments: &str) -> Miner {
    Miner::spawn(wine(arguments, folder).env("WINEDEBUG", "-all,trace+file"))
}

fn hex(word: &str) -> u64 {
    u64::from_str_radix(word.trim_start_matches('(').trim_start_matches("0x"), 16).expect(word)
}

/// What a trace shows of the writing of one new plot.
#[derive(Default)]
struct PlotWrites {
    is_sparse: bool,
    buffered_bytes: u64,
    unbuffered_bytes: u64,
}

impl PlotWrites {
    fn of(trace: &str) -> Self {
        const FILE_FLAG_NO_BUFFERING: u64 = 0x2000_0000;
        const FSCTL_SET_SPARSE: u64 = 0x900c4;
        let mut writes = Self::default();
        // The flags of each handle that is the plot's, and of the one that is being opened.
        let mut handles = HashMap::new();
        let mut opening = None;
        for (_, call) in trace.lines().filter_map(|line| line.split_once(":trace:file:")) {
            let words = Vec::from_iter(call.split([' ', ',']));
            let flags_of = |handle| handles.get(&hex(handle)).copied().flatten();
            match words[..] {
                ["CreateFileW", "returning", handle] => _ = handles.insert(hex(handle), opening),
                ["CreateFileW", .., flags] => {
                    opening = call.contains(".unfinished").then(|| hex(flags));
                }
                ["NtFsControlFile", handle, _, _, _, _, code, _, _, _, _] => {
                    writes.is_sparse |= flags_of(handle).is_some() && hex(code) == FSCTL_SET_SPARSE;
                }
                ["NtWriteFile", handle, _, _, _, _, _, bytes, _, _] => {
                    let Some(flags) = flags_of(handle) else { continue };
                    assert!(writes.is_sparse, "NTFS would write zeros before {call}");
                    match flags & FILE_FLAG_NO_BUFFERING {
                        0 => writes.buffered_bytes += hex(bytes),
                        _ => writes.unbuffered_bytes += hex(bytes),
                    }
                }
                _ => {}
            }
        }
        writes
    }
}

#[test]
#[ignore = "needs Wine, the Windows build and an OpenCL device"]
fn platform_windows_mines_for_a_pool_on_the_cpu_and_through_opencl() {
    let pool = OpenPool::start();
    for device in ["cpu", "0"] {
        let line =
            format!("-o {} -u me -d {device} --shares 5 --json --log-file rig.log", pool.address);
        let here = folder();
        assert_eq!(run_in(here.path(), &line).exits(0).counts(), [5, 0, 0]);
        assert!(fs::read_to_string(here.path().join("rig.log")).unwrap().contains("accepted"));
    }
    run_in(folder().path(), "devices --test -d cpu").exits(0);
}

#[test]
#[ignore = "needs Wine and the Windows build"]
fn platform_windows_stops_in_order_at_ctrl_c() {
    let here = folder();
    let miner = Miner::spawn(&mut wine("--local -d cpu -t 1", here.path()));
    miner.wait_for("accepted");
    assert!(miner.signal("INT").exits(0).stdout.contains("Average rate"));
}

#[test]
#[ignore = "needs Wine and the Windows build"]
fn platform_windows_finds_the_cookie_of_a_recent_bitcoin_core() {
    let users = Path::new(&std::env::var("WINEPREFIX").unwrap()).join("drive_c/users");
    let homes = fs::read_dir(users).unwrap().map(|home| home.unwrap().path());
    for data in homes.map(|home| home.join("AppData/Local/Bitcoin/regtest")) {
        fs::create_dir_all(&data).unwrap();
        fs::write(data.join(".cookie"), "me:secret").unwrap();
    }
    let node = Chain::new(serde_json::json!({})).serve();
    let line = format!(
        "-o http://{} --network regtest --coinbase-addr {ADDRESS} -d cpu --blocks 1",
        node.address()
    );
    run_in(folder().path(), &line).exits(0);
    assert_eq!(node.calls("submitblock")[0].header("Authorization"), Some("Basic bWU6c2VjcmV0"));
}

#[test]
#[ignore = "needs Wine and the Windows build"]
fn platform_windows_plots_resumes_converts_repairs_and_farms() {
    let range = format!("--id {ACCOUNT} --start 8960 --nonces 128");
    let expected = contents(folder_with(&range).path());
    let here = folder();
    let plot = |command: &str| run_in(here.path(), &format!("plot {command} -d cpu -t 1 ."));

    let create = format!("create {range} --poc 1 --mem 8M");
    let first = Miner::spawn(&mut wine(&format!("plot {create} -d cpu -t 1 ."), here.path()));
    let mark = here.path().join(format!("{ACCOUNT}_8960_128_128.progress"));
    wait_until("some is written", || fs::read(&mark).is_ok_and(|mark| mark.get(8) > Some(&0)));
    first.send_signal("STOP");
    plot(&create).exits(3).says("another run is writing it");
    drop(first);
    let created = plot(&create).exits(0).says("resuming").never_says(r"\\?\");
    assert!(created.stdout.contains(r"Z:\"), "{}", created.stdout);
    plot("convert").exits(0);
    assert_eq!(contents(here.path()), expected);

    let file = here.path().join(format!("{ACCOUNT}_8960_128"));
    edit(&file, |bytes| bytes[1 << 20] ^= 1);
    plot("verify").exits(1);
    plot("repair").exits(0);
    // As signum-plotter leaves a file half way.
    edit(&file, |bytes| *bytes.last_chunk_mut().unwrap() = [64, 0, 0, 0, 0xaf, 0xfe, 0xaf, 0xfe]);
    plot(&format!("create {range}")).exits(0).says("made 64 nonces");
    assert_eq!(contents(here.path()), expected);

    let node = Node::start(round_635539());
    let farm =
        format!("-a signum -o {} --plots . --target-deadline {DEADLINE} --shares 1", node.url());
    run_in(here.path(), &farm).exits(0);
    assert_eq!(node.submissions()[0]["nonce"], "9077");
}

#[test]
#[ignore = "needs Wine and the Windows build"]
fn platform_windows_knows_that_two_folders_share_a_disk() {
    let here = folder();
    for name in ["a", "b"] {
        fs::create_dir(here.path().join(name)).unwrap();
    }
    let free = fs4::available_space(here.path()).unwrap();
    let each = format!("plot create --id 1 --size {}K --dry-run", free / 1024 * 2 / 3);
    let planned = run_in(here.path(), &format!("{each} --json a")).exits(0).lines();
    assert!(planned.iter().all(|plot| plot["bytes"].as_u64() <= Some(64 << 30)), "{planned:?}");
    run_in(here.path(), &format!("{each} a b")).exits(2).says("free");
}

#[test]
#[ignore = "needs Wine and the Windows build"]
fn platform_windows_fill_shares_a_disk_among_its_folders() {
    // No other test changes the free space there.
    let here = tempfile::tempdir_in("/dev/shm").unwrap();
    for name in ["a", "b"] {
        fs::create_dir(here.path().join(name)).unwrap();
    }
    let free = fs4::available_space(here.path()).unwrap() as f64;
    let planned = run_in(here.path(), "plot create --id 1 --fill --dry-run --json a b").exits(0);
    for name in [r"\a\", r"\b\"] {
        let plots = planned.lines().into_iter();
        let inside = plots.filter(|plot| plot["path"].as_str().unwrap().contains(name));
        let bytes: f64 = inside.map(|plot| plot["bytes"].as_f64().unwrap()).sum();
        assert!((0.2..0.5).contains(&(bytes / free)), "{bytes} of {free} bytes in {name}");
    }
}

#[test]
#[ignore = "needs Wine and the Windows build"]
fn platform_windows_farms_with_one_reader_for_each_drive() {
    let here = folder();
    let drive_c = Path::new(&std::env::var("WINEPREFIX").unwrap()).join("drive_c");
    let other = tempfile::Builder::new().prefix("plots").tempdir_in(drive_c).unwrap();
    let folders = [here.path().join("a"), here.path().join("b"), other.path().into()];
    for (start, folder) in folders.iter().enumerate() {
        fs::create_dir_all(folder).unwrap();
        plot(&format!("create --id 1 --start {start} --nonces 1"), folder).exits(0);
    }
    let other = format!(r"C:\{}", other.path().file_name().unwrap().display());
    let farm = format!("-a signum --local --plots a --plots b --plots {other}");
    let miner = Miner::spawn(&mut wine(&farm, here.path()));
    miner.wait_for("capacity 0.8 MiB");
    let summary = miner.signal("INT").exits(0).stdout;
    let readers = Vec::from_iter(summary.lines().filter(|line| line.starts_with("disk")));
    assert_eq!(readers.len(), 2, "{summary}");
    assert!(readers.iter().any(|line| line.contains(&other) && !line.contains("Z:")), "{summary}");
}

/// A right plot has had every byte written, so if no more were written, each was written once.
#[test]
#[ignore = "needs Wine and the Windows build"]
fn platform_windows_writes_each_byte_of_a_sparse_plot_once_and_large_pieces_unbuffered() {
    let range = "--id 1 --start 0 --nonces 32";
    let expected = contents(folder_with(range).path());
    // With little memory it takes two passes, whose small pieces are left to the cache to merge.
    for (memory, bytes) in [("64M", [0, 8 << 20]), ("8M", [8 << 20, 0])] {
        let here = folder();
        let create = format!("plot create {range} --mem {memory} -d cpu -t 1 .");
        let writes = PlotWrites::of(&traced(here.path(), &create).finish().exits(0).stderr);
        assert_eq!([writes.buffered_bytes, writes.unbuffered_bytes], bytes, "with {memory}");
        assert_eq!(contents(here.path()), expected);
    }
}

#[test]
#[ignore = "needs Wine and the Windows build"]
fn platform_windows_verifies_a_plot_that_a_repair_has_locked() {
    let here = folder_with("--id 1 --start 0 --nonces 32");
    let line = |command: &str| format!("plot {command} -d cpu -t 1 .");
    let repair = traced(here.path(), &line("repair"));
    repair.wait_for("LockFile");
    let reads = repair.times_said("NtReadFile");
    wait_until("the repair reads on", || repair.times_said("NtReadFile") > reads);
    repair.send_signal("STOP");
    run_in(here.path(), &line("repair")).exits(3).says("another run is writing it");
    run_in(here.path(), &line("verify")).exits(0);

    // Wine lets locked bytes be read, which Windows does not.
    let lock = repair.line_with("LockFile").unwrap();
    let first_locked = lock.split_whitespace().nth_back(1).map(hex);
    assert!(first_locked > Some(1 << 50), "a plot could reach this lock: {lock}");
    repair.signal("CONT").exits(0);
}

#[test]
#[ignore = "needs Wine and the Windows build"]
fn platform_windows_start_file_mines_once_it_is_filled_in() {
    let here = folder();
    fs::copy(exe(), here.path().join("orecart.exe")).unwrap();
    let start = |text: &str| {
        fs::write(here.path().join("start.bat"), text).unwrap();
        let mut cmd = Command::new("wine");
        Miner::spawn(cmd.args(["cmd", "/c", r".\start.bat", "--shares", "1"]).current_dir(&here))
            .finish()
    };
    let text = include_str!("../../packaging/windows/start.bat");
    assert!(start(text).stdout.contains("fill in POOL"));
    let pool = OpenPool::start();
    let text = text.replace("=kawpow", "=sha256d").replace("set WALLET=", "set WALLET=me");
    start(&text.replace("set POOL=", &format!("set POOL={}", pool.address))).says("accepted");
    assert!(pool.logins.lock()[0][0].as_str().unwrap().starts_with("me."));
}
