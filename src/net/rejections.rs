//! Notices a server that takes none of our shares, which usually means the wrong algorithm.

use crate::engine::Verdict;

const BEFORE_ADVICE: u32 = 3;

/// One for each server. It outlasts connections, since pools hang up on a bad share.
#[derive(Default)]
pub struct Rejections {
    count: u32,
    has_accepted: bool,
}

impl Rejections {
    /// A warning, at most once.
    pub fn hear(&mut self, verdict: &Verdict, advice: impl FnOnce() -> String) -> Option<String> {
        self.has_accepted |= *verdict == Verdict::Accepted;
        if self.has_accepted || !matches!(verdict, Verdict::Rejected(_)) {
            return None;
        }
        self.count = self.count.saturating_add(1);
        (self.count == BEFORE_ADVICE)
            .then(|| format!("every share has been rejected; {}", advice()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advice_comes_once_and_only_while_nothing_has_been_accepted() {
        let warnings = |first: Verdict| {
            let mut rejections = Rejections::default();
            let verdicts = [first].into_iter().chain(vec![Verdict::Rejected(String::new()); 9]);
            verdicts.filter_map(|verdict| rejections.hear(&verdict, String::new)).count()
        };
        assert_eq!([Verdict::Accepted, Verdict::Stale(String::new())].map(warnings), [0, 1]);
    }
}
