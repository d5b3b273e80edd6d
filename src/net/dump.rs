//! `--protocol-dump`: what is said to a server and by it, without the password.

use super::{Login, Options, Server};
use crate::engine::{Direction, Event, Reporter};

/// Enough for any Stratum job in ordinary use, and for the head of a template or a block.
const LONGEST: usize = 4000;

pub struct Dump {
    server: String,
    reporter: Option<Reporter>,
}

impl Dump {
    pub fn new(server: &Server, options: &Options, reporter: &Reporter) -> Self {
        Self {
            server: server.to_string(),
            reporter: options.protocol_dump.then(|| reporter.clone()),
        }
    }

    pub fn record(&self, direction: Direction, text: &[u8], login: &Login) {
        if let Some(reporter) = &self.reporter {
            // Cut only afterwards, or half a password could be left.
            let text =
                login.quote(&String::from_utf8_lossy(text)).trim().chars().take(LONGEST).collect();
            reporter.announce(Event::Wire { server: self.server.clone(), direction, text });
        }
    }
}
