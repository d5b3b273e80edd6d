//! Records a card's power during a benchmark.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use parking_lot::Mutex;

use super::sensors;

const PERIOD: Duration = Duration::from_millis(250);

/// Readings in watts. They are taken on a thread, since a lost card can hang one, until this is dropped.
#[derive(Default)]
pub struct PowerLog(Arc<Mutex<Vec<(Instant, f64)>>>);

impl PowerLog {
    /// It stays empty for a device with no PCI address, or no sensor.
    pub fn start(pci: Option<String>) -> io::Result<Self> {
        pci.map_or(Ok(Self::default()), |pci| Self::of(move || sensors::read(&pci).power))
    }

    fn of(mut read: impl FnMut() -> Option<f64> + Send + 'static) -> io::Result<Self> {
        let log = Self::default();
        let shared = Arc::downgrade(&log.0);
        let record = move || {
            while let Some(readings) = shared.upgrade() {
                let reading = read().map(|watts| (Instant::now(), watts));
                readings.lock().extend(reading);
                drop(readings);
                thread::sleep(PERIOD);
            }
        };
        thread::Builder::new().name("sensors".into()).spawn(record).map(|_| log)
    }

    /// None if there is no reading from that time.
    pub fn mean_watts(&self, time: &Range<Instant>) -> Option<f64> {
        let readings = self.0.lock();
        let within = readings.iter().filter(|(taken, _)| time.contains(taken));
        let watts = Vec::from_iter(within.map(|&(_, watts)| watts));
        Some(watts.iter().sum::<f64>() / watts.len() as f64).filter(|&mean| mean > 0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mean_leaves_out_the_warm_up_and_readings_that_fail() {
        let mut script = [Some(100.0), Some(300.0), None, Some(500.0)].into_iter();
        let began = Instant::now();
        let log = PowerLog::of(move || script.next().flatten()).unwrap();
        while log.0.lock().len() < 3 {
            thread::sleep(PERIOD);
        }
        let warm = log.0.lock()[1].0;
        assert_eq!(log.mean_watts(&(warm..Instant::now() + PERIOD)), Some(400.0));
        assert_eq!(log.mean_watts(&(began..began)), None);
    }
}
