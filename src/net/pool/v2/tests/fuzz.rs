//! Fuzzes Stratum V2's framing and its dialect. An input is frames in the clear, one after another.

use noise_sv2::Initiator;

use super::super::codec::{Codec, Frame, HEADER_BYTES};
use super::super::messages::describe;
use super::super::{HeaderFormat, authority};
use super::client::{Client, server};
use super::{KEY, pool};
use crate::engine::{Index, Job};
use crate::net::pool::Dialect;
use crate::tests::fuzz::{PASSWORD, expect};

/// Types that no pool sends, which stand for silence until the next timer and for a measured rate.
const SILENCE: u8 = 0xf0;
const RATE: u8 = 0xf1;

/// Ours, and the pool's.
pub fn codecs() -> [Codec; 2] {
    let mut initiator = Initiator::from_raw_k(authority::decode(KEY).unwrap()).unwrap();
    let (answer, theirs) = pool::responder().step_1(initiator.step_0().unwrap()).unwrap();
    [initiator.step_2(answer).unwrap(), theirs].map(Codec::new)
}

/// As many whole frames as it begins with, and whether that is all of it.
pub fn split(mut input: &[u8]) -> (Vec<Frame>, bool) {
    let mut frames = Vec::new();
    while let Some((header, rest)) = input.split_at_checked(HEADER_BYTES) {
        let (frame, length) = Frame::from_header(header);
        let Some((payload, rest)) = rest.split_at_checked(length) else { break };
        frames.push(Frame { payload: payload.into(), ..frame });
        input = rest;
    }
    (frames, input.is_empty())
}

pub fn seeds() -> Vec<Vec<u8>> {
    use pool::{CHANNEL, GROUP, frame, short};
    let rest = [
        pool::parent(1),
        pool::acceptance(2, 1),
        pool::refusal(1, "stale-share"),
        frame(0x21, &[GROUP], &[&[0x7f; 32]]),
        frame(0x19, &[CHANNEL], &[&short([1, 2])]),
        pool::extended_job(2, false),
        frame(SILENCE, &[], &[]),
        frame(0x04, &[], &[&short("pool.example"), &[2, 0]]),
        frame(0x25, &[9], &[&[1, 0], &CHANNEL.to_le_bytes()]),
        frame(RATE, &[1000], &[]),
        pool::extended_channel(2, 8),
        frame(0x18, &[CHANNEL], &[&short("bye")]),
    ];
    let openings = [
        [pool::setup(0), pool::extended_channel(1, 4), pool::extended_job(1, true)],
        [pool::setup(1), pool::standard_channel(), pool::standard_job(1, true)],
    ];
    let bytes = |frame: &Frame| [&frame.header()[..], &frame.payload].concat();
    Vec::from(openings.map(|opening| opening.iter().chain(&rest).flat_map(bytes).collect()))
}

/// Frames arrive whole however the bytes are cut, and no changed byte goes unnoticed.
pub fn framing(input: &[u8]) -> bool {
    let (frames, is_whole) = split(input);
    let mut rng = fastrand::Rng::with_seed(input.iter().map(|&byte| u64::from(byte)).sum());
    let [mut ours, mut theirs] = codecs();
    for frame in &frames {
        let wire = theirs.encrypt(frame).unwrap();
        for piece in wire.chunks(rng.usize(1..=wire.len())) {
            assert_eq!(ours.next_frame().unwrap(), None);
            ours.receive(piece);
        }
        assert_eq!(ours.next_frame().unwrap().as_ref(), Some(frame));
        assert!(!describe(frame).is_empty());
    }
    let mut wire = theirs.encrypt(&pool::frame(0, &[], &[input])).unwrap();
    let place = rng.usize(..wire.len());
    wire[place] ^= rng.u8(1..);
    ours.receive(&wire);
    assert!(ours.next_frame().is_err());
    is_whole
}

/// Each job gets two shares, on each kind of channel. True if there was a job.
pub fn play<F: HeaderFormat<Job: Job<Proof = Index>> + Clone>(format: F, input: &[u8]) -> bool {
    // A V2 pool is never told the password, so it cannot repeat it.
    if String::from_utf8_lossy(input).to_lowercase().contains(PASSWORD) {
        return false;
    }
    let mut has_had_job = false;
    for server in [server(false), server(true)] {
        let mut client = Client::new(format.clone(), &server, &Default::default());
        let mut shares = 0;
        let outcome = split(input).0.into_iter().try_for_each(|frame| {
            match frame.message_type {
                SILENCE => client.wait_until(client.session.deadline())?,
                RATE => client.note_rate(10_f64.powi(frame.payload.len() as i32 % 20)),
                _ => client.receive([frame])?,
            }
            for winner in client.job.take().iter().flat_map(expect::winners) {
                client.submit(winner);
                shares += 1;
            }
            Ok(())
        });
        expect::ok_or_safe(outcome);
        assert!(client.verdicts.len() <= shares, "a share has two verdicts");
        client.verdicts.into_iter().for_each(expect::safe_verdict);
        client.events.iter().for_each(expect::safe_to_show);
        for redirect in client.redirects {
            if let Some(next) = expect::ok_or_safe(redirect.follow(&server, &server)) {
                assert_eq!((&next.url.host, &next.url.path), (&server.url.host, &server.url.path));
            }
        }
        has_had_job |= shares > 0;
    }
    has_had_job
}
