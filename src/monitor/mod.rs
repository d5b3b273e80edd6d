//! Shows events and statistics to people and programs.

pub mod api;
pub mod bars;
pub mod control;
mod lines;
mod log_file;
mod overview;
mod printer;
pub mod text;
pub mod tui;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};

use anyhow::{Context, Result};

use self::log_file::LogFile;
pub use self::overview::Overview;
use self::printer::Printer;
use crate::engine::{Event, Reporter, Verdict};

/// Where the events go, and how they look.
#[derive(Clone, Default, PartialEq)]
pub struct Output {
    pub json: bool,
    pub is_quiet: bool,
    /// Without colour.
    pub is_plain: bool,
    pub log_file: Option<PathBuf>,
}

/// Prints a run's events: as lines on standard error and, if asked, as JSON on standard output.
pub struct Monitor {
    log: Arc<Printer>,
    json: Option<Arc<Printer>>,
    file: Option<Arc<Printer>>,
    is_quiet: bool,
    overview: Overview,
    reporter: Reporter,
    /// Whether lines must say which miner they are about.
    has_several: Arc<AtomicBool>,
}

impl Monitor {
    pub fn start() -> Result<Self> {
        Self::new(&Output::default())
    }

    pub fn new(output: &Output) -> Result<Self> {
        if output.is_plain {
            anstream::ColorChoice::Never.write_global();
            ratatui::crossterm::style::force_color_output(false);
        }
        // Nobody can be told that the log is broken, and mining should go on.
        let log = Printer::start(anstream::stderr(), warning_line, drop)?;
        let json = output.json.then(|| {
            Printer::start(
                std::io::stdout(),
                |dropped| text::json(&Event::Warning { text: dropped }),
                text::record_output,
            )
        });
        let mut monitor = Self {
            log: Arc::new(log),
            json: json.transpose()?.map(Arc::new),
            file: output.log_file.as_deref().map(file_printer).transpose()?.map(Arc::new),
            is_quiet: output.is_quiet,
            overview: Overview::new(),
            reporter: Reporter::new(drop),
            has_several: Arc::default(),
        };
        monitor.reporter = monitor.new_reporter(None);
        Ok(monitor)
    }

    /// For what is about no one miner.
    pub fn reporter(&self) -> &Reporter {
        &self.reporter
    }

    /// Has each line name its miner from now on.
    pub fn name_miners(&self) {
        self.has_several.store(true, Relaxed);
    }

    pub fn overview(&self) -> &Overview {
        &self.overview
    }

    /// The reporter of one algorithm's devices and servers, which the overview then shows in place
    /// of any other of that name.
    pub fn add_miner(&self, name: &str, algo: String) -> Reporter {
        let reporter = self.new_reporter(Some(name.into()));
        self.overview.add(name, algo, &reporter);
        reporter
    }

    fn new_reporter(&self, miner: Option<String>) -> Reporter {
        let log = self.log.clone();
        let json = self.json.clone();
        let file = self.file.clone();
        let is_quiet = self.is_quiet;
        let recent_log = self.overview.recent_log();
        let has_several = self.has_several.clone();
        Reporter::new(move |event| {
            let miner = miner.as_deref().filter(|_| has_several.load(Relaxed));
            let line = lines::line_of(miner, &event);
            if !matches!(event, Event::Wire { .. } | Event::Status(_)) {
                recent_log.add(&line);
            }
            file.iter().for_each(|file| file.print(line.clone()));
            if !(recent_log.is_on_screen() || is_quiet && is_routine(&event)) {
                log.print(line);
            }
            json.iter().for_each(|json| json.print(as_json(miner, &event)));
        })
    }

    /// Puts the error that ends the run in the log file. The terminal gets it last of all.
    pub fn log_failure(&self, error: &anyhow::Error) {
        self.file.iter().for_each(|file| file.print(warning_line(format!("stopped: {error:#}"))));
    }

    /// Prints each miner's totals as the last thing on standard output.
    pub fn finish_with_summary(self) {
        self.log.finish(None);
        let summaries = self.overview.status().miners.into_iter().map(|miner| {
            let name = self.has_several.load(Relaxed).then_some(miner.name.as_str());
            let summary = Event::Summary(miner.snapshot.into());
            self.file.iter().for_each(|file| file.print(lines::line_of(name, &summary)));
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

fn warning_line(text: String) -> String {
    lines::line(&Event::Warning { text })
}

fn file_printer(path: &Path) -> Result<Printer> {
    let file = LogFile::new(path, log_file::MAX_BYTES)
        .with_context(|| format!("could not write to --log-file {}", path.display()))?;
    let warn_once = |outcome: std::io::Result<()>| {
        static WARNED: Once = Once::new();
        if let Err(error) = outcome {
            let line = warning_line(format!("the log file is losing lines: {error}"));
            WARNED.call_once(|| drop(writeln!(anstream::stderr(), "{line}")));
        }
    };
    Ok(Printer::start(file, warning_line, warn_once)?)
}

fn is_routine(event: &Event) -> bool {
    matches!(
        event,
        Event::Job { .. } | Event::Share { verdict: Verdict::Accepted, block: None, .. }
    )
}

fn as_json(miner: Option<&str>, event: &Event) -> String {
    let mut line = serde_json::to_value(event).unwrap_or_default();
    miner.iter().for_each(|name| line["miner"] = (*name).into());
    text::json(&line)
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.log.finish(None);
        self.file.iter().for_each(|file| file.finish(None));
    }
}
