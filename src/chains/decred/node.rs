//! Solo mining for dcrd: `getwork` over HTTPS, and work updates over its websocket.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Decred;
use super::header::{EXTRA_DATA, Hash, Header, PARENT, TIME};
use super::job::{Counter, Job};
use super::network::{MAINNET, Network};
use crate::chains::common::SoloSettings;
use crate::chains::common::locate::{locate, settled_block};
use crate::chains::common::target::Target;
use crate::engine::{Event, Goal, Reporter, Verdict};
use crate::keys::TextFile;
use crate::net::solo::{
    BlockFolder, Outbox, Place, SavedBlock, SoloServer, Submission, SubmitCalls, Work, WorkCalls,
    random_extranonce,
};
use crate::net::{Refusal, Rpc, Server, Source, Subscription};
use crate::os::folders::{self, AppData};
use crate::util::Misconfigured;

/// How often work is polled. It is rare because the websocket reports every change, and after a new
/// block dcrd can hold a `getwork` call for 5.5 s, and any submission behind it.
const LIFETIME: Duration = Duration::from_secs(300);
/// Work that differs only in its time is new after this many seconds.
const FRESH_SECONDS: u32 = 30;
/// RPC errors that are a verdict on the submission itself: wrong length, or not hex.
const JUDGING_CODES: [i64; 2] = [-8, -22];

pub fn outbox(settings: &SoloSettings) -> Result<Rc<Outbox<Job>>> {
    Ok(Outbox::new(BlockFolder::new(settings.block_folder.join("decred"))?, read_saved))
}

pub fn read_saved(hex: &str) -> Option<SavedBlock> {
    let (header, _) = Header::from_work(&hex::decode(hex).ok()?).ok()?;
    Some(SavedBlock { parent: Some(header.field(PARENT)), is_whole_block: false })
}

pub fn source(
    decred: Decred,
    network: Option<&'static Network>,
    server: Server,
    outbox: Rc<Outbox<Job>>,
    block_interval: Duration,
) -> Box<dyn Source<Job>> {
    let name = server.to_string();
    let node = Rc::new(Node { decred, network, server, height: Rc::default() });
    let submitting = node.clone();
    let open_calls = move |reporter: &Reporter| {
        let rpc = Rpc::new(&submitting.with_usual_certificate()?, reporter)?;
        Ok(Rc::new(Submitter { rpc, height: submitting.height.clone() }) as Rc<dyn SubmitCalls>)
    };
    let advice = "look in dcrd's log".into();
    SoloServer { name, outbox, open_calls: Rc::new(open_calls), block_interval, advice }.source(
        async move |solo, handle| solo.run(node.connect(handle.reporter()).await?, handle).await,
    )
}

/// The height being mined. Pushed work for a lower height is out of date.
pub type Height = Rc<Cell<u32>>;

struct Node {
    decred: Decred,
    network: Option<&'static Network>,
    server: Server,
    height: Height,
}

impl Node {
    async fn connect(&self, reporter: &Reporter) -> Result<Getwork> {
        let rpc = Rpc::new(&self.with_usual_certificate()?, reporter)?;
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
        let network = said.or(self.network).unwrap_or(MAINNET);
        let getwork = Getwork::new(self.decred, network, rpc, self.height.clone(), reporter);
        // Subscribe before fetching work, so that no update is missed. If this fails, work is polled.
        let _ = getwork.notifications.next("work").await;
        Ok(getwork)
    }

    /// Trusts the certificate that a local dcrd has written, unless the user named others. It is
    /// looked for in each session, because the node writes it when it first starts.
    fn with_usual_certificate(&self) -> Result<Server> {
        let mut server = self.server.clone();
        let usual = folders::of_node("Dcrd", AppData::Local).map(|data| data.join("rpc.cert"));
        let is_wanted = server.url.tls && server.options.trust.is_empty();
        if let Some(path) = usual.filter(|path| is_wanted && path.exists()) {
            server.options.trust.add_file(&TextFile::new(path))?;
            // A non-loopback name may be this machine or a remote node, so keep the system's roots too.
            server.options.trust.adds_to_system = !server.is_local();
        }
        Ok(server)
    }
}

pub struct Getwork {
    decred: Decred,
    network: &'static Network,
    rpc: Rpc,
    notifications: Subscription,
    height: Height,
}

impl Getwork {
    pub fn new(
        decred: Decred,
        network: &'static Network,
        rpc: Rpc,
        height: Height,
        reporter: &Reporter,
    ) -> Self {
        let notifications = Subscription::new(rpc.server(), "/ws", "notifywork", reporter);
        Self { decred, network, rpc, notifications, height }
    }

    fn work(self: &Rc<Self>, data: &[u8]) -> Result<Work<Job>> {
        let (header, in_force) = Header::from_work(data)?;
        let hash = self.decred.agree(in_force).map_err(Misconfigured)?;
        let target = header.target()?;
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
            is_whole_block: false,
            update: Some(async move { this.pushed_work().await }.boxed_local()),
            encode: Box::new(move |winner| {
                hex::encode(
                    [&winner.job().header_at(*winner.proof()).0[..], &hash.padding()].concat(),
                )
            }),
        })
    }

    /// Waits for pushed work. Notifications can lag behind our own calls, so stale ones are skipped.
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
}

pub fn solo_job(hash: Hash, header: Header, target: Target) -> Job {
    let mut job = Job::new(hash, header, target);
    job.counter = Counter::Late;
    job.extranonce = EXTRA_DATA..EXTRA_DATA + 8;
    job
}

impl WorkCalls for Getwork {
    type Job = Job;

    /// dcrd waits up to 5.5 s for votes before it pushes new work.
    const MAX_PUSH_DELAY: Option<Duration> = Some(Duration::from_secs(6));

    async fn fetch(self: &Rc<Self>) -> Result<Work<Job>> {
        #[derive(Deserialize)]
        struct Answer {
            #[serde(with = "hex")]
            data: Vec<u8>,
        }
        let answer: Answer = self.rpc.call("getwork", json!([])).await?.result;
        self.work(&answer.data).context("getwork")
    }
}

pub struct Submitter {
    pub rpc: Rpc,
    pub height: Height,
}

impl Submitter {
    async fn ask_verdict(&self, hex: &str) -> Result<Verdict> {
        match self.rpc.call::<Box<RawValue>>("getwork", json!([hex])).await {
            Ok(reply) if reply.result.get() == "true" => {
                let (solved, _) = Header::from_work(&hex::decode(hex)?)?;
                self.height.set(solved.height().saturating_add(1));
                Ok(Verdict::Accepted)
            }
            Ok(_) => Ok(Verdict::Rejected("dcrd gives its reason only in its own log".into())),
            Err(error) => {
                let refusal =
                    Refusal::of(&error).filter(|refusal| JUDGING_CODES.contains(&refusal.code));
                refusal.map(|refusal| Verdict::Rejected(refusal.message.clone())).ok_or(error)
            }
        }
    }
}

impl SubmitCalls for Submitter {
    fn submit<'a>(&'a self, submission: Submission<'a>) -> LocalBoxFuture<'a, Result<Verdict>> {
        self.ask_verdict(submission.hex).boxed_local()
    }

    fn locate<'a>(&'a self, name: &'a str) -> LocalBoxFuture<'a, Result<Option<Place>>> {
        locate(&self.rpc, name).boxed_local()
    }

    fn settled_block(&self) -> LocalBoxFuture<'_, Result<Option<String>>> {
        settled_block(&self.rpc).boxed_local()
    }
}
