//! The flags that apply to every connection.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use crate::cli::input;
use crate::net::{self, Fingerprint, Proxy, Trust};

#[derive(clap::Args)]
#[group(id = "connection")]
#[command(next_help_heading = "Connections")]
pub struct Args {
    /// Trust the TLS certificate with this SHA-256 fingerprint, and not the system's authorities
    #[arg(long, value_name = "HEX", value_parser = fingerprint)]
    tls_fingerprint: Vec<Fingerprint>,
    /// Trust the certificates or authorities in this PEM file, and not the system's
    #[arg(long, value_name = "FILE", visible_alias = "rpccert", alias = "cert")]
    tls_cert: Vec<PathBuf>,
    /// Connect through socks5://[USER:PASS@]HOST:PORT, or to nodes through http://...
    #[arg(short = 'x', long, value_name = "URL")]
    proxy: Option<String>,
    /// What to call ourselves, for a pool that admits only miners that it knows
    #[arg(long, value_name = "TEXT", default_value = concat!("orecart/", env!("CARGO_PKG_VERSION")), value_parser = user_agent)]
    user_agent: String,
    /// Log every message to and from servers, with passwords hidden
    #[arg(long)]
    protocol_dump: bool,
    /// Give up on connecting, or on an answer, after this long
    #[arg(long, value_name = "SECONDS", alias = "response-timeout", value_parser = input::seconds, default_value = "15")]
    timeout: Duration,
    /// Give up on a server that has sent no new job for this long
    #[arg(long, value_name = "SECONDS", value_parser = input::seconds, default_value = "300")]
    work_timeout: Duration,
    /// The first wait before reconnecting; it doubles up to 32 times this
    #[arg(long, value_name = "SECONDS", value_parser = input::seconds, default_value = "0.5")]
    retry_delay: Duration,
    /// Let a pool redirect to this host, or to any name under this domain
    #[arg(long, value_name = "DOMAIN", value_parser = domain)]
    allow_redirect: Vec<String>,
    /// Do not ask pools for version rolling (BIP310)
    #[arg(long)]
    no_version_rolling: bool,
    /// Ask pools to announce extranonce changes, as a #xnsub suffix does for one
    #[arg(long)]
    extranonce_subscribe: bool,
    /// Ask this often for work where it is not pushed [default: 0.5 for Ethash, 2 for Signum]
    #[arg(long, value_name = "SECONDS", value_parser = input::seconds)]
    poll_interval: Option<Duration>,
    /// Do not tell Ethash servers our rate
    #[arg(long)]
    no_report_hashrate: bool,
    /// ethminer's flag for what is the default here.
    #[arg(short = 'R', long, hide = true, conflicts_with = "no_report_hashrate")]
    report_hashrate: bool,
}

fn user_agent(text: &str) -> Result<String> {
    let text = text.trim();
    anyhow::ensure!(
        !text.is_empty() && text.bytes().all(|byte| (b' '..=b'~').contains(&byte)),
        "it must be plain ASCII"
    );
    Ok(text.into())
}

pub fn domain(text: &str) -> Result<String> {
    Ok(url::Host::parse(text.trim().trim_start_matches(['*', '.']))?.to_string())
}

/// Also takes the whole line that `openssl x509 -fingerprint -sha256` prints.
fn fingerprint(text: &str) -> Result<Fingerprint> {
    let digits = text.rsplit('=').next().unwrap_or(text).replace(':', "");
    let wrong_length = |bytes: Vec<u8>| {
        anyhow!("a SHA-256 fingerprint has 64 hex digits, not {}", 2 * bytes.len())
    };
    input::bytes(&digits)?.try_into().map_err(wrong_length)
}

impl Args {
    pub fn options(&self) -> Result<net::Options> {
        let mut trust = Trust { fingerprints: self.tls_fingerprint.clone(), ..Trust::default() };
        self.tls_cert.iter().try_for_each(|path| trust.add_file(path))?;
        // Parsed here, because clap would repeat a bad one with its password.
        let proxy =
            self.proxy.as_deref().map(Proxy::parse).transpose().context("--proxy is not valid")?;
        Ok(net::Options {
            trust,
            proxy,
            protocol_dump: self.protocol_dump,
            timeout: self.timeout,
            work_timeout: self.work_timeout,
            retry_delay: self.retry_delay,
            redirect_domains: self.allow_redirect.clone(),
            version_rolling: !self.no_version_rolling,
            extranonce_subscribe: self.extranonce_subscribe,
            poll_interval: self.poll_interval,
            report_rate: !self.no_report_hashrate,
            user_agent: self.user_agent.clone(),
        })
    }
}
