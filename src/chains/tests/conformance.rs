//! Holds every searcher of every algorithm in the registry to the plain check.

use crate::chains::AlgorithmId;
use crate::chains::bitcoin::{Bitcoin, ProofOfWork, Scrypt, Sha256d};
use crate::chains::common::Algorithm;
use crate::chains::common::algorithm::open_opencl;
use crate::chains::decred::{Decred, Hash};
use crate::chains::ethash::Ethash;
use crate::chains::ethash::tests::known_answers::shrunken_job;
use crate::chains::progpow::variants::RAVENCOIN;
use crate::chains::progpow::{self, ProgPow};
use crate::engine::{
    Event, Index, Job, LaunchResult, Lease, Preparation, Reporter, Searcher, Verified,
};
use crate::opencl::{self, Compiler, KernelSpec, Variant, Vendor};
use crate::simd::Simd;
use crate::util::cache::Cache;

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

pub fn assert_agrees<A: HashAlgorithm>(
    algorithm: &A,
    searcher: &mut dyn Searcher<A::Job>,
    what: &str,
) {
    assert_agrees_on(algorithm.test_job(), searcher, what);
}

pub fn assert_agrees_on<J: Job>(job: J, searcher: &mut dyn Searcher<J>, what: &str) {
    let job = std::sync::Arc::new(job);
    let mut rng = fastrand::Rng::with_seed(7);
    searcher.prepare(&job, &Preparation::UNWATCHED).unwrap();
    for lease in leases(job.space().row, &mut rng) {
        let mut search = |threshold| {
            searcher.launch(&job, lease, threshold).unwrap();
            let LaunchResult::Complete(mut proofs) = searcher.collect().unwrap() else {
                panic!("{what}")
            };
            proofs.sort_unstable();
            proofs
        };
        let indexes = |proofs: &[_]| proofs.iter().map(J::index_of).collect::<Vec<_>>();
        let all = search(job.threshold(1.0));
        assert_eq!(indexes(&all), Vec::from_iter(lease.start..lease.end()), "{what}");

        // The lowest hash of the lease ties with the first threshold and just misses the second.
        let top_word = |proof| {
            let verified = Verified::check(&job, proof, lease, job.threshold(1.0), 0).unwrap();
            u32::from_be_bytes(*verified.score().hash.first_chunk().unwrap())
        };
        let words: Vec<_> = all.into_iter().map(top_word).collect();
        let lowest = *words.iter().min().unwrap();
        for threshold in [lowest, lowest - 1, 0x9000_0000] {
            let threshold = crate::engine::ReportThreshold { value: threshold, odds: 0.5 };
            let expected =
                (lease.start..).zip(&words).filter(|&(_, &word)| word <= threshold.value);
            let expected: Vec<_> = expected.map(|(index, _)| index).collect();
            assert_eq!(indexes(&search(threshold)), expected, "{what}, {lease:?}");
        }
    }
}

/// An algorithm whose searchers compare a hash with a threshold.
pub trait HashAlgorithm: Algorithm {
    /// A job that nothing wins, and that is cheap to prepare.
    fn test_job(&self) -> Self::Job {
        self.practice_job([0x5a; 32], 1e30)
    }
}

impl<P: ProofOfWork> HashAlgorithm for Bitcoin<P> {}

impl HashAlgorithm for Decred {}

impl HashAlgorithm for Ethash {
    fn test_job(&self) -> Self::Job {
        shrunken_job(0)
    }
}

impl HashAlgorithm for ProgPow {
    fn test_job(&self) -> Self::Job {
        progpow::tests::known_answers::shrunken_job(RAVENCOIN.variant, 0)
    }
}

pub trait Check {
    fn run<A: HashAlgorithm>(&mut self, algorithm: A);
}

pub fn for_each_hash(check: &mut impl Check) {
    let cache = tempfile::tempdir().unwrap();
    for id in AlgorithmId::distinct() {
        match id {
            AlgorithmId::Sha256d => check.run(Bitcoin(Sha256d)),
            AlgorithmId::Scrypt => check.run(Bitcoin(Scrypt)),
            AlgorithmId::Decred | AlgorithmId::DecredBlake3 => {
                check.run(Decred(Some(Hash::Blake3)))
            }
            AlgorithmId::DecredBlake256 => check.run(Decred(Some(Hash::Blake256))),
            AlgorithmId::Ethash | AlgorithmId::Etchash => {
                check.run(Ethash::original(Cache::at(cache.path())))
            }
            AlgorithmId::Kawpow => check.run(ProgPow::new(&RAVENCOIN, Cache::at(cache.path()))),
            // They have tests of their own.
            AlgorithmId::Firopow
            | AlgorithmId::Evrprogpow
            | AlgorithmId::Meowpow
            | AlgorithmId::Progpowz
            | AlgorithmId::Primecoin
            | AlgorithmId::Signum => {}
        }
    }
}

struct EverySimdLevel;

impl Check for EverySimdLevel {
    fn run<A: HashAlgorithm>(&mut self, algorithm: A) {
        for simd in Simd::supported() {
            let what = format!("{} with {}", algorithm.name(), simd.level());
            assert_agrees(&algorithm, &mut *algorithm.cpu(simd).0, &what);
            crate::chains::common::algorithm::open_cpu(&algorithm, simd).expect(&what);
        }
    }
}

#[test]
fn every_simd_level_agrees_with_the_plain_check() {
    for_each_hash(&mut EverySimdLevel);
}

pub fn first_device() -> opencl::Device {
    opencl::discover().unwrap().remove(0)
}

pub fn options(cache: &tempfile::TempDir) -> opencl::Options {
    opencl::Options { tune: opencl::Tune::Never, ..opencl::Options::new(Cache::at(cache.path())) }
}

