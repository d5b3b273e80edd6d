//! The HTTP API that nodes and pools share.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use reqwest::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Request, StatusCode, Url};
use serde_json::Value;
use url::form_urlencoded;

use super::ledger::Ledger;
use super::round::{Claim, MiningInfo, PerAccount};
use crate::engine::{Direction, Reporter, Verdict};
use crate::net::http::{self, Http};
use crate::net::{Dump, Secret, Server};

const MAX_ANSWER_MIB: usize = 1;
const FORM: &str = "application/x-www-form-urlencoded";
/// Pool errors that are temporary: the same deadline may be accepted a moment later.
const NOT_YET: [&str; 4] = [
    "limit exceeded",
    "Pool does not have mining info",
    "Cannot submit - new round starting",
    "Server Interrupted",
];

/// Follows a refusal that mentions the reward recipient.
pub const RECIPIENT_REMEDY: &str = "in your wallet, set the account's reward recipient to the pool's \
    account, or to itself for solo; that takes effect after 4 blocks";

/// The accounts' passphrases, which are also their spending keys.
pub type Passphrases = PerAccount<Secret>;

pub struct Api {
    http: Rc<dyn Http>,
    server: Server,
    /// The URLs at which the API may be, the likelier first.
    urls: Vec<Url>,
    /// The index in `urls` of the one in use.
    chosen: Cell<usize>,
    /// Empty unless the server is trusted with passphrases.
    passphrases: Passphrases,
    ledger: Arc<Ledger>,
    dump: Dump,
}

/// Nodes write numbers as strings, and some pools as numbers.
fn number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.trim().parse().ok())
}

/// The reason in any of the shapes that servers give a refusal.
fn reason(answer: &Value) -> Option<&str> {
    let places = [
        &answer["errorDescription"],
        &answer["error"]["message"],
        &answer["error"],
        &answer["result"],
    ];
    places.into_iter().find_map(Value::as_str)
}

/// Miners add `/burst` to the address that they are given, and users often add it themselves. An
/// address that ends so may also be that of a proxy which is named `burst`.
fn api_urls(given: Url) -> Vec<Url> {
    let path = given.path().trim_end_matches('/').to_owned();
    let paths =
        path.ends_with("/burst").then(|| path.clone()).into_iter().chain([format!("{path}/burst")]);
    let with_path = |path: String| {
        let mut url = given.clone();
        url.set_path(&path);
        url
    };
    paths.map(with_path).collect()
}

/// The server has no such page.
#[derive(Debug)]
struct NotFound;

impl std::fmt::Display for NotFound {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("the server has no Signum API at that address (HTTP 404)")
    }
}

impl std::error::Error for NotFound {}

impl Api {
    pub fn new(
        http: Rc<dyn Http>,
        server: &Server,
        ledger: &Arc<Ledger>,
        reporter: &Reporter,
    ) -> Result<Self> {
        Ok(Self {
            http,
            server: server.clone(),
            urls: api_urls(format!("{server}{}", server.url.path).parse()?),
            chosen: Cell::new(0),
            passphrases: Passphrases::from_iter([]),
            ledger: ledger.clone(),
            dump: Dump::new(server, reporter),
        })
    }

    /// Whether the server is a node rather than a pool or proxy. Only a node knows the chain's status.
    /// A proxy may forward that call, but it also sets a target deadline, which no node does.
    pub async fn is_node(&self, info: &MiningInfo) -> Result<bool> {
        if info.target_deadline.is_some() {
            return Ok(false);
        }
        let query = [("requestType", "getBlockchainStatus".into())];
        let (_, answer, _) = self.exchange(Method::GET, &query, None, None).await?;
        Ok(answer.is_some_and(|status| {
            ["lastBlock", "numberOfBlocks"].iter().all(|field| number(&status[field]).is_some())
        }))
    }

    pub fn sign_with(&mut self, passphrases: Passphrases) {
        self.passphrases = passphrases;
    }

    pub async fn mining_info(&self) -> Result<MiningInfo> {
        let query = [("requestType", "getMiningInfo".into())];
        let answer = loop {
            match self.call(Method::GET, &query, None, None).await {
                Err(error) if error.is::<NotFound>() && self.chosen.get() + 1 < self.urls.len() => {
                    self.chosen.update(|chosen| chosen + 1)
                }
                answer => break answer?,
            }
        };
        ensure!(!answer.is_null(), "the pool has not heard from its node yet");
        if let Some(reason) = reason(&answer).filter(|_| answer["height"].is_null()) {
            bail!("the server says: {}", self.redact(reason));
        }
        let field = |name: &str| {
            number(&answer[name]).with_context(|| format!("its {name} is missing or not a number"))
        };
        let mut signature = [0; 32];
        hex::decode_to_slice(
            answer["generationSignature"].as_str().unwrap_or_default(),
            &mut signature,
        )
        .context("its generationSignature is not 64 hex digits")?;
        let height = field("height")?;
        let base_target = field("baseTarget")?;
        ensure!(base_target > 0, "its baseTarget is zero");
        // Some proxies write 0 for no limit.
        let target_deadline = number(&answer["targetDeadline"]).filter(|&limit| limit > 0);
        Ok(MiningInfo { signature, height, base_target, target_deadline })
    }

