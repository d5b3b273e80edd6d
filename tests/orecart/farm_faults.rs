//! A farm whose disks go missing, shrink, fail, stall or hold wrong data.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::faults::{DiskFaults, EIO};
use crate::support::miner::{Miner, run_command};
use crate::support::rig::get;
use crate::support::signum::{Node, edit, folder, folder_with, plot};
use crate::support::{free_port, wait_until};

/// Two disks: a steady one for account 1, and one on another file system that gets the trouble.
struct Farm {
    steady: TempDir,
    troubled: TempDir,
    faults: DiskFaults,
    node: Node,
    port: u16,
    height: Cell<u64>,
}

impl Farm {
    fn new() -> Self {
        let troubled = tempfile::tempdir_in("/dev/shm").unwrap();
        plot("create --id 2 --start 0 --nonces 4 --file-size 512K", troubled.path()).exits(0);
        Self {
            steady: folder_with("--id 1 --start 0 --nonces 2"),
            troubled,
            faults: DiskFaults::new(""),
            node: Node::start(Value::Null),
            port: free_port(),
            height: Cell::new(0),
        }
    }

    fn start(&self, options: &str) -> Miner {
        self.faults.start(&format!(
            "mine -a signum -o {} --poll-interval 0.02 --retry-delay 0.02 --api-bind {} {options} --plots {} {}",
            self.node.url(),
            self.port,
            self.steady.path().display(),
            self.troubled.path().display()
        ))
    }

    fn file(&self, name: &str) -> PathBuf {
        self.troubled.path().join(name)
    }

    fn has_sent(&self, account: &str) -> bool {
        let height = self.height.get().to_string();
        self.node
            .submissions()
            .iter()
            .any(|sent| sent["blockheight"] == height && sent["accountId"] == account)
    }

    /// Plays rounds, in each of which the steady disk must be farmed, until `holds`.
    fn play_until(&self, what: &str, holds: impl Fn() -> bool) {
        wait_until(what, || {
            self.height.update(|height| height + 1);
            self.node.begin_round(self.height.get());
            wait_until("the steady disk is farmed", || self.has_sent("1"));
            std::thread::sleep(std::time::Duration::from_millis(200));
            holds()
        });
    }

    fn disk(&self) -> Value {
        let status: Value = serde_json::from_str(&get(self.port, "/api/v1/status", "").1).unwrap();
        status["miners"][0]["devices"][1].clone()
    }

    fn expect_fault(&self, miner: &Miner, words: &str) {
        self.play_until(
            &format!("/healthz says {words:?}"),
            || matches!(get(self.port, "/healthz", ""), (503, text) if text.contains(words)),
        );
        miner.wait_for(words);
        assert!(!get(self.port, "/metrics", "").1.contains("orecart_faults{} 0"));
    }

    fn expect_health(&self) {
        self.play_until("all is well", || {
            get(self.port, "/healthz", "").0 == 200 && self.has_sent("2")
        });
        assert!(get(self.port, "/metrics", "").1.contains("orecart_faults{} 0"));
    }
}

fn move_files(from: &Path, to: &Path) {
    for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
        fs::remove_file(file.path()).unwrap();
    }
}

#[test]
fn a_disk_that_is_missing_at_the_start_or_later_is_a_fault_until_it_is_back() {
    let farm = Farm::new();
    let shelf = folder();
    move_files(farm.troubled.path(), shelf.path());
    let miner = farm.start("");
    farm.expect_fault(&miner, "there is no plot in");
    move_files(shelf.path(), farm.troubled.path());
    farm.expect_health();

    move_files(farm.troubled.path(), shelf.path());
    fs::remove_dir(farm.troubled.path()).unwrap();
    farm.expect_fault(&miner, "it has lost 1.0 MiB of plots");
    assert_eq!(farm.disk()["state"], "degraded");
    assert_eq!(farm.disk()["plot_bytes"], 0.0);
    fs::create_dir(farm.troubled.path()).unwrap();
    move_files(shelf.path(), farm.troubled.path());
    farm.expect_health();
    miner.wait_for("disk1 has recovered");
}

#[test]
fn a_plot_that_shrinks_or_repeats_another_is_a_fault_but_one_that_moves_is_not() {
    let farm = Farm::new();
    let miner = farm.start("");
    farm.expect_health();
    edit(&farm.file("2_0_2"), |bytes| bytes.truncate(9999));
    farm.expect_fault(&miner, "has 9999 bytes");
    plot("repair", farm.troubled.path()).exits(0);
    farm.expect_health();

    fs::copy(farm.file("2_0_2"), farm.steady.path().join("2_0_2")).unwrap();
    farm.expect_fault(&miner, "overlaps waste 0.5 MiB");
    fs::remove_file(farm.file("2_0_2")).unwrap();
    farm.expect_health();
}

