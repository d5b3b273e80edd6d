//! Recomputes a few scoops of a disk in every round, so that wrong data shows without a lucky
//! deadline, and remembers the plots in which it was found.

use std::collections::BTreeMap;
use std::io;

use parking_lot::Mutex;

use crate::chains::signum::plot::sample::{self, Spot};
use crate::chains::signum::plot::{Plot, PlotFile, Scratch};

#[derive(Clone)]
struct Damage {
    /// A wrong scoop. The plot counts as damaged until this one reads right.
    spot: Spot,
    /// No sampled scoop matches the plot's name, so the plot is not worth reading.
    is_total: bool,
}

#[derive(Default)]
pub struct DamagedPlots(Mutex<BTreeMap<Plot, Damage>>);

impl DamagedPlots {
    pub fn is_worthless(&self, plot: &Plot) -> bool {
        self.0.lock().get(plot).is_some_and(|damage| damage.is_total)
    }

    /// Forgets the plots that have been repaired. One that is away stays known, as it may come back.
    pub fn recheck(&self, scratch: &mut Scratch) {
        // Work on a copy, so that a read which hangs holds no lock.
        let known = self.0.lock().clone();
        for (plot, Damage { spot, .. }) in known {
            let mut is_right =
                || spot.is_right(plot.layout, &mut PlotFile::open(&plot.path, false)?, scratch);
            if is_right().unwrap_or(false) {
                self.0.lock().remove(&plot);
            }
        }
    }

    /// Compares these rows of one nonce with the reference's, and records any damage.
    pub fn check(
        &self,
        plot: &Plot,
        column: u64,
        rows: &[usize],
        scratch: &mut Scratch,
    ) -> io::Result<()> {
        if self.0.lock().contains_key(plot) {
            return Ok(());
        }
        let layout = plot.layout;
        let mut file = PlotFile::open(&plot.path, false)?;
        // The last scoop may have a zero tail, which is no damage.
        for spot in sample::spots_in(layout, column, rows.iter().copied())
            .filter(|spot| !spot.is_last(layout))
        {
            if !spot.is_right(layout, &mut file, scratch)? {
                let is_total = !sample::matches_name(layout, &mut file, scratch)?;
                self.0.lock().insert(plot.clone(), Damage { spot, is_total });
                break;
            }
        }
        Ok(())
    }

    pub fn fault(&self, is_listed: impl Fn(&Plot) -> bool) -> Option<String> {
        let known = self.0.lock();
        let mut listed = known.iter().filter(|(plot, _)| is_listed(plot));
        let (plot, damage) = listed.next()?;
        let first = match damage.is_total {
            true => format!("{plot} is not farmed: {}", sample::MISNAMED),
            false => format!("{plot} holds wrong data; run `orecart plot repair` on it"),
        };
        Some(match listed.count() {
            0 => first,
            others => format!("{first}; other plots with wrong data: {others}"),
        })
    }
}
