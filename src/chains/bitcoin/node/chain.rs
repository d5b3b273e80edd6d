//! What differs between the chains that build their blocks as Bitcoin does.

use std::rc::Rc;

use anyhow::Result;

use super::getwork::Getwork;
use crate::chains::bitcoin::job::{Job, difficulty_one};
use crate::chains::bitcoin::network::Coin;
use crate::chains::bitcoin::{Coinbase, Header, Headers, ProofOfWork};
use crate::engine::{self, Index, Verified};
use crate::net::Rpc;
use crate::net::solo::WorkCalls;

pub trait Chain: Clone + 'static {
    type Job: engine::Job;
    /// The `getwork` calls. A chain without them names its `Templates`, and [`Self::getwork`] is None.
    type Getwork: WorkCalls<Job = Self::Job>;

    const NAME: &str;
    const COIN: Coin;
    /// The size that a coinbase is padded to. Bitcoin Cash's relatives refuse a shorter transaction.
    const MIN_COINBASE_BYTES: usize = 100;

    /// The job for a template, and its difficulty.
    fn job(header: Header, coinbase: Coinbase) -> Result<(Self::Job, f64)>;

    fn headers(job: &Self::Job) -> &Headers;

    /// The index in [`Self::headers`] of a winner's header.
    fn header_index(winner: &Verified<Self::Job>) -> Index;

    /// What follows a header's 80 bytes, given a winner's witness or none.
    fn header_tail(_witness: &[u8]) -> Vec<u8> {
        Vec::new()
    }

    /// The reward that a coinbase of this size may claim.
    fn reward(offered: u64, _header: &Header, _coinbase_bytes: usize) -> u64 {
        offered
    }

    /// The `getwork` fallback for a server without templates, if the chain can be mined that way.
    fn getwork(rpc: Rc<Rpc>) -> Option<Self::Getwork>;
}

impl<P: ProofOfWork> Chain for P {
    type Job = Job;
    type Getwork = Getwork<P>;

    const NAME: &str = <P as ProofOfWork>::NAME;
    const COIN: Coin = <P as ProofOfWork>::COIN;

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
