//! Runs the binary.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::Mutex;
use serde_json::Value;

use super::wait_until;

/// Arguments are split at spaces.
pub fn command(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_orecart"));
    command.args(arguments.split(' ').filter(|argument| !argument.is_empty()));
    command.env("ORECART_CACHE_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/cache"));
    // A block left by one test would be sent to the next test's node.
    let blocks = format!("{}/blocks/{:x}", env!("CARGO_TARGET_TMPDIR"), fastrand::u64(..));
    command
        .env("ORECART_BLOCK_DIR", blocks)
        .env_remove("ORECART_PASS")
        .env_remove("ORECART_API_TOKEN");
    command
}

/// The same under resource limits, written as for `prlimit`.
#[cfg(target_os = "linux")]
pub fn limited(limits: &str, arguments: &str) -> Command {
    let plain = command(arguments);
    let mut limited = Command::new("prlimit");
    limited.args(limits.split(' ')).arg(plain.get_program()).args(plain.get_args());
    for (name, value) in plain.get_envs() {
        match value {
            Some(value) => limited.env(name, value),
            None => limited.env_remove(name),
        };
    }
    limited
}

pub fn run(arguments: &str) -> Output {
    Miner::start(arguments).finish()
}

pub fn run_command(command: &mut Command) -> Output {
    Miner::spawn(command).finish()
}

#[derive(Debug)]
pub struct Output {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}\n{}", self.stdout, self.stderr);
        assert!(!self.stderr.contains("panicked"), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "no {words:?} in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn never_says(self, words: &str) -> Self {
        let all = format!("{}{}", self.stdout, self.stderr);
        assert!(!all.contains(words), "{words:?} in:\n{all}");
        self
    }

    pub fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn last(&self) -> Value {
        self.lines().pop().unwrap()
    }

    /// Accepted, rejected, and hardware errors.
    pub fn counts(&self) -> [u64; 3] {
        let summary = self.last();
        assert_eq!(summary["event"], "summary");
        ["accepted", "rejected", "hardware_errors"].map(|name| summary[name].as_u64().unwrap())
    }
}

/// A running process, killed when dropped.
pub struct Miner {
    child: Child,
    streams: [Captured; 2],
}

/// A stream's text so far, and the thread that reads it.
type Captured = (Arc<Mutex<String>>, Option<JoinHandle<()>>);

fn collect(stream: impl Read + Send + 'static) -> Captured {
    let text = Arc::new(Mutex::new(String::new()));
    let shared = text.clone();
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    (
        text,
        Some(std::thread::spawn(move || lines.for_each(|line| *shared.lock() += &(line + "\n")))),
    )
}

impl Miner {
    pub fn start(arguments: &str) -> Self {
        Self::spawn(&mut command(arguments))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let streams =
            [collect(child.stdout.take().unwrap()), collect(child.stderr.take().unwrap())];
        Self { child, streams }
    }

    /// How often the log has said this so far.
    pub fn times_said(&self, words: &str) -> usize {
        self.streams[1].0.lock().matches(words).count()
    }

    pub fn devices_with_shares(&self) -> usize {
        let log = self.streams[1].0.lock();
        let accepted = log.lines().filter(|line| line.contains("accepted  share"));
        std::collections::HashSet::<_>::from_iter(
            accepted.map(|line| line.split_whitespace().nth(1)),
        )
        .len()
    }

    #[track_caller]
    pub fn wait_for(&self, words: &str) {
        wait_until(&format!("the log says {words:?}"), || self.times_said(words) > 0);
    }

    /// The port that ends the line of the log with these words, for a listener that chose its own.
    #[cfg(target_os = "linux")]
    pub fn port_after(&self, words: &str) -> u16 {
        self.wait_for(words);
        self.line_with(words).unwrap().rsplit(':').next().unwrap().parse().unwrap()
    }

    /// The first line of the log with these words.
    pub fn line_with(&self, words: &str) -> Option<String> {
        self.streams[1].0.lock().lines().find(|line| line.contains(words)).map(String::from)
    }

    /// A number from /proc/PID/status, such as `Threads` or `VmHWM` (in KiB).
    #[cfg(target_os = "linux")]
    pub fn gauge(&self, name: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(name)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    /// The nice value of each thread with this name.
    #[cfg(target_os = "linux")]
    pub fn niceness_of(&self, thread: &str) -> Vec<i32> {
        let tasks = std::fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap();
        let stats =
            tasks.flat_map(|task| std::fs::read_to_string(task.unwrap().path().join("stat")));
        let named = stats.filter(|stat| stat.contains(&format!("({thread})")));
        named.map(|stat| stat.split(' ').nth(18).unwrap().parse().unwrap()).collect()
    }

    #[cfg(target_os = "linux")]
    pub fn descriptors(&self) -> u64 {
        std::fs::read_dir(format!("/proc/{}/fd", self.child.id())).unwrap().count() as u64
    }

    #[cfg(unix)]
    pub fn signal(self, name: &str) -> Output {
        self.send_signal(name);
        self.finish()
    }

    /// What `ps` shows.
    #[cfg(target_os = "linux")]
    pub fn command_line(&self) -> String {
        std::fs::read_to_string(format!("/proc/{}/cmdline", self.child.id()))
            .unwrap()
            .replace('\0', " ")
    }

    #[cfg(unix)]
    pub fn send_signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn finish(mut self) -> Output {
        wait_until("the process ends", || self.has_ended());
        let [stdout, stderr] = self.streams.each_mut().map(|(text, reader)| {
            reader.take().unwrap().join().unwrap();
            text.lock().clone()
        });
        Output { status: self.child.wait().unwrap().code(), stdout, stderr }
    }
}

impl Drop for Miner {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
        if std::thread::panicking() {
            let log = self.streams[1].0.lock();
            eprintln!(
                "the log's end:\n{}",
                &log[log.floor_char_boundary(log.len().saturating_sub(4000))..]
            );
        }
    }
}
