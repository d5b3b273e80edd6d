//! Shows events and statistics to people and programs.

pub mod bars;
mod lines;
mod printer;
pub mod text;
pub mod units;

use std::sync::Arc;

use self::printer::Printer;
use crate::engine::{Event, Reporter};

/// Prints a run's events: as lines on standard error and, if asked, as JSON on standard output.
pub struct Monitor {
    log: Arc<Printer>,
    json: Option<Arc<Printer>>,
    reporter: Reporter,
}

impl Monitor {
    pub fn start(with_json: bool) -> std::io::Result<Self> {
        let log = Arc::new(Printer::start(anstream::stderr(), |dropped| {
            lines::line(&Event::Warning { text: dropped })
        })?);
        let json = with_json
            .then(|| {
                Printer::start(std::io::stdout(), |dropped| {
                    text::json(&Event::Warning { text: dropped })
                })
            })
            .transpose()?
            .map(Arc::new);
        let printers = (log.clone(), json.clone());
        let reporter = Reporter::new(move |event| {
            printers.0.print(lines::line(&event));
            printers.1.iter().for_each(|json| json.print(text::json(&event)));
        });
        Ok(Self { log, json, reporter })
    }

    pub fn reporter(&self) -> &Reporter {
        &self.reporter
    }

    /// Prints the run's totals as the last thing on standard output.
    pub fn finish_with_summary(self) {
        let summary = Event::Summary(self.reporter.snapshot());
        self.log.finish(None);
        match &self.json {
            Some(json) => json.finish(Some(text::json(&summary))),
            None => text::print(&lines::line(&summary)),
        }
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.log.finish(None);
    }
}
