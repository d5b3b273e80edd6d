//! What a plot's name says, and where each scoop is in its file.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};

use crate::chains::signum::nonces::Batch;
use crate::chains::signum::{NONCE_BYTES, Poc, SCOOP_BYTES, SCOOPS};

/// The most scoops that are read or written at once: 4 MiB.
pub const MAX_SPAN: usize = 1 << 16;

/// Rows of a multiple of this many nonces are whole sectors.
pub const ALIGNED_NONCES: u64 = 64;

/// A file holds groups of `stagger` nonces. A group has a row for each scoop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Layout {
    pub account: u64,
    pub start: u64,
    pub count: u64,
    pub stagger: u64,
    pub poc: Poc,
}

/// A contiguous part of a file: these columns of the first row, then of the next, and so on.
#[derive(Debug)]
pub struct Span {
    pub offset: u64,
    pub rows: Range<usize>,
    /// The columns, counted from the file's first nonce.
    pub columns: Range<u64>,
}

impl Span {
    pub fn width(&self) -> usize {
        (self.columns.end - self.columns.start) as usize
    }

    pub fn scoops(&self) -> usize {
        self.rows.len() * self.width()
    }
}

impl Layout {
    pub fn new(
        account: u64,
        start: u64,
        count: u64,
        stagger: Option<u64>,
        poc: Poc,
    ) -> Result<Self> {
        let stagger = stagger.unwrap_or(count);
        ensure!(count > 0, "a plot needs at least one nonce");
        ensure!(
            start.checked_add(count - 1).is_some(),
            "{count} nonces from {start} run past the last nonce, 2^64 - 1"
        );
        ensure!(
            count <= i64::MAX as u64 / NONCE_BYTES,
            "{count} nonces are more than a file can hold"
        );
        ensure!(
            count.is_multiple_of(stagger),
            "{count} nonces are not a multiple of the stagger, {stagger}"
        );
        Ok(Self { account, start, count, stagger, poc })
    }

    /// Parses a file name. None if it is not a plot's name at all.
    pub fn parse(name: &str) -> Option<Result<Self>> {
        let number =
            |text: &str| text.parse().ok().filter(|number: &u64| number.to_string() == text);
        Some(match name.split('_').map(number).collect::<Option<Vec<u64>>>()?[..] {
            [account, start, count] => Self::new(account, start, count, None, Poc::Two),
            [account, start, count, stagger] | [account, start, count, stagger, 1] => {
                Self::new(account, start, count, Some(stagger), Poc::One)
            }
            [account, start, count, stagger, 2] => {
                Self::new(account, start, count, Some(stagger), Poc::Two)
            }
            [_, _, _, _, version] => Err(anyhow!("there is no PoC{version}")),
            _ => return None,
        })
    }

    /// The same nonces in the layout that every miner reads: PoC2, in one group.
    pub fn optimized(self) -> Self {
        Self { stagger: self.count, poc: Poc::Two, ..self }
    }

    pub fn bytes(self) -> u64 {
        self.count * NONCE_BYTES
    }

    pub fn last(self) -> u64 {
        self.start + (self.count - 1)
    }

    pub fn batch(self, columns: &Range<u64>) -> Batch {
        let count = (columns.end - columns.start) as usize;
        Batch { account: self.account, first: self.start + columns.start, count, poc: self.poc }
    }

    /// The spans that hold these rows and columns, in the file's order.
    pub fn spans(self, rows: Range<usize>, columns: Range<u64>) -> impl Iterator<Item = Span> {
        let stagger = self.stagger;
        (columns.start / stagger..columns.end.div_ceil(stagger)).flat_map(move |group| {
            let base = group * stagger;
            let end_row = rows.end;
            let part = columns.start.max(base)..columns.end.min(base + stagger);
            let is_whole_width = part.end - part.start == stagger;
            let rows_at_once =
                if is_whole_width { (MAX_SPAN as u64 / stagger).max(1) as usize } else { 1 };
            rows.clone().step_by(rows_at_once).flat_map(move |row| {
                pieces(part.clone(), MAX_SPAN as u64).map(move |columns| Span {
                    offset: (base * SCOOPS as u64 + row as u64 * stagger + columns.start - base)
                        * SCOOP_BYTES as u64,
                    rows: row..end_row.min(row + rows_at_once),
                    columns,
                })
            })
        })
    }
}

/// `range`, cut into pieces of at most `length`.
pub fn pieces(range: Range<u64>, length: u64) -> impl Iterator<Item = Range<u64>> + Clone {
    let end = range.end;
    range.step_by(length as usize).map(move |first| first..end.min(first.saturating_add(length)))
}

/// The name, in the shortest form that other programs use for it.
impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { account, start, count, stagger, poc } = self;
        write!(f, "{account}_{start}_{count}")?;
        match (poc, stagger == count) {
            (Poc::Two, true) => Ok(()),
            (Poc::One, true) => write!(f, "_{stagger}"),
            (Poc::One, false) => write!(f, "_{stagger}_1"),
            (Poc::Two, false) => write!(f, "_{stagger}_2"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Plot {
    pub layout: Layout,
    /// The finished file's path. Until it is finished, the file has `.unfinished` added.
    pub path: PathBuf,
}

impl Plot {
    pub fn new(folder: &Path, layout: Layout) -> Self {
        Self { layout, path: folder.join(layout.to_string()) }
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }
}

impl fmt::Display for Plot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.path.display().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_plots_or_faulty_or_strays() {
        for name in ["1_18446744073709551615_1", "1_2_8_8", "1_2_8_4_1", "1_2_8_4_2"] {
            assert_eq!(Layout::parse(name).unwrap().unwrap().to_string(), name);
        }
        for name in [
            "1_18446744073709551615_2",
            "1_0_0",
            "1_0_8_3",
            "1_0_8_0",
            "1_0_8_8_3",
            "1_0_35184372088832",
        ] {
            assert!(Layout::parse(name).unwrap().is_err(), "{name}");
        }
        for name in
            ["", "1_2", "1_2_3.bak", "1_+2_3", "1__3", "2024_01_15", "1_2_3_3_2_1", "lost+found"]
        {
            assert!(Layout::parse(name).is_none(), "{name}");
        }
    }

    #[test]
    fn spans_cover_each_scoop_once_at_its_offset_and_in_order() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let stagger =
                if rng.u8(..10) == 0 { rng.u64(60_000..140_000) } else { rng.u64(1..200) };
            let layout =
                Layout::new(0, 0, stagger * rng.u64(1..4), Some(stagger), Poc::Two).unwrap();
            let row = rng.usize(..3000);
            let first = rng.u64(..layout.count);
            let rows = row..row + 1 + 100_000 / (stagger as usize + 100);
            let columns = first..rng.u64(first..layout.count) + 1;
            let mut scoops = 0;
            let mut next_free = 0;
            for span in layout.spans(rows.clone(), columns.clone()) {
                assert!(span.offset >= next_free && span.scoops() <= MAX_SPAN);
                next_free = span.offset;
                for (s, k) in
                    span.rows.clone().flat_map(|s| span.columns.clone().map(move |k| (s, k)))
                {
                    assert!(rows.contains(&s) && columns.contains(&k));
                    assert_eq!(
                        next_free,
                        k / stagger * stagger * NONCE_BYTES
                            + s as u64 * stagger * 64
                            + k % stagger * 64
                    );
                    next_free += 64;
                    scoops += 1;
                }
            }
            assert_eq!(scoops, rows.len() * columns.count());
        }
    }
}
