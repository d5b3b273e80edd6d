//! Tests through the built binary. Those that need more than a Rust toolchain are ignored, and
//! named for what they need; scripts/test.sh runs them all.

mod commands;
mod kernels;
mod pools;
mod support;
#[path = "../../src/vectors.rs"]
mod vectors;
