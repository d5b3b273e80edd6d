//! `orecart generate`

use std::io::Write;

use clap::ValueEnum;
use clap_complete::Shell;
use clap_mangen::Man;

use super::outcome::{Outcome, Status};
use crate::keys::parse;

#[derive(Clone, Copy, ValueEnum)]
enum Product {
    Man,
    Bash,
    Zsh,
    Fish,
    Powershell,
}

#[derive(clap::Args)]
pub struct Args {
    #[arg(ignore_case = true, value_parser = parse::choice_flag::<Product>())]
    what: Product,
}

pub fn run(args: &Args, command: clap::Command) -> Outcome {
    let mut command = command.disable_help_subcommand(true);
    let mut text = Vec::new();
    let shell = match args.what {
        Product::Man => None,
        Product::Bash => Some(Shell::Bash),
        Product::Zsh => Some(Shell::Zsh),
        Product::Fish => Some(Shell::Fish),
        Product::Powershell => Some(Shell::PowerShell),
    };
    if let Some(shell) = shell {
        clap_complete::generate(shell, &mut command, "orecart", &mut text);
    } else {
        let page = Man::new(command.clone());
        page.render_title(&mut text)?;
        page.render_name_section(&mut text)?;
        page.render_synopsis_section(&mut text)?;
        add_commands(&command, "ORECART", &mut text)?;
    }
    crate::monitor::text::print(String::from_utf8(text)?.trim_end());
    Ok(Status::Done)
}

/// One page holds every command, each as a section.
fn add_commands(parent: &clap::Command, title: &str, text: &mut Vec<u8>) -> std::io::Result<()> {
    for command in parent.get_subcommands() {
        let title = format!("{title} {}", command.get_name().to_uppercase());
        if command.has_subcommands() {
            add_commands(command, &title, text)?;
            continue;
        }
        let mut options = Vec::new();
        Man::new(command.clone()).render_options_section(&mut options)?;
        writeln!(text, ".SH \"{title}\"\n{}.", command.get_about().unwrap_or_default())?;
        text.extend(String::from_utf8_lossy(&options).replace(".SH ", ".SS ").bytes());
    }
    Ok(())
}
