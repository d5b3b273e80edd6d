//! Seeded sequences of `create`, `convert`, `repair` and `verify`, among kills, write errors, a
//! lying device and damage. No sound byte may be lost, and no command may vouch for a wrong plot.
//!
//! `ORECART_PLOT_SEEDS=FIRST..END` chooses the seeds.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use fastrand::Rng;
use tempfile::TempDir;

use crate::support::faults::{BadKernel, DiskFaults, EIO, ENOSPC, SLOW_DISK};
use crate::support::miner::Output;
use crate::support::signum::{edit, folder_with, names};
use crate::vectors::text;

const DEFAULT_SEEDS: &str = "0..8";
const PLOT: &str = "--id 9 --start 0 --nonces 6";
const LAYOUTS: [&str; 4] = ["--poc 1 --stagger 2", "--poc 1", "--stagger 3", ""];
const CONVERTED: &str = "9_0_6";

/// Each file's bytes, by name.
type Files = BTreeMap<String, Vec<u8>>;
/// How often each thing has happened.
type Tally = BTreeMap<&'static str, u32>;

fn files(folder: &Path) -> Files {
    names(folder)
        .into_iter()
        .map(|name| (name.clone(), fs::read(folder.join(name)).unwrap()))
        .collect()
}

struct Fixtures {
    /// The right bytes of the plot in every layout.
    truth: Files,
    flaky: [BadKernel; 2],
    /// It would fool a second pass of its own, so it is not given to `create`.
    steadily_wrong: BadKernel,
}

struct Sequence<'a> {
    fixtures: &'a Fixtures,
    rng: Rng,
    folder: TempDir,
    layout: &'static str,
    /// The data that `create` has already written is spoilt, which only the other commands look for.
    is_unfinished_file_damaged: bool,
    story: Vec<String>,
    tally: &'a mut Tally,
}

