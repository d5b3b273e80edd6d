//! A pool's side of the protocol: its handshake, and its frames, written field by field.

use std::time::Duration;

use noise_sv2::Responder;

use super::super::authority;
use super::super::codec::Frame;
use super::KEY;

pub const CHANNEL: u32 = 7;
pub const GROUP: u32 = 3;
pub const TIME: u32 = 0x6b00_0000;

pub fn responder() -> Box<Responder> {
    let public = authority::decode(KEY).unwrap();
    Responder::from_authority_kp(&public, &[0x11; 32], Duration::from_secs(3600)).unwrap()
}

/// Its payload is `words`, and then `rest`.
pub fn frame(message_type: u8, words: &[u32], rest: &[&[u8]]) -> Frame {
    let mut payload = Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    payload.extend(rest.concat());
    Frame { extension: 0, message_type, payload }
}

/// With its length byte.
pub fn short(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&[bytes.as_ref().len() as u8], bytes.as_ref()].concat()
}

pub fn setup(flags: u32) -> Frame {
    frame(0x01, &[], &[&[2, 0], &flags.to_le_bytes()])
}

pub fn extended_channel(request: u32, extranonce_size: u8) -> Frame {
    let rest = [&[0xff; 32][..], &[extranonce_size, 0], &short([0xaa]), &GROUP.to_le_bytes()];
    frame(0x14, &[request, CHANNEL], &rest)
}

pub fn standard_channel() -> Frame {
    frame(0x11, &[1, CHANNEL], &[&[0xff; 32], &short([0xaa]), &GROUP.to_le_bytes()])
}

fn time_and_version(is_future: bool) -> Vec<u8> {
    let time = if is_future { vec![0] } else { [&[1], &TIME.to_le_bytes()[..]].concat() };
    [time, 0x2000_0000_u32.to_le_bytes().into()].concat()
}

pub fn extended_job(id: u32, is_future: bool) -> Frame {
    let rest = [&time_and_version(is_future)[..], &[1, 1], &[5; 32], &[1, 0, 0xcb], &[1, 0, 0xce]];
    frame(0x1f, &[GROUP, id], &rest)
}

pub fn standard_job(id: u32, is_future: bool) -> Frame {
    frame(0x15, &[CHANNEL, id], &[&time_and_version(is_future), &[id as u8; 32]])
}

pub fn parent(job: u32) -> Frame {
    let bits = 0x1703_098c_u32.to_le_bytes();
    frame(0x20, &[GROUP, job], &[&[job as u8; 32], &TIME.to_le_bytes(), &bits])
}

pub fn acceptance(last_sequence: u32, count: u32) -> Frame {
    frame(0x1c, &[CHANNEL, last_sequence, count, 0, 0], &[])
}

pub fn refusal(sequence: u32, code: &str) -> Frame {
    frame(0x1d, &[CHANNEL, sequence], &[&short(code)])
}
