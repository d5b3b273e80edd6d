//! Which of Decred's two hashes the user has named.

use anyhow::{Result, anyhow};

use super::header::Hash;

/// The Decred algorithm, with the hash that the user named. None follows the chain.
#[derive(Clone, Copy)]
pub struct Decred(pub Option<Hash>);

impl Decred {
    /// Fails if the user named another hash than the one that a server's work is for.
    pub fn agree(self, in_force: Hash) -> Result<Hash> {
        match self.0 {
            Some(named) if named != in_force => {
                let named = named.algorithm();
                let needed = in_force.algorithm();
                Err(anyhow!("the work is for {needed}, not {named}; use -a decred"))
            }
            _ => Ok(in_force),
        }
    }
}
