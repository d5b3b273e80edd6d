//! The line that `plot verify` or `plot repair` prints for a plot.

use std::ops::Range;

use serde_json::{Value, json};

use super::common::describe;
use crate::chains::signum::plot::check::Findings;
use crate::chains::signum::plot::{Plot, sample};
use crate::chains::signum::{SCOOP_BYTES, SCOOPS};
use crate::monitor::text;

const MAX_RANGES_SHOWN: usize = 50;

pub enum Verdict {
    /// With the reason, which names the file.
    NotCompared(String),
    Verified(Findings),
    Repaired(Findings),
}

impl Verdict {
    /// Whether the plot is good now.
    pub fn is_good(&self) -> bool {
        match self {
            Self::NotCompared(_) => false,
            Self::Verified(findings) => findings.damaged.is_empty(),
            Self::Repaired(_) => true,
        }
    }

    pub fn line(&self, plot: &Plot, as_json: bool) -> String {
        let words = match self {
            _ if as_json => return self.json(plot).to_string(),
            Self::NotCompared(reason) => reason.clone(),
            Self::Verified(findings) => format!("{plot}: {}", verified(plot, findings)),
            Self::Repaired(findings) => format!("{plot}: {}", repaired(plot, findings)),
        };
        text::escaped(&words)
    }

    fn json(&self, plot: &Plot) -> Value {
        let mut line = describe(plot);
        line["valid"] = self.is_good().into();
        match self {
            Self::NotCompared(reason) => line["reason"] = reason.as_str().into(),
            Self::Verified(findings) | Self::Repaired(findings) => {
                let ranges = findings.damaged.iter().map(|columns| ends(plot, columns));
                line["checked_nonces"] = findings.checked_nonces.into();
                line["checked_scoops"] = findings.checked_scoops.into();
                line["damaged_nonces"] = findings.damaged_nonces().into();
                line["damaged_scoops"] = findings.damaged_scoops.into();
                line["damaged_bytes"] = (findings.damaged_scoops * SCOOP_BYTES as u64).into();
                line["unreadable_scoops"] = findings.unreadable_scoops.into();
                line["damaged"] = json!(Vec::from_iter(ranges));
                line["zero_tail"] = findings.has_zero_tail.into();
            }
        }
        line
    }
}

/// The first and the last nonce.
fn ends(plot: &Plot, columns: &Range<u64>) -> [String; 2] {
    [columns.start, columns.end - 1].map(|column| (plot.layout.start + column).to_string())
}

fn damage(plot: &Plot, findings: &Findings) -> String {
    let ranges =
        findings.damaged.iter().take(MAX_RANGES_SHOWN).map(|columns| match ends(plot, columns) {
            [first, last] if first == last => first,
            [first, last] => format!("{first} to {last}"),
        });
    let more =
        (findings.damaged.len() > MAX_RANGES_SHOWN).then(|| "and more, which --json lists".into());
    let Findings { damaged_scoops, checked_nonces, .. } = findings;
    let unreadable = match findings.unreadable_scoops {
        0 => String::new(),
        scoops => format!(", {scoops} of them unreadable,"),
    };
    let scoops = if *damaged_scoops == 1 { "scoop" } else { "scoops" };
    format!(
        "{damaged_scoops} {scoops} ({} bytes){unreadable} in {} of {checked_nonces} nonces: {}",
        damaged_scoops * SCOOP_BYTES as u64,
        findings.damaged_nonces(),
        Vec::from_iter(ranges.chain(more)).join(", ")
    )
}

fn verified(plot: &Plot, findings: &Findings) -> String {
    let Findings { checked_nonces, checked_scoops, damaged_scoops, .. } = *findings;
    let is_all_wrong =
        damaged_scoops - findings.unreadable_scoops == checked_nonces * checked_scoops as u64;
    let mut words = match damaged_scoops {
        0 if checked_scoops == SCOOPS => format!("all {checked_nonces} nonces are right"),
        0 => "no damage found".into(),
        _ if is_all_wrong => return sample::MISNAMED.into(),
        _ => format!("damage in {}. `plot repair` rewrites them", damage(plot, findings)),
    };
    if checked_scoops < SCOOPS {
        words += &format!(
            ". Only {checked_scoops} of {SCOOPS} scoops in {checked_nonces} of {} nonces were compared; \
             leave out --samples to compare them all",
            plot.layout.count
        );
    }
    if findings.has_zero_tail {
        words += ". Its last 8 bytes are zero, as some plotters leave them; that spoils one scoop";
    }
    words
}

fn repaired(plot: &Plot, findings: &Findings) -> String {
    let words = match findings.damaged_scoops {
        0 => format!("all {} nonces are right", findings.checked_nonces),
        _ => format!("repaired {}", damage(plot, findings)),
    };
    if findings.has_zero_tail {
        words + ". Its last 8 bytes were zero, and are mended"
    } else {
        words
    }
}
