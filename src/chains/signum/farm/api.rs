//! The two calls of the HTTP API that nodes and pools share.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::header::HeaderMap;
use reqwest::{Client, Method, StatusCode, Url};
use serde_json::Value;

use super::Capacity;
use super::round::{Claim, MiningInfo, PerAccount};
use crate::engine::{Direction, Reporter, Verdict};
use crate::net::{self, Dump, Login, Secret, Server, http};

const LARGEST_ANSWER_MIB: usize = 1;

/// They are the accounts' spending keys.
pub type Passphrases = PerAccount<Secret>;

pub struct Api {
    client: Client,
    url: Url,
    login: Login,
    timeout: Duration,
    /// Empty unless the server may have them.
    passphrases: Passphrases,
    capacity: Capacity,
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

impl Api {
    pub fn new(
        server: &Server,
        mut headers: HeaderMap,
        passphrases: Passphrases,
        capacity: Capacity,
        options: &net::Options,
        reporter: &Reporter,
    ) -> Result<Self> {
        let mut url: Url = format!("{server}{}", server.path).parse()?;
        let folder = url.path().trim_end_matches('/').trim_end_matches("/burst").to_owned();
        url.set_path(&format!("{folder}/burst"));
        headers.entry("x-miner").or_insert(options.user_agent.parse()?);
        Ok(Self {
            client: http::client(headers, options)?,
            url,
            login: server.login.clone(),
            timeout: options.timeout,
            passphrases,
            capacity,
            dump: Dump::new(server, options, reporter),
        })
    }

    pub async fn mining_info(&self) -> Result<MiningInfo> {
        let answer =
            self.call(Method::GET, &[("requestType", "getMiningInfo".into())], None, None).await?;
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
        let (height, base_target) = (field("height")?, field("baseTarget")?);
        ensure!(base_target > 0, "its baseTarget is zero");
        // Some proxies write 0 for no limit.
        let target_deadline = number(&answer["targetDeadline"]).filter(|&limit| limit > 0);
        Ok(MiningInfo { signature, height, base_target, target_deadline })
    }

    /// An error means that there was no verdict, and that it is worth trying again.
    pub async fn submit(&self, claim: &Claim, height: u64, deadline: u64) -> Result<Verdict> {
        let passphrase = self.passphrases.get(claim.account());
        let mut query = vec![
            ("requestType", "submitNonce".into()),
            ("accountId", claim.account().to_string()),
            ("nonce", claim.nonce.to_string()),
            ("blockheight", height.to_string()),
        ];
        // Proxies rank by this, which is the hit whatever its name.
        query.extend(passphrase.is_none().then(|| ("deadline", claim.hit.to_string())));
        let answer = self.call(Method::POST, &query, passphrase, Some(deadline)).await?;
        Ok(match (reason(&answer), number(&answer["deadline"])) {
            (Some("success"), Some(theirs)) if theirs == deadline => Verdict::Accepted,
            (Some("success"), Some(theirs)) => Verdict::Rejected(format!(
                "the server makes it {theirs} s; the plot is right, so check the passphrase and the chain"
            )),
            (None | Some("" | "limit exceeded"), _) => bail!("the server gave no verdict"),
            (Some("success"), None) => Verdict::Rejected("the server gave no deadline".into()),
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
        let mut url = self.url.clone();
        url.query_pairs_mut().extend_pairs(query);
        let shown =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        self.dump.record(Direction::Sent, shown.as_bytes(), &self.login);
        url.query_pairs_mut()
            .extend_pairs(passphrase.map(|secret| ("secretPhrase", secret.reveal())));

        let mut request =
            self.client.request(method, url).header("x-capacity", self.capacity.bytes() >> 30);
        if let Some(deadline) = deadline {
            request = request.header("x-deadline", deadline).header("content-length", 0);
        }
        if let Some(user) = &self.login.user {
            request = request.basic_auth(user, self.login.password.as_ref().map(Secret::reveal));
        }
        let (response, body) = http::exchange(request, self.timeout, LARGEST_ANSWER_MIB).await?;
        let answer = serde_json::from_slice::<Value>(&body);
        // Written afresh, since JSON can spell a passphrase in several ways.
        let text = self.redact(
            &answer
                .as_ref()
                .map_or_else(|_| String::from_utf8_lossy(&body).into(), Value::to_string),
        );
        self.dump.record(Direction::Received, text.as_bytes(), &self.login);
        let (status, excerpt) =
            (response.status(), String::from_iter(text.trim().chars().take(200)));
        let is_busy = status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error();
        answer
            .ok()
            .filter(|_| !is_busy)
            .with_context(|| format!("the server answered HTTP {status} {excerpt}"))
    }

    /// A server's text without any secret, also where it repeats the URL.
    fn redact(&self, text: &str) -> String {
        self.passphrases.values().fold(self.login.redact(text), |text, secret| {
            let encoded: String =
                url::form_urlencoded::byte_serialize(secret.reveal().as_bytes()).collect();
            let spellings = [secret.reveal().into(), encoded.replace('+', "%20"), encoded];
            spellings
                .into_iter()
                .fold(text, |text, spelling| Secret::from(spelling).hidden_in(&text))
        })
    }
}
