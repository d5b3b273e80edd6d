//! Compares single scoops of a plot with the reference's. No device takes part.

use std::io;

use anyhow::{Context, Result, ensure};

use super::file::{PlotFile, Scratch};
use super::layout::Layout;
use crate::chains::signum::{SCOOPS, Scoop};
use crate::reference::signum as reference;

/// The nonces and rows sampled to find a scoop that matches a file's name.
const NAME_NONCES: u64 = 16;
const NAME_ROWS: u64 = 32;
/// Sampling gives up after this many read errors, since each bad sector can take many seconds.
const MAX_READ_ERRORS: u32 = 16;

pub const MISNAMED: &str = "nothing in it matches its name, so it is misnamed or is no plot";

/// One place in a plot, and what belongs there.
#[derive(Clone)]
pub struct Spot {
    pub row: usize,
    pub column: u64,
    expected: Scoop,
}

impl Spot {
    pub fn is_last(&self, layout: Layout) -> bool {
        self.row == SCOOPS - 1 && self.column == layout.count - 1
    }

    pub fn is_right(
        &self,
        layout: Layout,
        file: &mut PlotFile,
        scratch: &mut Scratch,
    ) -> io::Result<bool> {
        let span = layout.spans(self.row..self.row + 1, self.column..self.column + 1).next();
        match span.map(|span| file.read(&span, scratch)) {
            Some(Err(error)) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error),
            stored => {
                Ok(stored
                    .is_some_and(|stored| stored.is_ok_and(|stored| stored[0] == self.expected)))
            }
        }
    }
}

/// The expected scoops in these rows of one nonce.
pub fn spots_in(
    layout: Layout,
    column: u64,
    rows: impl Iterator<Item = usize>,
) -> impl Iterator<Item = Spot> {
    let nonce = reference::nonce(layout.account, layout.start + column, layout.poc);
    rows.map(move |row| Spot { row, column, expected: nonce[row] })
}

/// Samples `rows` rows of `nonces` nonces, spread over the file. Each nonce is computed lazily.
pub fn spots(layout: Layout, nonces: u64, rows: u64) -> impl Iterator<Item = Spot> {
    spread(nonces.min(layout.count), layout.count).flat_map(move |column| {
        spots_in(layout, column, spread(rows, SCOOPS as u64).map(|row| row as usize))
    })
}

/// `count` places below `all`: the first, the last, and one at random from each part between.
pub fn spread(count: u64, all: u64) -> impl Iterator<Item = u64> {
    let edge = move |part: u64| (u128::from(all) * u128::from(part) / u128::from(count)) as u64;
    (0..count).map(move |part| match part {
        _ if part == count - 1 => all - 1,
        0 => 0,
        _ => fastrand::u64(edge(part)..edge(part + 1)),
    })
}

/// Whether any sampled scoop is what the file's name says.
pub fn matches_name(
    layout: Layout,
    file: &mut PlotFile,
    scratch: &mut Scratch,
) -> io::Result<bool> {
    let mut errors = 0;
    for spot in spots(layout, NAME_NONCES, NAME_ROWS) {
        match spot.is_right(layout, file, scratch) {
            Ok(true) => return Ok(true),
            Ok(false) => {}
            Err(error) if errors == MAX_READ_ERRORS => return Err(error),
            Err(_) => errors += 1,
        }
    }
    Ok(false)
}

/// Fails unless the data matches the file's name. Called before a file is overwritten or removed.
pub fn expect_name(layout: Layout, file: &mut PlotFile) -> Result<()> {
    ensure!(
        matches_name(layout, file, &mut Scratch::new()?).context("could not read it")?,
        "{MISNAMED}, and is left alone; give it its right name, or remove it"
    );
    Ok(())
}
