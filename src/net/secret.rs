//! A password that cannot be printed by accident.

use std::fmt;

/// Pools' customary `x` and the like guard nothing, and hiding them would garble every message.
const SHORTEST_WORTH_HIDING: usize = 4;

#[derive(Clone, PartialEq)]
pub struct Secret(String);

impl Secret {
    pub const MASK: &str = "***";

    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// A server's text, which might repeat the password, without it.
    pub fn hidden_in(&self, text: &str) -> String {
        if self.0.len() < SHORTEST_WORTH_HIDING {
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
