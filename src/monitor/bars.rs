//! Progress of long work on disks: bars on a terminal, and a log line now and then elsewhere.

use std::io::Write;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::{lines, text, units};
use crate::engine::Reporter;

const LOG_PERIOD: Duration = Duration::from_secs(10);

pub struct Bars {
    screen: MultiProgress,
    reporter: Reporter,
}

pub struct Bar {
    bar: ProgressBar,
    name: String,
    reporter: Reporter,
    last_logged: Instant,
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
        let bar =
            self.screen.add(ProgressBar::new(0).with_style(style).with_prefix(text::plain(name)));
        Bar { bar, name: name.into(), reporter: self.reporter.clone(), last_logged: Instant::now() }
    }
}

impl Bar {
    /// In bytes. `limit` names what the work is waiting for.
    pub fn show(&mut self, done: u64, total: u64, per_second: f64, limit: &str) {
        let percent = 100.0 * done as f64 / total.max(1) as f64;
        let mut message = format!("{percent:.1}% of {}", units::bytes(total));
        if per_second > 0.0 {
            let left = units::duration(total.saturating_sub(done) as f64 / per_second);
            message +=
                &format!(", {}/s, {left} left, {limit}-bound", units::bytes(per_second as u64));
        }
        if self.bar.is_hidden() && self.last_logged.elapsed() >= LOG_PERIOD {
            self.reporter.note(format!("{}: {message}", self.name));
            self.last_logged = Instant::now();
        }
        self.bar.set_length(total);
        self.bar.set_position(done);
        self.bar.set_message(message);
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
