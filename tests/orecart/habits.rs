//! Command lines in the forms of other miners' manuals and of pools' help pages.

use std::fs;
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, Sender, channel};

use serde_json::{Value, json};

use crate::support::ethash::Work;
use crate::support::miner::{Miner, command, run, run_command};
use crate::support::node::Chain;
use crate::support::pool::{Client, OpenPool, Pool};
use crate::support::tls::Identity;
use crate::support::{GENESIS, free_port};

/// Stops at the first accepted share. Without a GPU, the default device is the CPU.
fn mine(line: &str, address: &str) -> crate::support::miner::Output {
    let (host, port) = address.split_once(':').unwrap();
    let line = line.replace("HOST", host).replace("PORT", port);
    run(&format!("{line} --shares 1 --json")).exits(0)
}

/// A pool for KawPoW, or for Ethash over eth-proxy. Other tests judge the shares.
fn dag_pool(is_kawpow: bool, tls: Option<Identity>) -> (String, Receiver<Value>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (logins, received) = channel();
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let client = match &tls {
                Some(identity) => Client::new(identity.accept(socket)),
                None => Client::new(socket),
            };
            serve(client, is_kawpow, &logins);
        }
    });
    (address, received)
}

fn serve(mut client: Client, is_kawpow: bool, logins: &Sender<Value>) {
    let work = Work::new(0);
    while let Some(request) = client.read() {
        match request["method"].as_str().unwrap() {
            "mining.subscribe" if is_kawpow => client.reply(&request, json!([null, "00"])),
            "mining.subscribe" | "mining.hello" => return,
            "eth_getWork" => client.reply(&request, work.list()),
            "eth_submitLogin" => {
                let [user, worker] = [&request["params"][0], &request["worker"]].map(Value::as_str);
                let name = Vec::from_iter(user.into_iter().chain(worker)).join(".");
                logins.send(json!(name)).unwrap();
                client.reply(&request, json!(true));
            }
            "mining.authorize" => {
                logins.send(request["params"][0].clone()).unwrap();
                client.reply(&request, json!(true));
                let job = json!([
                    "1",
                    work.header,
                    "00".repeat(32),
                    "0f".repeat(32),
                    true,
                    9,
                    "1b00c7e9"
                ]);
                client.call("mining.notify", job);
            }
            _ => client.reply(&request, json!(true)),
        }
    }
}

#[test]
fn lines_of_cgminer_and_cpuminer_mine_for_a_pool() {
    let api = free_port();
    for (line, warning) in [
        ("-o stratum+tcp://HOST:PORT -u me.1 -p secret", ""),
        ("-o stratum+tcp://HOST:PORT -O me.1:secret --failover-only -T -q", ""),
        ("-o HOST:PORT -u me.1 -p secret -I 9 -w 256 -g 2 --lookup-gap 2", "-I has no effect"),
        (&format!("-o HOST:PORT -u me.1 -p secret --api-listen --api-port {api}"), "cgminer"),
        ("-a sha256d --url=stratum+tcp://HOST:PORT --userpass=me.1:secret --threads=2", ""),
        ("-a sha256d -o stratum+tcp://HOST:PORT -u me.1 -p secret -t 1 -P -R 5 -T 60", "received"),
        ("-a sha256d -o HOST:PORT -u me.1 -p secret -r -1 -s 5 --no-color", "never gives up"),
    ] {
        let pool = OpenPool::start();
        assert_eq!(mine(line, &pool.address).says(warning).counts(), [1, 0, 0]);
        assert_eq!(*pool.logins.lock(), [json!(["me.1", "secret"])], "{line}");
    }
}

