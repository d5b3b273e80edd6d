//! Picks the variant of a kernel that passes its self-test and is fastest, and remembers it.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;

use super::{Compiler, Device, GROUP_SIZE, Options, SourceFile, Tune, Variant, Vendor};
use crate::engine::{Job, KnownAnswer, Reporter, Searcher, Tested};

const SMALL_GROUP: u32 = 64;
const TRIAL_SPAN: Duration = Duration::from_millis(40);
const THOROUGH_SPAN: Duration = Duration::from_millis(250);
const THOROUGH_PASSES: usize = 4;
/// The speed-up that a variant needs to replace the best so far. Less may be noise.
const WORTHWHILE: f64 = 1.003;

/// Held while tuning, so that a rig of equal cards tunes once and undisturbed.
static TUNING_TURN: Mutex<()> = Mutex::new(());

/// A compile-time define and the values worth trying, the default first.
#[derive(Clone, Debug)]
pub struct TuningParam {
    pub name: &'static str,
    pub values: Vec<u32>,
}

impl TuningParam {
    pub fn new(name: &'static str, values: &[u32]) -> Self {
        Self { name, values: values.into() }
    }
}

/// An algorithm's OpenCL kernels: their source, their tuning parameters and their searcher.
pub trait KernelSpec {
    type Job: Job;

    fn files(&self) -> &[SourceFile];
    fn params(&self, device: &Device) -> Vec<TuningParam>;
    fn searcher(
        &self,
        compiler: &Compiler,
        variant: &Variant,
    ) -> Result<Box<dyn Searcher<Self::Job>>>;
}

/// Opens a tested searcher on `device`: with its maker's path if that works, else the portable one,
/// else that in small work-groups.
///
/// Variants are timed on `trial`, a job that is too hard to win. Algorithms may share a kernel, so
/// the fastest is remembered under the `algorithm`'s name.
pub fn open<D: KernelSpec>(
    algorithm: &str,
    spec: &D,
    known_answers: &dyn Fn() -> Vec<KnownAnswer<D::Job>>,
    trial: &D::Job,
    device: &Device,
    options: &Options,
    reporter: &Reporter,
) -> Result<Tested<D::Job>> {
    with_fallback(device, options, reporter, |device| {
        let compiler = Compiler::new(device, spec.files(), options, reporter)?;
        let params = fit_group_sizes(spec.params(device), device, options)?;
        Tuner { algorithm, spec, known_answers, trial, compiler, params }.open(options, reporter)
    })
}

