//! Servers that fail, fall silent and come back.

use serde_json::json;

use crate::pools::mine;
use crate::support::miner::Miner;
use crate::support::pool::Pool;
use crate::support::wait_until;

#[test]
fn a_backup_inherits_the_login_and_is_left_when_the_first_pool_recovers() {
    let first = Pool::new();
    let backup = Pool::new();
    let miner = mine(&first, &format!("-p pass1 -o {}", backup.address()));
    let mut client = first.accept().start();
    client.accept_share().unwrap();
    assert!(!backup.was_called());

    drop(client);
    let mut client = backup.accept();
    assert_eq!(client.log_in(), json!(["rig", "pass1"]));
    client.job("backup", true);
    client.accept_until("backup");

    let mut recovered = first.accept().start();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while miner.times_said("on standby") == 0 && recovered.accept_share().is_some() {}
        });
        client.accept_all();
    });
    miner.wait_for("on standby");
    recovered.job("again", true);
    recovered.accept_until("again");
}

#[test]
#[cfg(unix)]
fn a_pool_that_only_repeats_its_job_gives_way_to_a_backup_and_is_tried_again() {
    let first = Pool::new();
    let backup = Pool::new();
    let miner = mine(&first, &format!("-o {} --work-timeout 1 --timeout 600", backup.address()));
    let mut client = first.accept();
    client.job("old", true);
    client.log_in();
    wait_until("it is left", || {
        client.job("old", false);
        client.accept_share().is_none()
    });
    std::iter::repeat_with(|| backup.accept()).find_map(|client| client.try_to_mine());
    first.accept();
    let lines = miner.signal("TERM").exits(0).says("no new work in time").lines();
    let stall = lines.iter().find(|line| line["event"] == "disconnected").unwrap();
    assert_eq!(stall["retry_seconds"], 6.0);
}

#[test]
fn each_kind_of_silence_times_out_and_the_devices_idle_meanwhile() {
    let pool = Pool::new();
    let miner = mine(&pool, "--timeout 1 --work-timeout 2");
    let mut client = pool.accept();
    while client.read().is_some() {}
    client = pool.accept();
    client.log_in();
    assert_eq!(client.read(), None);
    client = pool.accept().start();
    while client.share().is_some() {}
    client = pool.accept().start();
    client.accept_all();
    wait_until("all four are logged", || miner.times_said("in time") >= 4);
    let complaints = ["answer mining.subscribe", "sent no work", "answer mining.submit"];
    assert!(complaints.iter().all(|complaint| miner.times_said(complaint) > 0));

    let node = Pool::new();
    let miner =
        Miner::start(&format!("mine -d cpu -o http://{} --timeout 0.2 --json", node.address()));
    miner.wait_for("no answer in time");
    #[cfg(unix)]
    assert_eq!(miner.signal("TERM").exits(0).last()["average_rate"], 0.0);
}

#[test]
fn an_unread_log_does_not_hold_up_mining() {
    let pool = Pool::new();
    let mut command = crate::support::miner::command(&format!(
        "mine -o {} -u rig -d cpu -t 1 --protocol-dump",
        pool.address()
    ));
    let _miner =
        crate::support::Process(command.stderr(std::process::Stdio::piped()).spawn().unwrap());
    let mut client = pool.accept();
    client.difficulty = 1e-8;
    let mut client = client.start();
    // Three lines each: far more than the pipe and the backlog hold.
    assert!((0..5000).all(|_| client.accept_share().is_some()));
}

#[test]
#[cfg(target_os = "linux")]
fn two_hundred_faults_leave_it_mining_with_nothing_leaked() {
    let mut pool = Pool::at(&format!("127.0.0.1:{}", crate::support::free_port()));
    let miner = Miner::start(&format!(
        "mine -o {} -u rig -d cpu -t 1 --retry-delay 0.002 --timeout 0.5",
        pool.address()
    ));
    let mut rng = fastrand::Rng::with_seed(8);
    let mut readings = Vec::new();
    for fault in 0..=200 {
        // On a busy machine the miner may give a sound connection up too, so the pool tries until one works.
        let mut client = std::iter::repeat_with(|| pool.accept())
            .find_map(|client| client.try_to_mine())
            .unwrap();
        if fault % 50 == 0 {
            readings.push([miner.gauge("Threads"), miner.descriptors(), miner.gauge("VmRSS")]);
        }
        match fault % 10 {
            0 | 1 => {
                let lines = client.job_lines("cut", true);
                client.write(&lines.as_bytes()[..rng.usize(..lines.len() - 1)]);
            }
            2 | 3 => {
                let garbage = Vec::from_iter((0..20_000).map(|_| rng.u8(..)));
                client.write(&garbage);
                while client.share().is_some() {}
            }
            4 if fault % 20 == 4 => while client.share().is_some() {},
            4..=6 => {
                // The next connection is cut somewhere in its handshake.
                drop(client);
                let mut next = pool.accept();
                (0..rng.u8(..3)).for_each(|_| drop(next.read()));
            }
            _ => {
                let address = pool.address();
                let refusals = miner.times_said("could not connect");
                drop((pool, client));
                wait_until("it is refused", || {
                    miner.times_said("could not connect") > refusals + 1
                });
                pool = Pool::at(&address);
            }
        }
    }
    let warm = readings[1];
    let last = readings[4];
    assert!(last[0] <= warm[0] && last[1] <= warm[1] && last[2] <= warm[2] + 1000, "{readings:?}");
    assert_eq!(miner.times_said("hardware error"), 0);
}
