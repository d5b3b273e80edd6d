//! Opens a byte stream to a server: directly or through SOCKS5, with or without TLS.

use std::io::ErrorKind;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_socks::tcp::Socks5Stream;

use super::addresses::connect_to_any;
use super::tls;
use crate::net::{Proxy, Server};

pub trait Duplex: AsyncRead + AsyncWrite + Unpin {}
impl<S: AsyncRead + AsyncWrite + Unpin> Duplex for S {}

pub type Stream = Box<dyn Duplex>;

/// Fails unless [`connect`] can use the proxy. Going round it would give the user away.
pub fn check_proxy(server: &Server) -> Result<()> {
    let is_usable = server.options.proxy.as_ref().is_none_or(|proxy| proxy.is_socks);
    ensure!(is_usable, "{server} cannot be reached through an HTTP proxy; use socks5://");
    Ok(())
}

/// Looks the name up afresh each time. With TLS, nothing is sent before the certificate is checked.
pub async fn connect(server: &Server) -> Result<Stream> {
    let options = &server.options;
    let connecting = async {
        let socket = match &options.proxy {
            Some(proxy) => {
                through(proxy, server).await.with_context(|| format!("proxy {}", proxy.address))?
            }
            None => connect_to_any(&server.url.address()).await.context("could not connect")?,
        };
        socket.set_nodelay(true)?;
        if !server.url.tls {
            return Ok(Box::new(socket) as Stream);
        }
        let name = ServerName::try_from(server.url.bare_host())?;
        let connector = TlsConnector::from(Arc::new(options.trust.client_config()?));
        match connector.connect(name, socket).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                bail!("TLS failed: the server hung up; if it has no TLS, write stratum+tcp://")
            }
            Err(error) => bail!("TLS failed: {}", tls::plain_words(&error)),
        }
    };
    tokio::time::timeout(options.timeout, connecting).await.context("could not connect in time")?
}

/// The proxy is given the host's name, so that no look-up happens here.
async fn through(proxy: &Proxy, server: &Server) -> Result<TcpStream> {
    let socket = connect_to_any(&proxy.address).await.context("could not connect")?;
    let target = (server.url.bare_host(), server.url.port);
    let tunnel = match proxy.credentials() {
        Some((user, password)) => {
            Socks5Stream::connect_with_password_and_socket(socket, target, user, password).await
        }
        None => Socks5Stream::connect_with_socket(socket, target).await,
    };
    Ok(tunnel?.into_inner())
}
