//! Passwords, which cannot be printed by accident, and logins.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::HeaderValue;

/// Pools' customary `x` and the like guard nothing, and hiding them would garble every message.
const MIN_HIDDEN_LENGTH: usize = 4;

#[derive(Clone, PartialEq)]
pub struct Secret(String);

impl Secret {
    pub const MASK: &str = "***";

    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// A server's text, which might repeat the password, without it.
    pub fn hidden_in(&self, text: &str) -> String {
        if self.0.len() < MIN_HIDDEN_LENGTH {
            return text.into();
        }
        let quoted = serde_json::Value::from(self.reveal()).to_string();
        text.replace(&self.0, Self::MASK).replace(&quoted[1..quoted.len() - 1], Self::MASK)
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(Self::MASK)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Login {
    pub user: Option<String>,
    pub password: Option<Secret>,
}

impl Login {
    /// A server's text without the password.
    pub fn redact(&self, text: &str) -> String {
        self.password.as_ref().map_or_else(|| text.into(), |password| password.hidden_in(text))
    }

    /// For HTTP's `Authorization` header. None without a user.
    pub fn basic_authorization(&self) -> Option<HeaderValue> {
        let password = self.password.as_ref().map_or("", Secret::reveal);
        let encoded = BASE64_STANDARD.encode(format!("{}:{password}", self.user.as_ref()?));
        let mut value = HeaderValue::try_from(format!("Basic {encoded}")).ok()?;
        value.set_sensitive(true);
        Some(value)
    }
}
