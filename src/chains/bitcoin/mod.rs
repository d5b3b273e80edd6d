//! Bitcoin and the chains that share its 80-byte header. They differ only in a [`ProofOfWork`].

mod address;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod header;
mod headers;
mod job;
pub mod merkle;
pub mod network;
pub mod node;
mod scrypt;
pub mod sha256;
mod sha256d;
mod stratum;
#[cfg(test)]
mod tests;

use anyhow::Result;
use ruint::aliases::U256;

pub use self::header::Header;
pub use self::headers::{Coinbase, Headers, Rolling};
use self::job::Job;
pub use self::scrypt::Scrypt;
pub use self::sha256d::Sha256d;
use super::scan::NONCES;
use super::target::{Scale, Target};
use super::{Algorithm, Given, Nonces, Report, SourceOptions, Sources, report};
use crate::engine::{Index, KnownAnswer, Searcher, Verified};
use crate::net::{self, Protocol, Server};
use crate::opencl;
use crate::simd::Simd;

/// What a member of the family brings of its own.
pub trait ProofOfWork: opencl::Design<Job = Job> + Copy + Send + Sync + 'static {
    const NAME: &str;
    const COIN: network::Coin;
    /// A real block, for the self-test.
    const GENESIS: &str;
    /// How much easier a pool's difficulty 1 is than the chain's, as a power of two.
    const POOL_DISCOUNT: i32;

    /// The plain check.
    fn hash(header: &Header) -> U256;

    fn cpu(simd: Simd) -> (Box<dyn Searcher<Job>>, Simd);
}

#[derive(Clone, Copy)]
pub struct Bitcoin<P>(pub P);

/// The target of bits `1d00ffff`, made easier by a power of two.
fn difficulty_one(discount: i32) -> Scale {
    Scale::new(0xffff, 208 + discount)
}

/// The header that the user gave, and its target or why it has none.
fn read<P: ProofOfWork>(given: &Given) -> Result<(Header, Result<Target>)> {
    given.expect_whole_header()?;
    given.network.as_deref().map(|name| P::COIN.network(name)).transpose()?;
    let header = Header::new(&given.header)?;
    Ok((header, given.target.map_or_else(|| header.target(), Ok)))
}

impl<P: ProofOfWork> Algorithm for Bitcoin<P> {
    type Job = Job;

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

    fn opencl(&self) -> impl opencl::Design<Job = Job> {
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

    fn verify(&self, given: &Given) -> Result<(bool, Report)> {
        let (header, target) = read::<P>(given)?;
        Ok(report::of_header(P::hash(&header), header.block_name(), difficulty_one(0), target))
    }

    fn solve_job(&self, given: &Given, nonces: Nonces) -> Result<Job> {
        let (header, target) = read::<P>(given)?;
        let mut job = Job::new::<P>(header, target?);
        job.headers.nonces = nonces.within(NONCES)?;
        Ok(job)
    }

    fn solution(&self, winner: &Verified<Job>) -> Report {
        let header = winner.job().header_at(*winner.proof());
        report::of_solution(header.nonce(), winner.score(), header.bytes())
    }

    fn sources(&self, servers: Vec<Server>, options: &SourceOptions) -> Result<Sources<Job>> {
        let nodes = node::Setup::<Self>::new(options)?;
        let source = |server: Server| match server.protocol {
            Protocol::Stratum => net::stratum::source(stratum::Jobs(self.0), server, &options.net),
            Protocol::Http => Ok(nodes.source(server, options)),
        };
        servers.into_iter().map(source).collect()
    }
}
