//! Reads a disk somewhere at random now and then, since one that has spun down takes seconds to answer.

use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;

use crate::chains::signum::SCOOPS;
use crate::chains::signum::plot::{Plot, PlotFile, Scratch};

/// Keeps one disk spinning from a background thread, which ends after this is dropped.
pub struct Waker(Arc<Mutex<Option<Plot>>>);

impl Waker {
    /// Starts the thread, unless `period` is None.
    pub fn start(period: Option<Duration>) -> Result<Self> {
        let waker = Self(Arc::default());
        if let Some(period) = period {
            let plot = Arc::downgrade(&waker.0);
            let scratch = Scratch::new()?;
            std::thread::Builder::new()
                .name("wake".into())
                .spawn(move || keep_awake(&plot, period, scratch))?;
        }
        Ok(waker)
    }

    /// Chooses the plot that is read.
    pub fn watch(&self, plot: Option<&Plot>) {
        *self.0.lock() = plot.cloned();
    }
}

fn keep_awake(watched: &Weak<Mutex<Option<Plot>>>, period: Duration, mut scratch: Scratch) {
    while let Some(plot) = watched.upgrade().map(|plot| plot.lock().clone()) {
        if let Some(Plot { layout, path }) = plot
            && let Ok(mut file) = PlotFile::open(&path, false)
        {
            let row = fastrand::usize(..SCOOPS);
            let column = fastrand::u64(..layout.count);
            layout
                .spans(row..row + 1, column..column + 1)
                .for_each(|span| drop(file.read(&span, &mut scratch)));
        }
        std::thread::sleep(period);
    }
}
