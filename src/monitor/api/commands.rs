//! The web API's commands.

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap};
use hyper::{Request, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::stream::MAX_REQUEST_BYTES;
use crate::monitor::control::{Command, Remote};
use crate::net::ServerChoice;

pub const ROUTES: [&str; 4] =
    ["/api/v1/pause", "/api/v1/resume", "/api/v1/reload", "/api/v1/server"];

/// The status shows it, so that the page knows which buttons to offer.
#[derive(Clone, Serialize)]
pub struct Control {
    #[serde(skip)]
    pub remote: Remote,
    pub can_reload: bool,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Body {
    profile: Option<String>,
    server: Option<Value>,
}

type Refusal = (StatusCode, String);

impl Control {
    /// For a request to one of [`ROUTES`] that has shown the token. Returns what was done.
    pub(super) async fn obey(&self, request: Request<Incoming>) -> Result<String, Refusal> {
        check_sender(request.headers())?;
        let (head, body) = request.into_parts();
        let too_large =
            |_| (StatusCode::PAYLOAD_TOO_LARGE, "the body is too large, or cut short".into());
        let body =
            Limited::new(body, MAX_REQUEST_BYTES).collect().await.map_err(too_large)?.to_bytes();
        let bad = |text: String| (StatusCode::BAD_REQUEST, text);
        let Body { profile, server } = match body.trim_ascii() {
            [] => Body::default(),
            json => serde_json::from_slice(json)
                .map_err(|error| bad(format!("the body is not valid: {error}")))?,
        };
        let command = command(head.uri.path(), server).map_err(|text| bad(text.into()))?;
        match self.remote.send(command, profile).await {
            Ok(reply) => reply.map_err(|text| (StatusCode::CONFLICT, text)),
            Err(_) => Err((StatusCode::SERVICE_UNAVAILABLE, "the run is ending".into())),
        }
    }
}

fn command(route: &str, server: Option<Value>) -> Result<Command, &'static str> {
    Ok(match (route.rsplit('/').next(), server) {
        (Some("server"), None) => Command::UseServer(ServerChoice::Next),
        (Some("server"), Some(Value::String(text))) => Command::UseServer(
            text.trim().parse().map_or(ServerChoice::Url(text), ServerChoice::Id),
        ),
        (Some("server"), Some(id)) => Command::UseServer(ServerChoice::Id(
            id.as_u64().ok_or("server must be an id or a URL")?,
        )),
        (_, Some(_)) => return Err("only /api/v1/server takes a server"),
        (Some("pause"), _) => Command::Pause,
        (Some("resume"), _) => Command::Resume,
        _ => Command::Reload,
    })
}

/// A browser adds a saved password to any site's request. But it says where the request comes from,
/// and it lets no other site send JSON or a bearer token without asking us first.
fn check_sender(headers: &HeaderMap) -> Result<(), Refusal> {
    let text =
        |name: &str| Some(headers.get(name)?.to_str().unwrap_or_default().trim().to_lowercase());
    let is_ours = match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => {
            origin.split_once("://").map(|(_, host)| host.into()) == text("host")
        }
        (None, None) => true,
    };
    if !is_ours {
        return Err((StatusCode::FORBIDDEN, "another site may not send commands".into()));
    }
    let starts = |name: header::HeaderName, start| {
        text(name.as_str()).is_some_and(|value| value.starts_with(start))
    };
    if !starts(header::CONTENT_TYPE, "application/json")
        && !starts(header::AUTHORIZATION, "bearer ")
    {
        let advice = "send Content-Type: application/json, or the token as a bearer token";
        return Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, advice.into()));
    }
    Ok(())
}
