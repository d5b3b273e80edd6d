//! The web page, its JSON, the metrics and the health check.

use std::convert::Infallible;

use anyhow::Result;
use base64::Engine;
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use serde::Serialize;
use serde_json::json;

use super::commands::{self, Control};
use super::metrics;
use super::stream::{MAX_REQUEST_BYTES, Stream};
use crate::monitor::overview::Status;
use crate::monitor::{Overview, text};
use crate::net::Secret;

const TEXT: &str = "text/plain; charset=utf-8";
const JSON: &str = "application/json";
const WANTS_TOKEN: &str = "give the token as a bearer token, or as the password";
const FILES: [(&str, &str, &str); 3] = [
    ("/", "text/html; charset=utf-8", include_str!("page.html")),
    ("/page.css", "text/css; charset=utf-8", include_str!("page.css")),
    ("/page.js", "text/javascript; charset=utf-8", include_str!("page.js")),
];
const HEADERS: [(header::HeaderName, &str); 3] = [
    (header::CONTENT_SECURITY_POLICY, "default-src 'self'; img-src data:; frame-ancestors 'none'"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

pub(super) struct Site<'a> {
    pub overview: &'a Overview,
    pub token: Option<Secret>,
    pub control: Option<Control>,
    /// Whether it listens on loopback.
    pub is_local: bool,
}

/// A status, a content type and a body.
type Answer = (StatusCode, &'static str, String);

#[derive(Serialize)]
struct StatusPage<'a> {
    #[serde(flatten)]
    status: Status,
    control: &'a Option<Control>,
}

fn refuse(status: StatusCode, text: &str) -> Answer {
    (status, TEXT, format!("{text}\n"))
}

impl Site<'_> {
    pub async fn converse(self, stream: impl Stream) -> Result<()> {
        let service = hyper::service::service_fn(|request| async {
            let (status, kind, body) = self.answer(request).await;
            let mut response = Response::new(Full::<Bytes>::from(body));
            let challenge = (status == StatusCode::UNAUTHORIZED)
                .then_some((header::WWW_AUTHENTICATE, "Basic realm=\"orecart\""));
            let headers =
                HEADERS.into_iter().chain([(header::CONTENT_TYPE, kind)]).chain(challenge);
            response
                .headers_mut()
                .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
            *response.status_mut() = status;
            Ok::<_, Infallible>(response)
        });
        let mut server = hyper::server::conn::http1::Builder::new();
        server.keep_alive(false).half_close(true).max_buf_size(MAX_REQUEST_BYTES);
        Ok(server.serve_connection(hyper_util::rt::TokioIo::new(stream), service).await?)
    }

    async fn answer(&self, request: Request<Incoming>) -> Answer {
        if self.is_local && !names_loopback(request.headers()) {
            return refuse(
                StatusCode::FORBIDDEN,
                "ask for localhost or its address, not for another name",
            );
        }
        let is_admitted = self.token.as_ref().is_none_or(|token| shows(request.headers(), token));
        let is_command = commands::ROUTES.contains(&request.uri().path());
        match (request.method(), &self.control) {
            (&Method::GET | &Method::HEAD, _) if !is_command => {
                self.page(request.uri().path(), is_admitted)
            }
            (_, _) if !is_command => {
                refuse(StatusCode::METHOD_NOT_ALLOWED, "this can only be read")
            }
            (_, None) => {
                refuse(StatusCode::METHOD_NOT_ALLOWED, "commands are off; see --api-control")
            }
            (&Method::POST, Some(_)) if !is_admitted => {
                refuse(StatusCode::UNAUTHORIZED, WANTS_TOKEN)
            }
            (&Method::POST, Some(control)) => match control.obey(request).await {
                Ok(result) => (StatusCode::OK, JSON, text::json(&json!({ "result": result }))),
                Err((status, error)) => (status, JSON, text::json(&json!({ "error": error }))),
            },
            _ => refuse(StatusCode::METHOD_NOT_ALLOWED, "a command takes POST"),
        }
    }

    fn page(&self, path: &str, is_admitted: bool) -> Answer {
        let status = || self.overview.status();
        match path {
            // Health checkers seldom have a token, so they get the verdict without the reasons.
            "/healthz" => match status().faults {
                faults if faults.is_empty() => (StatusCode::OK, TEXT, "ok\n".into()),
                faults if is_admitted => {
                    refuse(StatusCode::SERVICE_UNAVAILABLE, &faults.join("\n"))
                }
                _ => refuse(StatusCode::SERVICE_UNAVAILABLE, "not healthy"),
            },
            _ if !is_admitted => refuse(StatusCode::UNAUTHORIZED, WANTS_TOKEN),
            "/api/v1/status" => {
                let page = StatusPage { status: status(), control: &self.control };
                (StatusCode::OK, JSON, serde_json::to_string(&page).unwrap_or_default())
            }
            "/metrics" => (
                StatusCode::OK,
                "text/plain; version=0.0.4; charset=utf-8",
                metrics::render(&status()),
            ),
            path => match FILES.iter().find(|(name, ..)| *name == path) {
                Some(&(_, kind, body)) => (StatusCode::OK, kind, body.into()),
                None => refuse(StatusCode::NOT_FOUND, "there is no such page"),
            },
        }
    }
}

/// Any web site can point a name of its own at loopback, and have a browser read from it.
fn names_loopback(headers: &HeaderMap) -> bool {
    let Some(host) = headers.get(header::HOST) else { return true };
    hyper::http::uri::Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
    })
}

fn shows(headers: &HeaderMap, token: &Secret) -> bool {
    let shown = || {
        let (scheme, credentials) =
            headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        if scheme.eq_ignore_ascii_case("bearer") {
            return Some(credentials.trim().to_owned());
        }
        let login = String::from_utf8(
            base64::engine::general_purpose::STANDARD.decode(credentials.trim()).ok()?,
        )
        .ok()?;
        Some(login.split_once(':')?.1.into())
    };
    // These hashes compare in constant time.
    shown().is_some_and(|shown| {
        blake3::hash(shown.as_bytes()) == blake3::hash(token.reveal().as_bytes())
    })
}
