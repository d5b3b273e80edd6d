//! What a chain that builds its blocks as Bitcoin does brings of its own.

use std::rc::Rc;

use anyhow::Result;

use super::getwork::Getwork;
use crate::chains::bitcoin::job::Job;
use crate::chains::bitcoin::network::Coin;
use crate::chains::bitcoin::{Bitcoin, Coinbase, Header, Headers, ProofOfWork, difficulty_one};
use crate::engine::{self, Index, Verified};
use crate::net::Rpc;
use crate::net::solo::WorkCalls;

pub trait Chain: Clone + 'static {
    type Job: engine::Job;
    /// A chain with no such call names its templates here, and [`Self::getwork`] gives none.
    type Getwork: WorkCalls<Job = Self::Job>;

    const NAME: &str;
    const COIN: Coin;

    /// The job for a template, and its difficulty.
    fn job(header: Header, coinbase: Coinbase) -> Result<(Self::Job, f64)>;

    fn headers(job: &Self::Job) -> &Headers;

    /// Which of those headers a winner belongs to.
    fn header_index(winner: &Verified<Self::Job>) -> Index;

    /// What follows a header's 80 bytes, given a winner's witness or none.
    fn header_tail(_witness: &[u8]) -> Vec<u8> {
        Vec::new()
    }

    /// What a coinbase of this size may pay.
    fn reward(offered: u64, _header: &Header, _coinbase_bytes: usize) -> u64 {
        offered
    }

    /// For a server without templates, if the chain can be mined that way.
    fn getwork(rpc: Rc<Rpc>) -> Option<Self::Getwork>;
}

impl<P: ProofOfWork> Chain for Bitcoin<P> {
    type Job = Job;
    type Getwork = Getwork<P>;

    const NAME: &str = P::NAME;
    const COIN: Coin = P::COIN;

    fn job(header: Header, coinbase: Coinbase) -> Result<(Job, f64)> {
        let target = header.target()?;
        let mut job = Job::new::<P>(header, target);
        job.headers.rolling.coinbase = Some(coinbase);
        Ok((job, difficulty_one(0).difficulty_of(target)))
    }

    fn headers(job: &Job) -> &Headers {
        &job.headers
    }

    fn header_index(winner: &Verified<Job>) -> Index {
        *winner.proof()
    }

    fn getwork(rpc: Rc<Rpc>) -> Option<Getwork<P>> {
        Some(Getwork::new(rpc))
    }
}
