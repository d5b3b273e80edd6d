use std::cell::Cell;
use std::sync::Arc;

use crate::chains::common::target::Target;
use crate::chains::dag;
use crate::chains::dag::cpu::CpuSearch;
use crate::chains::dag::epoch::Epoch;
use crate::chains::dag::job::{DagPlan, Job};
use crate::chains::dag::light::Light;
use crate::chains::progpow::cpu::CpuProgPow;
use crate::chains::progpow::gpu::{DeviceSearch, KernelSpec, PARK, search_tuning};
use crate::chains::progpow::program::{Value, program};
use crate::chains::progpow::source::definitions;
use crate::chains::progpow::variants::{COINS, Coin};
use crate::chains::tests::conformance::{assert_agrees_on, first_device, options};
use crate::engine::{Event, Job as _, LaunchResult, Lease, Preparation, Reporter, Searcher};
use crate::opencl::{self, Compiler, GROUP_SIZE, KernelSpec as _};
use crate::reference::progpow::{FIROPOW, FIROPOW_REGTEST, KAWPOW, MEOWPOW, Variant};
use crate::simd::Simd;
use crate::tests::vectors;

/// The sizes are prime, as real ones are, and the DAG has more than one of the CPU's chunks.
pub fn shrunken_job(variant: &'static Variant, height: u64) -> Job {
    let epoch = Epoch { number: 0, seed_number: 0, cache_nodes: 1021, pages: 16_411, parents: 4 };
    Job {
        height,
        plan: DagPlan::First,
        ..Job::new(variant, Light::unsaved(epoch), [0x5a; 32], Target::HARDEST)
    }
}

/// The text of one period's kernel, and its build options, with the defaults of the compiler's device.
pub fn period_source(coin: &Coin, compiler: &Compiler) -> (String, String) {
    let group_size = KernelSpec(coin.variant).params(&compiler.device)[0].values[0];
    let mut tuning = search_tuning(compiler.device.vendor, group_size, 0);
    tuning.defines.push(("SPLIT_BITS", 2));
    let files = compiler.without(&[dag::KECCAK, dag::GENERATE]).source();
    let source = definitions(coin.variant, 1_333_333) + &files;
    let options = tuning.build_options(&source);
    (source, options)
}

/// A few nonces, each of which must fall on the reference's side of a threshold.
fn assert_agrees_briefly(job: &Job, searcher: &mut dyn Searcher<Job>) {
    let lease = Lease { start: u128::from(job.height) << 20, count: 40 };
    let threshold = job.threshold(0.5);
    searcher.prepare(job, &Preparation::UNWATCHED).unwrap();
    searcher.launch(job, lease, threshold).unwrap();
    let LaunchResult::Complete(mut found) = searcher.collect().unwrap() else { panic!("overflow") };
    found.sort_unstable();
    let expected = (lease.start..lease.end()).filter(|index| job.check(index, threshold).is_ok());
    assert_eq!(found, Vec::from_iter(expected), "height {}", job.height);
    assert!((5..35).contains(&found.len()));
}

#[test]
fn each_chain_has_its_own_size_of_dag() {
    let sizes = [
        (4_415_000, 6_006_241_408),
        (1_320_000, 7_063_207_808),
        (1_896_000, 4_546_619_776),
        (1_860_000, 9_395_239_808),
        (3_800_000, 2_130_700_672),
    ];
    for (coin, (height, bytes)) in COINS.into_iter().zip(sizes) {
        assert_eq!(coin.variant.epoch_at(height).unwrap().dag_bytes(), bytes);
    }
    let numbers = |variant: Variant, height| {
        let epoch = variant.epoch_at(height).unwrap();
        [epoch.number, epoch.seed_number]
    };
    assert_eq!([1_205_099, 1_205_100].map(|at| numbers(FIROPOW, at)), [[926; 2], [650; 2]]);
    assert_eq!([3899, 3900].map(|at| numbers(FIROPOW_REGTEST, at)), [[2; 2], [1; 2]]);
    assert_eq!([824_999, 825_000].map(|at| numbers(MEOWPOW, at)), [[109; 2], [440, 110]]);
}

#[test]
#[ignore = "needs ORECART_VECTORS"]
fn vectors_of_programs() {
    for case in vectors::list("kawpow/trace.json") {
        let coin = COINS.into_iter().find(|coin| case["algo"] == coin.variant.name).unwrap();
        let steps = program(coin.variant, case["period"].as_u64().unwrap());
        let registers = steps.iter().map(|step| match step.value {
            Value::L1(source) => vec![source, step.register],
            Value::Math(_, [a, b]) => vec![a, b, step.register],
            Value::Item(_) => vec![step.register],
        });
        let traced = ["steps", "dag_merges"].map(|name| case[name].as_array().unwrap().clone());
        let traced = traced.concat().into_iter().map(|step| {
            let places: &[usize] = match step[0].as_str() {
                Some("cache") => &[1, 2],
                Some(_) => &[1, 2, 4],
                None => &[0],
            };
            Vec::from_iter(places.iter().map(|&place| step[place].as_u64().unwrap() as usize))
        });
        assert_eq!(Vec::from_iter(registers), Vec::from_iter(traced), "{}", coin.variant.name);
    }
}

