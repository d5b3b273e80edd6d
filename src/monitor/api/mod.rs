//! The listeners. Each bounds its connections, their size and their time.

mod cgminer;
mod claymore;
mod commands;
mod metrics;
mod stream;
#[cfg(any(test, fuzzing))]
pub mod tests;
mod web;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

pub use self::commands::Control;
use self::stream::{EXCHANGE_TIME, Stream};
use super::Overview;
use crate::engine::Reporter;
use crate::net::Secret;

const MAX_CONNECTIONS: usize = 64;

#[derive(Clone)]
pub enum Api {
    /// With `control`, it takes commands.
    Web {
        token: Option<Secret>,
        control: Option<Control>,
    },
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
        let address = listener.local_addr()?;
        let scheme = if matches!(self, Self::Web { .. }) { "http://" } else { "" };
        reporter.note(format!("the {name} is at {scheme}{address}"));
        if !address.ip().is_loopback() && !matches!(self, Self::Web { token: Some(_), .. }) {
            reporter.warn(format!("anyone who can reach {address} can read the {name}"));
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let overview = overview.clone();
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
        let is_local = listener.local_addr()?.ip().is_loopback();
        let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let listener = TcpListener::from_std(listener)?;
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // Most likely it is out of descriptors.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            if let Ok(place) = room.clone().try_acquire_owned() {
                let api = self.clone();
                let overview = overview.clone();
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
            Self::Web { token, control } => {
                tokio::time::timeout(
                    EXCHANGE_TIME,
                    web::Site { overview, token, control, is_local }.converse(stream),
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
