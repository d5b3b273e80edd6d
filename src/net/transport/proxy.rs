//! A proxy's URL.

use anyhow::{Result, bail};

use crate::net::{Login, Scheme, Secret, ServerUrl};

#[derive(Clone, Debug, PartialEq)]
pub struct Proxy {
    /// Otherwise it is an HTTP proxy, which carries only node RPC.
    pub is_socks: bool,
    /// `HOST:PORT`
    pub address: String,
    pub port: u16,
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
        let (url, login) = ServerUrl::parse(&format!("tcp://{rest}"), Scheme::standard)?;
        Ok(Self { is_socks, address: url.address(), port: url.port, login })
    }

    pub fn credentials(&self) -> Option<(&str, &str)> {
        Some((self.login.user.as_ref()?, self.login.password.as_ref().map_or("", Secret::reveal)))
    }
}
