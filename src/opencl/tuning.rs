//! Picks the variant of a kernel that passes its self-test and is fastest, and remembers it.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{Compiler, Device, Options, SourceFile, Tune, Variant, Vendor};
use crate::engine::{Job, KnownAnswer, Reporter, Searcher, Tested};

/// The knob that every kernel has.
pub const GROUP_SIZE: &str = "GROUP_SIZE";
const SMALL_GROUP: u32 = 64;
const TRIAL_SPAN: Duration = Duration::from_millis(40);
const THOROUGH_SPAN: Duration = Duration::from_millis(250);
const THOROUGH_PASSES: usize = 4;
/// A variant must beat the one before by more than the noise.
const WORTHWHILE: f64 = 1.003;

/// A compile-time define and the values worth trying, the default first.
#[derive(Clone, Debug)]
pub struct Knob {
    pub name: &'static str,
    pub values: Vec<u32>,
}

impl Knob {
    pub fn new(name: &'static str, values: &[u32]) -> Self {
        Self { name, values: values.into() }
    }
}

/// An algorithm's side of OpenCL.
pub trait Design {
    type Job: Job;

    fn files(&self) -> &[SourceFile];
    fn knobs(&self, device: &Device) -> Vec<Knob>;
    fn searcher(
        &self,
        compiler: &Compiler,
        variant: &Variant,
    ) -> Result<Box<dyn Searcher<Self::Job>>>;
}

/// Opens a tested searcher on `device`: with its maker's path if that works, else the portable one,
/// else that in small work-groups.
///
/// Variants are timed on `trial`, a job that is too hard to win.
pub fn open<D: Design>(
    design: &D,
    known_answers: &dyn Fn() -> Vec<KnownAnswer<D::Job>>,
    trial: &D::Job,
    device: &Device,
    options: &Options,
    reporter: &Reporter,
) -> Result<Tested<D::Job>> {
    with_fallback(device, options, reporter, |device| {
        let compiler = Compiler::new(device, design.files(), options, reporter)?;
        let knobs = fit_group_sizes(design.knobs(device), device, options)?;
        Tuner { design, known_answers, trial, compiler, knobs }.open(options, reporter)
    })
}

/// The same for kernels that are not searchers, with each knob at its default. `test` must fail if
/// they give a wrong answer.
pub fn open_untuned<T>(
    files: &[SourceFile],
    knobs: &[Knob],
    test: impl Fn(&Compiler, &Variant) -> Result<T>,
    device: &Device,
    options: &Options,
    reporter: &Reporter,
) -> Result<T> {
    with_fallback(device, options, reporter, |device| {
        let knobs = fit_group_sizes(knobs.into(), device, options)?;
        let defines = knobs.iter().map(|knob| (knob.name, knob.values[0])).collect();
        test(
            &Compiler::new(device, files, options, reporter)?,
            &Variant { vendor: device.vendor, defines },
        )
    })
}

fn with_fallback<T>(
    device: &Device,
    options: &Options,
    reporter: &Reporter,
    open: impl Fn(&Device) -> Result<T>,
) -> Result<T> {
    let (name, vendor, mut outcome) = (&device.name, device.vendor, open(device));
    let portable = Device { vendor: Vendor::Portable, ..device.clone() };
    if let Err(error) = &outcome
        && vendor != Vendor::Portable
    {
        reporter.warn(format!(
            "{name}: trying the portable kernel, as the {vendor} one failed: {error:#}"
        ));
        outcome = open(&portable);
    }
    // A kernel that needs many registers may have a lower limit than its device states.
    if let Err(error) = &outcome
        && device.is_gpu
        && device.largest_group > SMALL_GROUP
        && options.group_size.is_none()
    {
        let retry = open(&Device { largest_group: SMALL_GROUP, ..portable });
        if retry.is_ok() {
            reporter.warn(format!(
                "{name}: using work-groups of {SMALL_GROUP}, as larger ones failed: {error:#}"
            ));
            return retry;
        }
    }
    outcome
}

fn fit_group_sizes(mut knobs: Vec<Knob>, device: &Device, options: &Options) -> Result<Vec<Knob>> {
    let limit = device.largest_group;
    let sizes = knobs.iter_mut().find(|knob| knob.name == GROUP_SIZE);
    let sizes = &mut sizes.context("the kernel has no work-group size")?.values;
    if let Some(size) = options.group_size {
        ensure!(size <= limit, "--work-size {size} is over this device's limit of {limit}");
        *sizes = vec![size];
    }
    sizes.retain(|&size| size <= limit);
    if sizes.is_empty() {
        sizes.push(limit);
    }
    Ok(knobs)
}

