//! Writes a disk's new plots, one after the other.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::file::Scratch;
use super::layout::Plot;
use super::pipeline::{PlotPipeline, passes};
use super::unfinished::{Purpose, Unfinished};
use crate::chains::signum::nonces::{Confirmation, Meter, PostedOrder, WrongNonce};

#[derive(Clone, Copy, PartialEq)]
pub enum WriteOrder {
    /// Each buffer is a pass over all the file's rows.
    Strided,
    /// Each file is one buffer, and so is written from its start to its end.
    Sequential,
}

/// What one run has written to one disk, whether or not it ended well.
#[derive(Default)]
pub struct Written {
    pub nonces: u64,
    /// How many of those nonces were made twice, and came out the same.
    pub confirmed: u64,
    /// Finished plots with some nonces that were made only once.
    pub unconfirmed_plots: Vec<Plot>,
}

/// A plot that this run is writing.
struct OpenPlot {
    file: Unfinished,
    /// The first column that this run has made only once.
    first_unconfirmed: Option<u64>,
}

fn width_for(pipeline: &PlotPipeline, plots: &[Plot], order: WriteOrder) -> u64 {
    let most = match order {
        WriteOrder::Sequential => pipeline.widest(),
        WriteOrder::Strided => pipeline.best_width(),
    };
    plots.iter().map(|plot| plot.layout.count).max().unwrap_or(1).min(most)
}

fn failure(plot: &Plot) -> String {
    format!("could not write {plot} (the same command resumes it)")
}

/// Writes the plots. `finished` is called for each as it gets its final name.
pub fn write(
    pipeline: &PlotPipeline,
    plots: &[Plot],
    write_order: WriteOrder,
    meter: &Arc<Meter>,
    written: &mut Written,
    finished: &dyn Fn(&Plot),
) -> Result<()> {
    let width = width_for(pipeline, plots, write_order);
    let scratch = RefCell::new(Scratch::new()?);
    let finish = |file: &Unfinished| {
        meter.time_disk(|| file.finish(|| Ok(()))).with_context(|| failure(&file.plot))?;
        finished(&file.plot);
        anyhow::Ok(())
    };
    let open = |(nth, plot): (usize, &Plot)| {
        let file = Unfinished::open(plot, Purpose::Create, &mut scratch.borrow_mut());
        let file = file.with_context(|| format!("could not write {plot}"))?;
        let rest = file.rest();
        meter.skip(rest.start);
        if rest.is_empty() {
            finish(&file)?;
        } else if rest.start > 0 {
            pipeline.reporter().note(format!("resuming {plot} after {} nonces", rest.start));
        }
        let layout = plot.layout;
        let open = Rc::new(RefCell::new(OpenPlot { file, first_unconfirmed: None }));
        let passes = passes(rest, width, nth == 0 && write_order == WriteOrder::Strided);
        Ok(passes.map(move |columns| (layout.batch(&columns), (open.clone(), columns))))
    };
    let batches = plots.iter().enumerate().map(open).flat_map(|opened: Result<_>| match opened {
        Ok(batches) => Box::new(batches.map(Ok)) as Box<dyn Iterator<Item = _>>,
        Err(error) => Box::new(std::iter::once(Err(error))),
    });

    let mut current = None;
    let outcome = pipeline.run(
        width,
        Confirmation::InSpareTime,
        batches,
        meter,
        |(open, columns): (Rc<RefCell<OpenPlot>>, _), order| {
            let mut plot = open.borrow_mut();
            current = Some(open.clone());
            plot.append(columns, order, &mut scratch.borrow_mut(), meter, written)?;
            if plot.file.rest().is_empty() {
                current = None;
                finish(&plot.file)?;
                written
                    .unconfirmed_plots
                    .extend(plot.first_unconfirmed.map(|_| plot.file.plot.clone()));
            }
            Ok(())
        },
    );
    if let Some(open) =
        current.filter(|_| outcome.as_ref().is_err_and(anyhow::Error::is::<WrongNonce>))
    {
        open.borrow_mut().forget_unconfirmed()?;
    }
    outcome
}

impl OpenPlot {
    fn append(
        &mut self,
        columns: Range<u64>,
        order: &PostedOrder,
        scratch: &mut Scratch,
        meter: &Meter,
        written: &mut Written,
    ) -> Result<()> {
        let context = failure(&self.file.plot);
        let write =
            || self.file.write(&columns, &order.buffer, scratch, |nonces| meter.used(nonces));
        meter.time_disk(write).context(context.clone())?;
        // The second pass runs during the write. Wait for its result before advancing the progress mark.
        let confirmed = order.settle()?;
        let count = columns.end - columns.start;
        if confirmed < count {
            self.first_unconfirmed.get_or_insert(columns.start);
        }
        meter.time_disk(|| self.file.set_done(columns.end)).context(context)?;
        written.nonces += count;
        written.confirmed += confirmed;
        Ok(())
    }

    /// After a wrong nonce, moves the mark back so that the next run remakes all unconfirmed nonces.
    fn forget_unconfirmed(&mut self) -> Result<()> {
        let Some(column) = self.first_unconfirmed else { return Ok(()) };
        self.file.set_done(column).with_context(|| failure(&self.file.plot))
    }
}

/// Makes the nonces without writing them, to show the devices' speed.
pub fn discard(
    pipeline: &PlotPipeline,
    plots: &[Plot],
    meter: &Arc<Meter>,
    written: &mut Written,
) -> Result<()> {
    let width = width_for(pipeline, plots, WriteOrder::Strided);
    let batches = plots.iter().flat_map(|Plot { layout, .. }| {
        passes(0..layout.count, width, false).map(|columns| Ok((layout.batch(&columns), ())))
    });
    pipeline.run(width, Confirmation::None, batches, meter, |(), order| {
        meter.time_disk(|| meter.used(order.batch().count as f64));
        written.nonces += order.batch().count as u64;
        Ok(())
    })
}
