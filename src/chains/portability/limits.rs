//! Runs every family's GPU kernels on a device that reports little room.

use crate::chains::conformance::{assert_agrees, first_device, options};
use crate::chains::signum::NONCE_BYTES;
use crate::chains::signum::nonces::Means;
use crate::chains::{Algorithm, Name, Task, open_opencl};
use crate::engine::{Harvest, Job, Lease, Preparation, Reporter};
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

struct Run {
    has_hashes: bool,
}

impl Task for Run {
    type Output = ();

    /// Opening a device runs its self-test.
    async fn run<A: Algorithm>(self, algorithm: A) {
        let (name, cache) = (algorithm.name(), tempfile::tempdir().unwrap());
        let tested = open_opencl(&algorithm, &small_card(), &options(&cache), &Reporter::new(drop))
            .expect(name);
        if self.has_hashes {
            let (mut searcher, job) = (tested.into_searcher(), algorithm.test_job());
            assert_agrees(&algorithm, &mut *searcher, name);
            // A launch that fills the device takes the most memory.
            let lease = Lease { start: 0, count: searcher.shape().granule };
            searcher.prepare(&job, &Preparation::UNWATCHED).unwrap();
            searcher.launch(&job, lease, job.bar(0.0)).expect(name);
            assert!(matches!(searcher.collect().expect(name), Harvest::Complete(_)), "{name}");
        } else {
            let wide = Device { compute_units: 64, ..small_card() };
            open_opencl(&algorithm, &wide, &options(&cache), &Reporter::new(drop)).expect(name);
        }
    }

    async fn run_signum(self) {
        let cache = tempfile::tempdir().unwrap();
        let means = Means::OpenCl(Box::new(small_card()), options(&cache));
        means.open(&Reporter::new(drop)).unwrap();
        let bytes = means.largest_batch() as u64 * NONCE_BYTES;
        assert!(bytes <= small_card().largest_buffer, "a batch has {bytes} bytes");
    }
}

#[tokio::test]
#[ignore = "needs an OpenCL device"]
async fn opencl_every_family_runs_on_a_small_card() {
    for name in Name::distinct() {
        name.run(Run { has_hashes: name != Name::Primecoin }).await;
    }
}
