//! Compiles every kernel for AMD cards with clang and ROCm's library, and reads what it needs.
//! `--nocapture` shows the figures.

use std::process::Command;

use super::amd_loops::{Cost, USUAL};
use super::programs::{lasting_programs, modest_card, period_program};
use crate::chains::progpow::variants::{COINS, RAVENCOIN};
use crate::opencl::Vendor;

/// Polaris, with wavefronts of 64, and RDNA 2 and 3, with 32.
const TARGETS: [&str; 3] = ["gfx803", "gfx1030", "gfx1100"];

/// Keys of a kernel's metadata, and the most that each may be.
const LIMITS: [(&str, u32); 4] = [
    (".group_segment_fixed_size", 32 << 10),
    (".max_flat_workgroup_size", 256),
    (".kernarg_segment_size", 1 << 10),
    // Scratch memory is legal, but means that a loop stayed rolled or that registers ran out.
    (".private_segment_fixed_size", 0),
];

/// Debian 12's is older than RDNA 3, and lacks only a file that holds the version's number.
fn device_library() -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    let place = |name: &str| copy.path().join(name);
    let library = format!("/usr/lib/{}-linux-gnu/amdgcn/bitcode", std::env::consts::ARCH);
    for file in std::fs::read_dir(library).unwrap().flatten() {
        std::fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }
    std::fs::copy(place("oclc_isa_version_1030.bc"), place("oclc_isa_version_1100.bc")).unwrap();
    copy
}

fn assembly(source: &str, build_options: &str, target: &str) -> String {
    let file = tempfile::Builder::new().suffix(".cl").tempfile().unwrap();
    std::fs::write(&file, source).unwrap();
    let library = device_library();
    let output = Command::new("clang-15")
        .args(["--target=amdgcn-amd-amdhsa", "-O3", "-Werror", "-S", "-o", "-"])
        .args([
            format!("-mcpu={target}"),
            format!("--rocm-device-lib-path={}", library.path().display()),
        ])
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

#[test]
#[ignore = "needs clang-15, rocm-device-libs and an OpenCL device"]
fn amdgcn_builds_of_an_opencl_period_kernel_have_no_barrier_after_the_start() {
    for (coin, target) in COINS.into_iter().zip(TARGETS.into_iter().cycle()) {
        let (source, build_options) = period_program(coin, &modest_card(Vendor::Amd));
        let assembly = assembly(&source, &build_options, target);
        assert_fits(&assembly, &format!("{target}, {}", coin.variant.name));
        let (_, search) = assembly.split_once("\nsearch:").unwrap();
        let (search, _) = search.split_once(".end_amdhsa_kernel").unwrap();
        assert_eq!(search.matches("s_barrier").count(), 1, "{target}");
        assert!(search.contains("ds_bpermute"));
    }
}

#[test]
#[ignore = "needs clang-15, rocm-device-libs and an OpenCL device"]
fn amdgcn_builds_of_the_opencl_kernels_fit_a_modest_card_at_their_usual_cost() {
    let card = modest_card(Vendor::Amd);
    let mut programs = lasting_programs(&card);
    programs.push(vec![period_program(&RAVENCOIN, &card)]);
    let mut costs = Vec::new();
    for variants in programs {
        // The defaults are compiled for each target, and the other values for the targets in turn.
        let all_targets = (0..TARGETS.len()).map(|target| (0, target));
        for (turn, target) in
            all_targets.chain((1..variants.len()).map(|turn| (turn, turn % TARGETS.len())))
        {
            let (source, build_options) = &variants[turn];
            assert!(build_options.contains("VENDOR_AMD"), "{build_options}");
            let assembly = assembly(source, build_options, TARGETS[target]);
            assert_fits(&assembly, &format!("{}, {build_options}", TARGETS[target]));
            for (kernel, usual) in USUAL.iter().filter(|_| turn == 0) {
                let cost = Cost::of(kernel, &assembly);
                costs.extend(cost.map(|cost| (kernel, TARGETS[target], cost, usual[target])));
            }
        }
    }
    for (kernel, target, cost, _) in &costs {
        println!("the main loop of {kernel} on {target}: {cost:?}");
    }
    assert_eq!(costs.len(), USUAL.len() * TARGETS.len());
    assert!(costs.iter().all(|&(.., cost, usual)| cost.is_close_to(usual)), "a cost has changed");
}
