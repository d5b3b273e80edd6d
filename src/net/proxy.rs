//! A proxy's URL.

use anyhow::{Result, bail};

use super::{Login, Secret, Server};

#[derive(Clone, Debug)]
pub struct Proxy {
    /// Otherwise it is an HTTP proxy, which carries only node RPC.
    pub is_socks: bool,
    /// `HOST:PORT`
    pub address: String,
    pub login: Login,
}

impl Proxy {
    pub fn parse(text: &str) -> Result<Self> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or_default();
        let is_socks = match scheme.to_ascii_lowercase().as_str() {
            "socks5" | "socks5h" => true,
            "http" => false,
            _ => bail!("write socks5://HOST:PORT or http://HOST:PORT"),
        };
        let server = Server::parse(&format!("tcp://{rest}"))?;
        Ok(Self { is_socks, address: server.address(), login: server.login })
    }

    pub fn credentials(&self) -> Option<(&str, &str)> {
        Some((self.login.user.as_ref()?, self.login.password.as_ref().map_or("", Secret::reveal)))
    }
}
