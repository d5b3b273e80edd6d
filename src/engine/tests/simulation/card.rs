//! A device that may overflow, lie, fail or crash. The world moves on while it is being called.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::panic::resume_unwind;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::World;
use super::lottery::{Lottery, Progress, Ticket};
use crate::engine::in_flight::InFlight;
use crate::engine::work::Launch;
use crate::engine::{
    Index, LaunchLimits, LaunchResult, Lease, Preparation, ReportThreshold, Searcher,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Behaviour {
    Sound,
    /// Adds blanks, repeats and winners from outside its lease to what it finds.
    Lies,
    /// Finds nothing but blanks, until it is taken out of use.
    Babbles,
    AlwaysOverflows,
    /// Any call may return an error.
    Fails,
    /// Lies, and may panic while its results are being checked.
    Crashes,
}

/// What a card panics with, to tell that from a failed assertion.
pub struct Crash;

/// What can be seen of a card while it is in a call.
pub struct Holdings {
    pub launches: Arc<InFlight<Launch<Lottery>>>,
    in_flight: RefCell<VecDeque<(Arc<Lottery>, Lease)>>,
}

impl Holdings {
    pub fn new() -> Rc<Self> {
        Rc::new(Self { launches: InFlight::new(), in_flight: RefCell::default() })
    }

    /// Records that the leases in flight will not be searched here.
    pub fn forfeit(&self) {
        self.in_flight
            .take()
            .into_iter()
            .for_each(|(job, lease)| _ = job.mark(lease, Progress::Free));
    }
}

pub struct Card {
    world: Rc<World>,
    device: usize,
    holdings: Rc<Holdings>,
    behaviour: Behaviour,
    limits: LaunchLimits,
    /// For results.
    room: usize,
    /// The job's number.
    prepared: Option<usize>,
    /// The launch whose results the worker is checking.
    collected: Option<(Arc<Lottery>, Lease)>,
}

impl Card {
    pub fn new(
        world: Rc<World>,
        device: usize,
        holdings: Rc<Holdings>,
        behaviour: Behaviour,
    ) -> Self {
        let limits = LaunchLimits { depth: 1 + world.below(3), granule: 1, largest: 200 };
        let room = [1, 10, 255][world.below(3)];
        Self { world, device, holdings, behaviour, limits, room, prepared: None, collected: None }
    }

    /// The worker has finished a step, so what it collected is now owed to the source.
    pub fn stepped(&mut self) {
        if let Some((job, lease)) = self.collected.take() {
            self.world.source(job.rank).expect(job.wanted(lease.start..lease.end()));
        }
    }

    pub fn failed(&mut self) {
        self.holdings.forfeit();
        self.collected
            .take()
            .into_iter()
            .for_each(|(job, lease)| _ = job.mark(lease, Progress::Free));
    }

    fn take_time(&self) -> Result<()> {
        self.world.meddle();
        ensure!(
            self.behaviour != Behaviour::Fails || !self.world.has_mishap(20),
            "it fell off the bus"
        );
        Ok(())
    }

    fn is_abandoned(&self) -> bool {
        self.holdings.launches.heartbeat.is_abandoned()
    }
}

impl Searcher<Lottery> for Card {
    fn limits(&self) -> LaunchLimits {
        self.limits
    }

    fn prepare(&mut self, job: &Lottery, preparation: &Preparation) -> Result<()> {
        self.take_time()?;
        self.prepared = (!(preparation.is_cancelled)()).then_some(job.number);
        if self.prepared.is_none() {
            self.world.count("a preparation is cancelled");
        }
        Ok(())
    }

    fn was_wrong(&mut self) -> bool {
        self.world.count("a lie is caught");
        self.world.meddle();
        if self.behaviour == Behaviour::Crashes && self.world.has_mishap(10) {
            resume_unwind(Box::new(Crash));
        }
        let will_mend = self.behaviour == Behaviour::Lies && self.world.has_mishap(10);
        self.prepared.take_if(|_| will_mend);
        will_mend
    }

    fn launch(&mut self, job: &Lottery, lease: Lease, _threshold: ReportThreshold) -> Result<()> {
        assert!(!self.is_abandoned(), "an abandoned worker takes a lease");
        assert_eq!(self.prepared, Some(job.number), "a launch is not prepared for");
        let current = self.world.current().filter(|current| current.number == job.number);
        let job = current.expect("a launch is not of the best source's latest job");
        self.world.source(job.rank).assert_has_room();
        job.lease(lease);
        let mut in_flight = self.holdings.in_flight.borrow_mut();
        in_flight.push_back((job, lease));
        assert!(in_flight.len() <= self.limits.depth, "too many launches are in flight");
        drop(in_flight);
        self.take_time()
    }

    fn collect(&mut self) -> Result<LaunchResult<Index>> {
        let (job, lease) = self.holdings.in_flight.borrow()[0].clone();
        self.take_time()?;
        let indexes = lease.start..lease.end();
        let mut found = Vec::from_iter(indexes.filter(|&index| job.ticket(index) != Ticket::Blank));
        if self.is_abandoned() {
            self.world.count("an abandoned device answers");
            return Ok(LaunchResult::Complete(found));
        }
        self.holdings.in_flight.borrow_mut().pop_front();
        if found.len() > self.room || self.behaviour == Behaviour::AlwaysOverflows {
            self.world.count("a buffer overflows");
            job.mark(lease, Progress::Free);
            return Ok(LaunchResult::Overflowed);
        }
        job.mark(lease, Progress::Searched);
        self.world.source(job.rank).allow(self.device, job.wanted(lease.start..lease.end()));
        match self.behaviour {
            Behaviour::Lies | Behaviour::Crashes => {
                found.extend(found.first().copied());
                found.extend([(); 3].map(|()| self.world.below(600) as Index));
            }
            Behaviour::Babbles if job.wanted(lease.start..lease.end()).next().is_none() => {
                found = (1000..1060).collect();
            }
            _ => {}
        }
        self.world.rng.borrow_mut().shuffle(&mut found);
        self.collected = Some((job, lease));
        Ok(LaunchResult::Complete(found))
    }
}
