//! Notices lane code that has fallen out of line, or grown, by counting instructions. Such code is
//! still right, so no other test would.

use std::fs;
use std::process::Command;

use super::conformance::{Check, HashAlgorithm, for_each_hash};
use crate::chains::{primecoin, signum};
use crate::engine::{Job, Lease, Preparation};
use crate::simd::{Level, Simd};

/// Instructions for each piece of work, with SSE2 and with AVX2: the levels that Valgrind runs.
/// They include a launch's setting up, which a test build does not inline.
const USUAL: [(&str, [u64; 2]); 8] = [
    ("sha256d", [2309, 803]),
    ("scrypt", [1_230_377, 535_869]),
    ("decred-blake3", [667, 337]),
    ("decred-blake256", [1481, 783]),
    ("ethash", [17_427, 7977]),
    ("kawpow", [430_388, 237_590]),
    ("fermat", [171_100, 84_995]),
    ("signum scan", [2186, 997]),
];
/// Room for another version of the compiler.
const ALLOWED: f64 = 1.25;
const PIECES: u64 = 256;
const IS_COUNTING: &str = "ORECART_IS_COUNTING";

/// Valgrind counts what runs within this, and writes a file each time that it ends.
#[inline(never)]
fn counted_work(name: &str, work: &mut dyn FnMut()) {
    work();
    println!("counted {name}");
}

struct Count(Simd);

impl Check for Count {
    fn run<A: HashAlgorithm>(&mut self, algorithm: A) {
        let job = algorithm.test_job();
        let (mut searcher, _) = algorithm.cpu(self.0);
        searcher.prepare(&job, &Preparation::UNWATCHED).unwrap();
        counted_work(algorithm.name(), &mut || {
            searcher.launch(&job, Lease { start: 0, count: PIECES }, job.threshold(0.0)).unwrap();
            searcher.collect().unwrap();
        });
    }
}

impl Count {
    /// Primecoin and Signum. Plotting runs the same Shabal as the scan.
    fn run_the_rest(&self) {
        let numbers = vec![ruint::aliases::U384::MAX >> 64_usize; PIECES as usize];
        counted_work("fermat", &mut || drop(primecoin::fermat::passes(self.0, &numbers)));
        let scoops = vec![[0; 16]; PIECES as usize];
        counted_work("signum scan", &mut || {
            std::hint::black_box(signum::farm::scan::lowest(self.0, &[0; 32], &scoops));
        });
    }
}

/// Runs itself again under Valgrind, where it does the work.
#[test]
#[ignore = "needs Valgrind, and a processor with AVX2"]
fn valgrind_counts_the_usual_instructions_in_each_hash() {
    if std::env::var_os(IS_COUNTING).is_some() {
        for level in [Level::Sse2, Level::Avx2] {
            let mut count = Count(Simd::new(level).unwrap());
            for_each_hash(&mut count);
            count.run_the_rest();
        }
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let output = Command::new("valgrind")
        .args(["--tool=callgrind", "--callgrind-out-file=counts", "--collect-atstart=no"])
        .args(
            ["--toggle-collect", "--dump-after"]
                .map(|flag| format!("{flag}={}::counted_work", module_path!())),
        )
        .arg(std::env::current_exe().unwrap())
        .args(["--ignored", "--nocapture", "valgrind_counts"])
        .env(IS_COUNTING, "1")
        .current_dir(&folder)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");

    let printed = String::from_utf8(output.stdout).unwrap();
    let names = Vec::from_iter(printed.lines().filter_map(|line| line.split_once("counted ")));
    assert_eq!(names.len(), 2 * USUAL.len());
    let counted = |nth: usize| {
        let file = fs::read_to_string(folder.path().join(format!("counts.{}", nth + 1))).unwrap();
        let total = file.lines().find_map(|line| line.strip_prefix("totals: ")).unwrap();
        total.parse::<u64>().unwrap() / PIECES
    };
    let found: [_; USUAL.len()] =
        std::array::from_fn(|nth| (names[nth].1, [nth, nth + USUAL.len()].map(counted)));
    for ((name, counts), (usual_name, usual)) in found.into_iter().zip(USUAL) {
        let is_usual = |level: usize| {
            (1.0 / ALLOWED..ALLOWED).contains(&(counts[level] as f64 / usual[level] as f64))
        };
        assert!(name == usual_name && is_usual(0) && is_usual(1), "{name} has changed: {found:?}");
    }
}

/// Lets the test that searches for calls of intrinsics show that it sees one.
#[allow(unsafe_code)]
fn link_a_function_out_of_line() {
    use std::arch::x86_64::{__m256i, _mm256_mullo_epi32};
    #[inline(never)]
    unsafe fn out_of_line(vector: &mut __m256i) {
        // SAFETY: nothing calls this.
        *vector = unsafe { _mm256_mullo_epi32(*vector, *vector) };
    }
    std::hint::black_box(out_of_line as unsafe fn(&mut __m256i));
}

/// This covers AVX-512 and the SHA extensions too, on any processor. Code that was compiled without
/// an instruction set cannot inline its intrinsics, and has to call them.
#[test]
#[ignore = "needs objdump"]
fn objdump_counts_no_call_of_a_vector_intrinsic() {
    link_a_function_out_of_line();
    let output = Command::new("objdump")
        .args(["--disassemble", "--demangle", "--no-show-raw-insn"])
        .arg(std::env::current_exe().unwrap())
        .output()
        .unwrap();
    let listing = String::from_utf8(output.stdout).unwrap();
    let mut function = "";
    let mut callers = Vec::new();
    for line in listing.lines() {
        if line.ends_with(">:") {
            function = line;
        } else if line.contains("core_arch::x86")
            && line.contains("::_mm")
            && !function.contains("core_arch")
        {
            callers.push(function);
        }
    }
    callers.dedup();
    // The test of the lanes need not be fast, and these two crates are not ours to tune.
    let is_excused = |name: &str| {
        ["simd::tests", "poly1305::", "memchr::"].iter().any(|part| name.contains(part))
    };
    callers.retain(|name| !is_excused(name));
    assert!(matches!(callers[..], [only] if only.contains("::out_of_line")), "{callers:#?}");
}
