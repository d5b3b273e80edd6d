//! Opens a byte stream to a server.

use anyhow::{Context, Result, ensure};
use tokio::net::TcpStream;

use super::{Options, Server};

pub type Stream = TcpStream;

/// Looks the name up afresh each time.
pub async fn connect(server: &Server, options: &Options) -> Result<Stream> {
    ensure!(!server.tls, "TLS is not supported");
    let connecting = TcpStream::connect(format!("{}:{}", server.host, server.port));
    let stream = tokio::time::timeout(options.timeout, connecting).await;
    let stream = stream.context("connecting timed out")?.context("could not connect")?;
    stream.set_nodelay(true)?;
    Ok(stream)
}