    /// Submits a nonce. An error means that there was no verdict, and that it is worth trying again.
    pub async fn submit(&self, claim: &Claim, height: u64, deadline: u64) -> Result<Verdict> {
        let passphrase = self.passphrases.get(claim.account());
        let mut query = vec![
            ("requestType", "submitNonce".into()),
            ("accountId", claim.account().to_string()),
            ("nonce", claim.nonce.to_string()),
            ("blockheight", height.to_string()),
        ];
        // Proxies rank submissions by `deadline`, which despite its name holds the hit.
        query.extend(passphrase.is_none().then(|| ("deadline", claim.hit.to_string())));
        let answer = self.call(Method::POST, &query, passphrase, Some(deadline)).await?;
        Ok(match (reason(&answer), number(&answer["deadline"])) {
            // Blagominer's proxy says `proxy`.
            (Some("success" | "proxy"), Some(theirs)) if theirs == deadline => Verdict::Accepted,
            (Some("success" | "proxy"), Some(theirs)) => Verdict::Rejected(format!(
                "the server makes it {theirs} s; the plot is right, so check the passphrase and the chain"
            )),
            (None | Some(""), _) => bail!("the server gave no verdict"),
            (Some(reason), _) if NOT_YET.contains(&reason) => bail!("the server says: {reason}"),
            (Some("success"), None) => Verdict::Rejected("the server gave no deadline".into()),
            (Some(reason), _) if reason.to_lowercase().contains("recipient") => {
                Verdict::Rejected(format!("{}; {RECIPIENT_REMEDY}", self.redact(reason)))
            }
            (Some(reason), _) => Verdict::Rejected(self.redact(reason)),
        })
    }

    async fn call(
        &self,
        method: Method,
        query: &[(&str, String)],
        passphrase: Option<&Secret>,
        deadline: Option<u64>,
    ) -> Result<Value> {
        let (status, answer, text) = self.exchange(method, query, passphrase, deadline).await?;
        ensure!(status != StatusCode::NOT_FOUND || deadline.is_some(), NotFound);
        let is_busy = status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error();
        let excerpt = String::from_iter(text.trim().chars().take(200));
        answer
            .filter(|_| !is_busy)
            .with_context(|| format!("the server answered HTTP {status} {excerpt}"))
    }

    /// The answer's status, its JSON if it is that, and its text without secrets.
    async fn exchange(
        &self,
        method: Method,
        query: &[(&str, String)],
        passphrase: Option<&Secret>,
        deadline: Option<u64>,
    ) -> Result<(StatusCode, Option<Value>, String)> {
        let mut url = self.urls[self.chosen.get()].clone();
        url.query_pairs_mut().extend_pairs(query);
        let form = || form_urlencoded::Serializer::new(String::new());
        self.dump.record(Direction::Sent, form().extend_pairs(query).finish().as_bytes());

        let options = &self.server.options;
        let mut request = Request::new(method, url);
        let headers = request.headers_mut();
        headers.insert("x-miner", options.user_agent.parse()?);
        headers.insert("x-capacity", (self.ledger.capacity_bytes() >> 30).into());
        headers.extend(options.headers.clone());
        headers.extend(
            self.server.http_login()?.basic_authorization().map(|value| (AUTHORIZATION, value)),
        );
        if let Some(deadline) = deadline {
            // The passphrase goes in the body, because servers and proxies log URLs.
            let body = form()
                .extend_pairs(passphrase.map(|secret| ("secretPhrase", secret.reveal())))
                .finish();
            headers.insert("x-deadline", deadline.into());
            headers.insert(CONTENT_LENGTH, body.len().into());
            headers.extend(passphrase.map(|_| (CONTENT_TYPE, HeaderValue::from_static(FORM))));
            *request.body_mut() = Some(body.into());
        }

        let (response, body) =
            http::exchange(&*self.http, request, options.timeout, MAX_ANSWER_MIB).await?;
        let answer = serde_json::from_slice::<Value>(&body);
        // Re-serialise before redacting, since JSON can escape a passphrase in several ways.
        let text = self.redact(
            &answer
                .as_ref()
                .map_or_else(|_| String::from_utf8_lossy(&body).into(), Value::to_string),
        );
        self.dump.record(Direction::Received, text.as_bytes());
        Ok((response.status(), answer.ok(), text))
    }

    /// A server's text without any secret, also where it repeats the request.
    fn redact(&self, text: &str) -> String {
        self.passphrases.values().fold(self.server.redact(text), |text, secret| {
            let encoded: String =
                form_urlencoded::byte_serialize(secret.reveal().as_bytes()).collect();
            let spellings = [secret.reveal().into(), encoded.replace('+', "%20"), encoded];
            spellings
                .into_iter()
                .fold(text, |text, spelling| Secret::from(spelling).hidden_in(&text))
        })
    }
}