struct EveryParam;

impl Check for EveryParam {
    fn run<A: HashAlgorithm>(&mut self, algorithm: A) {
        let device = first_device();
        let spec = algorithm.opencl();
        let cache = tempfile::tempdir().unwrap();
        let compiler =
            Compiler::new(&device, spec.files(), &options(&cache), &Reporter::new(drop)).unwrap();
        // A GPU's parameters too, so that a CPU driver tests the code behind them.
        for is_gpu in [false, true] {
            let params = spec.params(&opencl::Device { is_gpu, ..device.clone() });
            for turn in 0..params.iter().map(|param| param.values.len()).max().unwrap() {
                let value = |param: &opencl::TuningParam| {
                    (param.name, param.values[turn % param.values.len()])
                };
                let variant =
                    Variant { vendor: device.vendor, defines: params.iter().map(value).collect() };
                let mut searcher = spec.searcher(&compiler, &variant).unwrap();
                assert_agrees(
                    &algorithm,
                    &mut *searcher,
                    &format!("{}, {variant}", algorithm.name()),
                );

                let job = algorithm.test_job();
                let lease = Lease { start: 0, count: 256 };
                searcher.prepare(&job, &Preparation::UNWATCHED).unwrap();
                searcher.launch(&job, lease, job.threshold(1.0)).unwrap();
                assert!(matches!(searcher.collect().unwrap(), LaunchResult::Overflowed));
            }
        }
    }
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_kernels_agree_with_the_plain_check_at_every_parameter_value() {
    for_each_hash(&mut EveryParam);
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_falls_back_to_the_portable_kernel_with_a_warning() {
    let real = first_device();
    let foreign = if real.vendor == Vendor::Amd { Vendor::Nvidia } else { Vendor::Amd };
    let (events, received) = std::sync::mpsc::channel();
    let reporter = Reporter::new(move |event| events.send(event).unwrap());
    let algorithm = Bitcoin(Sha256d);
    let cache = tempfile::tempdir().unwrap();
    let device = opencl::Device { vendor: foreign, ..real };

    let tested = open_opencl(&algorithm, &device, &options(&cache), &reporter).unwrap();
    assert!(tested.method.starts_with("portable kernel"), "{}", tested.method);
    let warned = |event| matches!(event, Event::Warning { text } if text.contains("portable"));
    assert!(received.try_iter().any(warned));
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_falls_back_to_small_groups_unless_the_size_was_given() {
    let device = opencl::Device { is_gpu: true, ..first_device() };
    let cache = tempfile::tempdir().unwrap();
    let open = |kernels_limit, group_size| {
        let test = |_: &Compiler, variant: &Variant| {
            let size = variant.get(opencl::GROUP_SIZE);
            anyhow::ensure!(size <= kernels_limit, "{size} is too many");
            Ok(size)
        };
        let params = [opencl::TuningParam::new(opencl::GROUP_SIZE, &[256, 128])];
        let options = opencl::Options { group_size, ..options(&cache) };
        opencl::open_untuned(&[], &params, test, &device, &options, &Reporter::new(drop))
            .map_err(|error| error.to_string())
    };
    assert_eq!([open(256, None), open(100, None)], [Ok(256), Ok(64)]);
    assert_eq!(open(32, None), Err("256 is too many".into()));
    assert_eq!(open(100, Some(128)), Err("128 is too many".into()));
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_scrypt_splits_its_scratch_at_the_allocation_limit() {
    let algorithm = Bitcoin(Scrypt);
    let cache = tempfile::tempdir().unwrap();
    // Room for 64 hashes, so that the longer leases reach the fourth piece.
    let device = opencl::Device { largest_buffer: 8 << 20, is_gpu: false, ..first_device() };
    let spec = algorithm.opencl();
    let compiler =
        Compiler::new(&device, spec.files(), &options(&cache), &Reporter::new(drop)).unwrap();
    let defines = spec.params(&device).iter().map(|param| (param.name, param.values[0])).collect();
    let mut searcher =
        spec.searcher(&compiler, &Variant { vendor: device.vendor, defines }).unwrap();
    assert_eq!(searcher.limits().largest, 256);
    assert_agrees(&algorithm, &mut *searcher, "split scratch");
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_a_value_is_never_passed_for_a_buffer_even_to_a_cached_kernel() {
    let text = "kernel void fill(ulong value, global ulong *out) { *out = value; }";
    let files = [opencl::SourceFile { name: "fill.cl", text }];
    let cache = tempfile::tempdir().unwrap();
    let compiler =
        Compiler::new(&first_device(), &files, &options(&cache), &Reporter::new(drop)).unwrap();
    let variant = Variant { vendor: Vendor::Portable, defines: vec![(opencl::GROUP_SIZE, 1)] };
    let queue = opencl::Queue::new(&compiler.allocator()).unwrap();
    let buffer = compiler.allocator().buffer::<u64>(1).unwrap();
    for _ in ["compiled", "cached"] {
        let kernel = compiler.build(&variant).unwrap().kernel("fill").unwrap();
        let refusal = |arguments: &[&dyn opencl::Argument]| {
            queue.run(&kernel, arguments, 1).err().unwrap().to_string()
        };
        assert_eq!(refusal(&[&7_u64, &7_u64]), "kernel fill takes a buffer as argument 1");
        assert_eq!(refusal(&[&buffer, &buffer]), "kernel fill takes a value as argument 0");
        assert_eq!(refusal(&[&7_u64]), "kernel fill takes 2 arguments, not 1");
        queue.run(&kernel, &[&7_u64, &buffer], 1).unwrap().wait().unwrap();
    }
}
