//! Holds every searcher of every algorithm in the registry to the plain check.

use super::{Algorithm, Name, Task, open_opencl};
use crate::cache::Cache;
use crate::engine::{Event, Harvest, Index, Job, Lease, Preparation, Reporter, Searcher, Verified};
use crate::opencl::{self, Compiler, Design, Variant, Vendor};
use crate::simd::Simd;

/// Leases of awkward sizes, at both ends of a row, across the signed edge, and in a later row.
fn leases(row: Index, rng: &mut fastrand::Rng) -> Vec<Lease> {
    let mut leases = vec![
        Lease { start: 0, count: 1 },
        Lease { start: 0, count: 31 },
        Lease { start: row / 2 - 17, count: 47 },
        Lease { start: row - 37, count: 37 },
        Lease { start: row - 1, count: 1 },
    ];
    let start = |rng: &mut fastrand::Rng| rng.u128(1..9) * row + rng.u128(..row - 200);
    leases.push(Lease { start: start(rng), count: 199 });
    leases.extend((0..2).map(|_| Lease { start: start(rng), count: rng.u64(1..200) }));
    leases
}

pub fn assert_agrees<A: Algorithm>(algorithm: &A, searcher: &mut dyn Searcher<A::Job>, what: &str) {
    assert_agrees_on(algorithm.test_job(), searcher, what);
}

pub fn assert_agrees_on<J: Job>(job: J, searcher: &mut dyn Searcher<J>, what: &str) {
    let (job, mut rng) = (std::sync::Arc::new(job), fastrand::Rng::with_seed(7));
    searcher.prepare(&job, &Preparation::UNWATCHED).unwrap();
    for lease in leases(job.space().row, &mut rng) {
        let mut search = |bar| {
            searcher.launch(&job, lease, bar).unwrap();
            let Harvest::Complete(mut proofs) = searcher.collect().unwrap() else {
                panic!("{what}")
            };
            proofs.sort_unstable();
            proofs
        };
        let indexes = |proofs: &[_]| proofs.iter().map(J::index_of).collect::<Vec<_>>();
        let all = search(job.bar(1.0));
        assert_eq!(indexes(&all), Vec::from_iter(lease.start..lease.end()), "{what}");

        // The lowest hash of the lease ties with the first bar and just misses the second.
        let top_word = |proof| {
            let verified = Verified::check(&job, proof, lease, job.bar(1.0), 0).unwrap();
            u32::from_be_bytes(*verified.score().hash.first_chunk().unwrap())
        };
        let words: Vec<_> = all.into_iter().map(top_word).collect();
        let lowest = *words.iter().min().unwrap();
        for threshold in [lowest, lowest - 1, 0x9000_0000] {
            let bar = crate::engine::Bar { threshold, odds: 0.5 };
            let expected = (lease.start..).zip(&words).filter(|&(_, &word)| word <= threshold);
            let expected: Vec<_> = expected.map(|(index, _)| index).collect();
            assert_eq!(indexes(&search(bar)), expected, "{what}, {lease:?}");
        }
    }
}

pub async fn for_each_algorithm(task: impl Task<Output = ()> + Copy) {
    // Primecoin has no hash to hold to a bar, and has tests of its own.
    for name in Name::distinct().filter(|&name| name != Name::Primecoin) {
        name.run(task).await;
    }
}

#[derive(Clone, Copy)]
struct EverySimdLevel;

impl Task for EverySimdLevel {
    type Output = ();

    /// It has tests of its own.
    async fn run_signum(self) {}

    async fn run<A: Algorithm>(self, algorithm: A) {
        for simd in Simd::supported() {
            let what = format!("{} with {}", algorithm.name(), simd.level());
            assert_agrees(&algorithm, &mut *algorithm.cpu(simd).0, &what);
            super::open_cpu(&algorithm, simd).expect(&what);
        }
    }
}

#[tokio::test]
async fn every_simd_level_agrees_with_the_plain_check() {
    for_each_algorithm(EverySimdLevel).await;
}

pub fn first_device() -> opencl::Device {
    opencl::discover().unwrap().remove(0)
}

pub fn options(cache: &tempfile::TempDir) -> opencl::Options {
    opencl::Options { tune: opencl::Tune::Never, ..opencl::Options::new(Cache::at(cache.path())) }
}

#[derive(Clone, Copy)]
struct EveryKnob;

impl Task for EveryKnob {
    type Output = ();

