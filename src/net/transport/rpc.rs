//! JSON-RPC over HTTP, as nodes speak it.

use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, Request, Response, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::dump::Dump;
use crate::engine::{Direction, Reporter};
use crate::net::http::{self, Http};
use crate::net::{Backoff, Login, Server};

/// Over ten times a usual template.
const MAX_REPLY_MIB: usize = 64;
/// A long poll is renewed after this, in case its connection has died unnoticed.
const MAX_LONG_POLL: Duration = Duration::from_secs(3600);
const UNKNOWN_METHOD: i64 = -32601;
/// RPC errors of a node that has no peers, is still syncing, or is starting up.
const NOT_READY: [i64; 3] = [-9, -10, -28];
/// How nodes turn a call away unread when many rigs call at once, and the waits before it is made again.
const BUSY_WORDS: [&str; 2] = ["Work queue depth exceeded", "Too busy"];
const FIRST_BUSY_WAIT: Duration = Duration::from_millis(50);
const MAX_BUSY_RETRIES: u32 = 6;
const WANTS_LOGIN: &str = "the server wants a login (-u and -p, or --cookie)";

pub struct Rpc {
    http: Rc<dyn Http>,
    server: Server,
    url: Url,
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
    /// The answer was HTTP 403, so the method may exist and be closed to us.
    #[serde(skip)]
    pub is_forbidden: bool,
}

impl Refusal {
    pub fn of(error: &anyhow::Error) -> Option<&Self> {
        error.downcast_ref()
    }

    /// The refusal in an error, unless it only says that the server is not ready yet.
    pub fn of_ready_server(error: &anyhow::Error) -> Option<&Self> {
        Self::of(error).filter(|refusal| !NOT_READY.contains(&refusal.code))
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
    pub fn new(server: &Server, reporter: &Reporter) -> Result<Self> {
        Self::over(http::client(server)?, server, reporter)
    }

    pub fn over(http: Rc<dyn Http>, server: &Server, reporter: &Reporter) -> Result<Self> {
        Ok(Self {
            http,
            server: server.clone(),
            url: format!("{server}{}", server.url.path).parse()?,
            dump: Dump::new(server, reporter),
            version: "1.0",
        })
    }

    /// For a server that insists on JSON-RPC 2.0.
    pub fn version_2(self) -> Self {
        Self { version: "2.0", ..self }
    }

    pub async fn call<T: DeserializeOwned>(&self, method: &str, params: Value) -> Result<Reply<T>> {
        self.post(self.url.clone(), method, params, self.server.options.timeout)
            .await
            .context(method.to_owned())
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
        self.post(url, method, params, MAX_LONG_POLL).await
    }

    pub fn server(&self) -> &Server {
        &self.server
    }

    /// The server's text without its secrets.
    pub fn redact(&self, text: &str) -> String {
        self.server.redact(text)
    }

    async fn post<T: DeserializeOwned>(
        &self,
        url: Url,
        method: &str,
        params: Value,
        timeout: Duration,
    ) -> Result<Reply<T>> {
        // A missing cookie matters only if the server is up and wants one.
        let (login, cookie_fault) = match self.server.http_login() {
            Ok(login) => (login, None),
            Err(fault) => (Login::default(), Some(fault)),
        };
        let body = json!({ "jsonrpc": self.version, "id": 1, "method": method, "params": params })
            .to_string();
        self.dump.record(Direction::Sent, body.as_bytes());
        let mut request = Request::new(Method::POST, url);
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        request
            .headers_mut()
            .extend(login.basic_authorization().map(|value| (AUTHORIZATION, value)));
        *request.body_mut() = Some(body.into());

        let (response, body) = self.exchange(request, timeout).await?;
        self.dump.record(Direction::Received, &body);
        if let Some(fault) = cookie_fault.filter(|_| response.status() == StatusCode::UNAUTHORIZED)
        {
            return Err(fault.context(WANTS_LOGIN));
        }
        let result = read_result(response.status(), &body, &self.server)?;
        Ok(Reply { result, headers: response.headers().clone() })
    }

    async fn exchange(&self, request: Request, timeout: Duration) -> Result<(Response, Vec<u8>)> {
        let mut backoff = Backoff::new(FIRST_BUSY_WAIT);
        let mut retries = 0;
        loop {
            let copy = request.try_clone().context("the request cannot be copied")?;
            let (response, body) =
                http::exchange(&*self.http, copy, timeout, MAX_REPLY_MIB).await?;
            let is_busy = response.status() == StatusCode::SERVICE_UNAVAILABLE
                && BUSY_WORDS.iter().any(|words| String::from_utf8_lossy(&body).contains(words));
            if !is_busy || retries == MAX_BUSY_RETRIES {
                return Ok((response, body));
            }
            retries += 1;
            tokio::time::sleep(backoff.next()).await;
        }
    }
}

/// Nodes send errors as JSON under status 404 or 500, so the body counts for more than the status.
fn read_result<T: DeserializeOwned>(status: StatusCode, body: &[u8], server: &Server) -> Result<T> {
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
        let refusal = serde_json::from_str(error).unwrap_or_else(|_| Refusal {
            code: 0,
            message: error.into(),
            is_forbidden: false,
        });
        return Err(Refusal { message: server.redact(&refusal.message), ..refusal }.into());
    }
    if let Some(result) = envelope.result.filter(|_| status.is_success()) {
        let malformed = |error: serde_json::Error| {
            anyhow!("the answer is malformed: {}", server.redact(&error.to_string()))
        };
        return serde_json::from_str(result.get()).map_err(malformed);
    }
    let text: String =
        server.redact(&String::from_utf8_lossy(body)).trim().chars().take(200).collect();
    Err(match status {
        StatusCode::UNAUTHORIZED if server.http_login().is_ok_and(|login| login.user.is_none()) => {
            anyhow!(WANTS_LOGIN)
        }
        StatusCode::UNAUTHORIZED => {
            anyhow!("the server refused the login (HTTP 401); check the user and password")
        }
        // Old getwork servers, and nodes that limit a user to some methods, answer like this.
        StatusCode::NOT_FOUND | StatusCode::FORBIDDEN | StatusCode::NOT_IMPLEMENTED => {
            let message = format!("HTTP {status} {text}").trim_end().into();
            Refusal { code: UNKNOWN_METHOD, message, is_forbidden: status == StatusCode::FORBIDDEN }
                .into()
        }
        _ => anyhow!("the answer is not JSON-RPC: HTTP {status} {text}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(status: u16, body: &str) -> Result<Option<String>, String> {
        let server = Server::at("http://user:hunter2@node.example");
        read_result(StatusCode::from_u16(status).unwrap(), body.as_bytes(), &server)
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
