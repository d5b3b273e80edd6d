//! Solo mining for dcrd: `getwork` over HTTPS, and news of work over its websocket.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures_util::FutureExt;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Decred;
use super::header::{EXTRA_DATA, Hash, Header, PARENT, TIME};
use super::job::{Counter, Job};
use super::network::{MAINNET, Network};
use crate::chains::SourceOptions;
use crate::chains::target::Target;
use crate::engine::{Event, Goal, Reporter, Verdict};
use crate::net::solo::{self, Submission, Work, WorkCalls, random_extranonce};
use crate::net::{self, Misconfigured, Refusal, Rpc, Server, Source, Subscription};

/// The websocket reports every change, and asking is costly: after a new block, dcrd can hold a
/// `getwork` call for 5.5 s, and any submission behind it.
const LIFETIME: Duration = Duration::from_secs(300);
/// Work that differs only in its time is new after this many seconds.
const FRESH_SECONDS: u32 = 30;
/// The errors by which dcrd judges a submission itself: its length, and its not being hex.
const JUDGING_CODES: [i64; 2] = [-8, -22];

pub fn source(
    decred: Decred,
    network: Option<&'static Network>,
    server: Server,
    options: &SourceOptions,
) -> Box<dyn Source<Job>> {
    let name = server.to_string();
    let node = Node { decred, network, server, options: options.net.clone() };
    let connect = async move |reporter: &Reporter| node.connect(reporter).await;
    solo::source(name, options.block_folder.join("decred"), options.block_interval, connect)
}

struct Node {
    decred: Decred,
    network: Option<&'static Network>,
    server: Server,
    options: net::Options,
}

impl Node {
    async fn connect(&self, reporter: &Reporter) -> Result<Getwork> {
        let options = self.options_with_usual_certificate()?;
        let rpc = Rpc::new(&self.server, None, Default::default(), &options, reporter)?;
        let said = match rpc.call("getcurrentnet", json!([])).await {
            Err(error) if Refusal::is_unknown_method(&error) => None,
            reply => Network::with_magic(reply?.result),
        };
        if let (Some(said), Some(given)) = (said, self.network)
            && said != given
        {
            let mismatch =
                anyhow!("the node is on {}, but --network says {}", said.names[0], given.names[0]);
            return Err(Misconfigured(mismatch).into());
        }
        reporter.announce(Event::Connected { server: self.server.to_string() });
        let getwork = Getwork {
            decred: self.decred,
            network: said.or(self.network).unwrap_or(MAINNET),
            rpc,
            notifications: Subscription::new(&self.server, "/ws", "notifywork", &options, reporter),
            height: Cell::new(0),
        };
        // Before the first work, so that no notification is missed. Without it, work is polled.
        let _ = getwork.notifications.next("work").await;
        Ok(getwork)
    }

    /// Trusts the certificate that a dcrd on this machine has written, unless others were named.
    /// It is looked for in each session, because the node writes it when it first starts.
    fn options_with_usual_certificate(&self) -> Result<net::Options> {
        let mut options = self.options.clone();
        let usual = if cfg!(any(target_os = "macos", windows)) {
            dirs::data_local_dir().map(|data| data.join("Dcrd/rpc.cert"))
        } else {
            dirs::home_dir().map(|home| home.join(".dcrd/rpc.cert"))
        };
        if let Some(path) =
            usual.filter(|path| self.server.tls && options.trust.is_empty() && path.exists())
        {
            options.trust.add_file(&path)?;
        }
        Ok(options)
    }
}

struct Getwork {
    decred: Decred,
    network: &'static Network,
    rpc: Rpc,
    notifications: Subscription,
    /// Work for a lower height is out of date.
    height: Cell<u32>,
}

#[cfg(any(test, fuzzing))]
pub fn scripted(node: &net::Scripted) -> impl WorkCalls<Job = Job> + use<> {
    let notifications = Subscription::new(&node.server, "", "", &node.options, &node.reporter);
    Getwork {
        decred: Decred(None),
        network: MAINNET,
        rpc: node.rpc(),
        notifications,
        height: Cell::new(0),
    }
}

