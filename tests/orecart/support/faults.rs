//! Disks that fail and devices that lie, for the binary to meet.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use tempfile::{NamedTempFile, TempDir};

use super::miner::{Miner, Output, command, run_command};
use crate::kernels::edited;

pub const EIO: u32 = 5;
pub const ENOSPC: u32 = 28;
pub const SLOW_DISK: &str = "s .unfinished 0 slow 4";
const KERNEL: &str = "src/chains/signum/nonces/nonces.cl";

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/counterparts/faulty_disk.c");
    // Built under another name, since another test process may have the old one loaded.
    let built = NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let flags = ["-shared", "-fPIC", "-O1", "-Wall", "-Werror", source, "-ldl", "-o"];
    run_command(Command::new("cc").args(flags).arg(built.path())).exits(0);
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("faulty_disk.so");
    built.persist(&library).unwrap();
    library
});

/// The rules of faulty_disk.c, which has their format.
pub struct DiskFaults(NamedTempFile);

impl DiskFaults {
    pub fn new(rules: &str) -> Self {
        let faults = Self(NamedTempFile::new().unwrap());
        faults.set(rules);
        faults
    }

    /// In one step, so that a running program never sees half of them.
    pub fn set(&self, rules: &str) {
        let new = NamedTempFile::new().unwrap();
        fs::write(&new, rules).unwrap();
        new.persist(self.0.path()).unwrap();
    }

    pub fn start(&self, arguments: &str) -> Miner {
        Miner::spawn(
            command(arguments).env("LD_PRELOAD", &*LIBRARY).env("DISK_FAULTS", self.0.path()),
        )
    }

    pub fn run(&self, arguments: &str) -> Output {
        self.start(arguments).finish()
    }
}

/// An expression that differs each time, from the processor's clock. OpenCL C has no such thing.
fn random() -> String {
    let read_clock = match cfg!(target_arch = "aarch64") {
        true => r#""mrs %0, cntvct_el0" : "=r"(time)"#,
        false => r#""rdtsc" : "=a"(time) : : "rdx""#,
    };
    format!(
        "({{ ulong time; __asm__ volatile({read_clock}); time * 0x9e3779b97f4a7c15UL >> 32; }})"
    )
}

/// A kernel for PoCL that passes its self-test, which is of account 0, and then goes wrong.
pub struct BadKernel(TempDir);

impl BadKernel {
    /// It makes another nonce than it was asked for, wherever `condition` holds of `number`.
    pub fn wrong_nonce(condition: &str) -> Self {
        Self::changing_number(condition, "~0UL")
    }

    fn changing_number(condition: &str, mask: &str) -> Self {
        let line = "ulong number = first_nonce + get_global_id(0);";
        Self(edited(
            KERNEL,
            line,
            &format!("{line} if (account && ({condition})) number ^= {mask};"),
        ))
    }

    pub fn wrong_nonce_at_random(one_in: u32) -> Self {
        Self::changing_number(&format!("{} % {one_in} == 0", random()), &random())
    }

    /// It flips a bit in about one nonce in `one_in`, as flaky memory does.
    pub fn flipped_bit_at_random(one_in: u32) -> Self {
        let end = "own[QUAD(KEY_QUAD + quad % 2)];";
        let flip = format!(
            "if (count > 1 && {} % {} == 0) rows[get_global_id(0)].y ^= 64;",
            random(),
            one_in << 14
        );
        Self(edited(KERNEL, end, &format!("{end} {flip}")))
    }

    pub fn endless() -> Self {
        let line = "__global uint4 *own = nonces + first_quad(get_global_id(0));";
        Self(edited(
            KERNEL,
            line,
            &format!("{line} while (account && three) ((volatile __global uint *)own)[0] = 1;"),
        ))
    }

    pub fn flag(&self) -> String {
        format!("--kernel-dir {}", self.0.path().display())
    }
}
