//! Decred, under BLAKE3 and under the BLAKE-256 that came before it.

mod blake;
mod choice;
mod header;
mod job;
mod network;
mod node;
mod search;
mod stratum;
#[cfg(any(test, fuzzing))]
pub mod tests;

use anyhow::{Result, anyhow, ensure};

pub use self::choice::Decred;
use self::header::{EXTRA_DATA, NONCE};
pub use self::header::{Hash, Header};
use self::job::{Counter, Job};
use self::network::{MAINNET, Network};
use super::common::scan::NONCES;
use super::common::target::Target;
use super::common::{Algorithm, HeaderInput, Nonces, Report, SoloSettings, SourceFactory, report};
use crate::engine::{Index, KnownAnswer, Searcher, Verified};
use crate::net::{self, Protocol, Server};
use crate::opencl;
use crate::simd::Simd;

/// Real blocks, for the self-test: mainnet's 500000, and 794368, its first under BLAKE3.
const KNOWN_BLOCKS: [(Hash, &str); 2] = [
    (
        Hash::Blake256,
        "07000000dc02335daa073d293e1b150648f0444a60b9c97604abd01e0000000000000000\
         3c449b2321c4bd0d1fa76ed59f80ebaf46f16cfb2d17ba46948f09f21861095566482410\
         a463ed49473c27278cd7a2a3712a3b19ff1f6225717d3eb71cc2b5590100012c7312a3c3\
         0500050095a100000cf42418f1820a870300000020a10700091600005b32a55f5bcce310\
         78832100007469943958002e000000000000000000000000000000000000000007000000",
    ),
    (
        Hash::Blake3,
        "0a000000f04e765c994d860e77afcd25ea4704965ed00974c6d893c20000000000000000\
         609e379d61a43226fc875bf232c5406085109932a13e3d226e1f6d0362772abe5ff66780\
         90180b3534830a6daae8b02ccec81c628fca089907720ca15363838f01009f1e7b7d2007\
         05000b007d9f0000a6a5001b097f8c8205000000001f0c00cf7e00008af1ed64bd193281\
         b6233e65040b01a00000000000000000000000000000000000000000000000000a000000",
    ),
];

impl Decred {
    /// The header that the user gave, its hash, and its target or why it has none.
    fn read(self, input: &HeaderInput) -> Result<(Header, Hash, Result<Target>)> {
        input.expect_whole_header()?;
        let named = input.network.as_deref().map(Network::named).transpose()?;
        let network = named.unwrap_or(MAINNET);
        let (header, padded_for) = match Header::from_work(&input.header) {
            Ok((header, hash)) => (header, Some(hash)),
            Err(_) => (Header::new(&input.header)?, None),
        };
        let is_too_easy = header.target().is_ok_and(|target| !network.allows(target));
        let known_hash = self.0.or(padded_for);
        ensure!(
            known_hash.is_some() || named.is_some() || !is_too_easy,
            "this header is not mainnet's, so its height does not tell its hash; add --network, \
             or use -a decred-blake3 or -a decred-blake256"
        );
        let target = match input.target {
            Some(target) => Ok(target),
            None if is_too_easy && named.is_some() => {
                Err(anyhow!("the bits are too easy for {}", network.names[0]))
            }
            None => header.target(),
        };
        Ok((header, known_hash.unwrap_or(network.hash_at(header.height())), target))
    }
}

impl Algorithm for Decred {
    type Job = Job;

    fn name(&self) -> &'static str {
        self.0.map_or("decred", Hash::algorithm)
    }

    fn known_answers(&self) -> Vec<KnownAnswer<Job>> {
        let answer = |(hash, hex): (Hash, &str), counter: Counter| {
            let header = hex::decode(hex).ok().and_then(|bytes| Header::new(&bytes).ok());
            let header = header.expect("the known headers are 180 bytes of hex");
            let winner = Index::from(header.word(counter.offset()));
            let mut job = Job::new(hash, header, header.target().expect("their bits are usable"));
            job.counter = counter;
            job.counts = winner.saturating_sub(5)..winner + 3;
            KnownAnswer { job, winner }
        };
        let blocks = KNOWN_BLOCKS.into_iter().filter(|&(hash, _)| self.agree(hash).is_ok());
        blocks
            .flat_map(|block| [Counter::Nonce, Counter::Late].map(|counter| answer(block, counter)))
            .collect()
    }

    fn cpu(&self, simd: Simd) -> (Box<dyn Searcher<Job>>, Simd) {
        (search::on_cpu(simd), simd.lanes())
    }

    fn opencl(&self) -> impl opencl::KernelSpec<Job = Job> {
        *self
    }

    /// Counts in the nonce as pool jobs do, rather than in the faster `Counter::Late`.
    fn practice_job(&self, mut parent: [u8; 32], work: f64) -> Job {
        parent.reverse();
        let time = chrono::Utc::now().timestamp() as u32;
        let header = Header::from_fields(parent, time, Target::from_hashes(work).to_compact());
        let mut job = Job::new(
            self.0.unwrap_or(Hash::Blake3),
            header,
            header.target().unwrap_or(Target::HARDEST),
        );
        job.extranonce = EXTRA_DATA..EXTRA_DATA + 8;
        job
    }

    fn verify(&self, input: &HeaderInput) -> Result<(bool, Report)> {
        let (header, hash, target) = self.read(input)?;
        let network = input.network.as_deref().map_or(Ok(MAINNET), Network::named)?;
        Ok(report::of_header(hash.of(&header), header.block_name(), network.scale(), target))
    }

    fn solve_job(&self, input: &HeaderInput, nonces: Nonces) -> Result<Job> {
        let (header, hash, target) = self.read(input)?;
        let mut job = Job::new(hash, header, target?);
        job.counts = nonces.within(NONCES)?;
        Ok(job)
    }

    fn solution(&self, winner: &Verified<Job>) -> Report {
        let header = winner.job().header_at(*winner.proof());
        report::of_solution(header.word(NONCE), winner.score(), &header.0)
    }

    fn sources(&self, settings: &SoloSettings) -> Result<SourceFactory<Job>> {
        ensure!(
            settings.payout_address.is_none() && settings.coinbase_text.is_empty(),
            "dcrd builds the coinbase itself; give it --miningaddr, in place of --coinbase-addr or --coinbase-sig here"
        );
        let network = settings.network.as_deref().map(Network::named).transpose()?;
        let decred = *self;
        let outbox = node::outbox(settings)?;
        let block_interval = settings.block_interval;
        let source = move |server: Server| match server.url.protocol {
            Protocol::Stratum => {
                let jobs = stratum::Jobs { decred, network: network.unwrap_or(MAINNET) };
                net::pool::source(jobs, server)
            }
            Protocol::Http => {
                Ok(node::source(decred, network, server, outbox.clone(), block_interval))
            }
        };
        Ok(Box::new(source))
    }
}
