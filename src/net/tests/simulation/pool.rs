//! What one pool does with shares, whatever its protocol.

use std::cell::Cell;
use std::rc::Rc;

use anyhow::{Result, bail};

use super::servers::Tally;
use crate::engine::Verdict;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Behaviour {
    /// It calls one share in twenty stale.
    Good,
    Rejects,
    CallsAllStale,
    IgnoresShares,
    HangsUpOnShares,
    Down,
}

pub struct Pool {
    /// In the list of servers.
    pub place: usize,
    /// The good shares that it confirms at a time. None unless it speaks V2.
    pub batch_size: Option<u32>,
    pub tally: Rc<Tally>,
    behaviour: Cell<Behaviour>,
    /// Both are since the miner started.
    has_been_bad: Cell<bool>,
    connections: Cell<u32>,
}

impl Pool {
    pub fn new(place: usize, batch_size: Option<u32>, tally: &Rc<Tally>) -> Self {
        Self {
            place,
            batch_size,
            tally: tally.clone(),
            behaviour: Cell::new(Behaviour::Good),
            has_been_bad: Cell::new(false),
            connections: Cell::new(0),
        }
    }

    pub fn change(&self, is_good: bool) {
        use Behaviour::{CallsAllStale, Down, Good, HangsUpOnShares, IgnoresShares, Rejects};
        let bad = [Rejects, CallsAllStale, IgnoresShares, HangsUpOnShares, Down];
        self.behaviour.set(if is_good { Good } else { fastrand::choice(bad).unwrap() });
        self.has_been_bad.update(|has_been_bad| has_been_bad || !is_good);
    }

    pub fn is_good(&self) -> bool {
        self.behaviour.get() == Behaviour::Good
    }

    pub fn is_down(&self) -> bool {
        self.behaviour.get() == Behaviour::Down
    }

    /// Whether it gives work, but neither accepts nor refuses a share.
    pub fn is_silent(&self) -> bool {
        matches!(self.behaviour.get(), Behaviour::IgnoresShares | Behaviour::HangsUpOnShares)
    }

    pub fn note_new_miner(&self) {
        self.has_been_bad.set(!self.is_good());
        self.connections.set(0);
    }

    pub fn note_connection(&self) {
        self.connections.update(|count| count + 1);
        let is_blameless = self.place == 0 && !self.has_been_bad.get();
        assert!(!is_blameless || self.connections.get() == 1, "a good first pool was left");
    }

    /// None if it ignores the share, and an error if it hangs up.
    pub fn judge(&self) -> Result<Option<Verdict>> {
        Ok(match self.behaviour.get() {
            Behaviour::Good if fastrand::u8(..20) > 0 => Some(Verdict::Accepted),
            Behaviour::Good | Behaviour::CallsAllStale => Some(Verdict::Stale(String::new())),
            Behaviour::Rejects => Some(Verdict::Rejected(String::new())),
            Behaviour::IgnoresShares | Behaviour::Down => None,
            Behaviour::HangsUpOnShares => {
                self.tally.count("a pool hangs up on a share");
                bail!("the server closed the connection")
            }
        })
    }
}