#[test]
fn lines_of_ethminer_kawpowminer_lolminer_and_t_rex_mine_for_a_pool() {
    for line in [
        "-a ethash -P stratum1+tcp://0xW.rig@HOST:PORT --farm-recheck 200 -R --HWMON 1 --nocolor",
        "-a ethash -P stratum://0xW.rig:x@HOST:PORT --cpu --exit --display-interval 30 -v 1",
        "-a ethash -S HOST:PORT -O 0xW.rig -SP 1 --cl-global-work 8192",
        "-a kawpow -P stratum+tcp://0xW.rig@HOST:PORT --cu-grid-size 512 --api-port -0",
        "--algo ETCHASH --pool HOST:PORT --user 0xW.rig --ethstratum ETHPROXY --watchdog exit",
        "--algo ETHASH --pool HOST --port PORT --user 0xW --worker rig --tls off --apiport 0",
        "-a ETCHASH -p HOST:PORT -u 0xW.rig --shortstats 30 --longstats 120",
        "-a kawpow -o stratum+tcp://HOST:PORT -u 0xW -p x -w rig",
        "-a kawpow --coin rvn -o HOST:PORT -u 0xW.rig -p x --no-watchdog -i 21.5 -q --api-bind-http 0",
    ] {
        let (address, logins) = dag_pool(line.contains("kawpow"), None);
        assert_eq!(mine(line, &address).counts(), [1, 0, 0]);
        assert_eq!(logins.try_iter().last().unwrap(), "0xW.rig", "{line}");
    }
}

