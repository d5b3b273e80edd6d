//! A bad message is only a warning, since the jobs in hand are still good. A run of them is not.

use anyhow::Result;

use crate::engine::Event;

const MOST_IN_A_ROW: u32 = 20;

#[derive(Default)]
pub struct BadMessages(u32);

impl BadMessages {
    /// Takes the outcome of reading a message, and returns the warning for a bad one.
    pub fn tolerate(&mut self, outcome: Result<()>) -> Result<Option<Event>> {
        let Err(error) = outcome else {
            self.0 = 0;
            return Ok(None);
        };
        self.0 += 1;
        let error = error.context("bad message from the pool");
        if self.0 >= MOST_IN_A_ROW {
            return Err(error);
        }
        Ok(Some(Event::Warning { text: format!("{error:#}") }))
    }
}
