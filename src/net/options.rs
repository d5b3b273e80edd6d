//! The settings that each server has for itself, but for its login.

use std::convert::identity;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::transport::proxy::Proxy;
use super::transport::tls::{Fingerprint, Trust};
use crate::keys::{AnyKey, Key, Needs, Sharing, TextFile, Values, parse};

pub static COOKIE: Key<PathBuf> = Key::path("cookie", "FILE", identity)
    .help("The cookie file of a node that has no -u [default: its usual place]")
    .per_server(Sharing::Never)
    .needs(Needs::HttpWithoutUser)
    .allow_none();
static HEADER: Key<(HeaderName, HeaderValue)> = Key::new("header", "HEADER", header)
    .help("Send this with each HTTP request, as \"Name: value\"")
    .per_server(Sharing::Never)
    .needs(Needs::Http)
    .list()
    .secret()
    .allow_none();
static TLS_FINGERPRINT: Key<Fingerprint> = Key::new("tls-fingerprint", "HEX", fingerprint)
    .help(
        "Trust the TLS certificate with this SHA-256 fingerprint, and not the system's authorities",
    )
    .per_server(Sharing::AtStart)
    .needs(Needs::Tls)
    .list()
    .allow_none();
static TLS_CERT: Key<TextFile> = Key::path("tls-cert", "FILE", TextFile::new)
    .help("Trust the certificates or authorities in this PEM file, and not the system's [alias: --rpccert]")
    .per_server(Sharing::AtStart)
    .needs(Needs::Tls)
    .list()
    .allow_none();
static PROXY: Key<Proxy> = Key::new("proxy", "URL", Proxy::parse)
    .help("Connect through socks5://[USER:PASS@]HOST:PORT, or to nodes through http://...")
    .short('x')
    .per_server(Sharing::Always)
    .secret()
    .allow_none();
static USER_AGENT: Key<String> = Key::new("user-agent", "TEXT", user_agent)
    .help("What to call ourselves, for a pool that admits only miners that it knows")
    .default(concat!("orecart/", env!("CARGO_PKG_VERSION")))
    .per_server(Sharing::Always);
static PROTOCOL_DUMP: Key<bool> = Key::switch("protocol-dump")
    .help("Log every message to and from servers, with passwords hidden")
    .per_server(Sharing::Always);
static TIMEOUT: Key<Duration> = Key::new("timeout", "SECONDS", parse::seconds)
    .help("Give up on connecting, or on an answer, after this long")
    .default("15")
    .per_server(Sharing::Always);
static WORK_TIMEOUT: Key<Duration> = Key::new("work-timeout", "SECONDS", parse::seconds)
    .help("Give up on a server that has sent no new job for this long")
    .default("300")
    .per_server(Sharing::Always);
static RETRY_DELAY: Key<Duration> = Key::new("retry-delay", "SECONDS", parse::seconds)
    .help("The first wait before reconnecting; it doubles up to 32 times this")
    .default("0.5")
    .per_server(Sharing::Always);
static POLL_INTERVAL: Key<Duration> = Key::new("poll-interval", "SECONDS", parse::seconds)
    .help("Ask this often for work where it is not pushed [default: the algorithm's own]")
    .per_server(Sharing::Always);
static ALLOW_REDIRECT: Key<String> = Key::new("allow-redirect", "DOMAIN", parse::domain)
    .help("Let a pool redirect to this host, or to any name under this domain")
    .per_server(Sharing::Always)
    .needs(Needs::Pool)
    .list();
static NO_VERSION_ROLLING: Key<bool> = Key::switch("no-version-rolling")
    .help("Do not roll version bits for pools, nor ask to (BIP310)")
    .per_server(Sharing::Always)
    .needs(Needs::Pool);
static EXTRANONCE_SUBSCRIBE: Key<bool> = Key::switch("extranonce-subscribe")
    .help("Ask pools to announce extranonce changes, as a #xnsub suffix does for one")
    .per_server(Sharing::Always)
    .needs(Needs::Pool);
