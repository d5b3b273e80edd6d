//! Keys, the handshake and the framing.

use std::io::Cursor;

use anyhow::Result;
use noise_sv2::{Initiator, NoiseEngine};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::super::codec::{Codec, MAX_PAYLOAD_BYTES, MAX_PIECE_BYTES};
use super::super::handshake::shake_hands;
use super::super::{authority, read_scheme};
use super::fuzz::{codecs, split};
use super::{KEY, pool};
use crate::net::Server;
use crate::tests::vectors;

/// The example in the protocol's specification.
const OTHER_KEY: &str = "9bXiEd8boQVhq7WddEcERUL5tyyJVFYdU8th3HfbNXK3Yw6GRXh";

fn initiator(path: &str) -> Result<Box<Initiator>> {
    authority::initiator(
        &Server::with_scheme(&format!("stratum2+tcp://h:1{path}"), read_scheme).url,
    )
}

fn base58check(body: &[u8]) -> String {
    bs58::encode([body, &Sha256::digest(Sha256::digest(body))[..4]].concat()).into_string()
}

#[test]
fn a_key_is_read_as_people_paste_it_or_its_fault_is_named() {
    assert_eq!(
        hex::encode(authority::decode(OTHER_KEY).unwrap()),
        "76637000979c1c11af0c300bcd8c7fe48610fce9b9c11e3daee35ae0b08a7455"
    );
    for path in [format!("/{KEY}"), format!("/{KEY}/\r\n"), format!("// {KEY} #xnsub")] {
        assert!(initiator(&path).is_ok(), "{path}");
    }
    for (key, cause) in [
        (String::new(), "needs the pool's key"),
        (KEY[..50].into(), "checksum"),
        (KEY.replace('b', "B"), "checksum"),
        ("rig_1".into(), "not a key"),
        (KEY.repeat(10_000), "not a key"),
        (base58check(&[7; 32]), "old kind"),
        (base58check(&[2; 34]), "public key"),
        (base58check(&[&[1, 0], &[0xff; 32][..]].concat()), "not a point"),
    ] {
        let error = initiator(&format!("/{key}")).err().unwrap().to_string();
        assert!(error.contains(cause), "{cause}: {error}");
    }
}

/// With a pool whose certificate lasts an hour, by a clock that is `ahead` of the pool's.
async fn handshake_error(key: &str, ahead: i64) -> Option<String> {
    const NOW: u32 = 1_800_000_000;
    let (mut near, mut far) = tokio::io::duplex(1000);
    let pool = async {
        let mut greeting = [0; 64];
        far.read_exact(&mut greeting).await.unwrap();
        let answer = pool::responder().step_1_with_now_rng(greeting, NOW, &mut Constant(7));
        for piece in answer.unwrap().0.chunks(50) {
            far.write_all(piece).await.unwrap();
            tokio::task::yield_now().await;
        }
    };
    let now = || (i64::from(NOW) + ahead) as u32;
    let ours = shake_hands(&mut near, initiator(&format!("/{key}")).unwrap(), now);
    tokio::join!(ours, pool).0.err().map(|error| error.to_string())
}

#[tokio::test]
async fn a_wrong_key_is_told_from_a_wrong_clock() {
    for ahead in [-10, 0, 3610] {
        assert_eq!(handshake_error(KEY, ahead).await, None);
        assert!(handshake_error(OTHER_KEY, ahead).await.unwrap().contains("check the key"));
    }
    for ahead in [-11, 3611] {
        let error = handshake_error(KEY, ahead).await.unwrap();
        assert!(
            error.contains("from 2027-01-15 08:00:00 UTC") && error.contains("clock"),
            "{error}"
        );
    }
}

/// With a server that says `answer` and hangs up. Also returns what we sent.
async fn replay(
    initiator: Box<Initiator>,
    answer: &[u8],
    now: u32,
) -> (Result<NoiseEngine>, Vec<u8>) {
    let mut stream = tokio::io::join(Cursor::new(answer), Vec::new());
    (shake_hands(&mut stream, initiator, || now).await, stream.into_inner().1)
}

#[tokio::test]
async fn another_protocols_answer_is_named() {
    for (answer, cause) in [
        (&br#"{"id":null,"result":null,"error":"bad json"}"#[..], "answers in Stratum V1"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "answers in HTTP"),
        (b"", "if the pool speaks V1"),
        (&[0x7b; 3], "if the pool speaks V1"),
        (&[0x80; 234], "not a Stratum V2 handshake"),
    ] {
        let error = replay(initiator(&format!("/{KEY}")).unwrap(), answer, 0).await.0.unwrap_err();
        assert!(error.to_string().contains(cause), "{cause}: {error}");
    }
}

#[test]
fn a_payload_may_fill_the_limit_and_a_larger_one_is_refused_by_its_header() {
    let [mut ours, mut theirs] = codecs();
    let piece = MAX_PIECE_BYTES;
    for length in [0, 1, piece - 1, piece, piece + 1, 2 * piece, MAX_PAYLOAD_BYTES] {
        let frame = pool::frame(9, &[], &[&vec![length as u8; length]]);
        let wire = theirs.encrypt(&frame).unwrap();
        assert_eq!(wire.len(), 22 + length + 16 * length.div_ceil(65_519));
        ours.receive(&wire);
        assert_eq!(ours.next_frame().unwrap(), Some(frame));
    }
    let too_large = pool::frame(9, &[], &[&vec![0; MAX_PAYLOAD_BYTES + 1]]);
    ours.receive(&theirs.encrypt(&too_large).unwrap()[..22]);
    assert!(ours.next_frame().unwrap_err().to_string().contains("1 MiB"));
}

/// A generator whose every byte is the same.
struct Constant(u8);

impl rand_core::CryptoRng for Constant {}

impl rand_core::RngCore for Constant {
    fn next_u32(&mut self) -> u32 {
        u32::from_le_bytes([self.0; 4])
    }

    fn next_u64(&mut self) -> u64 {
        u64::from_le_bytes([self.0; 8])
    }

    fn fill_bytes(&mut self, bytes: &mut [u8]) {
        bytes.fill(self.0);
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), rand_core::Error> {
        bytes.fill(self.0);
        Ok(())
    }
}

#[tokio::test]
#[ignore = "needs ORECART_VECTORS"]
async fn vectors_of_the_reference_pools_handshake_and_encryption() {
    let recording = vectors::load("stratum-v2/noise.json");
    let bytes = |value| hex::decode(vectors::text(value)).unwrap();
    let [greeting, answer, frames @ ..] = &recording["wire"].as_array().unwrap()[..] else {
        panic!("there is no handshake");
    };
    let key = authority::decode(vectors::text(&recording["authority"])).unwrap();
    let mut rng = Constant(recording["random_byte"].as_u64().unwrap() as u8);
    let initiator = Initiator::from_raw_k_with_rng(key, &mut rng).unwrap();
    let now = recording["now"].as_u64().unwrap() as u32;
    let (noise, sent) = replay(initiator, &bytes(&answer["bytes"]), now).await;
    assert_eq!(sent, bytes(&greeting["bytes"]));

    let mut codec = Codec::new(noise.unwrap());
    assert_eq!(frames.len(), 8);
    for line in frames {
        let frame = split(&bytes(&line["frame"])).0.remove(0);
        if line["from"] == "miner" {
            assert_eq!(codec.encrypt(&frame).unwrap(), bytes(&line["bytes"]));
        } else {
            codec.receive(&bytes(&line["bytes"]));
            assert_eq!(codec.next_frame().unwrap(), Some(frame));
        }
    }
}
