//! Plots that hold the same nonces, and which of them to make again.

use std::collections::BTreeMap;

use super::layout::{Layout, Plot};

/// Two plots that have nonces in common.
pub struct Overlap<'a> {
    pub plots: [&'a Plot; 2],
    pub nonces: u64,
}

impl std::fmt::Display for Overlap<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "{} and {} share {} nonces, which count only once",
            self.plots[0], self.plots[1], self.nonces
        )
    }
}

/// Pairs each overlapping plot with the earlier one that it shares most with. `plots` must be sorted.
pub fn overlaps<'a>(plots: impl Iterator<Item = &'a Plot>) -> Vec<Overlap<'a>> {
    let mut found = Vec::new();
    let mut furthest = None::<&Plot>;
    for plot in plots {
        let layout = plot.layout;
        let earlier = furthest.filter(|earlier| earlier.layout.account == layout.account);
        if let Some(earlier) = earlier.filter(|earlier| earlier.layout.last() >= layout.start) {
            let nonces = earlier.layout.last().min(layout.last()) - layout.start + 1;
            found.push(Overlap { plots: [earlier, plot], nonces });
        }
        furthest = earlier.filter(|earlier| earlier.layout.last() >= layout.last()).or(Some(plot));
    }
    found
}

/// The number of distinct nonces in `plots`, which must be sorted.
pub fn distinct_nonces<'a>(plots: impl Iterator<Item = &'a Plot> + Clone) -> u64 {
    let repeated: u64 = overlaps(plots.clone()).iter().map(|overlap| overlap.nonces).sum();
    plots.map(|plot| plot.layout.count).sum::<u64>() - repeated
}

/// Chooses which of one account's plots to make again, each with the nonces that it would gain. The
/// plots that stay do not overlap, and hold as many nonces as possible.
pub fn to_replot<'a>(plots: &[&'a Plot]) -> Vec<(&'a Plot, u64)> {
    let mut plots = plots.to_vec();
    plots.sort_by_key(|plot| plot.layout.last());
    let ended_before =
        |nth: usize| plots.partition_point(|plot| plot.layout.last() < plots[nth].layout.start);
    // `most[n]` is the most nonces that can stay among the first n plots.
    let mut most = vec![0];
    for (nth, plot) in plots.iter().enumerate() {
        most.push(most[nth].max(most[ended_before(nth)] + plot.layout.count));
    }
    let mut stays = vec![false; plots.len()];
    let mut end = plots.len();
    while end > 0 {
        stays[end - 1] = most[end] > most[end - 1];
        end = if stays[end - 1] { ended_before(end - 1) } else { end - 1 };
    }

    let mut covered = Coverage::default();
    let stays = &stays;
    let those = |wanted: bool| plots.iter().zip(stays).filter(move |(_, stays)| **stays == wanted);
    those(true).for_each(|(plot, _)| _ = covered.add(plot.layout));
    those(false).map(|(&plot, _)| (plot, covered.add(plot.layout))).collect()
}

/// Disjoint ranges of nonces, as a map from each range's first nonce to its last.
#[derive(Default)]
struct Coverage(BTreeMap<u64, u64>);

impl Coverage {
    /// Adds a plot's range. Returns how many of its nonces were covered already.
    fn add(&mut self, layout: Layout) -> u64 {
        let touched =
            self.0.range(..=layout.last()).rev().take_while(|(_, last)| **last >= layout.start);
        let mut merged = (layout.start, layout.last());
        let mut repeated = 0;
        for (first, last) in Vec::from_iter(touched.map(|(&first, &last)| (first, last))) {
            self.0.remove(&first);
            repeated += last.min(layout.last()) - first.max(layout.start) + 1;
            merged = (merged.0.min(first), merged.1.max(last));
        }
        self.0.insert(merged.0, merged.1);
        repeated
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::chains::signum::Poc;

    #[test]
    fn replotting_the_least_ends_every_overlap_and_gains_every_repeated_nonce() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let plot = |disk: usize| {
                let layout = Layout::new(1, rng.u64(..60), rng.u64(1..30), None, Poc::Two).unwrap();
                Plot::new(disk.to_string().as_ref(), layout)
            };
            let mut plots = Vec::from_iter((0..6).map(plot));
            plots.sort();
            let size = |plots: &[&Plot]| plots.iter().map(|plot| plot.layout.count).sum::<u64>();
            let distinct = |plots: &[&Plot]| {
                let nonces = plots.iter().flat_map(|plot| plot.layout.start..=plot.layout.last());
                HashSet::<u64>::from_iter(nonces).len() as u64
            };
            let all = Vec::from_iter(&plots);
            assert_eq!(distinct_nonces(plots.iter()), distinct(&all));

            let (again, gains): (Vec<_>, Vec<_>) = to_replot(&all).into_iter().unzip();
            let kept = Vec::from_iter(plots.iter().filter(|plot| !again.contains(plot)));
            assert_eq!(size(&kept), distinct(&kept));
            assert_eq!(gains.iter().sum::<u64>(), size(&all) - distinct(&all));
            let subsets = (0..64).map(|mask| {
                Vec::from_iter((0..6).filter(|nth| mask >> nth & 1 == 1).map(|nth| all[nth]))
            });
            let best = subsets
                .filter(|subset| size(subset) == distinct(subset))
                .map(|subset| size(&subset))
                .max();
            assert_eq!(Some(size(&kept)), best);
        }
    }
}