#[test]
fn random_periods_agree_with_the_reference_at_every_simd_level() {
    let mut rng = fastrand::Rng::with_seed(17);
    for (coin, simd) in
        COINS.into_iter().flat_map(|coin| Simd::supported().map(move |simd| (coin, simd)))
    {
        let mut searcher = CpuSearch::new(CpuProgPow::new(coin.variant), simd, Arc::default());
        for plan in [DagPlan::Never, DagPlan::First, DagPlan::First, DagPlan::First] {
            let job = Job { plan, ..shrunken_job(coin.variant, rng.u32(..).into()) };
            assert_agrees_briefly(&job, &mut searcher);
        }
    }
}

fn device_search(
    variant: &'static Variant,
    device: &opencl::Device,
    options: &opencl::Options,
    park: u32,
) -> DeviceSearch {
    let compiler =
        Compiler::new(device, KernelSpec(variant).files(), options, &Reporter::new(drop)).unwrap();
    let tuning =
        opencl::Variant { vendor: device.vendor, defines: vec![(GROUP_SIZE, 32), (PARK, park)] };
    DeviceSearch::new(variant, &compiler, &tuning).unwrap()
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_random_periods_agree_with_the_reference_and_stay_out_of_the_cache() {
    let cache = tempfile::tempdir().unwrap();
    let mut rng = fastrand::Rng::with_seed(17);
    for coin in COINS {
        for park in [0, 1] {
            let mut searcher = device_search(coin.variant, &first_device(), &options(&cache), park);
            assert_agrees_briefly(&shrunken_job(coin.variant, rng.u32(..).into()), &mut searcher);
        }
    }
    // The one that makes the DAG.
    assert_eq!(std::fs::read_dir(cache.path().join("programs")).unwrap().count(), 1);
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_the_next_period_is_compiled_ahead_and_the_last_is_kept() {
    let cache = tempfile::tempdir().unwrap();
    let mut searcher = device_search(&KAWPOW, &first_device(), &options(&cache), 0);
    let first = Job { has_successors: true, ..shrunken_job(&KAWPOW, 2) };
    let at = |height| Job { height, light: first.light.clone(), ..shrunken_job(&KAWPOW, 0) };
    assert_agrees_briefly(&first, &mut searcher);
    while searcher.kernels.is_compiling() {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    let has_waited = Cell::new(false);
    let note_wait = || {
        has_waited.set(true);
        false
    };
    for (height, waits) in [(3, false), (2, false), (5, false), (4_000_000, true)] {
        searcher.prepare(&at(height), &Preparation::until(&note_wait)).unwrap();
        assert_eq!(has_waited.take(), waits, "height {height}");
        assert_agrees_briefly(&at(height), &mut searcher);
    }
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_a_dag_is_split_at_the_buffer_limit_and_refused_past_the_memory() {
    let cache = tempfile::tempdir().unwrap();
    let device =
        opencl::Device { largest_buffer: 600_000, memory_limit: 2_200_000, ..first_device() };
    let mut searcher = device_search(&KAWPOW, &device, &options(&cache), 0);
    let job = shrunken_job(&KAWPOW, 0);
    let larger = Light::unsaved(Epoch { pages: 17_011, ..job.light.epoch });
    assert_agrees_on(job, &mut searcher, "four buffers");
    let job = Job { light: larger, ..shrunken_job(&KAWPOW, 0) };
    let error = searcher.prepare(&job, &Preparation::UNWATCHED).unwrap_err().to_string();
    assert!(error.contains("needs 224") && error.contains("2200000 bytes"), "{error}");
}

/// The tuned kernel is wrong for a rotation that period 1 has, and period 0 has not.
#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_a_period_that_is_miscompiled_gets_the_portable_kernel() {
    let [cache, folder] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let flaw = "rotate_right(a, bits + (GROUP_SIZE == 128 && bits == 2))";
    let text = include_str!("../progpow.cl").replace("rotate_right(a, bits)", flaw);
    std::fs::write(folder.path().join("progpow.cl"), text).unwrap();
    let options = opencl::Options { kernel_dir: Some(folder.path().into()), ..options(&cache) };
    let (events, received) = std::sync::mpsc::channel();
    let reporter = Reporter::new(move |event| drop(events.send(event)));
    let device = first_device();
    let compiler =
        Compiler::new(&device, KernelSpec(&KAWPOW).files(), &options, &reporter).unwrap();
    let tuning = opencl::Variant { vendor: device.vendor, defines: vec![(GROUP_SIZE, 128)] };
    let mut searcher = DeviceSearch::new(&KAWPOW, &compiler, &tuning).unwrap();

    // Until the tuning has worked once, a failure is the tuner's to deal with.
    let outcomes = [1, 0, 1].map(|period| {
        let job = shrunken_job(&KAWPOW, 3 * period);
        let outcome = searcher.prepare(&job, &Preparation::UNWATCHED);
        outcome.inspect(|()| assert_agrees_briefly(&job, &mut searcher)).is_ok()
    });
    let is_fallback = |event: &Event| matches!(event, Event::Warning { text } if text.contains("portable kernel"));
    let fallbacks = received.try_iter().filter(is_fallback).count();
    assert_eq!((outcomes, fallbacks), ([false, true, true], 1));
}
