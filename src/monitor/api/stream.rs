//! A connection to a listener, and its limits.

use std::time::Duration;

use anyhow::Result;
use tokio::io::{AsyncRead, AsyncWrite};

pub const MAX_REQUEST_BYTES: usize = 16 << 10;
/// For a whole request and its answer.
pub const EXCHANGE_TIME: Duration = Duration::from_secs(5);

pub trait Stream: AsyncRead + AsyncWrite + Unpin {}

impl<S: AsyncRead + AsyncWrite + Unpin> Stream for S {}

/// Adds to a request that has no terminator of its own. False if the client has finished.
pub async fn read_more(stream: &mut impl Stream, request: &mut Vec<u8>) -> Result<bool> {
    anyhow::ensure!(request.len() < MAX_REQUEST_BYTES, "the request is too large");
    request.reserve(1024);
    Ok(tokio::io::AsyncReadExt::read_buf(stream, request).await? > 0)
}
