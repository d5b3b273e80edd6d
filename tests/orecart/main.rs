//! Tests through the built binary. Those that need more than a Rust toolchain are ignored, and
//! named for what they need; scripts/test.sh runs them all.

mod commands;
mod config;
#[cfg(target_os = "linux")]
mod control;
mod counterparts;
mod dead_ends;
mod decred;
mod deliveries;
mod ethash;
#[cfg(target_os = "linux")]
mod farm_faults;
mod farming;
mod getwork;
mod habits;
mod kernels;
#[cfg(target_os = "linux")]
mod limits;
mod monitoring;
mod odd_pools;
mod outages;
mod packages;
mod payouts;
#[cfg(target_os = "linux")]
mod plot_faults;
mod plot_planning;
#[cfg(target_os = "linux")]
mod plot_sequences;
mod plots;
mod pools;
mod primecoin;
#[cfg(target_os = "linux")]
mod profiles;
mod progpow;
#[cfg(target_os = "linux")]
mod secrets;
mod solo;
mod stratum_v2;
mod stratum_v2_reference;
mod support;
mod test_chains;
mod transports;
#[path = "../../src/tests/vectors.rs"]
mod vectors;
#[cfg(target_os = "linux")]
mod wine;
