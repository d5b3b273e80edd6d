//! JSON-RPC over HTTP, as nodes speak it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Client, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::dump::Dump;
use super::{Login, Options, Secret, Server, http};
use crate::engine::{Direction, Reporter};
use crate::small_file;

/// Over ten times a usual template.
const LARGEST_REPLY_MIB: usize = 64;
const LARGEST_COOKIE: u64 = 1 << 16;
/// A long poll is renewed after this, in case its connection has died unnoticed.
const LONGEST_POLL: Duration = Duration::from_secs(3600);
const UNKNOWN_METHOD: i64 = -32601;
const WANTS_LOGIN: &str = "the server wants a login (-u and -p, or --cookie)";

pub struct Rpc {
    client: Client,
    url: Url,
    login: Login,
    /// Holds the login when there is no user. A node writes a new one at each start.
    cookie: Option<PathBuf>,
    timeout: Duration,
    dump: Dump,
    version: &'static str,
}

pub struct Reply<T> {
    pub result: T,
    pub headers: HeaderMap,
}

/// The server understood the call and said no. Find it in an error with [`Refusal::of`].
#[derive(Debug, Deserialize)]
pub struct Refusal {
    #[serde(default)]
    pub code: i64,
    pub message: String,
}

impl Refusal {
    pub fn of(error: &anyhow::Error) -> Option<&Self> {
        error.downcast_ref()
    }

    pub fn is_unknown_method(error: &anyhow::Error) -> bool {
        Self::of(error).is_some_and(|refusal| refusal.code == UNKNOWN_METHOD)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the server says: {} (code {})", self.message, self.code)
    }
}

impl std::error::Error for Refusal {}

impl Rpc {
    /// `headers` go with every call.
    pub fn new(
        server: &Server,
        cookie: Option<PathBuf>,
        headers: HeaderMap,
        options: &Options,
        reporter: &Reporter,
    ) -> Result<Self> {
        Ok(Self {
            client: http::client(headers, options)?,
            url: format!("{server}{}", server.path).parse()?,
            login: server.login.clone(),
            cookie,
            timeout: options.timeout,
            dump: Dump::new(server, options, reporter),
            version: "1.0",
        })
    }

    /// For a server that insists on JSON-RPC 2.0.
    pub fn version_2(self) -> Self {
        Self { version: "2.0", ..self }
    }

    pub async fn call<T: DeserializeOwned>(&self, method: &str, params: Value) -> Result<Reply<T>> {
        self.post(self.url.clone(), method, params, self.timeout).await.context(method.to_owned())
    }

    /// A call that the server holds until it has news, made at `path` if it has named one.
    pub async fn long_poll<T: DeserializeOwned>(
        &self,
        path: &str,
        method: &str,
        params: Value,
    ) -> Result<Reply<T>> {
        let url = self.url.join(path).context("the long-poll address is not valid")?;
        // The login goes along, so it must not be another host or lose TLS.
        let is_same_host = url.host() == self.url.host() && url.scheme() == self.url.scheme();
        ensure!(is_same_host, "refused to long-poll another host");
        self.post(url, method, params, LONGEST_POLL).await
    }

    /// A server's text without the password.
    pub fn redact(&self, text: &str) -> String {
        self.login().unwrap_or_default().redact(text)
    }

    fn login(&self) -> Result<Login> {
        match &self.cookie {
            Some(path) if self.login.user.is_none() => read_cookie(path),
            _ => Ok(self.login.clone()),
        }
    }

    async fn post<T: DeserializeOwned>(
        &self,
        url: Url,
        method: &str,
        params: Value,
        timeout: Duration,
    ) -> Result<Reply<T>> {
        // A missing cookie matters only if the server is up and wants one.
        let (login, cookie_fault) = match self.login() {
            Ok(login) => (login, None),
            Err(fault) => (Login::default(), Some(fault)),
        };
        let body = json!({ "jsonrpc": self.version, "id": 1, "method": method, "params": params })
            .to_string();
        self.dump.record(Direction::Sent, body.as_bytes(), &login);
        let mut request = self.client.post(url).header(CONTENT_TYPE, "application/json").body(body);
        if let Some(user) = &login.user {
            request = request.basic_auth(user, login.password.as_ref().map(Secret::reveal));
        }
        let (response, body) = http::exchange(request, timeout, LARGEST_REPLY_MIB).await?;
        self.dump.record(Direction::Received, &body, &login);
        if let Some(fault) = cookie_fault.filter(|_| response.status() == StatusCode::UNAUTHORIZED)
        {
            return Err(fault.context(WANTS_LOGIN));
        }
        let result = read_result(response.status(), &body, &login)?;
        Ok(Reply { result, headers: response.headers().clone() })
    }
}

