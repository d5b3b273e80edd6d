//! Stratum V2's sessions: the reference pool's recordings, and the rules for verdicts and time.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ruint::aliases::U256;

use crate::chains::bitcoin::job::Job;
use crate::chains::bitcoin::stratum::Jobs;
use crate::chains::bitcoin::{Header, ProofOfWork, Sha256d};
use crate::engine::{Event, Index, Job as _, Outcome, Verdict, Verified};
use crate::net::Stalled;
use crate::net::pool::Dialect;
use crate::net::pool::v2::tests::client::server;
use crate::net::pool::v2::tests::pool::{self, CHANNEL, GROUP, frame, short};
use crate::net::pool::v2::tests::{Frame, MAX_OPEN, MIN_IGNORED, client, fuzz};
use crate::tests::vectors;

type Client = client::Client<Jobs<Sha256d>>;

fn connect(is_standard: bool) -> Client {
    Client::new(Jobs(Sha256d), &server(is_standard), &Default::default())
}

fn opening(request: u32) -> [Frame; 3] {
    [pool::extended_channel(request, 4), pool::extended_job(1, true), pool::parent(1)]
}

fn mining() -> Client {
    let mut client = connect(false);
    client.receive([pool::setup(0)].into_iter().chain(opening(1))).unwrap();
    client
}

fn send_shares(client: &mut Client, count: usize) {
    let job = client.job.clone().unwrap();
    (0..count).for_each(|nonce| client.submit(Verified::of(&job, nonce as Index)));
}

fn wait(client: &mut Client, seconds: u64) -> anyhow::Result<()> {
    client.wait_until(client.now + Duration::from_secs(seconds))
}

/// A letter for each verdict so far.
fn letters(client: &Client) -> String {
    let letter = |verdict: &Verdict| match verdict {
        Verdict::Accepted => 'A',
        Verdict::Rejected(_) => 'r',
        Verdict::Stale(_) => 's',
    };
    client.verdicts.iter().map(letter).collect()
}

/// Each recorded share must have the header that we build, meet our target just when the pool says
/// that it does, and be written as we write it, unless it rolls what we never would.
fn replay(file: &str, is_standard: bool) -> (String, usize) {
    let lines = vectors::list(&format!("stratum-v2/{file}.jsonl"));
    let bytes = |value| hex::decode(vectors::text(value)).unwrap();
    let mut client = connect(is_standard);
    let mut jobs = HashMap::<String, Arc<Job>>::new();
    let mut same_frames = 0;
    for (nth, line) in lines.iter().enumerate() {
        let message = &line["message"];
        let mut recorded = fuzz::split(&bytes(&line["frame"])).0.remove(0);
        if line["from"] == "pool" {
            if message["request_id"].is_number() {
                recorded.payload[0] = 1;
            }
            client.receive([recorded]).unwrap();
            if let Some(Event::Job { id, .. }) = client.events.pop() {
                jobs.insert(id, client.job.clone().unwrap());
            }
            continue;
        }
        if line["header"].is_null() {
            continue;
        }
        let code = lines.get(nth + 1).and_then(|next| next["message"]["error_code"].as_str());
        if matches!(code, Some("invalid-job-id" | "bad-extranonce-size" | "stale-share")) {
            // We would not have sent it, but its sequence number must be used up.
            send_shares(&mut client, 1);
            continue;
        }
        let header = Header::new(&bytes(&line["header"])).unwrap();
        let job = &jobs[&message["job_id"].to_string()];
        let index = message["extranonce"].as_str().map_or(header.nonce().into(), |digits| {
            let extranonce = u64::from_str_radix(digits, 16).unwrap();
            job.headers.index_with(extranonce, job.header_at(0).time(), header.nonce(), 0)
        });
        let ours = job.header_at(index);
        assert_eq!(ours.with_time(header.time()).with_version(header.version()), header, "{line}");
        let winner = Verified::of(job, index);
        let work = f64::from(U256::MAX / Sha256d::hash(&header));
        assert_eq!(work < winner.score().credit.work, code == Some("difficulty-too-low"), "{line}");
        client.submit(winner);
        if ours == header {
            assert_eq!(client.sent.last(), Some(&recorded), "{line}");
            same_frames += 1;
        }
    }
    (letters(&client), same_frames)
}

