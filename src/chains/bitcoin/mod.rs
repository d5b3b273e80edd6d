//! Bitcoin and the chains that share its 80-byte header. They differ only in a [`ProofOfWork`].

mod address;
mod header;
mod job;
pub mod merkle;
pub mod network;
pub mod node;
mod rolling;
mod script;
mod scrypt;
pub mod sha256;
mod sha256d;
mod stratum;
#[cfg(any(test, fuzzing))]
pub mod tests;

use anyhow::Result;

pub use self::header::Header;
pub use self::job::ProofOfWork;
use self::job::{Job, difficulty_one};
pub use self::rolling::{Coinbase, Headers, Rolling};
pub use self::scrypt::Scrypt;
pub use self::sha256d::Sha256d;
use super::common::scan::NONCES;
use super::common::target::Target;
use super::common::{
    Algorithm, HeaderInput, Nonces, Report, SoloSettings, SourceFactory, Syntax, report,
};
use crate::engine::{Index, KnownAnswer, Searcher, Verified};
use crate::net::{self, Protocol, Server};
use crate::opencl;
use crate::simd::Simd;

#[derive(Clone, Copy)]
pub struct Bitcoin<P>(pub P);

/// The header that the user gave, and its target or why it has none.
fn read<P: ProofOfWork>(input: &HeaderInput) -> Result<(Header, Result<Target>)> {
    input.expect_whole_header()?;
    input.network.as_deref().map(|name| P::COIN.network(name)).transpose()?;
    let header = Header::new(&input.header)?;
    Ok((header, input.target.map_or_else(|| header.target(), Ok)))
}

impl<P: ProofOfWork> Algorithm for Bitcoin<P> {
    type Job = Job;

    const SYNTAX: Syntax = P::SYNTAX;

    fn name(&self) -> &'static str {
        P::NAME
    }

    fn known_answers(&self) -> Vec<KnownAnswer<Job>> {
        let header = hex::decode(P::GENESIS).ok().and_then(|bytes| Header::new(&bytes).ok());
        let header = header.expect("the genesis header is 80 bytes of hex");
        let winner = Index::from(header.nonce());
        let mut job = Job::new::<P>(header, header.target().expect("the genesis bits are usable"));
        job.headers.nonces = winner - 5..winner + 3;
        vec![KnownAnswer { job, winner }]
    }

    fn cpu(&self, simd: Simd) -> (Box<dyn Searcher<Job>>, Simd) {
        P::cpu(simd)
    }

    fn opencl(&self) -> impl opencl::KernelSpec<Job = Job> {
        self.0
    }

    fn practice_job(&self, mut parent: [u8; 32], work: f64) -> Job {
        parent.reverse();
        let bits = Target::from_hashes(work).to_compact();
        let time = chrono::Utc::now().timestamp() as u32;
        let header = Header::from_fields(0x2000_0000, parent, time, bits);
        let mut job = Job::new::<P>(header, header.target().unwrap_or(Target::HARDEST));
        job.headers.rolling = Rolling { seconds: u32::MAX, ..Rolling::default() };
        job
    }

    fn verify(&self, input: &HeaderInput) -> Result<(bool, Report)> {
        let (header, target) = read::<P>(input)?;
        Ok(report::of_header(P::hash(&header), header.block_name(), difficulty_one(0), target))
    }

    fn solve_job(&self, input: &HeaderInput, nonces: Nonces) -> Result<Job> {
        let (header, target) = read::<P>(input)?;
        let mut job = Job::new::<P>(header, target?);
        job.headers.nonces = nonces.within(NONCES)?;
        Ok(job)
    }

    fn solution(&self, winner: &Verified<Job>) -> Report {
        let header = winner.job().header_at(*winner.proof());
        report::of_solution(header.nonce(), winner.score(), header.bytes())
    }

    fn sources(&self, settings: &SoloSettings) -> Result<SourceFactory<Job>> {
        let nodes = node::Setup::<P>::new(settings)?;
        let proof_of_work = self.0;
        let source = move |server: Server| match server.url.protocol {
            Protocol::Stratum if server.url.is_v2 => {
                net::pool::v2::source(stratum::Jobs(proof_of_work), server)
            }
            Protocol::Stratum => net::pool::source(stratum::Jobs(proof_of_work), server),
            Protocol::Http => Ok(nodes.source(server)),
        };
        Ok(Box::new(source))
    }
}
