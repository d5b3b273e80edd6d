//! Stratum pools that turn bad and recover, behind the real driver and the real dialects.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;

use super::json_pool::JsonEnd;
use super::pool::Pool;
use super::puzzle::Puzzle;
use super::servers::{Servers, TICK, Tally};
use super::v2_pool::V2End;
use super::wire::{self, POOLS};
use crate::chains::dag;
use crate::chains::progpow::tests::fuzz::offers;
use crate::chains::progpow::tests::stratum_sessions;
use crate::chains::progpow::variants::RAVENCOIN;
use crate::engine::Verified;
use crate::net::Source;
use crate::net::pool::tests::V1;
use crate::net::pool::v2::tests::Session;
use crate::net::pool::v2::{HeaderFormat, HeaderWork, Solution};
use crate::net::pool::{JobFormat, Params, PoolMemory, PoolQuirks, Terms};

const WORK_TIMEOUT: Duration = Duration::from_secs(300);

pub struct Pools<J> {
    pools: Vec<Rc<Pool>>,
    find_time: Duration,
    source: fn(&Pool) -> Box<dyn Source<J>>,
}

impl<J> Pools<J> {
    fn new(pools: impl Iterator<Item = Pool>, source: fn(&Pool) -> Box<dyn Source<J>>) -> Self {
        let find_time = TICK * fastrand::u32(1..=8);
        Self { pools: pools.map(Rc::new).collect(), find_time, source }
    }
}

impl Pools<Puzzle> {
    pub fn v1_and_v2(count: usize, tally: &Rc<Tally>) -> Self {
        let batch_size = || fastrand::choice([None, None, Some(1), Some(10), Some(100)]).unwrap();
        Self::new((0..count).map(|place| Pool::new(place, batch_size(), tally)), |pool| {
            let format = Format(pool.place);
            if pool.batch_size.is_some() {
                let memory = Rc::default();
                return wire::source::<V2End, _>(pool.place, move |server, attempt| {
                    Session::start(format, server, &memory, attempt.now)
                });
            }
            let memory = PoolMemory::default();
            wire::source::<JsonEnd, _>(pool.place, move |server, attempt| {
                V1::start(format, server, &memory, attempt)
            })
        })
    }
}

impl Pools<dag::job::Job> {
    pub fn kawpow(count: usize, tally: &Rc<Tally>) -> Self {
        Self::new((0..count).map(|place| Pool::new(place, None, tally)), |pool| {
            wire::source::<JsonEnd, _>(pool.place, stratum_sessions(offers(&RAVENCOIN)))
        })
    }
}

impl<J: 'static> Servers<J> for Pools<J> {
    fn find_time(&self) -> Duration {
        self.find_time
    }

    fn max_waste(&self, server: usize) -> Duration {
        let pool = &self.pools[server];
        match pool.batch_size.filter(|_| pool.is_silent()) {
            // Over 128 shares and over two batches, for the work timeout, from its first share on.
            Some(batch_size) => {
                let shares = 128.max(2 * batch_size);
                WORK_TIMEOUT.max(self.find_time * shares) + 2 * self.find_time
            }
            // Three timeouts of 15 s, and a fourth when it is tried again.
            None => Duration::from_secs(75),
        }
    }

    fn start_miner(self: Rc<Self>) -> Box<dyn Fn(usize) -> Box<dyn Source<J>>> {
        self.pools.iter().for_each(|pool| pool.note_new_miner());
        POOLS.set(self.pools.clone());
        Box::new(move |server| (self.source)(&self.pools[server]))
    }

    fn change(&self, server: usize, is_good: bool) {
        self.pools[server].change(is_good);
    }

    fn is_good(&self, server: usize) -> bool {
        self.pools[server].is_good()
    }

    fn is_dead_end(&self, server: usize) -> bool {
        !self.is_good(server)
    }
}

/// A toy coin, for the pool at this place in the list.
#[derive(Clone, Copy)]
struct Format(usize);

impl JobFormat for Format {
    type Job = Puzzle;

    fn quirks(&self) -> PoolQuirks {
        PoolQuirks::default()
    }

    fn job(&self, _: Params, _: &Terms) -> Result<Puzzle> {
        Ok(Puzzle { server: self.0, is_block: false })
    }

    fn share(&self, _: &Verified<Puzzle>) -> Vec<String> {
        Vec::new()
    }
}

impl HeaderFormat for Format {
    fn header_job(&self, _: HeaderWork) -> Result<Puzzle> {
        Ok(Puzzle { server: self.0, is_block: false })
    }

    fn solution(&self, _: &Verified<Puzzle>) -> Solution {
        Solution { version: 0, time: 0, nonce: 0, extranonce: Vec::new() }
    }
}
