//! Tests through the built binary. Those that need more than a Rust toolchain are ignored, and
//! named for what they need; scripts/test.sh runs them all.

mod commands;
mod config;
mod counterparts;
mod decred;
mod ethash;
mod farming;
mod getwork;
mod kernels;
#[cfg(target_os = "linux")]
mod limits;
mod monitoring;
mod outages;
mod packages;
mod plots;
mod pools;
mod primecoin;
mod solo;
mod support;
mod transports;
#[path = "../../src/vectors.rs"]
mod vectors;