#[test]
#[ignore = "needs ORECART_VECTORS"]
fn vectors_of_the_reference_pools_channels_replay() {
    assert_eq!(replay("extended", false), ("rAAArrrrsrrrsAAA".into(), 8));
    assert_eq!(replay("standard", true), ("A".repeat(12), 0));
    assert_eq!(replay("standard-in-group", true), ("AAA".into(), 3));
}

#[test]
fn a_batch_of_any_size_stops_no_device_and_its_open_shares_are_never_stale() {
    let mut client = mining();
    send_shares(&mut client, 3 * MAX_OPEN);
    wait(&mut client, 100).unwrap();
    assert_eq!((client.sent.len(), letters(&client)), (2 + 3 * MAX_OPEN, String::new()));
    let last = 3 * MAX_OPEN as u32 - 5;
    client.receive([pool::acceptance(last, last)]).unwrap();
    assert_eq!(letters(&client), "A".repeat(MAX_OPEN - 5));
    assert!(client.session.close().is_empty());
}

#[test]
fn a_batch_that_counts_too_few_waits_for_its_refusals() {
    let mut client = mining();
    send_shares(&mut client, 8);
    client.receive([pool::acceptance(3, 2)]).unwrap();
    assert_eq!(letters(&client), "");
    client.receive([pool::refusal(2, "stale-share"), pool::acceptance(6, 1)]).unwrap();
    assert_eq!(letters(&client), "sAA");
    wait(&mut client, 15).unwrap();
    assert_eq!(letters(&client), "sAArrA");
}

#[test]
fn every_share_gets_the_pools_verdict_whatever_the_batches_and_their_order() {
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let batch = rng.u32(1..20);
        let mut client = mining();
        let mut late = Vec::new();
        let [mut good, mut bad] = [0, 0];
        while good < 5 * batch {
            send_shares(&mut client, 1);
            let sequence = good + bad + 1;
            if rng.u8(..4) == 0 {
                bad += 1;
                late.push(pool::refusal(sequence, "duplicate-share"));
            } else {
                good += 1;
                client
                    .receive((good % batch == 0).then(|| pool::acceptance(sequence, batch)))
                    .unwrap();
            }
            if rng.bool() {
                rng.shuffle(&mut late);
                client.receive(late.drain(..)).unwrap();
            }
        }
        client.receive(late).unwrap();
        let counts = ['A', 'r'].map(|letter| letters(&client).matches(letter).count() as u32);
        assert_eq!(counts, [good, bad], "seed {seed}");
    }
}

#[test]
fn only_refusals_with_no_good_share_between_them_are_a_run() {
    let mut client = mining();
    send_shares(&mut client, 5);
    client.receive([1, 2, 4, 5].map(|sequence| pool::refusal(sequence, "stale-share"))).unwrap();
    assert_eq!(client.outcomes, [Outcome::NotRefused]);
}

#[test]
fn a_pool_is_a_dead_end_only_when_it_has_ignored_many_shares_for_long() {
    let outcome = |first_batch: u32, ignored: usize| {
        let mut client = mining();
        send_shares(&mut client, first_batch as usize);
        client.receive([pool::acceptance(first_batch, first_batch)]).unwrap();
        send_shares(&mut client, ignored);
        wait(&mut client, 299).unwrap();
        client.receive([pool::extended_job(2, false)]).unwrap();
        wait(&mut client, 299).err().map(|error| error.downcast::<Stalled>().unwrap().to_string())
    };
    assert_eq!([outcome(0, MIN_IGNORED), outcome(100, 200)], [None, None]);
    assert_eq!(outcome(0, 129).unwrap(), "the pool has confirmed none of the last 129 shares");
    assert!(outcome(100, 201).is_some());
}

#[test]
fn a_pool_that_hangs_up_is_still_held_to_the_shares_that_it_has_ignored() {
    let memory = Default::default();
    let outcome_of_connection = || {
        let mut client = Client::new(Jobs(Sha256d), &server(false), &memory);
        client.receive([pool::setup(0)].into_iter().chain(opening(1))).unwrap();
        send_shares(&mut client, 100);
        wait(&mut client, 200)?;
        client.receive([pool::extended_job(2, false)]).unwrap();
        wait(&mut client, 200)
    };
    assert_eq!([(); 3].map(|()| outcome_of_connection().is_ok()), [true, false, true]);
}

