//! Compiles every kernel for AMD cards with clang and ROCm's library, and reads what it needs.
//! `--nocapture` shows the figures.

use std::collections::HashSet;
use std::process::Command;

use crate::chains::conformance::{first_device, options};
use crate::chains::{Algorithm, Name, Task, signum};
use crate::engine::Reporter;
use crate::opencl::{self, Compiler, Design, Device, Knob, SourceFile, Vendor};

/// Polaris, with wavefronts of 64, and RDNA 2, with 32.
const TARGETS: [&str; 2] = ["gfx803", "gfx1030"];

/// Keys of a kernel's metadata, and the most that each may be.
const LIMITS: [(&str, u32); 4] = [
    (".group_segment_fixed_size", 32 << 10),
    (".max_flat_workgroup_size", 256),
    (".kernarg_segment_size", 1 << 10),
    // Scratch memory is legal, but means that a loop stayed rolled or that registers ran out.
    (".private_segment_fixed_size", 0),
];

fn modest_card() -> Device {
    Device { vendor: Vendor::Amd, is_gpu: true, largest_group: 256, ..first_device() }
}

fn assembly(source: &str, build_options: &str, target: &str) -> String {
    let file = tempfile::Builder::new().suffix(".cl").tempfile().unwrap();
    std::fs::write(&file, source).unwrap();
    let library = format!("/usr/lib/{}-linux-gnu/amdgcn/bitcode", std::env::consts::ARCH);
    let output = Command::new("clang-15")
        .args(["--target=amdgcn-amd-amdhsa", "-O3", "-Werror", "-S", "-o", "-"])
        .args([format!("-mcpu={target}"), format!("--rocm-device-lib-path={library}")])
        .args(build_options.split(' '))
        .arg(file.path())
        .output()
        .expect("clang-15 is not installed");
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{target}, {build_options}:\n{log}");
    String::from_utf8(output.stdout).unwrap()
}

fn assert_fits(assembly: &str, what: &str) {
    let (_, metadata) = assembly.split_once("amdhsa.kernels:").unwrap();
    let kernels: Vec<_> = metadata.split("\n  - .").skip(1).collect();
    assert!(!kernels.is_empty(), "{what}: {metadata}");
    for kernel in kernels {
        let field = |key: &str| {
            let (_, rest) = kernel.split_once(&format!("\n    {key}:")).expect(key);
            rest.split_whitespace().next().unwrap()
        };
        let figures = String::from_iter(LIMITS.map(|(key, _)| format!(" {key} {}", field(key))));
        let [name, vector, scalar] = [".name", ".vgpr_count", ".sgpr_count"].map(field);
        println!("{name} ({what}):{figures}, {vector} vector and {scalar} scalar registers");
        for (key, most) in LIMITS {
            let value: u32 = field(key).parse().unwrap();
            assert!(value <= most, "{name} ({what}) has {key} {value}");
        }
    }
}

/// The defaults are compiled for each target, and the other values for the targets in turn.
fn assert_compiles(files: &[SourceFile], knobs: &[Knob], compiled: &mut HashSet<(String, String)>) {
    let (card, cache, reporter) =
        (modest_card(), tempfile::tempdir().unwrap(), Reporter::new(drop));
    let mut knobs = knobs.to_vec();
    for turn in 0..knobs.iter().map(|knob| knob.values.len()).max().unwrap() {
        let input = |compiler: &Compiler, variant: &_| Ok(compiler.input(variant));
        let (source, build_options) =
            opencl::open_untuned(files, &knobs, input, &card, &options(&cache), &reporter).unwrap();
        assert!(build_options.contains("VENDOR_AMD"), "{build_options}");
        if compiled.insert((source.clone(), build_options.clone())) {
            let targets = if turn == 0 { &TARGETS } else { &TARGETS[turn % TARGETS.len()..][..1] };
            for target in targets {
                let what = format!("{target}, {build_options}");
                assert_fits(&assembly(&source, &build_options, target), &what);
            }
        }
        knobs.iter_mut().for_each(|knob| knob.values.rotate_left(1));
    }
}

/// With the inputs that have been compiled, since some algorithms share their kernels.
struct Compile<'a>(&'a mut HashSet<(String, String)>);

impl Task for Compile<'_> {
    type Output = ();

    async fn run<A: Algorithm>(self, algorithm: A) {
        let design = algorithm.opencl();
        assert_compiles(design.files(), &design.knobs(&modest_card()), self.0);
    }

    async fn run_signum(self) {
        use signum::nonces::gpu;
        assert_compiles(&[gpu::SOURCE], &gpu::knobs(&modest_card()), self.0);
    }
}

#[tokio::test]
#[ignore = "needs clang-15, rocm-device-libs and an OpenCL device"]
async fn amdgcn_builds_of_the_opencl_kernels_fit_a_modest_card() {
    let mut compiled = HashSet::new();
    for name in Name::distinct() {
        name.run(Compile(&mut compiled)).await;
    }
}
