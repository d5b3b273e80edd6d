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
                login.redact(&with_usual_escapes(text)).trim().chars().take(LONGEST).collect();
            reporter.announce(Event::Wire { server: self.server.clone(), direction, text });
        }
    }
}

/// JSON can spell a character in several ways, and the password is searched for in only one.
fn with_usual_escapes(text: &[u8]) -> String {
    let is_worth_parsing = text.len() <= super::lines::LONGEST_LINE && text.contains(&b'\\');
    let parsed =
        is_worth_parsing.then(|| serde_json::from_slice::<serde_json::Value>(text).ok()).flatten();
    parsed.map_or_else(|| String::from_utf8_lossy(text).into(), |value| value.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_echoed_password_is_hidden_in_any_spelling() {
        let login = Login { user: None, password: Some("sé/\"cret".to_owned().into()) };
        assert_eq!(
            login.redact(&with_usual_escapes(br#"["bad s\u00e9\/\"cret"]"#)),
            r#"["bad ***"]"#
        );
    }
}
