//! Runs unit tests on Oclgrind's device, which has only the local memory that OpenCL 1.2 promises.

use std::process::Command;

use crate::chains::bitcoin::{Bitcoin, Scrypt};
use crate::chains::common::algorithm::open_opencl;
use crate::chains::tests::conformance::{first_device, options};
use crate::engine::Reporter;
use crate::opencl::Options;

const INSIDE: &str = "ORECART_TEST_UNDER_OCLGRIND";

/// Starts the test called `name` again under Oclgrind, where it runs `body`. Returns Oclgrind's
/// complaints, or none to that second run.
fn complaints(name: &str, body: impl FnOnce()) -> Option<String> {
    if std::env::var_os(INSIDE).is_some() {
        assert_eq!(first_device().platform, "Oclgrind");
        body();
        return None;
    }
    let output = Command::new("oclgrind")
        .args(["--data-races", "--uniform-writes", "--check-api", "--max-errors", "3"])
        .args(["--local-mem-size", "32768", "--max-wgsize", "256"])
        .arg(std::env::current_exe().unwrap())
        .args([name, "--include-ignored"])
        .env(INSIDE, "1")
        // The loader is opened by name, which passes a preloaded library by.
        .env("OPENCL_DYLIB_PATH", "liboclgrind-rt.so;/usr/lib/oclgrind/liboclgrind-rt.so")
        .output()
        .expect("Oclgrind is not installed");
    let [verdict, log] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(verdict.contains("ok. 1 passed"), "{verdict}\n{log}");
    Some(log)
}

pub fn assert_no_complaint(name: &str, body: impl FnOnce()) {
    let log = complaints(name, body).unwrap_or_default();
    assert!(log.is_empty(), "{log}");
}

#[test]
#[ignore = "needs Oclgrind"]
fn oclgrind_refuses_a_kernel_with_too_much_local_memory_and_the_error_says_why() {
    let name = "oclgrind_refuses_a_kernel_with_too_much_local_memory_and_the_error_says_why";
    complaints(name, || {
        let cache = tempfile::tempdir().unwrap();
        let options = Options { group_size: Some(256), ..options(&cache) };
        let opened = open_opencl(&Bitcoin(Scrypt), &first_device(), &options, &Reporter::new(drop));
        let error = format!("{:#}", opened.err().unwrap());
        assert!(
            error.contains("37888 bytes of local memory where the device has 32768"),
            "{error}"
        );
    });
}