    /// It has tests of its own.
    async fn run_signum(self) {}

    async fn run<A: Algorithm>(self, algorithm: A) {
        let (device, design, cache) =
            (first_device(), algorithm.opencl(), tempfile::tempdir().unwrap());
        let compiler =
            Compiler::new(&device, design.files(), &options(&cache), &Reporter::new(drop)).unwrap();
        // A GPU's knobs too, so that a CPU driver tests the code behind them.
        for is_gpu in [false, true] {
            let knobs = design.knobs(&opencl::Device { is_gpu, ..device.clone() });
            for turn in 0..knobs.iter().map(|knob| knob.values.len()).max().unwrap() {
                let value =
                    |knob: &opencl::Knob| (knob.name, knob.values[turn % knob.values.len()]);
                let variant =
                    Variant { vendor: device.vendor, defines: knobs.iter().map(value).collect() };
                let mut searcher = design.searcher(&compiler, &variant).unwrap();
                assert_agrees(
                    &algorithm,
                    &mut *searcher,
                    &format!("{}, {variant}", algorithm.name()),
                );

                let (job, lease) = (algorithm.test_job(), Lease { start: 0, count: 256 });
                searcher.prepare(&job, &Preparation::UNWATCHED).unwrap();
                searcher.launch(&job, lease, job.bar(1.0)).unwrap();
                assert!(matches!(searcher.collect().unwrap(), Harvest::Overflowed));
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs an OpenCL device"]
async fn opencl_kernels_agree_with_the_plain_check_at_every_knob_value() {
    for_each_algorithm(EveryKnob).await;
}

#[tokio::test]
#[ignore = "needs an OpenCL device"]
async fn opencl_falls_back_to_the_portable_kernel_with_a_warning() {
    let real = first_device();
    let foreign = if real.vendor == Vendor::Amd { Vendor::Nvidia } else { Vendor::Amd };
    let (events, received) = std::sync::mpsc::channel();
    let reporter = Reporter::new(move |event| events.send(event).unwrap());
    let (algorithm, cache) = (super::Bitcoin(super::Sha256d), tempfile::tempdir().unwrap());
    let device = opencl::Device { vendor: foreign, ..real };

    let tested = open_opencl(&algorithm, &device, &options(&cache), &reporter).unwrap();
    assert!(tested.method.starts_with("portable kernel"), "{}", tested.method);
    let warned = |event| matches!(event, Event::Warning { text } if text.contains("portable"));
    assert!(received.try_iter().any(warned));
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_falls_back_to_small_groups_unless_the_size_was_given() {
    let (device, cache) =
        (opencl::Device { is_gpu: true, ..first_device() }, tempfile::tempdir().unwrap());
    let open = |kernels_limit, group_size| {
        let test = |_: &Compiler, variant: &Variant| {
            let size = variant.get(opencl::GROUP_SIZE);
            anyhow::ensure!(size <= kernels_limit, "{size} is too many");
            Ok(size)
        };
        let knobs = [opencl::Knob::new(opencl::GROUP_SIZE, &[256, 128])];
        let options = opencl::Options { group_size, ..options(&cache) };
        opencl::open_untuned(&[], &knobs, test, &device, &options, &Reporter::new(drop))
            .map_err(|error| error.to_string())
    };
    assert_eq!([open(256, None), open(100, None)], [Ok(256), Ok(64)]);
    assert_eq!(open(32, None), Err("256 is too many".into()));
    assert_eq!(open(100, Some(128)), Err("128 is too many".into()));
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_scrypt_splits_its_scratch_at_the_allocation_limit() {
    let (algorithm, cache) = (super::Bitcoin(super::Scrypt), tempfile::tempdir().unwrap());
    // Room for 64 hashes, so that the longer leases reach the fourth piece.
    let device = opencl::Device { largest_buffer: 8 << 20, is_gpu: false, ..first_device() };
    let design = algorithm.opencl();
    let compiler =
        Compiler::new(&device, design.files(), &options(&cache), &Reporter::new(drop)).unwrap();
    let defines = design.knobs(&device).iter().map(|knob| (knob.name, knob.values[0])).collect();
    let mut searcher =
        design.searcher(&compiler, &Variant { vendor: device.vendor, defines }).unwrap();
    assert_eq!(searcher.shape().largest, 256);
    assert_agrees(&algorithm, &mut *searcher, "split scratch");
}
