//! Compiles every kernel for Intel's Arc cards, with their driver's offline compiler.

use std::process::Command;

use super::programs::{lasting_programs, modest_card, period_program};
use crate::chains::progpow::variants::COINS;
use crate::opencl::Vendor;

#[test]
#[ignore = "needs ocloc and an OpenCL device"]
fn platform_arc_compiles_every_kernel() {
    let card = modest_card(Vendor::Portable);
    let defaults = lasting_programs(&card).into_iter().map(|mut variants| variants.remove(0));
    for (source, build_options) in defaults.chain(COINS.map(|coin| period_program(coin, &card))) {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("program.cl"), source).unwrap();
        let output = Command::new("ocloc")
            .args([
                "compile",
                "-device",
                "acm-g10",
                "-file",
                "program.cl",
                "-options",
                &build_options,
            ])
            .current_dir(&folder)
            .output()
            .expect("ocloc is not installed");
        let log = String::from_utf8_lossy(&output.stdout);
        assert!(
            output.status.success() && log.contains("Build succeeded"),
            "{build_options}:\n{log}"
        );
    }
}
