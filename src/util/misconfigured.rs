//! Marks an error as the fault of the settings.

/// An error that trying again is unlikely to mend. A command that it ends has status 2.
#[derive(Debug)]
pub struct Misconfigured(pub anyhow::Error);

impl std::fmt::Display for Misconfigured {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:#}", self.0)
    }
}

impl std::error::Error for Misconfigured {}
