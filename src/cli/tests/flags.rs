use clap::CommandFactory;

use crate::cli::Cli;

#[test]
fn the_flags_do_not_clash() {
    Cli::command().debug_assert();
}
