//! Shows events and statistics to people and programs.

pub mod api;
pub mod bars;
mod lines;
mod overview;
mod printer;
pub mod sensors;
pub mod text;
pub mod tui;
pub mod units;

use std::sync::Arc;

pub use self::overview::Overview;
use self::printer::Printer;
use crate::engine::{Event, Reporter};

/// Prints a run's events: as lines on standard error and, if asked, as JSON on standard output.
pub struct Monitor {
    log: Arc<Printer>,
    json: Option<Arc<Printer>>,
    overview: Overview,
    reporter: Reporter,
    /// Whether lines must say which miner they are about.
    has_several: bool,
}

impl Monitor {
    pub fn start() -> std::io::Result<Self> {
        Self::for_miners(false, 1)
    }

    pub fn for_miners(with_json: bool, count: usize) -> std::io::Result<Self> {
        let log = Printer::start(anstream::stderr(), |dropped| {
            lines::line(&Event::Warning { text: dropped })
        })?;
        let json = with_json.then(|| {
            Printer::start(std::io::stdout(), |dropped| {
                text::json(&Event::Warning { text: dropped })
            })
        });
        let mut monitor = Self {
            log: Arc::new(log),
            json: json.transpose()?.map(Arc::new),
            overview: Overview::new(),
            reporter: Reporter::new(drop),
            has_several: count > 1,
        };
        monitor.reporter = monitor.new_reporter(None);
        Ok(monitor)
    }

    /// For what is about no one miner.
    pub fn reporter(&self) -> &Reporter {
        &self.reporter
    }

    pub fn has_several(&self) -> bool {
        self.has_several
    }

    pub fn overview(&self) -> &Overview {
        &self.overview
    }

    /// The reporter of one algorithm's devices and servers, which the overview then shows.
    pub fn add_miner(&self, name: &str, algo: &'static str) -> Reporter {
        let reporter = self.new_reporter(self.has_several.then(|| name.into()));
        self.overview.add(name, algo, &reporter);
        reporter
    }

    fn new_reporter(&self, miner: Option<String>) -> Reporter {
        let (log, json, journal) = (self.log.clone(), self.json.clone(), self.overview.journal());
        Reporter::new(move |event| {
            let line = lines::line_of(miner.as_deref(), &event);
            if !matches!(event, Event::Wire { .. } | Event::Status(_)) {
                journal.add(&line);
            }
            if !journal.is_on_screen() {
                log.print(line);
            }
            json.iter().for_each(|json| json.print(as_json(miner.as_deref(), &event)));
        })
    }

    /// Prints each miner's totals as the last thing on standard output.
    pub fn finish_with_summary(self) {
        self.log.finish(None);
        let summaries = self.overview.status().miners.into_iter().map(|miner| {
            let (name, summary) =
                (self.has_several.then_some(miner.name.as_str()), Event::Summary(miner.snapshot));
            if self.json.is_some() {
                as_json(name, &summary)
            } else {
                lines::line_of(name, &summary)
            }
        });
        let summaries = Vec::from_iter(summaries).join("\n");
        match &self.json {
            Some(json) => json.finish(Some(summaries).filter(|lines| !lines.is_empty())),
            None => text::print(&summaries),
        }
    }
}

fn as_json(miner: Option<&str>, event: &Event) -> String {
    let mut line = serde_json::to_value(event).unwrap_or_default();
    miner.iter().for_each(|name| line["miner"] = (*name).into());
    text::json(&line)
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.log.finish(None);
    }
}
