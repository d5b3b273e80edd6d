//! The Windows build, which `ORECART_EXE` names, under Wine. Its plots must equal this build's.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::farming::{ACCOUNT, DEADLINE, round_635539};
use crate::support::miner::{Miner, Output, command};
use crate::support::node::{ADDRESS, Chain};
use crate::support::pool::OpenPool;
use crate::support::signum::{Node, contents, edit, folder, folder_with};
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
