//! HTTP requests, with our trust, our proxy and our limits.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use reqwest::{Client, Request, Response};

use super::addresses::LiveAddress;
use super::tls;
use crate::net::Server;

/// What carries requests to one server.
pub trait Http {
    fn send(&self, request: Request) -> LocalBoxFuture<'_, Result<Response>>;
}

impl Http for Client {
    fn send(&self, request: Request) -> LocalBoxFuture<'_, Result<Response>> {
        self.execute(request).map(|outcome| outcome.map_err(plain_cause)).boxed_local()
    }
}

/// It keeps to one of the server's addresses, so make a new one after a failure.
pub fn client(server: &Server) -> Result<Rc<dyn Http>> {
    let options = &server.options;
    let port = options.proxy.as_ref().map_or(server.url.port, |proxy| proxy.port);
    let mut client = Client::builder()
        .tls_backend_preconfigured(options.trust.client_config()?)
        .user_agent(&options.user_agent)
        .default_headers(options.headers.clone())
        .dns_resolver(LiveAddress::new(port))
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
    Ok(Rc::new(client.build()?))
}

/// The response and its body. No error repeats the URL, whose path or query can be a secret.
pub async fn exchange(
    http: &dyn Http,
    request: Request,
    timeout: Duration,
    largest_mib: usize,
) -> Result<(Response, Vec<u8>)> {
    let exchange = async {
        let mut response = http.send(request).await?;
        let largest = largest_mib << 20;
        let too_large = format!("the answer is over {largest_mib} MiB");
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

fn plain_cause(error: reqwest::Error) -> anyhow::Error {
    let step = if error.is_connect() { "could not connect" } else { "the connection broke" };
    let error = anyhow::Error::from(error.without_url());
    anyhow!("{step}: {}", tls::plain_words(error.root_cause()))
}
