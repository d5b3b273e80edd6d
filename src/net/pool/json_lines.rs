//! Stratum V1's transport, which its relatives share: JSON messages, one a line.

use anyhow::{Result, bail};
use serde_json::Value;

use super::dialect::Transport;
use super::message::Message;
use crate::engine::{Direction, Reporter};
use crate::net::transport::connect::{Stream, connect};
use crate::net::transport::lines::Lines;
use crate::net::{Dump, Secret, Server};

pub struct JsonLines {
    lines: Lines<Stream>,
    dump: Dump,
    is_tls: bool,
    has_heard_json: bool,
}

pub struct Outgoing {
    pub json: Value,
    /// Its second parameter is the password, which may be too short to be searched for.
    pub is_login: bool,
}

impl JsonLines {
    /// How a connection begins can show that its URL has the wrong scheme.
    async fn read_line(&mut self) -> Result<String> {
        let line = match self.has_heard_json {
            true => self.lines.read().await,
            false => match self.lines.peek().await {
                Ok(bytes) if is_v2_handshake(bytes) => bail!(
                    "the pool answers in Stratum V2; write stratum2+tcp://HOST:PORT/KEY, or if you did, check -a"
                ),
                Ok(_) => self.lines.read().await,
                Err(error) => Err(error),
            },
        };
        self.has_heard_json |= line.as_ref().is_ok_and(|line| line.starts_with('{'));
        match line {
            _ if self.has_heard_json => line,
            Ok(line) if line.starts_with("HTTP/") => {
                bail!("the server answers in HTTP; for a node, write http:// or https://")
            }
            Err(error) if !self.is_tls => {
                Err(error.context("no answer came (if the pool wants TLS, write stratum+ssl://)"))
            }
            _ => line,
        }
    }
}

/// A V2 pool takes any 64 bytes for a greeting, and answers them.
fn is_v2_handshake(bytes: &[u8]) -> bool {
    bytes.len() == noise_sv2::INITIATOR_EXPECTED_HANDSHAKE_MESSAGE_SIZE
        && str::from_utf8(bytes).is_err()
}

impl Transport for JsonLines {
    /// The dialect decides how many bad lines it puts up with.
    type Incoming = Result<Message>;
    type Outgoing = Outgoing;

    async fn open(server: &Server, reporter: &Reporter) -> Result<Self> {
        Ok(Self {
            lines: Lines::new(connect(server).await?),
            dump: Dump::new(server, reporter),
            is_tls: server.url.tls,
            has_heard_json: false,
        })
    }

    async fn read(&mut self) -> Result<Result<Message>> {
        loop {
            let line = self.read_line().await?;
            if !line.is_empty() {
                self.dump.record(Direction::Received, line.as_bytes());
                return Ok(Message::parse(&line));
            }
            // Or endless empty lines would keep the timers from firing.
            tokio::task::yield_now().await;
        }
    }

    async fn write(&mut self, Outgoing { mut json, is_login }: Outgoing) -> Result<()> {
        let line = json.to_string();
        if is_login {
            json["params"][1] = Secret::MASK.into();
        }
        self.dump.record(Direction::Sent, json.to_string().as_bytes());
        self.lines.write(&line).await
    }
}
