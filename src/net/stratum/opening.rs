//! Tells from how a connection begins that its URL has the wrong scheme.

use anyhow::{Result, bail};

use crate::net::Server;

#[derive(Default)]
pub struct Opening {
    has_heard_json: bool,
}

impl Opening {
    /// Passes on the outcome of reading a line, with advice if it shows such a mistake.
    pub fn judge(&mut self, line: Result<String>, server: &Server) -> Result<String> {
        self.has_heard_json |= line.as_ref().is_ok_and(|line| line.starts_with('{'));
        match line {
            _ if self.has_heard_json => line,
            Ok(line) if line.starts_with("HTTP/") => {
                bail!("the server answers in HTTP; for a node, write http:// or https://")
            }
            Err(error) if !server.tls => {
                bail!("{error:#}, with no answer; if it wants TLS, write stratum+ssl://")
            }
            _ => line,
        }
    }
}
