//! Waits between attempts that double up to a cap.

use std::time::Duration;

const MAX_DOUBLINGS: u32 = 5;

pub struct Backoff {
    first: Duration,
    failures: u32,
}

impl Backoff {
    pub fn new(first: Duration) -> Self {
        Self { first, failures: 0 }
    }

    /// Up to half is taken off at random, so that a farm does not return to its pool all at once.
    pub fn next(&mut self) -> Duration {
        let delay = self.first * (1 << self.failures);
        self.failures = (self.failures + 1).min(MAX_DOUBLINGS);
        delay.mul_f64(1.0 - fastrand::f64() / 2.0)
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_to_a_cap_with_jitter_and_start_over_on_reset() {
        fastrand::seed(3);
        let mut backoff = Backoff::new(Duration::from_secs(1));
        let delays: Vec<_> = (0..1000).map(|_| backoff.next().as_secs_f64()).collect();
        for (attempt, delay) in delays.iter().enumerate() {
            let full = f64::from(1 << attempt.min(5));
            assert!((full / 2.0..=full).contains(delay), "{attempt}: {delay}");
        }
        assert_ne!(delays[998], delays[999]);
        backoff.reset();
        assert!(backoff.next() <= Duration::from_secs(1));
    }
}
