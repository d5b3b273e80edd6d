//! Stratum V2's transport: encrypted frames.

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::authority;
use super::codec::{Codec, Frame};
use super::handshake::{NO_ANSWER, shake_hands};
use super::messages::describe;
use crate::engine::{Direction, Reporter};
use crate::net::pool::dialect::Transport;
use crate::net::transport::connect::{Stream, connect};
use crate::net::transport::lines::{BROKE, CLOSED};
use crate::net::{Dump, Server};

const READ_BYTES: usize = 4096;

pub struct Frames {
    stream: Stream,
    codec: Codec,
    dump: Dump,
}

impl Frames {
    fn record(&self, direction: Direction, frame: &Frame) {
        if self.dump.is_wanted() {
            self.dump.record(direction, describe(frame).as_bytes());
        }
    }
}

impl Transport for Frames {
    type Incoming = Frame;
    type Outgoing = Frame;

    async fn open(server: &Server, reporter: &Reporter) -> Result<Self> {
        let initiator = authority::initiator(&server.url)?;
        let mut stream = connect(server).await?;
        let now = || chrono::Utc::now().timestamp() as u32;
        let handshake = timeout(server.options.timeout, shake_hands(&mut stream, initiator, now));
        let noise = handshake.await.ok().context(NO_ANSWER)??;
        Ok(Self { stream, codec: Codec::new(noise), dump: Dump::new(server, reporter) })
    }

    async fn read(&mut self) -> Result<Frame> {
        let mut bytes = [0; READ_BYTES];
        loop {
            if let Some(frame) = self.codec.next_frame()? {
                self.record(Direction::Received, &frame);
                return Ok(frame);
            }
            let count = self.stream.read(&mut bytes).await.context(BROKE)?;
            ensure!(count > 0, CLOSED);
            self.codec.receive(&bytes[..count]);
        }
    }

    async fn write(&mut self, frame: Frame) -> Result<()> {
        self.record(Direction::Sent, &frame);
        self.stream.write_all(&self.codec.encrypt(&frame)?).await.context(BROKE)
    }
}