#[test]
fn a_disk_that_cannot_be_read_is_a_fault_and_adds_nothing_to_the_rate() {
    let farm = Farm::new();
    farm.faults.set(&format!("r {} 0 error {EIO}", farm.troubled.path().display()));
    let miner = farm.start("");
    farm.expect_fault(&miner, "Input/output error");
    wait_until("the errors are counted", || farm.disk()["read_errors_total"].as_f64() >= Some(2.0));
    assert_eq!([&farm.disk()["average_rate"], &farm.disk()["plot_bytes"]], [0.0, 0.0]);
    assert!(get(farm.port, "/metrics", "").1.contains("# TYPE orecart_read_errors_total counter"));
    farm.faults.set("");
    farm.expect_health();

    farm.faults.set(&format!("l {} 0 error {EIO}", farm.troubled.path().display()));
    farm.expect_fault(&miner, "it has lost");
    farm.faults.set("");
    farm.expect_health();
}

#[test]
fn wrong_data_is_a_fault_without_any_deadline_and_until_it_is_repaired() {
    let farm = Farm::new();
    let sound = fs::read(farm.file("2_0_2")).unwrap();
    edit(&farm.file("2_0_2"), |bytes| bytes.fill(0));
    edit(&farm.file("2_2_2"), |bytes| bytes[4096..].fill(0));
    let miner = farm.start("--target-deadline 2=1");
    farm.expect_fault(&miner, "other plots with wrong data: 1");
    assert!(farm.disk()["faults"][0].as_str().unwrap().contains("2_0_2 is not farmed"));
    farm.play_until("it counts for nothing", || farm.disk()["plot_bytes"] == f64::from(2 << 18));

    fs::write(farm.file("2_0_2"), sound).unwrap();
    farm.expect_fault(&miner, "2_2_2 holds wrong data");
    // The damage is remembered while its disk is away.
    let shelf = folder();
    move_files(farm.troubled.path(), shelf.path());
    farm.expect_fault(&miner, "it has lost");
    move_files(shelf.path(), farm.troubled.path());
    assert_eq!(miner.times_said("has recovered"), 0);
    farm.expect_fault(&miner, "2_2_2 holds wrong data");
    plot("repair", farm.troubled.path()).exits(0);
    farm.play_until("all is well", || get(farm.port, "/healthz", "").0 == 200);
}

#[test]
fn a_farm_with_only_unfinished_plots_is_not_healthy() {
    let plots = folder();
    let node = Node::start(Value::Null);
    let port = free_port();
    fs::write(plots.path().join("9_0_64.unfinished"), "").unwrap();
    node.begin_round(1);
    let miner = Miner::start(&format!(
        "mine -a signum -o {} --api-bind {port} --plots {}",
        node.url(),
        plots.path().display()
    ));
    miner.wait_for("no finished plot to farm");
    assert_eq!(get(port, "/healthz", "").0, 503);
}

#[test]
fn a_disk_that_stalls_from_the_start_holds_up_neither_the_other_nor_the_exit() {
    for calls in ["r", "l"] {
        let farm = Farm::new();
        farm.faults.set(&format!("{calls} {} 0 block 0", farm.troubled.path().display()));
        let miner = farm.start("--hang-timeout 600");
        farm.expect_fault(&miner, "is stalled or too slow");
        miner.signal("TERM").exits(0);
    }
}

#[test]
fn a_disk_is_taken_back_however_often_it_has_hung() {
    let farm = Farm::new();
    let miner = farm.start("--hang-timeout 3");
    for stall in 1..=4 {
        farm.expect_health();
        farm.faults.set(&format!("r {} 0 block 0", farm.troubled.path().display()));
        farm.play_until("it hangs", || miner.times_said("disk1   hung") >= stall);
        assert_eq!(get(farm.port, "/healthz", "").0, 503);
        farm.faults.set("");
    }
    farm.expect_health();
}

#[test]
#[ignore = "needs a mount namespace"]
fn unshare_disks_under_one_parent_get_a_reader_each_as_they_are_mounted_and_unmounted() {
    let parent = folder();
    let store = folder_with("--id 1 --start 0 --nonces 3 --file-size 256K");
    let script = format!(
        r#"cd "$0" && mkdir a b c || exit 9
        attach() {{ mount -t tmpfs disk "$1" && cp '{}'/"$2" "$1"; }}
        await() {{ until grep -q "$1" ../"$log"; do sleep 0.05; done; }}
        log=$(basename "$0").log; attach a 1_0_1; attach b 1_1_1
        '{}' mine -a signum --local --plots . --time-limit 200 2> ../"$log" &
        await 'disk1: scanned'; attach c 1_2_1
        await 'capacity 0.8 MiB'; until umount a; do sleep 0.05; done
        await 'disk0: it has lost'; attach a 1_0_1
        await 'disk0 has recovered'; kill $!; wait; cat ../"$log" >&2; rm ../"$log""#,
        store.path().display(),
        env!("CARGO_BIN_EXE_orecart"),
    );
    run_command(Command::new("unshare").args(["-rm", "sh", "-c", &script]).arg(parent.path()))
        .exits(0)
        .says("c is empty; is its disk mounted?")
        .says("disk2: scanned");
}
