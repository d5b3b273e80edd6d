//! An order for a buffer of nonces. Workers lease its columns to make them, and then lease them
//! again to make them a second time and compare.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;

use super::buffer::NonceBuffer;
use super::generator::Batch;
use super::meter::Meter;
use crate::engine::{JobBoard, Leased, Leases, SharedLeases, Space};

/// Whether an order's nonces are made a second time.
#[derive(Clone, Copy, PartialEq)]
pub enum Confirmation {
    /// No second pass, as when the nonces are compared with a plot instead.
    None,
    /// A second pass as far as it does not slow the disk.
    InSpareTime,
    /// A full second pass on the CPU, because the nonces replace a plot's bytes.
    ByCpu,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    Make,
    Confirm,
}

pub struct Order {
    pub batch: Batch,
    /// None if the rows are only sampled.
    pub buffer: Option<Arc<NonceBuffer>>,
    pub confirmation: Confirmation,
    pub meter: Arc<Meter>,
    /// The leases of each pass, indexed by [`Pass`].
    leases: [SharedLeases; 2],
    /// The columns that each device has made.
    pub makers: Mutex<Vec<(Range<usize>, String)>>,
    pub confirmed: AtomicU64,
    /// Set once the disk waits for the second pass.
    pub is_awaited: AtomicBool,
    /// Set when the order is dropped, before its buffer is reused.
    pub is_withdrawn: AtomicBool,
    pub is_sampled_by_cpu: AtomicBool,
}

impl Order {
    pub fn new(
        batch: Batch,
        buffer: Option<Arc<NonceBuffer>>,
        confirmation: Confirmation,
        meter: &Arc<Meter>,
    ) -> Self {
        let columns = Space { indexes: 0..batch.count as u128, row: u128::MAX };
        Self {
            batch,
            buffer,
            confirmation,
            meter: meter.clone(),
            leases: [columns.clone(), columns].map(Leases::shared),
            makers: Mutex::default(),
            confirmed: AtomicU64::new(0),
            is_awaited: AtomicBool::new(false),
            is_withdrawn: AtomicBool::new(false),
            is_sampled_by_cpu: AtomicBool::new(false),
        }
    }

    pub fn leases(&self, pass: Pass) -> &SharedLeases {
        &self.leases[pass as usize]
    }

    pub fn has_finished(&self, pass: Pass) -> bool {
        self.leases(pass).lock().is_spent()
    }

    pub fn may_be_confirmed(&self, by_cpu: bool) -> bool {
        let is_allowed = match self.confirmation {
            Confirmation::None => false,
            Confirmation::InSpareTime => true,
            Confirmation::ByCpu => by_cpu,
        };
        is_allowed && self.has_finished(Pass::Make)
    }

    /// Whether the whole order is to be made twice.
    pub fn must_be_confirmed(&self) -> bool {
        match self.confirmation {
            Confirmation::None => false,
            Confirmation::InSpareTime => {
                self.is_awaited.load(SeqCst) || self.meter.has_time_for_two_passes()
            }
            Confirmation::ByCpu => true,
        }
    }

    /// The pass after which the disk can have the nonces.
    pub fn last_needed_pass(&self) -> Pass {
        if self.confirmation == Confirmation::ByCpu { Pass::Confirm } else { Pass::Make }
    }

    pub fn maker_of(&self, column: usize) -> String {
        let makers = self.makers.lock();
        let maker = makers.iter().rfind(|(columns, _)| columns.contains(&column));
        maker.map(|(_, device)| device.clone()).unwrap_or_default()
    }
}

impl Leased for Order {
    fn spent(&self, board: &JobBoard<Self>) {
        board.wake();
    }
}

/// A device has made a nonce wrongly. Nothing that it made can be trusted, so the run ends.
#[derive(Clone, Debug)]
pub struct WrongNonce {
    pub device: String,
    pub nonce: u64,
}

impl std::fmt::Display for WrongNonce {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { device, nonce } = self;
        write!(f, "{device} made nonce {nonce} wrongly; lower its clocks, or leave it out with -d")
    }
}

impl std::error::Error for WrongNonce {}
