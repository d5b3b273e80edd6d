//! Each kernel under Oclgrind's race detector, for which even the self-test is too large.

use ruint::aliases::U256;

use crate::chains::primecoin::gpu;
use crate::chains::primecoin::gpu::DeviceStages;
use crate::chains::primecoin::plan::{Sieve, hash_of};
use crate::chains::primecoin::self_test::{
    check_headers, check_sieve, check_tests, genesis, numbers_of,
};
use crate::chains::primecoin::wheel::Wheel;
use crate::chains::tests::conformance::{first_device, options};
use crate::chains::tests::portability::oclgrind::assert_no_complaint;
use crate::engine::Reporter;
use crate::opencl::{self, KernelSpec};

/// Deep enough for each tier of primes.
const SIEVE: Sieve = Sieve { length: 4, layers: 5, width: 1 << 13, depth: 5000 };

#[test]
#[ignore = "needs Oclgrind"]
fn oclgrind_finds_no_race_in_primecoins_kernels() {
    assert_no_complaint("oclgrind_finds_no_race_in_primecoins_kernels", || {
        let device = first_device();
        let cache = tempfile::tempdir().unwrap();
        let params = gpu::KernelSpec.params(&opencl::Device { is_gpu: true, ..device.clone() });
        let files = gpu::KernelSpec.files();
        let reporter = Reporter::new(drop);
        let mut stages = opencl::open_untuned(
            files,
            &params,
            DeviceStages::new,
            &device,
            &options(&cache),
            &reporter,
        )
        .unwrap();

        assert!(check_headers(&mut stages, SIEVE, 0..8).unwrap().is_some());
        let plan = Wheel::new(SIEVE, hash_of(&genesis()) | U256::ONE << 255).take(1);
        assert!(!check_sieve(&mut stages, &plan).unwrap().is_empty());

        let (plan, mut numbers) = numbers_of(320, SIEVE, 4);
        numbers.extend(numbers_of(340, SIEVE, 4).1);
        check_tests(&mut stages, &plan, &numbers, 1).unwrap();
    });
}
