//! The threads that make nonces, and the queue of orders that they share.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use parking_lot::{Condvar, Mutex};

use super::{Batch, Maker, Sheet, worker};
use crate::chains::signum::Poc;
use crate::engine::Reporter;

/// Ends its threads when it is dropped, without waiting for them.
pub struct Hashers(Arc<Desk>);

#[derive(Default)]
pub struct Desk {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// What no worker has taken.
    waiting: VecDeque<Stretch>,
    /// By thread. None once it has failed.
    records: Vec<Option<Record>>,
    /// A wrong nonce, after which nothing may be written.
    mismatch: Option<String>,
    is_closed: bool,
}

/// A thread's work since the end of its first batch.
#[derive(Clone, Copy, Default)]
struct Record {
    span: Option<(Instant, Instant)>,
    nonces: u64,
    checked: u64,
}

pub struct Ticket {
    pub batch: Batch,
    /// None if the rows are only checked.
    pub sheet: Option<Arc<Sheet>>,
    /// By device: whether a sample of its part has been taken.
    pub is_sampled: Vec<AtomicBool>,
    columns_left: Mutex<usize>,
}

/// Some columns of an order.
pub struct Stretch {
    pub ticket: Arc<Ticket>,
    pub columns: Range<usize>,
}

/// Withdraws what is left of it when it is dropped.
pub struct Order<'a> {
    desk: &'a Desk,
    ticket: Arc<Ticket>,
}

impl Hashers {
    pub fn start(makers: &[Maker], reporter: &Reporter) -> Result<Self> {
        let threads = makers.iter().enumerate().flat_map(|(device, maker)| {
            (0..maker.means.threads()).map(move |nth| (device, maker, nth))
        });
        let hashers = Self(Arc::default());
        hashers.0.state.lock().records = vec![Some(Record::default()); threads.clone().count()];
        for (thread, (device, maker, nth)) in threads.enumerate() {
            let (desk, maker, reporter) = (hashers.0.clone(), maker.clone(), reporter.clone());
            let seat = worker::Seat { thread, device, speaks_for_device: nth == 0 };
            thread::Builder::new()
                .name(maker.label.clone())
                .spawn(move || worker::run(&desk, seat, &maker, &reporter))
                .context("could not start a worker thread")?;
        }
        Ok(hashers)
    }

    /// Has `batch` put into the first columns of `sheet`.
    pub fn order(&self, batch: Batch, sheet: Option<Arc<Sheet>>) -> Order<'_> {
        let is_sampled =
            self.0.state.lock().records.iter().map(|_| AtomicBool::new(false)).collect();
        let ticket =
            Arc::new(Ticket { batch, sheet, is_sampled, columns_left: Mutex::new(batch.count) });
        self.0.change(|state| {
            state.waiting.push_back(Stretch { ticket: ticket.clone(), columns: 0..batch.count })
        });
        Order { desk: &self.0, ticket }
    }
}

impl Drop for Hashers {
    fn drop(&mut self) {
        self.0.change(|state| state.is_closed = true);
    }
}

impl Order<'_> {
    /// Waits until the nonces are there, and their samples have passed the plain check.
    pub fn wait(&self) -> Result<()> {
        self.desk.wait_until(|_| *self.ticket.columns_left.lock() == 0)
    }
}

impl Drop for Order<'_> {
    fn drop(&mut self) {
        self.desk.change(|state| {
            state.waiting.retain(|stretch| !Arc::ptr_eq(&stretch.ticket, &self.ticket))
        });
    }
}

impl Desk {
    /// Up to `most` columns of the oldest order, if there is one within `patience`.
    pub fn take(&self, most: usize, patience: Duration) -> Option<Stretch> {
        let mut state = self.state.lock();
        self.changed.wait_while_for(
            &mut state,
            |state| state.waiting.is_empty() && !state.is_closed,
            patience,
        );
        let Stretch { ticket, columns } = state.waiting.pop_front()?;
        let end = columns.end.min(columns.start + most);
        if end < columns.end {
            state.waiting.push_front(Stretch { ticket: ticket.clone(), columns: end..columns.end });
        }
        Some(Stretch { ticket, columns: columns.start..end })
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().is_closed
    }

    pub fn done(&self, thread: usize, stretch: &Stretch, checked: usize) {
        self.change(|state| {
            *stretch.ticket.columns_left.lock() -= stretch.columns.len();
            if let Some(record) = &mut state.records[thread] {
                let now = Instant::now();
                record.nonces += record.span.map_or(0, |_| stretch.columns.len() as u64);
                record.checked += checked as u64;
                record.span = Some((record.span.map_or(now, |(first, _)| first), now));
            }
        });
    }

    pub fn mismatch(&self, text: String) {
        self.change(|state| (state.mismatch, state.is_closed) = (Some(text), true));
    }

    /// Leaves what a failed thread held to the others.
    pub fn failed(&self, thread: usize, held: impl Iterator<Item = Stretch>) {
        self.change(|state| {
            state.records[thread] = None;
            held.for_each(|stretch| state.waiting.push_front(stretch));
        });
    }

    fn wait_until(&self, holds: impl Fn(&State) -> bool) -> Result<()> {
        let mut state = self.state.lock();
        loop {
            if let Some(text) = &state.mismatch {
                bail!("{text}");
            } else if state.records.iter().all(Option::is_none) {
                bail!("no device is working");
            } else if holds(&state) {
                return Ok(());
            }
            self.changed.wait(&mut state);
        }
    }

    fn change(&self, edit: impl FnOnce(&mut State)) {
        edit(&mut self.state.lock());
        self.changed.notify_all();
    }
}

pub struct Tally {
    pub nonces_per_second: f64,
    pub checked: u64,
}

/// Each device's rate from the end of its first batch on, with the rows copied out and sampled but
/// not kept. None for a device that failed.
pub fn measure(
    makers: &[Maker],
    time: Duration,
    reporter: &Reporter,
) -> Result<Vec<Option<Tally>>> {
    let hashers = Hashers::start(makers, reporter)?;
    let _order =
        hashers.order(Batch { account: 1, first: 0, count: usize::MAX / 2, poc: Poc::Two }, None);
    let has_run = |record: &Record| record.span.is_some_and(|(first, last)| last - first >= time);
    hashers.0.wait_until(|state| state.records.iter().flatten().all(has_run))?;

    let mut records = hashers.0.state.lock().records.clone().into_iter();
    let tally = |maker: &Maker| {
        let own: Vec<_> = records.by_ref().take(maker.means.threads()).collect();
        own.into_iter().try_fold(Tally { nonces_per_second: 0.0, checked: 0 }, |sum, record| {
            let Record { span, nonces, checked } = record?;
            let rate =
                span.map_or(0.0, |(first, last)| nonces as f64 / (last - first).as_secs_f64());
            Some(Tally {
                nonces_per_second: sum.nonces_per_second + rate,
                checked: sum.checked + checked,
            })
        })
    };
    Ok(makers.iter().map(tally).collect())
}
