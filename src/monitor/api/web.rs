//! The web page, its JSON, the metrics and the health check.

use std::convert::Infallible;

use anyhow::Result;
use base64::Engine;
use http_body_util::Full;
use hyper::body::Bytes;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};

use super::{LARGEST_REQUEST, Stream, metrics};
use crate::monitor::Overview;
use crate::net::Secret;

const TEXT: &str = "text/plain; charset=utf-8";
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

pub(super) async fn converse(
    stream: impl Stream,
    overview: &Overview,
    token: Option<Secret>,
    is_local: bool,
) -> Result<()> {
    let service = hyper::service::service_fn(|request| {
        let (status, kind, body) = answer(&request, overview, token.as_ref(), is_local);
        let mut response = Response::new(Full::<Bytes>::from(body));
        let challenge = (status == StatusCode::UNAUTHORIZED)
            .then_some((header::WWW_AUTHENTICATE, "Basic realm=\"orecart\""));
        let headers = HEADERS.into_iter().chain([(header::CONTENT_TYPE, kind)]).chain(challenge);
        response
            .headers_mut()
            .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        *response.status_mut() = status;
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let mut server = hyper::server::conn::http1::Builder::new();
    server.keep_alive(false).half_close(true).max_buf_size(LARGEST_REQUEST);
    Ok(server.serve_connection(hyper_util::rt::TokioIo::new(stream), service).await?)
}

fn answer<B>(
    request: &Request<B>,
    overview: &Overview,
    token: Option<&Secret>,
    is_local: bool,
) -> (StatusCode, &'static str, String) {
    let refuse = |status, text: &str| (status, TEXT, format!("{text}\n"));
    if is_local && !names_loopback(request.headers()) {
        return refuse(
            StatusCode::FORBIDDEN,
            "ask for localhost or its address, not for another name",
        );
    }
    if ![Method::GET, Method::HEAD].contains(request.method()) {
        return refuse(StatusCode::METHOD_NOT_ALLOWED, "this can only be read");
    }
    let is_admitted = token.is_none_or(|token| shows(request.headers(), token));
    match request.uri().path() {
        // Health checkers seldom have a token, so they get the verdict without the reasons.
        "/healthz" => match overview.status().faults {
            faults if faults.is_empty() => (StatusCode::OK, TEXT, "ok\n".into()),
            faults if is_admitted => refuse(StatusCode::SERVICE_UNAVAILABLE, &faults.join("\n")),
            _ => refuse(StatusCode::SERVICE_UNAVAILABLE, "not healthy"),
        },
        _ if !is_admitted => {
            refuse(StatusCode::UNAUTHORIZED, "give the token as a bearer token, or as the password")
        }
        "/api/v1/status" => (
            StatusCode::OK,
            "application/json",
            serde_json::to_string(&overview.status()).unwrap_or_default(),
        ),
        "/metrics" => (
            StatusCode::OK,
            "text/plain; version=0.0.4; charset=utf-8",
            metrics::render(&overview.status()),
        ),
        path => match FILES.iter().find(|(name, ..)| *name == path) {
            Some(&(_, kind, body)) => (StatusCode::OK, kind, body.into()),
            None => refuse(StatusCode::NOT_FOUND, "there is no such page"),
        },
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
