//! A miner with every listener on, mining for a pool that says hostile things.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::miner::Miner;
use super::pool::Pool;
use super::{PATIENCE, free_port, wait_until};

pub const HOSTILE: &str = "<img src=x onerror=document.title=1>\u{1b}[2J\u{1b}]0;x\u{7}\r\n\"} 1";
pub const PASSWORD: &str = "hunter2";

/// Gives jobs and takes shares until the miner hangs up.
pub fn serve_hostile(pool: Pool) {
    std::thread::spawn(move || {
        let mut client = pool.accept().start();
        // It says so again and again, since the page keeps only the end of the log.
        for shares in 0.. {
            if shares % 20 == 0 {
                client.call("client.show_message", json!([format!("{HOSTILE} {PASSWORD}")]));
            }
            if client.accept_share().is_none() {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
    });
}

pub struct Rig {
    pub miner: Miner,
    /// The web page's, cgminer's and Claymore's.
    pub ports: [u16; 3],
}

impl Rig {
    pub fn start(flags: &str) -> Self {
        let pool = Pool::new();
        let ports @ [web, cgminer, claymore] = [(); 3].map(|()| free_port());
        let listeners =
            format!("--api-bind {web} --cgminer-api {cgminer} --claymore-api {claymore}");
        let miner = Miner::start(&format!(
            "mine -o {} -u rig -p {PASSWORD} -d cpu -t 1 {listeners} {flags}",
            pool.address()
        ));
        serve_hostile(pool);
        miner.wait_for("accepted  share");
        Self { miner, ports }
    }

    pub fn get(&self, path: &str, headers: &str) -> (u16, String) {
        get(self.ports[0], path, headers)
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.get("/api/v1/status", "").1).unwrap()
    }

    pub fn wait_for_history(&self) {
        wait_until("there is a graph", || self.status()["miners"][0]["history"][1].is_array());
    }
}

/// Sends the pieces one by one, and reads to the end. A reset ends it too.
pub fn exchange(port: u16, pieces: &[&str], hangs_up: bool) -> String {
    let Ok(mut socket) = TcpStream::connect(("127.0.0.1", port)) else { return String::new() };
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.set_nodelay(true).unwrap();
    for piece in pieces {
        let _ = socket.write_all(piece.as_bytes());
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    if hangs_up {
        let _ = socket.shutdown(std::net::Shutdown::Write);
    }
    let mut answer = String::new();
    let _ = socket.read_to_string(&mut answer);
    answer
}

/// The status is 0 if there was no answer.
pub fn get(port: u16, path: &str, headers: &str) -> (u16, String) {
    parts(&exchange(port, &[&format!("GET {path} HTTP/1.0\r\n{headers}\r\n")], false))
}

/// Sends a command. Returns the status, and the body of the answer.
pub fn post(port: u16, command: &str, headers: &str, body: &str) -> (u16, String) {
    let length = body.len();
    let request = format!(
        "POST /api/v1/{command} HTTP/1.1\r\nHost: localhost:{port}\r\nContent-Length: {length}\r\n{headers}\r\n{body}"
    );
    parts(&exchange(port, &[&request], false))
}

fn parts(answer: &str) -> (u16, String) {
    let status = answer.split(' ').nth(1).map_or(0, |code| code.parse().unwrap());
    (status, answer.split_once("\r\n\r\n").unwrap_or_default().1.into())
}

pub const BEARER: &str = "Authorization: Bearer s3cret\r\n";

/// A miner that takes commands, with its config file.
#[cfg(target_os = "linux")]
pub struct Controlled {
    pub miner: Miner,
    pub port: u16,
    pub folder: tempfile::TempDir,
}

#[cfg(target_os = "linux")]
impl Controlled {
    pub fn start(config: &str, flags: &str) -> Self {
        let (folder, path) = super::saved(config);
        let miner = Miner::start(&format!(
            "mine -c {path} --api-bind 0 --api-token s3cret --api-control {flags}"
        ));
        Self { port: miner.port_after("the web page is at"), miner, folder }
    }

    pub fn save(&self, config: &str) {
        std::fs::write(self.folder.path().join("rig.toml"), config).unwrap();
    }

    /// The answer, which must have this status.
    #[track_caller]
    pub fn command(&self, command: &str, body: Value, expected: u16) -> String {
        let (status, answer) = post(self.port, command, BEARER, &body.to_string());
        assert_eq!(status, expected, "{command} {body}: {answer}");
        answer
    }

    pub fn miners(&self) -> Value {
        serde_json::from_str::<Value>(&get(self.port, "/api/v1/status", BEARER).1).unwrap()["miners"].take()
    }

    pub fn health(&self) -> (u16, String) {
        get(self.port, "/healthz", BEARER)
    }
}
