//! A pool or a node, with all that it may be told.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result};

use super::options::Options;
use super::secret::{Login, Secret};
use super::url::ServerUrl;
use crate::util::small_file;

const MAX_COOKIE_BYTES: u64 = 1 << 16;

#[derive(Clone, PartialEq)]
pub struct Server {
    pub url: ServerUrl,
    pub login: Login,
    pub options: Options,
}

impl Server {
    /// The login for an HTTP request now: without a user, what the cookie holds.
    pub fn http_login(&self) -> Result<Login> {
        match &self.options.cookie {
            Some(path) if self.login.user.is_none() => read_cookie(path),
            _ => Ok(self.login.clone()),
        }
    }

    /// Its own text, without the secrets that it was sent and may repeat.
    pub fn redact(&self, text: &str) -> String {
        let text = self.http_login().unwrap_or_default().redact(text);
        let headers = self.options.headers.values().filter(|value| value.is_sensitive());
        let secrets =
            headers.filter_map(|value| Some(Secret::from(value.to_str().ok()?.to_owned())));
        secrets.fold(text, |text, secret| secret.hidden_in(&text))
    }

    /// Whether it is on this machine. Through a proxy, loopback is somebody else's.
    pub fn is_local(&self) -> bool {
        self.url.is_loopback() && self.options.proxy.is_none()
    }
}

fn read_cookie(path: &Path) -> Result<Login> {
    let text = small_file::read(path, MAX_COOKIE_BYTES)
        .with_context(|| format!("could not read the cookie {}", path.display()))?;
    let (user, password) = text
        .trim()
        .split_once(':')
        .with_context(|| format!("{} is not a cookie", path.display()))?;
    Ok(Login { user: Some(user.into()), password: Some(password.to_owned().into()) })
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.url.fmt(f)
    }
}
