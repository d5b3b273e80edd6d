//! Bitcoin Core's consensus library, as a judge of regtest blocks.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{ChildStdout, Command, Stdio};

use super::Process;

pub struct BitcoinCore {
    judge: Process,
    answers: Lines<BufReader<ChildStdout>>,
}

impl BitcoinCore {
    pub fn start() -> Self {
        let mut python = Command::new("python3");
        python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/counterparts/bitcoin_core.py"));
        let mut judge =
            Process(python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        Self { answers: BufReader::new(judge.0.stdout.take().unwrap()).lines(), judge }
    }

    /// The height of the best chain, once it has been given this block in hex.
    pub fn height_after(&mut self, block: &str) -> usize {
        writeln!(self.judge.0.stdin.as_mut().unwrap(), "{block}").unwrap();
        self.answers.next().unwrap().unwrap().parse().unwrap()
    }
}
