//! Mining Primecoin for a node, which builds its blocks much as Bitcoin's does.

use std::rc::Rc;

use anyhow::{Context, Result};

use super::block::{PRIMECOIN, subsidy};
use super::job::Job;
use crate::chains::bitcoin::network::Coin;
use crate::chains::bitcoin::node::block::with_length;
use crate::chains::bitcoin::node::{Chain, Templates};
use crate::chains::bitcoin::{Coinbase, Header, Headers};
use crate::engine::{Index, Verified};
use crate::net::Rpc;
use crate::reference::primecoin::{Length, TESTNET_MINIMUM};

/// Where RFC 2 is in force, a block pays this much less for each byte of its coinbase.
const COINBASE_FEE_PER_BYTE: u64 = 100_000;

#[derive(Clone)]
pub struct PrimecoinChain;

impl Chain for PrimecoinChain {
    type Job = Job;
    type Getwork = Templates<Self>;

    const NAME: &str = "primecoin";
    const COIN: Coin = PRIMECOIN;
    /// Each byte would cost a fee.
    const MIN_COINBASE_BYTES: usize = 0;

    fn job(header: Header, coinbase: Coinbase) -> Result<(Job, f64)> {
        let mut job = Job::new(header, TESTNET_MINIMUM).context("is this a Primecoin node?")?;
        job.headers.rolling.coinbase = Some(coinbase);
        Ok((job, Length(header.bits()).to_f64()))
    }

    fn headers(job: &Job) -> &Headers {
        &job.headers
    }

    fn header_index(winner: &Verified<Job>) -> Index {
        winner.proof().header
    }

    fn header_tail(multiplier: &[u8]) -> Vec<u8> {
        with_length(multiplier)
    }

    /// Recomputed, since the node's offer assumes its own coinbase's size. Valid with or without RFC 2.
    fn reward(_offered: u64, header: &Header, coinbase_bytes: usize) -> u64 {
        subsidy(Length(header.bits())).saturating_sub(COINBASE_FEE_PER_BYTE * coinbase_bytes as u64)
    }

    fn getwork(_rpc: Rc<Rpc>) -> Option<Self::Getwork> {
        None
    }
}
