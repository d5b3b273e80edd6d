//! Writes lines on a thread of its own, so that a stalled terminal or pipe never stalls mining.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const BACKLOG: usize = 4096;
/// How long the program's exit waits for a reader.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Printer {
    /// None once finished.
    lines: Mutex<Option<SyncSender<String>>>,
    last_line: Arc<Mutex<Option<String>>>,
    dropped: Arc<AtomicU64>,
    thread: std::thread::JoinHandle<()>,
}

impl Printer {
    /// `notice` makes the line that owns up to dropped ones, and `wrote` hears how each write went.
    pub fn start(
        mut out: impl Write + Send + 'static,
        notice: fn(String) -> String,
        wrote: fn(std::io::Result<()>),
    ) -> std::io::Result<Self> {
        let (lines, queued): (_, Receiver<String>) = sync_channel(BACKLOG);
        let dropped = Arc::new(AtomicU64::new(0));
        let last_line = Arc::new(Mutex::new(None));
        let lost = dropped.clone();
        let last = last_line.clone();
        let thread = std::thread::Builder::new().name("log".into()).spawn(move || {
            let mut write = |line: String| wrote(out.write_all(format!("{line}\n").as_bytes()));
            for line in queued {
                write(line);
                match lost.swap(0, Relaxed) {
                    0 => {}
                    count => {
                        write(notice(format!("{count} lines were dropped: output is too slow")))
                    }
                }
            }
            last.lock().take().into_iter().for_each(write);
        })?;
        Ok(Self { lines: Mutex::new(Some(lines)), last_line, dropped, thread })
    }

    pub fn print(&self, line: String) {
        if self.lines.lock().as_ref().is_some_and(|lines| lines.try_send(line).is_err()) {
            self.dropped.fetch_add(1, Relaxed);
        }
    }

    /// Waits for what is queued, and then `last_line`, to be written. Nothing is printed after it.
    pub fn finish(&self, last_line: Option<String>) {
        let Some(lines) = self.lines.lock().take() else { return };
        *self.last_line.lock() = last_line;
        drop(lines);
        let began = Instant::now();
        while !self.thread.is_finished() && began.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_reader_that_stalls_loses_lines_but_not_the_last_and_blocks_nobody() {
        let (mut reader, writer) = std::io::pipe().unwrap();
        let printer = Printer::start(writer, |notice| notice, drop).unwrap();
        (0..20_000).for_each(|_| printer.print("x".repeat(100)));
        let reading = std::thread::spawn(move || {
            let mut text = String::new();
            reader.read_to_string(&mut text).map(|_| text).unwrap()
        });
        printer.finish(Some("summary".into()));
        let text = reading.join().unwrap();
        assert!(text.contains("lines were dropped") && text.ends_with("\nsummary\n"));
    }
}
