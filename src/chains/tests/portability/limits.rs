//! Runs every family's GPU kernels on a device that reports little room.

use crate::chains::common::algorithm::open_opencl;
use crate::chains::primecoin::Primecoin;
use crate::chains::signum::NONCE_BYTES;
use crate::chains::signum::nonces::NonceDevice;
use crate::chains::tests::conformance::{
    Check, HashAlgorithm, assert_agrees, first_device, for_each_hash, options,
};
use crate::engine::{DeviceInfo, Job, LaunchResult, Lease, Preparation, Reporter};
use crate::hardware::Backend;
use crate::opencl::Device;

/// With AMD's limit on a group, and the lowest limit on a buffer that OpenCL 1.2 allows.
fn small_card() -> Device {
    Device {
        is_gpu: true,
        compute_units: 2,
        memory: 512 << 20,
        memory_budget: 384 << 20,
        memory_limit: 512 << 20,
        largest_buffer: 128 << 20,
        largest_group: 256,
        ..first_device()
    }
}

struct Run;

impl Check for Run {
    /// Opening a device runs its self-test.
    fn run<A: HashAlgorithm>(&mut self, algorithm: A) {
        let name = algorithm.name();
        let cache = tempfile::tempdir().unwrap();
        let tested = open_opencl(&algorithm, &small_card(), &options(&cache), &Reporter::new(drop));
        let mut searcher = tested.expect(name).into_searcher();
        let job = algorithm.test_job();
        assert_agrees(&algorithm, &mut *searcher, name);
        // A launch that fills the device takes the most memory.
        let lease = Lease { start: 0, count: searcher.limits().granule };
        searcher.prepare(&job, &Preparation::UNWATCHED).unwrap();
        searcher.launch(&job, lease, job.threshold(0.0)).expect(name);
        assert!(matches!(searcher.collect().expect(name), LaunchResult::Complete(_)), "{name}");
    }
}

#[test]
#[ignore = "needs an OpenCL device"]
fn opencl_every_family_runs_on_a_small_card() {
    for_each_hash(&mut Run);

    let cache = tempfile::tempdir().unwrap();
    let reporter = Reporter::new(drop);
    for card in [small_card(), Device { compute_units: 64, ..small_card() }] {
        open_opencl(&Primecoin, &card, &options(&cache), &reporter).expect("primecoin");
    }

    let backend = Backend::OpenCl(Box::new(small_card()), options(&cache));
    let plotter = NonceDevice { info: DeviceInfo::new("gpu0", ""), backend };
    plotter.open(&reporter).unwrap();
    let bytes = plotter.largest_batch() as u64 * NONCE_BYTES;
    assert!(bytes <= small_card().largest_buffer, "a batch has {bytes} bytes");
}
