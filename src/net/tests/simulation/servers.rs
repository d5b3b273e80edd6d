//! What the simulation needs from a list of pools or of nodes.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::puzzle::Puzzle;
use crate::net::Source;

pub const TICK: Duration = Duration::from_millis(250);

/// How often each thing has happened.
#[derive(Default)]
pub struct Tally(pub RefCell<BTreeMap<&'static str, u64>>);

impl Tally {
    pub fn count(&self, what: &'static str) {
        *self.0.borrow_mut().entry(what).or_default() += 1;
    }
}

pub trait Servers<J = Puzzle> {
    /// The time that the device takes for a winner.
    fn find_time(&self) -> Duration;

    /// The longest that this server, as a dead end, may keep the devices from a good one.
    fn max_waste(&self, server: usize) -> Duration;

    /// The sources of a miner that has just started.
    fn start_miner(self: Rc<Self>) -> Box<dyn Fn(usize) -> Box<dyn Source<J>>>;

    /// Has a server behave in some new way, or else well.
    fn change(&self, server: usize, is_good: bool);

    fn is_good(&self, server: usize) -> bool;

    /// Whether work for it would earn nothing.
    fn is_dead_end(&self, server: usize) -> bool;

    /// Lets the world outside move on, and checks what must always hold.
    fn tick(&self) {}

    /// For when every server has been good for a long time.
    fn assert_settled(&self) {}
}
