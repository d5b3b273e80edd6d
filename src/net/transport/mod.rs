//! How bytes reach a server: TCP, TLS, proxies, lines, HTTP and websockets.

mod addresses;
pub mod connect;
pub mod dump;
pub mod http;
pub mod lines;
pub mod proxy;
pub mod rpc;
pub mod subscription;
pub mod tls;
