//! The Noise handshake, in which a pool proves that it holds the URL's key.

use anyhow::{Result, anyhow, bail};
use chrono::DateTime;
use noise_sv2::{CERTIFICATE_VERSION, Error, Initiator, NoiseEngine};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::net::transport::lines::{BROKE, CLOSED};

const ANSWER_BYTES: usize = noise_sv2::INITIATOR_EXPECTED_HANDSHAKE_MESSAGE_SIZE;
/// How far noise_sv2 lets the clock lie outside a certificate's dates, in seconds.
const CLOCK_LEEWAY: u32 = 10;
/// Bytes of text that are too many to be the start of a key by chance.
const MIN_TEXT_BYTES: usize = 24;

pub const NO_ANSWER: &str =
    "no Stratum V2 handshake came (if the pool speaks V1, write stratum+tcp://)";

/// `now` gives the Unix time. It is read when the answer has come, as pools date it from then.
pub async fn shake_hands(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    mut initiator: Box<Initiator>,
    now: impl FnOnce() -> u32,
) -> Result<NoiseEngine> {
    let greeting = initiator.step_0().map_err(|_| anyhow!("the handshake could not begin"))?;
    stream.write_all(&greeting).await.map_err(|error| anyhow!(error).context(BROKE))?;
    let answer = read_answer(stream).await?;
    let now = now();
    initiator.step_2_with_now(answer, now).map_err(|error| explain(error, now))
}

async fn read_answer(stream: &mut (impl AsyncRead + Unpin)) -> Result<[u8; ANSWER_BYTES]> {
    let mut answer = [0; ANSWER_BYTES];
    let mut filled = 0;
    while filled < ANSWER_BYTES {
        match stream.read(&mut answer[filled..]).await {
            Ok(0) => return Err(anyhow!(CLOSED).context(NO_ANSWER)),
            Ok(count) => filled += count,
            Err(error) => return Err(anyhow!(error).context(NO_ANSWER)),
        }
        let is_text = filled >= MIN_TEXT_BYTES && answer[..filled].is_ascii();
        if is_text && answer.starts_with(b"{") {
            bail!("the pool answers in Stratum V1; write stratum+tcp://HOST:PORT");
        }
        if is_text && answer.starts_with(b"HTTP/") {
            bail!("the server answers in HTTP; for a node, write http:// or https://");
        }
    }
    Ok(answer)
}

/// noise_sv2 has one error for a certificate's version, its dates and its signature.
fn explain(error: Error, now: u32) -> anyhow::Error {
    let Error::InvalidCertificate(certificate) = error else {
        return anyhow!("the server's answer is not a Stratum V2 handshake");
    };
    let first = certificate.valid_from;
    let last = certificate.not_valid_after;
    let date = |time: u32| DateTime::from_timestamp(time.into(), 0).unwrap_or_default();
    if certificate.version != CERTIFICATE_VERSION {
        let version = certificate.version;
        anyhow!("the pool's certificate has version {version}, and Stratum V2 defines only 0")
    } else if now < first.saturating_sub(CLOCK_LEEWAY) || now > last.saturating_add(CLOCK_LEEWAY) {
        anyhow!(
            "the pool's certificate is valid from {} to {}, but this machine's clock says {}; check the clock",
            date(first),
            date(last),
            date(now)
        )
    } else {
        anyhow!(
            "the pool's certificate is not signed by the key in its URL; check the key, or someone may be posing as the pool"
        )
    }
}
