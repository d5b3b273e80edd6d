pub mod bitcoin_core;
pub mod chromium;
pub mod dcrd;
pub mod ethash;
#[cfg(target_os = "linux")]
pub mod faults;
pub mod http;
#[path = "../../../examples/template_provider/link.rs"]
pub mod link;
pub mod litecoin;
pub mod miner;
pub mod node;
pub mod pool;
pub mod progpow;
#[path = "../../../examples/template_provider/provider.rs"]
pub mod provider;
pub mod rig;
pub mod signum;
pub mod tls;
pub mod tmux;
pub mod v2_pool;

use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

pub const GENESIS: &str = "0100000000000000000000000000000000000000000000000000000000000000000000003ba3edfd7a7b12b27ac72c3e67768f617fc81bc3888a51323a9fb8aa4b1e5e4a29ab5f49ffff001d1dac2b7c";
pub const GENESIS_HASH: &str = "000000000019d6689c085ae165831e934ff763ae46a2a6c172b3f1b60a8ce26f";
pub const GENESIS_NONCE: u32 = 2_083_236_893;

/// Only ends a test that has already failed; nothing here is timed.
pub const PATIENCE: Duration = Duration::from_secs(240);

pub fn sha256d(bytes: &[u8]) -> [u8; 32] {
    Sha256::digest(Sha256::digest(bytes)).into()
}

/// As explorers show a digest.
pub fn reversed_hex(bytes: &[u8]) -> String {
    hex::encode(Vec::from_iter(bytes.iter().rev().copied()))
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Killed when dropped.
pub struct Process(pub std::process::Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// For a program that cannot be asked to pick its own. It is below the range that the system hands
/// out, so no other test takes it in the meantime.
pub fn free_port() -> u16 {
    let ports = std::iter::repeat_with(|| fastrand::u16(20_000..32_000));
    ports.take(1000).find(|&port| std::net::TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

pub fn tls_server(
    certificate: &rcgen::Certificate,
    key: &rcgen::KeyPair,
) -> std::sync::Arc<rustls::ServerConfig> {
    let provider = rustls::crypto::aws_lc_rs::default_provider().into();
    let config =
        rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let chain = vec![certificate.der().clone()];
    let key = key.serialize_der().try_into().unwrap();
    config.unwrap().with_no_client_auth().with_single_cert(chain, key).unwrap().into()
}

/// A config file's folder, and its path.
pub fn saved(bytes: impl AsRef<[u8]>) -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rig.toml");
    std::fs::write(&path, bytes).unwrap();
    (folder, path.display().to_string())
}
