//! A login, in the parts that pools of ethminer's kind want.

use percent_encoding::percent_decode_str;

use crate::net::{Secret, Server};

/// No account's name is as long as a CryptoNote address, such as Zano's.
const MIN_CRYPTONOTE_CHARS: usize = 95;

pub struct Account {
    /// The full login, including the worker's name.
    pub whole: String,
    /// The login without the worker's name, where the two can be told apart.
    pub wallet: String,
    pub worker: Option<String>,
    pub password: Secret,
}

impl Account {
    /// Follows ethminer's URLs: backticks only quote, and a path is the end of the login.
    pub fn of(server: &Server) -> Self {
        let user = server.login.user.as_deref().unwrap_or_default().replace('`', "");
        let path = percent_decode_str(server.url.path.trim_end_matches('/')).decode_utf8_lossy();
        let is_address = |name: &str| {
            let is_hex = name.get(..2).is_some_and(|start| start.eq_ignore_ascii_case("0x"));
            (is_hex && name.len() == 42) || name.len() >= MIN_CRYPTONOTE_CHARS
        };
        // A dot after anything but an address may be part of an account's name.
        let parts = user
            .split_once('.')
            .filter(|(wallet, worker)| is_address(wallet) && !worker.contains('/'));
        let password = server.login.password.as_ref().map_or("x", Secret::reveal);
        let quoted = password.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
        Self {
            whole: format!("{user}{path}"),
            wallet: format!("{}{path}", parts.map_or(user.as_str(), |(wallet, _)| wallet)),
            worker: parts.map(|(_, worker)| worker.into()),
            password: quoted.unwrap_or(password).to_owned().into(),
        }
    }
}
