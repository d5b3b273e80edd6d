//! Stratum V2's mining protocol, for chains with an 80-byte header.

mod authority;
mod channel;
mod codec;
mod format;
mod handshake;
mod memory;
mod messages;
mod session;
mod shares;
#[cfg(any(test, fuzzing))]
pub mod tests;
mod transport;

use anyhow::{Context, Result, ensure};

pub use self::format::{HeaderFormat, HeaderWork, MerkleRoot, Solution};
use self::memory::{MIN_IGNORED, SharedMemory};
use self::session::{MAX_TEXT_BYTES, Session};
use crate::net::{Protocol, Scheme, Server, Source};

/// Reads the usual schemes, and V2's. Its URL's path is the pool's key.
pub fn read_scheme(name: &str) -> Option<Scheme> {
    let v2 = |tls| Some(Scheme { protocol: Protocol::Stratum, tls, takes_path: true, is_v2: true });
    match name {
        "stratum2+tcp" => v2(false),
        // Known only so that `source` can say what to write.
        "stratum2+ssl" => v2(true),
        _ => Scheme::standard(name),
    }
}

pub fn source<F: HeaderFormat + Clone + 'static>(
    format: F,
    server: Server,
) -> Result<Box<dyn Source<F::Job>>> {
    ensure!(
        !server.url.tls,
        "Stratum V2 has its own encryption, so write stratum2+tcp://; if the pool is for another algorithm, name that with -a"
    );
    authority::initiator(&server.url).with_context(|| server.to_string())?;
    let user = server.login.user.as_deref().unwrap_or_default();
    for (name, text) in [("user name", user), ("user agent", &server.options.user_agent)] {
        ensure!(
            text.len() <= MAX_TEXT_BYTES,
            "{server}: the {name} has {} bytes, and Stratum V2 allows {MAX_TEXT_BYTES}",
            text.len()
        );
    }
    let advice = format!(
        "check the user name, or raise --work-timeout if the pool confirms over {MIN_IGNORED} shares at a time"
    );
    let memory = SharedMemory::default();
    super::source_of(server, advice, move |server, attempt| {
        Session::start(format.clone(), server, &memory, attempt.now)
    })
}