impl Getwork {
    fn work(self: &Rc<Self>, data: &[u8]) -> Result<Work<Job>> {
        let (header, in_force) = Header::from_work(data)?;
        let (hash, target) =
            (self.decred.agree(in_force).map_err(Misconfigured)?, header.target()?);
        self.height.set(header.height());
        let mut job =
            solo_job(hash, header.with(EXTRA_DATA, &random_extranonce()?.to_le_bytes()), target);
        job.scale = self.network.scale();

        let era = header.word(TIME) / FRESH_SECONDS;
        let this = self.clone();
        Ok(Work {
            goal: Goal::Lowest,
            id: format!("height {}", header.height()),
            difficulty: job.scale.difficulty_of(target),
            job: Arc::new(job),
            parent: header.field(PARENT),
            content: header.with(TIME, &era.to_le_bytes()).0.into(),
            lifetime: LIFETIME,
            news: Some(async move { this.pushed_work().await }.boxed_local()),
            encode: Box::new(move |winner| {
                hex::encode(
                    [&winner.job().header_at(*winner.proof()).0[..], &hash.padding()].concat(),
                )
            }),
        })
    }

    /// Notifications can lag behind our own calls, so those that are out of date are passed over.
    async fn pushed_work(self: &Rc<Self>) -> Result<Option<Work<Job>>> {
        loop {
            let params = self.notifications.next("work").await?;
            let Some(data) = params.get(0).and_then(Value::as_str) else { return Ok(None) };
            let data = hex::decode(data)?;
            if Header::from_work(&data)?.0.height() >= self.height.get() {
                return self.work(&data).map(Some);
            }
        }
    }

    async fn ask_verdict(
        &self,
        Submission { hex, block, is_repeat }: Submission<'_>,
    ) -> Result<Verdict> {
        match self.rpc.call::<Box<RawValue>>("getwork", json!([hex])).await {
            Ok(reply) if reply.result.get() == "true" => return Ok(Verdict::Accepted),
            Ok(_) => {}
            Err(error) => {
                let refusal =
                    Refusal::of(&error).filter(|refusal| JUDGING_CODES.contains(&refusal.code));
                return refusal
                    .map(|refusal| Verdict::Rejected(refusal.message.clone()))
                    .ok_or(error);
            }
        }
        // The node says only "false", also to a block that it has from an earlier attempt.
        let has_block =
            async || self.rpc.call::<IgnoredAny>("getblockheader", json!([block])).await.is_ok();
        if is_repeat && has_block().await {
            return Ok(Verdict::Accepted);
        }
        Ok(Verdict::Rejected("dcrd gives its reason only in its own log".into()))
    }
}

pub fn solo_job(hash: Hash, header: Header, target: Target) -> Job {
    let mut job = Job::new(hash, header, target);
    (job.counter, job.extranonce) = (Counter::Late, EXTRA_DATA..EXTRA_DATA + 8);
    job
}

impl WorkCalls for Getwork {
    type Job = Job;

    const IS_PUSHED: bool = true;

    async fn fetch(self: &Rc<Self>) -> Result<Work<Job>> {
        #[derive(Deserialize)]
        struct Answer {
            #[serde(with = "hex")]
            data: Vec<u8>,
        }
        let answer: Answer = self.rpc.call("getwork", json!([])).await?.result;
        self.work(&answer.data).context("getwork")
    }

    async fn submit(&self, submission: Submission<'_>) -> Result<Verdict> {
        let verdict = self.ask_verdict(submission).await?;
        if verdict == Verdict::Accepted {
            let (solved, _) = Header::from_work(&hex::decode(submission.hex)?)?;
            self.height.set(solved.height().saturating_add(1));
        }
        Ok(verdict)
    }

    fn may_resend(&self, hex: &str, parent: &[u8; 32]) -> bool {
        let data = hex::decode(hex).unwrap_or_default();
        Header::from_work(&data).is_ok_and(|(header, _)| header.field(PARENT) == *parent)
    }
}
