//! What orecart would give a card's compiler, for compilers that run without the card.

use crate::chains::common::Algorithm;
use crate::chains::primecoin::Primecoin;
use crate::chains::progpow::ProgPow;
use crate::chains::progpow::tests::known_answers::period_source;
use crate::chains::progpow::variants::Coin;
use crate::chains::signum::nonces::gpu as plotting;
use crate::chains::tests::conformance::{
    Check, HashAlgorithm, first_device, for_each_hash, options,
};
use crate::engine::Reporter;
use crate::opencl::{self, Compiler, Device, KernelSpec, SourceFile, TuningParam, Vendor};
use crate::util::cache::Cache;

/// A program's source, and its build options.
pub type Program = (String, String);

pub fn modest_card(vendor: Vendor) -> Device {
    Device { vendor, is_gpu: true, largest_group: 256, ..first_device() }
}

/// Each kernel's programs: with the defaults first, and then with each parameter's next value.
pub fn lasting_programs(card: &Device) -> Vec<Vec<Program>> {
    struct Collect<'a>(&'a Device, Vec<Vec<Program>>);
    impl Check for Collect<'_> {
        fn run<A: HashAlgorithm>(&mut self, algorithm: A) {
            let spec = algorithm.opencl();
            self.1.push(variants(spec.files(), spec.params(self.0), self.0));
        }
    }
    let mut collect = Collect(card, Vec::new());
    for_each_hash(&mut collect);
    let Collect(_, mut programs) = collect;
    // Some algorithms share their kernels.
    programs.sort();
    programs.dedup();
    let primecoin = Primecoin.opencl();
    programs.push(variants(primecoin.files(), primecoin.params(card), card));
    programs.push(variants(&[plotting::SOURCE], plotting::params(card).into(), card));
    programs
}

fn variants(files: &[SourceFile], mut params: Vec<TuningParam>, card: &Device) -> Vec<Program> {
    let cache = tempfile::tempdir().unwrap();
    let input = |compiler: &Compiler, variant: &opencl::Variant| {
        Ok((compiler.source(), variant.build_options(&compiler.source())))
    };
    let turns = params.iter().map(|param| param.values.len()).max().unwrap();
    let next = |_| {
        let program = opencl::open_untuned(
            files,
            &params,
            input,
            card,
            &options(&cache),
            &Reporter::new(drop),
        );
        params.iter_mut().for_each(|param| param.values.rotate_left(1));
        program.unwrap()
    };
    (0..turns).map(next).collect()
}

pub fn period_program(coin: &'static Coin, card: &Device) -> Program {
    let cache = tempfile::tempdir().unwrap();
    let algorithm = ProgPow::new(coin, Cache::at(cache.path()));
    let compiler =
        Compiler::new(card, algorithm.opencl().files(), &options(&cache), &Reporter::new(drop));
    period_source(coin, &compiler.unwrap())
}