#[test]
fn neither_time_away_nor_a_stall_shortens_a_pools_chance_to_confirm_shares() {
    let seconds_of_second_connection = |seconds_of_first| {
        let memory = Default::default();
        let connect_at = |now| {
            let mut client = Client::at(now, Jobs(Sha256d), &server(false), &memory);
            client.receive([pool::setup(0)].into_iter().chain(opening(1))).unwrap();
            client
        };
        let mut first = connect_at(Instant::now());
        let _ = (0..seconds_of_first).try_for_each(|_| {
            wait(&mut first, 1)?;
            send_shares(&mut first, 1);
            anyhow::Ok(())
        });
        let began = first.now + Duration::from_secs(1800);
        let mut second = connect_at(began);
        let error = wait(&mut second, 1000).unwrap_err();
        assert!(error.to_string().contains("has confirmed none"), "{error}");
        (second.now - began).as_secs()
    };
    // The first connection is dropped, or else reaches the work timeout.
    assert_eq!([201, 1000].map(seconds_of_second_connection), [100, 300]);
}

#[test]
fn late_shares_with_good_ones_between_them_are_not_a_run() {
    let mut client = mining();
    let old = client.job.clone().unwrap();
    client.receive([pool::extended_job(2, true), pool::parent(2)]).unwrap();
    for _ in 0..3 {
        wait(&mut client, 1).unwrap();
        send_shares(&mut client, 1);
        wait(&mut client, 1).unwrap();
        (0..2).for_each(|nonce| client.submit(Verified::of(&old, nonce)));
    }
    assert_eq!((letters(&client), client.outcomes.len()), ("s".repeat(6), 3));
}

#[test]
fn a_block_with_no_answer_is_reported_and_not_taken_for_counted() {
    let mut client = connect(false);
    let mut frames = opening(1);
    frames[2].payload[44..].copy_from_slice(&0x207f_ffff_u32.to_le_bytes());
    client.receive([pool::setup(0)].into_iter().chain(frames)).unwrap();
    send_shares(&mut client, 40);
    wait(&mut client, 15).unwrap();
    let is_warning = |event: &&Event| matches!(event, Event::Warning { .. });
    let warnings = client.events.iter().filter(is_warning).count();
    let blocks = client.session.close();
    assert!(blocks.iter().all(|winner| winner.score().block.is_some()));
    assert!(warnings == blocks.len() && warnings > 0, "{warnings} for {}", blocks.len());
}

#[test]
fn a_repeated_job_is_no_sign_of_life() {
    let mut client = mining();
    wait(&mut client, 200).unwrap();
    client.receive(opening(1)[1..].to_vec()).unwrap();
    assert!(wait(&mut client, 100).unwrap_err().is::<Stalled>());
}

#[test]
fn each_step_has_its_timeout() {
    let steps = Vec::from_iter([pool::setup(0)].into_iter().chain(opening(1)));
    for (count, seconds, cause) in [
        (0, 15, "SetupConnection"),
        (1, 15, "open a channel"),
        (3, 15, "no work"),
        (4, 300, "no new work"),
    ] {
        let mut client = connect(false);
        client.receive(steps[..count].to_vec()).unwrap();
        wait(&mut client, seconds - 1).unwrap();
        assert!(wait(&mut client, 1).unwrap_err().to_string().contains(cause), "{cause}");
    }
}

#[test]
fn a_new_parent_ends_every_job_even_if_it_names_none_that_we_have() {
    let mut client = mining();
    let old = client.job.clone().unwrap();
    client.receive((2..=18).map(|id| pool::extended_job(id, true))).unwrap();
    assert!(Arc::ptr_eq(&old, client.job.as_ref().unwrap()));
    // The oldest future job has been forgotten, and the others end with the parent.
    client.receive([pool::parent(2), pool::parent(3)]).unwrap();
    assert!(client.job.is_none());
    client.submit(Verified::of(&old, 0));
    assert_eq!(letters(&client), "s");
    client.receive([pool::extended_job(19, false)]).unwrap();
    assert_eq!(client.job.unwrap().header_at(0).parent(), [3; 32]);
}

