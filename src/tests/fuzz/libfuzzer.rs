//! The entry points for libFuzzer. `FUZZ_TARGET` names the target, and its seeds are written to the
//! folder `FUZZ_SEEDS`. Without a name, the program lists the targets.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs, process};

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

use super::{Target, mutate, targets};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let Ok(name) = env::var("FUZZ_TARGET") else {
        targets().iter().for_each(|target| println!("{}", target.name));
        process::exit(0)
    };
    targets().into_iter().find(|target| target.name == name).expect("there is no such target")
});
static SEEDS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| (TARGET.seeds)());

fn write_seeds() {
    for (nth, seed) in SEEDS.iter().enumerate() {
        if let Some(folder) = env::var_os("FUZZ_SEEDS").map(PathBuf::from) {
            fs::write(folder.join(format!("seed-{nth}")), seed).expect("could not write a seed");
        }
    }
}

fuzz_target!(init: write_seeds(), |input: &[u8]| {
    // Jobs start at random places, and a finding should come again.
    fastrand::seed(0);
    (TARGET.run)(input);
});

fuzz_mutator!(|buffer: &mut [u8], size: usize, largest: usize, seed: u32| {
    let mut rng = fastrand::Rng::with_seed(seed.into());
    if rng.bool() {
        return fuzzer_mutate(buffer, size, largest);
    }
    let mutant = mutate::once(buffer[..size].into(), &SEEDS, &mut rng);
    let size = mutant.len().min(largest);
    buffer[..size].copy_from_slice(&mutant[..size]);
    size
});
