//! What must not wait for the work's lifetime to end, which here is an hour.

use std::cell::Cell;

use anyhow::{bail, ensure};

use futures_util::FutureExt;

use super::*;
use crate::engine::Quota;
use crate::net::toy::{HOUR, Toy, with_rig};

/// Always has the same work. Its fifth fetch ends the session, and so does a submission.
#[derive(Default)]
struct Repeater {
    fetches: Cell<u32>,
}

fn work(parent: u8, news: Option<News<Toy>>) -> Work<Toy> {
    Work {
        job: Arc::new(Toy),
        goal: Goal::Every,
        id: String::new(),
        difficulty: 1.0,
        parent: [parent; 32],
        content: Vec::new(),
        lifetime: HOUR,
        news,
        encode: Box::new(|_| String::new()),
    }
}

impl WorkCalls for Repeater {
    type Job = Toy;

    async fn fetch(self: &Rc<Self>) -> Result<Work<Toy>> {
        let earlier = self.fetches.replace(self.fetches.get() + 1);
        ensure!(earlier < 4, "asked five times");
        if earlier == 1 {
            // As a rule, the job is spent meanwhile.
            sleep(3 * MOMENT).await;
        }
        Ok(work(0, (earlier == 0).then(|| async { Ok(None) }.boxed_local())))
    }

    async fn submit(&self, submission: Submission<'_>) -> Result<Verdict> {
        bail!("submitted {}", submission.hex)
    }

    fn may_resend(&self, _: &str, _: &[u8; 32]) -> bool {
        false
    }
}

fn outbox() -> Outbox<Toy> {
    // No winner here is a block, so nothing is written.
    Outbox::new(BlockStore::new("".into()))
}

#[test]
fn spent_work_is_asked_about_for_as_long_as_the_server_repeats_it() {
    let failure = with_rig(async |rig| {
        let mut feed = rig.feed(0, &Quota::unlimited());
        Solo::new(outbox(), Duration::ZERO).run(&Rc::<Repeater>::default(), &mut feed).await
    });
    assert_eq!(failure.unwrap_err().to_string(), "asked five times");
}

#[test]
fn a_parcel_that_another_source_adds_or_puts_back_is_sent_at_once() {
    for is_put_back in [false, true] {
        let failure = with_rig(async |rig| {
            let [other, mut feed] = [0, 1].map(|rank| rig.feed(rank, &Quota::unlimited()));
            let (shared, repeater) = (outbox(), Repeater::default());
            let add = || shared.add(Verified::of(&Arc::new(Toy), 0), "theirs".into(), &other);
            let mut sending =
                shared.send_next(&other, async |_| std::future::pending().await).boxed_local();
            if is_put_back {
                add();
                assert!((&mut sending).now_or_never().is_none());
            }
            let (mut solo, mut watch) = (Solo::new(shared.clone(), Duration::ZERO), Watch::new());
            let mut mining =
                pin!(solo.mine(&repeater, &mut feed, &mut watch, Instant::now() + HOUR));
            assert!((&mut mining).now_or_never().is_none());
            if is_put_back {
                drop(sending)
            } else {
                add()
            }
            mining.await.map(drop)
        });
        assert_eq!(failure.unwrap_err().to_string(), "submitted theirs");
    }
}

#[test]
fn news_is_out_of_date_only_after_a_fetch_of_work_on_another_block() {
    for (fetched, is_used) in [([1, 1], true), ([1, 2], false), ([2, 1], false)] {
        let arrived = crate::fuzz::block_on(async {
            let mut watch = Watch::new();
            watch.offer(Some(async { Ok(Some(work(3, None))) }.boxed_local()), [1; 32], false);
            fetched.iter().for_each(|&parent| watch.offer(None, [parent; 32], false));
            watch.next().await
        });
        assert_eq!(arrived.is_some(), is_used, "{fetched:?}");
    }
}