#[test]
fn tls_on_reaches_a_pools_tls_port() {
    let identity = Identity::new(true);
    let line = format!(
        "--algo KAWPOW --pool HOST:PORT --user W --tls on --tls-fingerprint {}",
        identity.fingerprint
    );
    let (address, _logins) = dag_pool(true, Some(identity));
    assert_eq!(mine(&line, &address).says("stratum+ssl://").counts(), [1, 0, 0]);
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_lines_that_name_cards_use_them() {
    let pool = OpenPool::start();
    let line = "-a sha256d -G -P stratum+tcp://me@HOST:PORT --opencl-devices 0 0";
    let summary = mine(line, &pool.address).last();
    assert_eq!(summary["devices"].as_array().unwrap().len(), 2);
}

#[test]
fn lines_of_diablominer_mine_for_a_node() {
    for line in
        ["-u me -p secret -o HOST -r PORT -v 2 -w 128 -f 60", "-l http://me:secret@HOST:PORT"]
    {
        let chain = Chain::new(json!({}));
        let node = chain.serve();
        mine(&format!("{line} --coinbase-addr {}", crate::support::node::ADDRESS), &node.address());
        assert_eq!(chain.height(), 1, "{line}");
        let login = node.calls("submitblock")[0].header("Authorization").map(String::from);
        assert_eq!(login.unwrap(), "Basic bWU6c2VjcmV0");
    }
}

#[test]
fn gominers_line_for_a_pool_sends_its_login() {
    let pool = Pool::new();
    let line =
        format!("-a decred --testnet -o stratum+tcp://{} -m me -n secret -i 20", pool.address());
    let _miner = Miner::start(&line);
    let mut client = pool.accept();
    client.extranonce.1 = 4;
    assert_eq!(client.log_in(), json!(["me", "secret"]));
}

#[test]
fn flags_for_other_commands_run_them() {
    for line in ["--list-devices", "-U --list-devices", "-a decred -l", "-n"] {
        assert!(run(line).exits(0).stdout.contains("cpu  simd"), "{line}");
    }
    for line in
        ["-a scrypt --benchmark -t 1", "--benchmark SCRYPT -o pool.example:1", "--scrypt -B"]
    {
        let output = run(&format!("{line} -d cpu --seconds 0.2 --json")).exits(0);
        assert_eq!(output.last()["algo"], "scrypt");
        assert_eq!(output.stderr.contains("-o has no effect"), line.contains("-o"));
    }
}

#[test]
fn spaces_around_a_choice_are_dropped() {
    for line in ["bench --seconds 0.2", "mine --local --blocks 1"] {
        let mut command = command(&format!("{line} -d cpu --json"));
        let output = run_command(command.args(["-a", " Scrypt ", "--simd", "SCALAR "])).exits(0);
        assert!((output.stdout + &output.stderr).contains("scalar"), "{line}");
    }
}

#[test]
fn a_flag_that_is_not_honoured_says_what_to_write() {
    for (flags, advice) in [
        ("--cclk 1200", "never changes clocks"),
        ("--mclock -200", "never changes clocks"),
        ("--pl 70", "nvidia-smi"),
        ("--gpu-engine 900-1000", "never changes clocks"),
        ("--temptarget 70", "--temp-limit"),
        ("-D 1,2", "write -d"),
        ("--dualmode TON", "one algorithm"),
        ("--load-balance", "backups"),
        ("-B", "foreground"),
        ("--log on", "--log-file"),
        ("--proxypass hunter2", "socks5://USER:PASS@"),
        ("--api-password hunter2", "--api-token"),
        ("--rpcserver localhost", "HOST:PORT"),
        ("-P exit", "never gives up"),
        ("--devices AMD", "no AMD GPU"),
        ("--fork-at ethash=100", "there is no flag --fork-at; leave it out"),
        ("--tmode edge", "there is no flag --tmode; leave it out"),
        ("--tiemout 5", "did you mean --timeout?"),
        ("-p my hunter2", "a word after -p belongs to no flag"),
        ("-pass hunter2", "a word after -p belongs to no flag"),
        ("-a scrypt tcp://me:hunter2@127.0.0.1:1", "-o before each server"),
    ] {
        run(&format!("-o me@127.0.0.1:1 {flags}"))
            .exits(2)
            .says(advice)
            .never_says("tip:")
            .never_says("hunter2");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_rewritten_secret_is_hidden_from_ps() {
    let pool = Pool::new();
    let line =
        format!("-o {} -O me:hunter2 --pool u:hunter2@127.0.0.1:1 --tls off", pool.address());
    let miner = Miner::start(&line);
    assert_eq!(pool.accept().log_in(), json!(["me", "hunter2"]));
    assert!(!miner.command_line().contains("hunter2"), "{}", miner.command_line());
}

#[test]
#[cfg(target_os = "linux")]
fn a_password_at_the_end_of_a_crlf_line_is_sent_clean_and_hidden_from_ps() {
    let pool = Pool::new();
    let mine = || command(&format!("mine -d cpu -t 1 -o {} -u me", pool.address()));
    for command in [mine().args(["-p", "hunter2\r"]), mine().env("ORECART_PASS", "hunter2\r")] {
        let miner = Miner::spawn(command);
        let mut client = pool.accept();
        assert_eq!(client.log_in(), json!(["me", "hunter2"]));
        assert!(!miner.command_line().contains("hunter2"), "{}", miner.command_line());
        // Before its connection ends, or it would connect again in the next one's place.
        drop(miner);
    }
}

#[test]
fn the_log_file_has_dates_and_what_quiet_leaves_out() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rig.log");
    let pool = OpenPool::start();
    let line = format!("-o HOST:PORT -u me -p hunter2 -q -P --log-file {}", path.display());
    mine(&line, &pool.address).says("connected").never_says("accepted  share");
    let log = fs::read_to_string(&path).unwrap();
    assert!(log.contains("accepted  share") && log.contains("Average rate"), "{log}");
    assert!(!log.contains(['\u{1b}']) && !log.contains("hunter2"), "{log}");
    assert!(log.lines().all(|line| line[..10].parse::<chrono::NaiveDate>().is_ok()), "{log}");
    run(&format!("--local --log-file {}/no/rig.log", folder.path().display()))
        .exits(2)
        .says("--log-file");
}

#[test]
fn no_color_overrides_a_terminals_colour() {
    for (flag, has_colour) in [("", true), ("--no-color", false)] {
        let mut command =
            crate::support::miner::command(&format!("--local --time-limit 0.1 {flag}"));
        let output =
            Miner::spawn(command.env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR")).finish();
        assert_eq!(output.exits(0).stderr.contains('\u{1b}'), has_colour);
    }
}

#[test]
fn the_help_of_mine_opens_with_examples() {
    assert!(run("mine --help").exits(0).stdout.starts_with("Examples:\n  orecart mine -a"));
}

#[test]
#[cfg(target_os = "linux")]
fn cpu_threads_give_way_to_other_programs() {
    for (flag, is_low) in [("", true), ("--cpu-priority normal", false)] {
        let miner = Miner::start(&format!("--local -d cpu -t 2 {flag}"));
        miner.wait_for("accepted");
        let main = miner.niceness_of("orecart")[0];
        assert_eq!(miner.niceness_of("cpu"), [if is_low { main.max(10) } else { main }; 2]);
    }
}

#[test]
fn grind_takes_devices_and_threads() {
    let easy = format!("{}ffff001f00000000", &GENESIS[..144]);
    let solved = run(&format!("grind {easy}")).exits(0).stdout;
    assert_eq!(run(&format!("grind -d cpu -t 1 {easy}")).exits(0).stdout, solved);
    run(&format!("grind -d 99 {easy}")).exits(2).says("no device 99");
}