fn read_cookie(path: &Path) -> Result<Login> {
    let text = small_file::read(path, LARGEST_COOKIE)
        .with_context(|| format!("could not read the cookie {}", path.display()))?;
    let (user, password) = text
        .trim()
        .split_once(':')
        .with_context(|| format!("{} is not a cookie", path.display()))?;
    Ok(Login { user: Some(user.into()), password: Some(password.to_owned().into()) })
}

/// Nodes send errors as JSON under status 404 or 500, so the body counts for more than the status.
fn read_result<T: DeserializeOwned>(status: StatusCode, body: &[u8], login: &Login) -> Result<T> {
    #[derive(Deserialize)]
    struct Envelope<'a> {
        // Null is a result, and differs from none: it is how a node accepts a block.
        #[serde(borrow, default, deserialize_with = "present")]
        result: Option<&'a RawValue>,
        #[serde(borrow)]
        error: Option<&'a RawValue>,
    }
    fn present<'a, D: serde::Deserializer<'a>>(value: D) -> Result<Option<&'a RawValue>, D::Error> {
        Deserialize::deserialize(value).map(Some)
    }

    let envelope = serde_json::from_slice(body).unwrap_or(Envelope { result: None, error: None });
    if let Some(error) = envelope.error.map(RawValue::get) {
        let refusal = serde_json::from_str(error)
            .unwrap_or_else(|_| Refusal { code: 0, message: error.into() });
        return Err(Refusal { message: login.redact(&refusal.message), ..refusal }.into());
    }
    if let Some(result) = envelope.result.filter(|_| status.is_success()) {
        let malformed = |error: serde_json::Error| {
            anyhow!("the answer is malformed: {}", login.redact(&error.to_string()))
        };
        return serde_json::from_str(result.get()).map_err(malformed);
    }
    let text: String =
        login.redact(&String::from_utf8_lossy(body)).trim().chars().take(200).collect();
    Err(match status {
        StatusCode::UNAUTHORIZED if login.user.is_none() => {
            anyhow!(WANTS_LOGIN)
        }
        StatusCode::UNAUTHORIZED => {
            anyhow!("the server refused the login (HTTP 401); check the user and password")
        }
        // Old getwork servers, and nodes that limit a user to some methods, answer like this.
        StatusCode::NOT_FOUND | StatusCode::FORBIDDEN | StatusCode::NOT_IMPLEMENTED => {
            Refusal { code: UNKNOWN_METHOD, message: format!("HTTP {status} {text}") }.into()
        }
        _ => anyhow!("the answer is not JSON-RPC: HTTP {status} {text}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(status: u16, body: &str) -> Result<Option<String>, String> {
        let login =
            Login { user: Some("user".into()), password: Some("hunter2".to_owned().into()) };
        read_result(StatusCode::from_u16(status).unwrap(), body.as_bytes(), &login)
            .map_err(|e| e.to_string())
    }

    #[test]
    fn only_an_explicit_null_is_a_null_result() {
        assert_eq!(read(200, r#"{"result":null,"error":null,"id":1}"#), Ok(None));
        for (status, body) in [(200, "{}"), (200, ""), (200, "[]"), (502, r#"{"result":null}"#)] {
            assert!(read(status, body).unwrap_err().contains("not JSON-RPC"), "{status} {body}");
        }
    }

    #[test]
    fn the_servers_words_are_kept_whatever_the_status_but_not_the_password() {
        for (status, body, expected) in [
            (
                500,
                r#"{"result":null,"error":{"code":-8,"message":"rule missing"}}"#,
                "rule missing (code -8)",
            ),
            (200, r#"{"result":false,"error":"hunter2 is wrong"}"#, "*** is wrong"),
            (503, "Work queue depth exceeded", "503 Service Unavailable Work queue depth exceeded"),
            (401, "", "refused the login"),
            (200, r#"{"result":7}"#, "malformed"),
        ] {
            let error = read(status, body).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