#[test]
fn a_waiting_job_takes_a_new_target_but_keeps_its_extranonce_prefix() {
    let mut client = mining();
    let mut target = [0; 32];
    target[31] = 1;
    let changes = [frame(0x21, &[GROUP], &[&target]), frame(0x19, &[CHANNEL], &[&short([0xbb])])];
    client.receive([pool::extended_job(2, true)].into_iter().chain(changes)).unwrap();
    let mut terms_after = |frames: Vec<Frame>| {
        client.receive(frames).unwrap();
        let job = client.job.clone().unwrap();
        (job.headers.coinbase_at(0)[1], Verified::of(&job, 0).score().credit.work)
    };
    assert_eq!(terms_after(vec![]), (0xaa, 1.0));
    assert_eq!(terms_after(vec![pool::parent(2)]), (0xaa, 256.0));
    assert_eq!(terms_after(vec![pool::extended_job(3, false)]), (0xbb, 256.0));
}

#[test]
fn the_time_is_never_rolled_and_the_version_only_where_all_allow_it() {
    let last_header = |is_wanted: bool, flags: u32, job_allows: u8| {
        let mut server = server(false);
        server.options.version_rolling = is_wanted;
        let mut client = Client::new(Jobs(Sha256d), &server, &Default::default());
        let mut frames = opening(1);
        frames[1].payload[13] = job_allows;
        client.receive([pool::setup(flags)].into_iter().chain(frames)).unwrap();
        let job = client.job.unwrap();
        let header = job.header_at(job.space().indexes.end - 1);
        (header.version(), header.time())
    };
    assert_eq!(last_header(true, 0, 1), (0x2fff_e000, pool::TIME));
    for fixed in [last_header(false, 0, 1), last_header(true, 1, 1), last_header(true, 0, 0)] {
        assert_eq!(fixed, (0x2000_0000, pool::TIME));
    }
}

#[test]
fn a_wrong_guess_at_the_rate_reopens_the_channel_once() {
    let memory = Default::default();
    let connect = || {
        let mut client = Client::new(Jobs(Sha256d), &server(false), &memory);
        client.receive([pool::setup(0)].into_iter().chain(opening(1))).unwrap();
        client
    };
    let types = |client: &Client| Vec::from_iter(client.sent.iter().map(|sent| sent.message_type));
    let stated = |open: &Frame| f32::from_le_bytes(open.payload[9..13].try_into().unwrap());

    let mut client = connect();
    client.note_rate(2e7);
    assert_eq!((types(&client), client.job.is_some()), (vec![0x00, 0x13, 0x18, 0x13], false));
    assert_eq!([stated(&client.sent[1]), stated(&client.sent[3])], [1e9, 2e7]);
    // What was on its way to the old channel is ignored.
    client.receive([pool::extended_job(5, false)].into_iter().chain(opening(2))).unwrap();
    client.note_rate(3e7);
    client.note_rate(9e7);
    assert_eq!((&types(&client)[4..], client.job.is_some()), (&[0x16][..], true));
    assert_eq!(stated(&connect().sent[1]), 9e7);
}

#[test]
fn what_no_share_could_follow_ends_the_connection_with_its_cause() {
    let opened = |last: Frame| vec![pool::setup(0), pool::extended_channel(1, 4), last];
    let refused_setup = frame(0x02, &[0], &[&short("unsupported-protocol")]);
    let refused_channel = frame(0x12, &[1], &[&short("invalid-user-identity")]);
    let zero_target = opened(frame(0x21, &[CHANNEL], &[&[0; 32]]));
    for (is_standard, frames, cause) in [
        (false, vec![refused_setup], "connection: unsupported-protocol"),
        (false, vec![frame(0x01, &[], &[&[3, 0], &[0; 4]])], "version 3"),
        (true, vec![pool::setup(2)], "leave out --standard-channel"),
        (false, vec![pool::setup(0), refused_channel], "channel: invalid-user-identity"),
        (false, vec![pool::setup(0), pool::standard_channel()], "another kind"),
        (false, vec![pool::setup(0), pool::extended_channel(1, 33)], "size is 33"),
        (false, opened(pool::standard_job(1, true)), "standard job"),
        (false, opened(frame(0x20, &[GROUP, 1], &[])), "malformed SetNewPrevHash"),
        (false, opened(frame(0x18, &[GROUP], &[&short("bye")])), "closed the channel: bye"),
        (false, [zero_target, opening(1)[1..].into()].concat(), "target of zero"),
    ] {
        let error = connect(is_standard).receive(frames).unwrap_err().to_string();
        assert!(error.contains(cause), "{cause}: {error}");
    }
}