impl Sequence<'_> {
    fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    #[track_caller]
    fn expect(&self, holds: bool, what: &str) {
        assert!(holds, "{what}, after:\n{}", self.story.join("\n"));
    }

    fn damage(&mut self) {
        let data = names(self.folder.path()).into_iter().filter(|name| !name.ends_with("planning"));
        let Some(name) = self.rng.choice(Vec::from_iter(data)) else { return };
        let is_finished = !name.contains('.');
        let rng = &mut self.rng;
        let mut how = "";
        edit(&self.folder.path().join(&name), |bytes| {
            // The first sector stays, since a file that matches its name nowhere is rightly refused.
            let start =
                rng.usize(bytes.len().min(if is_finished { 4096 } else { 0 })..=bytes.len());
            let longest = 1 << rng.u8(..20);
            let stretch = start..bytes.len().min(start + rng.usize(1..=longest));
            how = ["zeros", "noise", "a cut"][rng.usize(..2 + usize::from(is_finished))];
            match how {
                "zeros" => bytes[stretch].fill(0),
                "noise" => rng.fill(&mut bytes[stretch]),
                _ => bytes.truncate(start),
            }
        });
        self.is_unfinished_file_damaged |= name.ends_with("unfinished");
        self.story.push(format!("{how} in {name}"));
        self.count("a file is damaged");
    }

    fn run_with_mishaps(&mut self, command: &str) {
        let path = self.folder.path().display().to_string();
        let step = self.rng.u32(..16);
        // A pass over a file is thousands of writes.
        let write = if self.rng.bool() { step } else { self.rng.u32(..9000) };
        let mut rules = match self.rng.u8(..8) {
            0 | 1 => format!("snu {path} {step} kill 0"),
            2 => format!("w {path} {write} kill 0"),
            3 => format!("w {path} {write} error {}", [EIO, ENOSPC][self.rng.usize(..2)]),
            4 => format!("snu {path} {step} error {EIO}"),
            _ => String::new(),
        };
        let mut device = "-d cpu".to_owned();
        if self.rng.u8(..4) == 0 {
            let Fixtures { flaky, steadily_wrong, .. } = self.fixtures;
            let is_create = command.starts_with("create");
            let kernel =
                flaky.get(self.rng.usize(..3 - usize::from(is_create))).unwrap_or(steadily_wrong);
            device = format!("-d 0 {}", kernel.flag());
            if is_create {
                rules += &format!("\n{SLOW_DISK}");
            }
        }
        let output = self.run(command, &device, &rules);
        match output.status {
            None => self.count("a command is killed"),
            Some(0) => self.count("a command succeeds"),
            _ if output.stderr.contains("wrongly") => self.count("a device is caught"),
            _ if output.stderr.contains("os error") => self.count("a disk fails"),
            _ => self.count("a command declines"),
        }
    }

    fn run(&mut self, command: &str, device: &str, rules: &str) -> Output {
        let before = files(self.folder.path());
        let memory = ["1M", "2M", "8M"][self.rng.usize(..3)];
        let arguments = format!(
            "plot {command} {device} -t 1 --mem {memory} --json {}",
            self.folder.path().display()
        );
        let output = DiskFaults::new(rules).run(&arguments);
        self.story.push(format!(
            "{arguments} [{rules}]: {:?}\n{}{}",
            output.status, output.stdout, output.stderr
        ));
        self.expect(!output.stderr.contains("panicked"), "it panicked");
        let after = files(self.folder.path());
        self.expect_nothing_lost(&before, &after);
        self.expect_true_claims(command, &output, &before, &after);
        output
    }

    fn expect_nothing_lost(&self, before: &Files, after: &Files) {
        for (name, old) in before.iter().filter(|(name, _)| !name.contains('.')) {
            let truth = &self.fixtures.truth[name];
            let is_kept = match after.get(name) {
                Some(new) => {
                    let is_spoilt = |place: usize| {
                        old[place] == truth[place] && new.get(place) != Some(&truth[place])
                    };
                    new == old || !(0..old.len()).any(is_spoilt)
                }
                // Its successor is right, or is being written in its place and will be resumed.
                None => {
                    let is_rewritten = |name: &str| {
                        ["unfinished", "progress"]
                            .iter()
                            .all(|end| after.contains_key(&format!("{name}.{end}")))
                    };
                    after.get(CONVERTED) == Some(&self.fixtures.truth[CONVERTED])
                        || is_rewritten(CONVERTED)
                        || is_rewritten(name)
                }
            };
            self.expect(is_kept, &format!("{name} has lost sound bytes"));
        }
    }

    fn expect_true_claims(&self, command: &str, output: &Output, before: &Files, after: &Files) {
        let vouched = output
            .lines()
            .into_iter()
            .filter(|line| line["valid"] == true && line["zero_tail"] == false);
        let name_of =
            |line: serde_json::Value| text(&line["path"]).rsplit('/').next().unwrap().to_owned();
        let mut right = BTreeSet::from_iter(vouched.map(name_of));
        if !(command.starts_with("create") && self.is_unfinished_file_damaged) {
            right.extend(
                after
                    .keys()
                    .filter(|name| !name.contains('.') && !before.contains_key(*name))
                    .cloned(),
            );
        }
        for name in right {
            self.expect(after[&name] == self.fixtures.truth[&name], &format!("{name} is wrong"));
        }
        let is_sound = !after.is_empty()
            && after.iter().all(|(name, bytes)| self.fixtures.truth.get(name) == Some(bytes));
        self.expect(
            !(command == "verify" && is_sound && output.status == Some(1)),
            "a sound plot is called damaged",
        );
    }

    fn play(mut self) {
        let create = format!("create {PLOT} {}", self.layout);
        for _ in 0..self.rng.u8(3..9) {
            let has_plot = names(self.folder.path()).iter().any(|name| !name.contains('.'));
            let is_created =
                has_plot || self.story.iter().any(|line| line.starts_with("plot convert"));
            match self.rng.u8(..7) {
                0 | 1 => self.damage(),
                _ if !is_created => self.run_with_mishaps(&create),
                2 => self.run_with_mishaps("convert"),
                3 => self.run_with_mishaps("convert --in-place"),
                4 => self.run_with_mishaps("verify"),
                5 if self.rng.bool() => self.run_with_mishaps(&create),
                _ => self.run_with_mishaps("repair"),
            }
        }
        // With nothing more going wrong, the advice that the commands give leads to a right plot.
        let mut is_done = false;
        for command in ["repair", "convert", &create, "repair", "convert"] {
            self.run(command, "-d cpu", "");
            let mut left = files(self.folder.path());
            left.retain(|name, _| !name.ends_with("progress") && !name.ends_with("planning"));
            is_done = left.len() == 1 && left.get(CONVERTED) == self.fixtures.truth.get(CONVERTED);
            if is_done {
                break;
            }
        }
        self.expect(is_done, "there is no right plot in the end");
    }
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_no_sequence_loses_a_sound_byte_or_vouches_for_a_wrong_plot() {
    let fixtures = Fixtures {
        truth: LAYOUTS
            .iter()
            .flat_map(|layout| files(folder_with(&format!("{PLOT} {layout}")).path()))
            .collect(),
        flaky: [BadKernel::wrong_nonce_at_random(6), BadKernel::flipped_bit_at_random(6)],
        steadily_wrong: BadKernel::wrong_nonce("number == 2"),
    };
    let seeds = std::env::var("ORECART_PLOT_SEEDS").unwrap_or(DEFAULT_SEEDS.into());
    let (first, end) = seeds.split_once("..").expect("ORECART_PLOT_SEEDS is FIRST..END");
    let mut tally = Tally::new();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let mut rng = Rng::with_seed(seed);
        Sequence {
            fixtures: &fixtures,
            layout: LAYOUTS[rng.usize(..LAYOUTS.len())],
            rng,
            folder: tempfile::tempdir_in("/dev/shm").unwrap(),
            is_unfinished_file_damaged: false,
            story: vec![format!("seed {seed}")],
            tally: &mut tally,
        }
        .play();
    }
    println!("{tally:#?}");
    for what in ["a command is killed", "a disk fails", "a file is damaged", "a command succeeds"] {
        assert!(tally.contains_key(what) || seeds != DEFAULT_SEEDS, "{what} in no sequence");
    }
}