struct Tuner<'a, D: Design> {
    design: &'a D,
    known_answers: &'a dyn Fn() -> Vec<KnownAnswer<D::Job>>,
    trial: &'a D::Job,
    compiler: Compiler,
    knobs: Vec<Knob>,
}

impl<D: Design> Tuner<'_, D> {
    fn open(&self, options: &Options, reporter: &Reporter) -> Result<Tested<D::Job>> {
        let (compiler, knobs) = (&self.compiler, format!("{:?}", self.knobs));
        // In whole GiB, since some drivers report a little more or less each time.
        let budget = (compiler.device.memory_budget >> 30).to_string();
        let (model, vendor) = (compiler.device.model(), compiler.device.vendor.to_string());
        let entry =
            options.cache.entry("tuning", &[&compiler.source, &knobs, &model, &vendor, &budget]);

        let turn = options.tuning_turn.lock();
        let is_thorough = options.tune == Tune::Thoroughly;
        let remembered = entry
            .load()
            .filter(|_| !is_thorough)
            .and_then(|json| serde_json::from_slice(&json).ok());
        let values: Vec<u32> = match remembered {
            Some(values) => values,
            None if options.tune != Tune::Never
                && self.knobs.iter().any(|knob| knob.values.len() > 1) =>
            {
                let (span, passes, remark) = if is_thorough {
                    (THOROUGH_SPAN, THOROUGH_PASSES, "")
                } else {
                    (TRIAL_SPAN, 1, "; this happens once")
                };
                reporter.note(format!("tuning for {}{remark}", compiler.device.name));
                let values = fastest(&self.knobs, passes, |values| {
                    self.test(values)?.speed(self.trial, span)
                })?;
                compiler.remember(&entry, &serde_json::to_vec(&values)?);
                values
            }
            None => defaults(&self.knobs),
        };
        drop(turn);
        self.test(&values)
    }

    fn test(&self, values: &[u32]) -> Result<Tested<D::Job>> {
        let defines = self.knobs.iter().map(|knob| knob.name).zip(values.iter().copied()).collect();
        let variant = Variant { vendor: self.compiler.device.vendor, defines };
        let searcher = self.design.searcher(&self.compiler, &variant)?;
        Tested::new(searcher, variant.to_string(), (self.known_answers)())
    }
}

fn defaults(knobs: &[Knob]) -> Vec<u32> {
    knobs.iter().map(|knob| knob.values[0]).collect()
}

/// Turns one knob at a time, for up to `passes` over them all. The defaults must work; any other
/// variant that fails is passed over.
fn fastest(
    knobs: &[Knob],
    passes: usize,
    mut speed_of: impl FnMut(&[u32]) -> Result<f64>,
) -> Result<Vec<u32>> {
    let mut best = defaults(knobs);
    let (mut best_speed, mut tried) = (speed_of(&best)?, HashSet::from([best.clone()]));
    for (position, knob) in std::iter::repeat_n(knobs.iter().enumerate(), passes).flatten() {
        for &value in &knob.values {
            let mut candidate = best.clone();
            candidate[position] = value;
            if tried.insert(candidate.clone())
                && let Ok(speed) = speed_of(&candidate)
                && speed > best_speed * WORTHWHILE
            {
                (best, best_speed) = (candidate, speed);
            }
        }
    }
    Ok(best)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tuning_keeps_gains_and_passes_over_noise_and_failures() {
        let knob = |values: &[u32]| Knob { name: "KNOB", values: values.into() };
        let best = fastest(&[knob(&[1, 2, 3]), knob(&[0, 1]), knob(&[0, 1])], 1, |values| {
            ensure!(values[0] != 3, "out of resources");
            Ok(f64::from(values[0] * 1000 + values[1] + values[2] * 100))
        });
        assert_eq!(best.unwrap(), [2, 0, 1]);
    }

    #[test]
    fn a_later_pass_finds_a_knob_that_pays_only_with_another() {
        let knobs = [(); 2].map(|()| Knob { name: "KNOB", values: vec![0, 1] });
        let speed =
            |values: &[u32]| Ok([[2.0, 3.0], [1.0, 4.0]][values[0] as usize][values[1] as usize]);
        assert_eq!([1, 2].map(|passes| fastest(&knobs, passes, speed).unwrap()), [[0, 1], [1, 1]]);
    }
}
