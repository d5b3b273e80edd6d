//! `--protocol-dump`: what is said to a server and by it, without its secrets.

use super::lines::MAX_LINE_BYTES;
use crate::engine::{Direction, Event, Reporter};
use crate::net::Server;

/// Enough for any Stratum job in ordinary use, and for the head of a template or a block.
const MAX_CHARS: usize = 4000;

/// Empty unless the server's messages are wanted.
pub struct Dump(Option<(Server, Reporter)>);

impl Dump {
    pub fn new(server: &Server, reporter: &Reporter) -> Self {
        Self(server.options.protocol_dump.then(|| (server.clone(), reporter.clone())))
    }

    pub fn is_wanted(&self) -> bool {
        self.0.is_some()
    }

    pub fn record(&self, direction: Direction, text: &[u8]) {
        if let Some((server, reporter)) = &self.0 {
            // Cut only afterwards, or half a password could be left.
            let text =
                server.redact(&with_usual_escapes(text)).trim().chars().take(MAX_CHARS).collect();
            reporter.announce(Event::Wire { server: server.to_string(), direction, text });
        }
    }
}

/// JSON can spell a character in several ways, and the password is searched for in only one.
fn with_usual_escapes(text: &[u8]) -> String {
    let is_worth_parsing = text.len() <= MAX_LINE_BYTES && text.contains(&b'\\');
    let parsed =
        is_worth_parsing.then(|| serde_json::from_slice::<serde_json::Value>(text).ok()).flatten();
    parsed.map_or_else(|| String::from_utf8_lossy(text).into(), |value| value.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::Login;

    #[test]
    fn an_echoed_password_is_hidden_in_any_spelling() {
        let login = Login { user: None, password: Some("sé/\"cret".to_owned().into()) };
        assert_eq!(
            login.redact(&with_usual_escapes(br#"["bad s\u00e9\/\"cret"]"#)),
            r#"["bad ***"]"#
        );
    }
}
