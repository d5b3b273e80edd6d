//! Connections to pools and nodes: addresses, transports, protocols' common parts, and failover.

mod backoff;
mod connect;
mod dump;
mod failover;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod http;
mod lines;
mod proxy;
mod redirect;
mod rejections;
mod rpc;
#[cfg(any(test, fuzzing))]
mod scripted;
mod secret;
mod server;
pub mod solo;
pub mod stratum;
mod subscription;
mod tls;
#[cfg(test)]
pub mod toy;

use std::time::Duration;

pub use dump::Dump;
pub use failover::{Misconfigured, Source, Stalled, serve};
pub use proxy::Proxy;
pub use redirect::Redirect;
pub use rejections::Rejections;
pub use rpc::{Refusal, Reply, Rpc};
#[cfg(any(test, fuzzing))]
pub use scripted::Scripted;
pub use secret::Secret;
pub use server::{Login, Protocol, Server};
pub use subscription::Subscription;
pub use tls::{Fingerprint, Trust};

/// The user's choices for every connection.
#[derive(Clone)]
pub struct Options {
    /// For connecting, for the answer to a request, and for the first job.
    pub timeout: Duration,
    /// For each later job.
    pub work_timeout: Duration,
    /// The first wait before reconnecting.
    pub retry_delay: Duration,
    /// Domains that a pool may redirect us to, besides its own host.
    pub redirect_domains: Vec<String>,
    pub version_rolling: bool,
    pub extranonce_subscribe: bool,
    /// In place of the protocol's usual one.
    pub poll_interval: Option<Duration>,
    pub report_rate: bool,
    pub user_agent: String,
    pub trust: Trust,
    pub proxy: Option<Proxy>,
    pub protocol_dump: bool,
}

#[cfg(any(test, fuzzing))]
impl Options {
    pub fn for_tests() -> Self {
        Self {
            timeout: Duration::from_secs(15),
            work_timeout: Duration::from_secs(300),
            retry_delay: Duration::from_millis(500),
            redirect_domains: Vec::new(),
            version_rolling: true,
            extranonce_subscribe: false,
            poll_interval: None,
            report_rate: true,
            user_agent: "example/1.0".into(),
            trust: Trust::default(),
            proxy: None,
            protocol_dump: false,
        }
    }
}