static STANDARD_CHANNEL: Key<bool> = Key::switch("standard-channel")
    .help("Open a standard channel at a Stratum V2 pool, and not an extended one")
    .per_server(Sharing::Always)
    .needs(Needs::StratumV2);

pub static KEYS: &[&dyn AnyKey] = &[
    &COOKIE,
    &HEADER,
    &TLS_FINGERPRINT,
    &TLS_CERT,
    &PROXY,
    &USER_AGENT,
    &PROTOCOL_DUMP,
    &TIMEOUT,
    &WORK_TIMEOUT,
    &RETRY_DELAY,
    &POLL_INTERVAL,
    &ALLOW_REDIRECT,
    &NO_VERSION_ROLLING,
    &EXTRANONCE_SUBSCRIBE,
    &STANDARD_CHANNEL,
];

#[derive(Clone, PartialEq)]
pub struct Options {
    /// Holds the login when there is no user. A node writes a new one at each start.
    pub cookie: Option<PathBuf>,
    pub headers: HeaderMap,
    pub trust: Trust,
    pub proxy: Option<Proxy>,
    pub user_agent: String,
    pub protocol_dump: bool,
    /// For connecting, for the answer to a request, and for the first job.
    pub timeout: Duration,
    /// For each later job.
    pub work_timeout: Duration,
    /// The first wait before reconnecting.
    pub retry_delay: Duration,
    /// In place of the protocol's usual one.
    pub poll_interval: Option<Duration>,
    /// Domains that a pool may redirect us to, besides its own host.
    pub redirect_domains: Vec<String>,
    pub version_rolling: bool,
    pub extranonce_subscribe: bool,
    pub standard_channel: bool,
    /// The values of the family's own keys.
    pub family: Values,
}

impl Options {
    pub fn read(values: &Values) -> Result<Self> {
        let mut trust = Trust { fingerprints: values.all(&TLS_FINGERPRINT), ..Trust::default() };
        values.all(&TLS_CERT).iter().try_for_each(|file| trust.add_file(file))?;
        Ok(Self {
            cookie: values.given(&COOKIE),
            headers: values.all(&HEADER).into_iter().collect(),
            trust,
            proxy: values.given(&PROXY),
            user_agent: values.get(&USER_AGENT),
            protocol_dump: values.get(&PROTOCOL_DUMP),
            timeout: values.get(&TIMEOUT),
            work_timeout: values.get(&WORK_TIMEOUT),
            retry_delay: values.get(&RETRY_DELAY),
            poll_interval: values.given(&POLL_INTERVAL),
            redirect_domains: values.all(&ALLOW_REDIRECT),
            version_rolling: !values.get(&NO_VERSION_ROLLING),
            extranonce_subscribe: values.get(&EXTRANONCE_SUBSCRIBE),
            standard_channel: values.get(&STANDARD_CHANNEL),
            family: values.only(|spec| KEYS.iter().all(|key| key.spec().name != spec.name)),
        })
    }
}

fn header(text: &str) -> Result<(HeaderName, HeaderValue)> {
    let parts = text.split_once(':').and_then(|(name, value)| {
        Some((HeaderName::try_from(name.trim()).ok()?, HeaderValue::try_from(value.trim()).ok()?))
    });
    let (name, mut value) = parts.context("it is not like \"Name: value\"")?;
    value.set_sensitive(true);
    Ok((name, value))
}

/// Also takes the whole line that `openssl x509 -fingerprint -sha256` prints.
fn fingerprint(text: &str) -> Result<Fingerprint> {
    let digits = text.rsplit('=').next().unwrap_or(text).replace(':', "");
    let wrong_length = |bytes: Vec<u8>| {
        anyhow!("a SHA-256 fingerprint has 64 hex digits, not {}", 2 * bytes.len())
    };
    parse::bytes(&digits)?.try_into().map_err(wrong_length)
}

fn user_agent(text: &str) -> Result<String> {
    let text = text.trim();
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    ensure!(is_plain && !text.is_empty(), "it must be plain ASCII");
    Ok(text.into())
}
