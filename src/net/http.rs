//! HTTP requests, with our trust, our proxy and our limits.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::header::HeaderMap;
use reqwest::{Client, RequestBuilder, Response};

use super::{Options, tls};

/// `headers` go with every request.
pub fn client(headers: HeaderMap, options: &Options) -> Result<Client> {
    let mut client = Client::builder()
        .tls_backend_preconfigured(options.trust.client_config()?)
        .user_agent(&options.user_agent)
        .default_headers(headers)
        .connect_timeout(options.timeout)
        // Nodes drop idle connections, and a block must not be lost in a race with that.
        .pool_max_idle_per_host(0)
        .redirect(reqwest::redirect::Policy::none())
        .no_proxy();
    if let Some(proxy) = &options.proxy {
        let scheme = if proxy.is_socks { "socks5h" } else { "http" };
        let via = reqwest::Proxy::all(format!("{scheme}://{}", proxy.address))?;
        client = client
            .proxy(proxy.credentials().into_iter().fold(via, |via, (u, p)| via.basic_auth(u, p)));
    }
    Ok(client.build()?)
}

/// The response and its body. No error repeats the URL, whose path or query can be a secret.
pub async fn exchange(
    request: RequestBuilder,
    timeout: Duration,
    largest_mib: usize,
) -> Result<(Response, Vec<u8>)> {
    let exchange = async {
        let mut response = send(request).await?;
        let (largest, too_large) =
            (largest_mib << 20, format!("the answer is over {largest_mib} MiB"));
        ensure!(response.content_length() <= Some(largest as u64), too_large);
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(plain_cause)? {
            ensure!(body.len() + chunk.len() <= largest, too_large);
            body.extend_from_slice(&chunk);
        }
        Ok((response, body))
    };
    tokio::time::timeout(timeout, exchange).await.context("no answer in time")?
}

async fn send(request: RequestBuilder) -> Result<Response> {
    #[cfg(any(test, fuzzing))]
    if let Some(answer) = super::scripted::answer(&request) {
        return answer;
    }
    request.send().await.map_err(plain_cause)
}

fn plain_cause(error: reqwest::Error) -> anyhow::Error {
    let step = if error.is_connect() { "could not connect" } else { "the connection broke" };
    let error = anyhow::Error::from(error.without_url());
    anyhow!("{step}: {}", tls::plain_words(error.root_cause()))
}
