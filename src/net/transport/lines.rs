//! Splits a stream into lines of bounded length.

use std::fmt;

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

pub const MAX_LINE_BYTES: usize = 1 << 20;

/// The connection was closed or broke, rather than being given up by us.
#[derive(Debug)]
pub struct HungUp(&'static str);

pub const BROKE: HungUp = HungUp("the connection broke");
pub const CLOSED: HungUp = HungUp("the server closed the connection");

impl fmt::Display for HungUp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for HungUp {}

pub struct Lines<S> {
    stream: BufReader<S>,
    partial: Vec<u8>,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Lines<S> {
    pub fn new(stream: S) -> Self {
        Self { stream: BufReader::new(stream), partial: Vec::new() }
    }

    /// The next line, without its ending. Cancel safe.
    pub async fn read(&mut self) -> Result<String> {
        let room = (MAX_LINE_BYTES + 1 - self.partial.len()) as u64;
        let mut limited = (&mut self.stream).take(room);
        limited.read_until(b'\n', &mut self.partial).await.context(BROKE)?;
        match self.partial.last() {
            Some(b'\n') => {
                Ok(String::from_utf8_lossy(&std::mem::take(&mut self.partial)).trim().into())
            }
            _ if self.partial.len() > MAX_LINE_BYTES => {
                bail!("the server sent a line of over 1 MiB")
            }
            _ => bail!(CLOSED),
        }
    }

    /// Waits for bytes, and shows them without taking them. Cancel safe.
    pub async fn peek(&mut self) -> Result<&[u8]> {
        self.stream.fill_buf().await.context(BROKE)
    }

    pub async fn write(&mut self, line: &str) -> Result<()> {
        // In one piece: some pools parse each packet by itself.
        self.stream.write_all(format!("{line}\n").as_bytes()).await.context(BROKE)?;
        self.stream.flush().await.context(BROKE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn read_all(input: Vec<u8>) -> (Vec<usize>, String) {
        let mut lines = Lines::new(std::io::Cursor::new(input));
        let mut lengths = Vec::new();
        loop {
            match lines.read().await {
                Ok(line) => lengths.push(line.len()),
                Err(error) => return (lengths, error.to_string()),
            }
        }
    }

    #[tokio::test]
    async fn a_line_may_fill_the_limit_but_not_pass_it() {
        let line = |length| [vec![b'x'; length], vec![b'\n']].concat();
        let (lengths, error) =
            read_all([line(MAX_LINE_BYTES), line(MAX_LINE_BYTES + 1)].concat()).await;
        assert_eq!((lengths, error.contains("1 MiB")), (vec![MAX_LINE_BYTES], true));
    }

    #[tokio::test]
    async fn crlf_is_an_ending_and_half_a_line_is_not_a_line() {
        let (lengths, error) = read_all(b"ab\r\n\ncut".into()).await;
        assert_eq!((lengths, error.contains("closed")), (vec![2, 0], true));
    }
}
