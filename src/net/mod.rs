//! Connections to pools and nodes: addresses, transports, protocols' common parts, and failover.

mod backoff;
mod connection;
mod failover;
mod judge;
pub mod options;
pub mod pool;
mod redirect;
mod secret;
mod server;
pub mod solo;
mod source;
mod standings;
#[cfg(any(test, fuzzing))]
pub mod tests;
pub mod transport;
mod url;

pub use self::backoff::Backoff;
pub use self::failover::{Failover, ServerChoice};
pub use self::options::Options;
pub use self::redirect::Redirect;
pub use self::secret::{Login, Secret};
pub use self::server::Server;
pub use self::source::{Source, Stalled};
pub use self::transport::dump::Dump;
pub use self::transport::http;
pub use self::transport::proxy::Proxy;
pub use self::transport::rpc::{Refusal, Reply, Rpc};
pub use self::transport::subscription::Subscription;
pub use self::url::{Protocol, ReadScheme, Scheme, ServerUrl};
