//! Progress of long work on disks: bars on a terminal, and a log line now and then elsewhere.

use std::io::Write;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::{lines, text};
use crate::engine::Reporter;
use crate::util::units;

const FIRST_LOG_DELAY: Duration = Duration::from_secs(3);
const LOG_PERIOD: Duration = Duration::from_secs(10);
const STEPS: u64 = 1000;

pub struct Bars {
    screen: MultiProgress,
    reporter: Reporter,
}

pub struct Progress {
    pub total_bytes: u64,
    /// From 0 to 1.
    pub done: f64,
    /// None until a speed has been measured.
    pub outlook: Option<Outlook>,
}

pub struct Outlook {
    pub bytes_per_second: f64,
    pub seconds_left: f64,
    /// What the work waits for.
    pub limit: &'static str,
}

pub struct Bar {
    bar: ProgressBar,
    name: String,
    reporter: Reporter,
    next_log: Instant,
}

impl Bars {
    pub fn new() -> Self {
        let screen = MultiProgress::new();
        let shared = screen.clone();
        let reporter = Reporter::new(move |event| {
            shared.suspend(|| drop(writeln!(anstream::stderr(), "{}", lines::line(&event))));
        });
        Self { screen, reporter }
    }

    /// Its log lines go above the bars.
    pub fn reporter(&self) -> &Reporter {
        &self.reporter
    }

    /// Prints a result on standard output.
    pub fn print(&self, line: &str) {
        self.screen.suspend(|| text::print(line));
    }

    pub fn add(&self, name: &str) -> Bar {
        let style = ProgressStyle::with_template("{prefix}\n{bar:20} {wide_msg}")
            .expect("the template is valid");
        let bar = self
            .screen
            .add(ProgressBar::new(STEPS).with_style(style).with_prefix(text::plain(name)));
        Bar {
            bar,
            name: name.into(),
            reporter: self.reporter.clone(),
            next_log: Instant::now() + FIRST_LOG_DELAY,
        }
    }
}

impl Bar {
    pub fn show(&mut self, Progress { total_bytes, done, outlook }: Progress) {
        // Rounded down, so that 100% means finished.
        let position = (done * STEPS as f64) as u64;
        let mut message =
            format!("{:.1}% of {}", position as f64 / 10.0, units::bytes(total_bytes));
        if let Some(Outlook { bytes_per_second, seconds_left, limit }) = outlook {
            let rate = units::bytes(bytes_per_second as u64);
            message += &format!(", {rate}/s, {} left, {limit}", units::duration(seconds_left));
        }
        if self.bar.is_hidden() && Instant::now() >= self.next_log {
            self.reporter.note(format!("{}: {message}", self.name));
            self.next_log = Instant::now() + LOG_PERIOD;
        }
        self.bar.set_position(position);
        self.bar.set_message(message);
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