/// Like [`open`], for kernels that are not searchers, with each parameter at its default. `test` must
/// fail if the kernels give a wrong answer.
pub fn open_untuned<T>(
    files: &[SourceFile],
    params: &[TuningParam],
    test: impl Fn(&Compiler, &Variant) -> Result<T>,
    device: &Device,
    options: &Options,
    reporter: &Reporter,
) -> Result<T> {
    with_fallback(device, options, reporter, |device| {
        let params = fit_group_sizes(params.into(), device, options)?;
        let defines = params.iter().map(|param| (param.name, param.values[0])).collect();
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
    let name = &device.name;
    let vendor = device.vendor;
    let mut outcome = open(device);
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

fn fit_group_sizes(
    mut params: Vec<TuningParam>,
    device: &Device,
    options: &Options,
) -> Result<Vec<TuningParam>> {
    let limit = device.largest_group;
    let sizes = params.iter_mut().find(|param| param.name == GROUP_SIZE);
    let sizes = &mut sizes.context("the kernel has no work-group size")?.values;
    if let Some(size) = options.group_size {
        ensure!(size <= limit, "--work-size {size} is over this device's limit of {limit}");
        *sizes = vec![size];
    }
    sizes.retain(|&size| size <= limit);
    if sizes.is_empty() {
        sizes.push(limit);
    }
    Ok(params)
}

struct Tuner<'a, D: KernelSpec> {
    algorithm: &'a str,
    spec: &'a D,
    known_answers: &'a dyn Fn() -> Vec<KnownAnswer<D::Job>>,
    trial: &'a D::Job,
    compiler: Compiler,
    params: Vec<TuningParam>,
}

impl<D: KernelSpec> Tuner<'_, D> {
    fn open(&self, options: &Options, reporter: &Reporter) -> Result<Tested<D::Job>> {
        let compiler = &self.compiler;
        let params = format!("{:?}", self.params);
        // Round the budget to whole GiB, since some drivers report slightly different sizes each time.
        let budget = (compiler.device.memory_budget >> 30).to_string();
        let model = compiler.device.model();
        let vendor = compiler.device.vendor.to_string();
        let entry = options.cache.entry(
            "tuning",
            &[self.algorithm, &compiler.source(), &params, &model, &vendor, &budget],
        );

        let turn = TUNING_TURN.lock();
        let is_thorough = options.tune == Tune::Thoroughly;
        let remembered = entry
            .load()
            .filter(|_| !is_thorough)
            .and_then(|json| serde_json::from_slice(&json).ok());
        let values: Vec<u32> = match remembered {
            Some(values) => values,
            None if options.tune != Tune::Never
                && self.params.iter().any(|param| param.values.len() > 1) =>
            {
                let (span, passes, remark) = if is_thorough {
                    (THOROUGH_SPAN, THOROUGH_PASSES, "")
                } else {
                    (TRIAL_SPAN, 1, "; this happens once")
                };
                reporter.note(format!("tuning for {}{remark}", compiler.device.name));
                let values = fastest(&self.params, passes, |values| {
                    self.test(values)?.speed(self.trial, span)
                })?;
                compiler.remember(&entry, &serde_json::to_vec(&values)?);
                values
            }
            None => defaults(&self.params),
        };
        drop(turn);
        self.test(&values)
    }

    fn test(&self, values: &[u32]) -> Result<Tested<D::Job>> {
        let defines =
            self.params.iter().map(|param| param.name).zip(values.iter().copied()).collect();
        let variant = Variant { vendor: self.compiler.device.vendor, defines };
        let searcher = self.spec.searcher(&self.compiler, &variant)?;
        Tested::new(searcher, variant.to_string(), (self.known_answers)())
    }
}

fn defaults(params: &[TuningParam]) -> Vec<u32> {
    params.iter().map(|param| param.values[0]).collect()
}

/// Varies one parameter at a time, for up to `passes` over them all. The defaults must work; any other
/// variant that fails is skipped.
fn fastest(
    params: &[TuningParam],
    passes: usize,
    mut speed_of: impl FnMut(&[u32]) -> Result<f64>,
) -> Result<Vec<u32>> {
    let mut best = defaults(params);
    let mut best_speed = speed_of(&best)?;
    let mut tried = HashSet::from([best.clone()]);
    for (position, param) in std::iter::repeat_n(params.iter().enumerate(), passes).flatten() {
        for &value in &param.values {
            let mut candidate = best.clone();
            candidate[position] = value;
            if tried.insert(candidate.clone())
                && let Ok(speed) = speed_of(&candidate)
                && speed > best_speed * WORTHWHILE
            {
                best = candidate;
                best_speed = speed;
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
        let param = |values: &[u32]| TuningParam { name: "PARAM", values: values.into() };
        let best = fastest(&[param(&[1, 2, 3]), param(&[0, 1]), param(&[0, 1])], 1, |values| {
            ensure!(values[0] != 3, "out of resources");
            Ok(f64::from(values[0] * 1000 + values[1] + values[2] * 100))
        });
        assert_eq!(best.unwrap(), [2, 0, 1]);
    }

    #[test]
    fn a_later_pass_finds_a_parameter_that_pays_only_with_another() {
        let params = [(); 2].map(|()| TuningParam { name: "PARAM", values: vec![0, 1] });
        let speed =
            |values: &[u32]| Ok([[2.0, 3.0], [1.0, 4.0]][values[0] as usize][values[1] as usize]);
        assert_eq!([1, 2].map(|passes| fastest(&params, passes, speed).unwrap()), [[0, 1], [1, 1]]);
    }
}
