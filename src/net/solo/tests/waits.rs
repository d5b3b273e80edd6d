//! What must not wait for the work's lifetime to end, which here is an hour.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures_util::FutureExt;
use tokio::time::sleep;

use crate::engine::{Goal, Quota};
use crate::net::solo::watch::{MIN_FETCH_GAP, Watch};
use crate::net::solo::*;
use crate::net::tests::toy::{HOUR, Toy, with_rig};

/// Always has the same work. Its fifth fetch ends the session.
#[derive(Default)]
struct Repeater {
    fetches: Cell<u32>,
}

fn work(parent: u8, update: Option<WorkUpdate<Toy>>) -> Work<Toy> {
    Work {
        job: Arc::new(Toy(())),
        goal: Goal::Every,
        id: String::new(),
        difficulty: 1.0,
        parent: [parent; 32],
        content: Vec::new(),
        lifetime: HOUR,
        update,
        is_whole_block: false,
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
            sleep(3 * MIN_FETCH_GAP).await;
        }
        Ok(work(0, (earlier == 0).then(|| async { Ok(None) }.boxed_local())))
    }
}

#[test]
fn spent_work_is_asked_about_for_as_long_as_the_server_repeats_it() {
    let failure = with_rig(async |rig| {
        let server = SoloServer {
            name: String::new(),
            outbox: Outbox::new(NoStore, |_| None),
            open_calls: Rc::new(|_| bail!("nothing is submitted")),
            block_interval: Duration::ZERO,
            advice: String::new(),
        };
        let mut source =
            server.source(async |solo, handle| solo.run(Repeater::default(), handle).await);
        source.session(&mut rig.source_handle(0, &Quota::unlimited())).await
    });
    assert_eq!(failure.unwrap_err().to_string(), "asked five times");
}

#[test]
fn news_is_out_of_date_only_after_a_fetch_of_work_on_another_block() {
    for (fetched, is_used) in [([1, 1], true), ([1, 2], false), ([2, 1], false)] {
        let arrived = crate::tests::fuzz::block_on(async {
            let mut watch = Watch::new();
            watch.offer(Some(async { Ok(Some(work(3, None))) }.boxed_local()), [1; 32], false);
            fetched.iter().for_each(|&parent| watch.offer(None, [parent; 32], false));
            watch.next().await
        });
        assert_eq!(arrived.is_some(), is_used, "{fetched:?}");
    }
}
