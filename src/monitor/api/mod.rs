//! The listeners. They only read, and each bounds its connections, their size and their time.

mod cgminer;
mod claymore;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod metrics;
mod web;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use super::Overview;
use crate::engine::Reporter;
use crate::net::Secret;

const MOST_CONNECTIONS: usize = 64;
const LARGEST_REQUEST: usize = 16 << 10;
/// For a whole request and its answer.
const EXCHANGE_TIME: Duration = Duration::from_secs(5);

trait Stream: AsyncRead + AsyncWrite + Unpin {}

impl<S: AsyncRead + AsyncWrite + Unpin> Stream for S {}

#[derive(Clone)]
pub enum Api {
    Web { token: Option<Secret> },
    Cgminer,
    Claymore,
}

impl Api {
    fn name(&self) -> &'static str {
        match self {
            Self::Web { .. } => "web page",
            Self::Cgminer => "cgminer API",
            Self::Claymore => "Claymore API",
        }
    }

    /// Listens on a thread of its own, so that a monitor and a pool never wait for each other.
    pub fn start(
        self,
        address: SocketAddr,
        overview: &Overview,
        reporter: &Reporter,
    ) -> Result<()> {
        let name = self.name();
        let listener = std::net::TcpListener::bind(address)
            .with_context(|| format!("the {name} could not listen on {address}"))?;
        listener.set_nonblocking(true)?;
        let (address, scheme) =
            (listener.local_addr()?, if matches!(self, Self::Web { .. }) { "http://" } else { "" });
        reporter.note(format!("the {name} is at {scheme}{address}"));
        if !address.ip().is_loopback() && !matches!(self, Self::Web { token: Some(_) }) {
            reporter.warn(format!("anyone who can reach {address} can read the {name}"));
        }
        let (runtime, overview) =
            (tokio::runtime::Builder::new_current_thread().enable_all().build()?, overview.clone());
        std::thread::Builder::new()
            .name("api".into())
            .spawn(move || runtime.block_on(self.serve(listener, overview)))?;
        Ok(())
    }

    async fn serve(
        self,
        listener: std::net::TcpListener,
        overview: Overview,
    ) -> std::io::Result<()> {
        let (is_local, room) =
            (listener.local_addr()?.ip().is_loopback(), Arc::new(Semaphore::new(MOST_CONNECTIONS)));
        let listener = TcpListener::from_std(listener)?;
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // Most likely it is out of descriptors.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            if let Ok(place) = room.clone().try_acquire_owned() {
                let (api, overview) = (self.clone(), overview.clone());
                tokio::spawn(
                    async move { (api.converse(stream, &overview, is_local).await, place) },
                );
            }
        }
    }

    async fn converse(
        self,
        stream: impl Stream,
        overview: &Overview,
        is_local: bool,
    ) -> Result<()> {
        match self {
            Self::Web { token } => {
                tokio::time::timeout(
                    EXCHANGE_TIME,
                    web::converse(stream, overview, token, is_local),
                )
                .await?
            }
            Self::Cgminer => {
                tokio::time::timeout(EXCHANGE_TIME, cgminer::converse(stream, overview)).await?
            }
            Self::Claymore => claymore::converse(stream, overview).await,
        }
    }
}

/// Adds to a request that has no terminator of its own. False if the client has finished.
async fn read_more(stream: &mut impl Stream, request: &mut Vec<u8>) -> Result<bool> {
    anyhow::ensure!(request.len() < LARGEST_REQUEST, "the request is too large");
    request.reserve(1024);
    Ok(tokio::io::AsyncReadExt::read_buf(stream, request).await? > 0)
}
