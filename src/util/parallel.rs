//! Spreads a loop over a few threads.

use std::thread;

use parking_lot::Mutex;

/// Starts the items in order, `threads` at a time, and no more once one has failed.
pub fn try_for_each<T, E: Send>(
    threads: usize,
    items: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let rest = Mutex::new(Ok(items));
    let next = || rest.lock().as_mut().ok()?.next();
    let run = || {
        if let Err(error) = std::iter::from_fn(next).try_for_each(&work) {
            *rest.lock() = Err(error);
        }
    };
    thread::scope(|scope| {
        for _ in 1..threads {
            // If there is no thread for it, the others do its part.
            let _ = thread::Builder::new().spawn_scoped(scope, run);
        }
        run();
    });
    rest.into_inner().map(drop)
}

pub fn all_threads() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_failed_item_fails_the_whole_loop() {
        for bad in [0, 1, 2048, 4095] {
            let outcome =
                try_for_each(4, 0..4096, |item| if item == bad { Err(item) } else { Ok(()) });
            assert_eq!(outcome, Err(bad));
        }
    }
}
