//! The `man` command.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{io, iter};

use anyhow::{Context, Result};
use clap::Command;

use crate::manual::{self, man_page};
use crate::messages::UsageError;

/// Print a man page, or write them all into a folder
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The command whose page to print [default: the overview]
    command: Option<String>,
    /// Write every page into this folder, which is made if it is missing
    #[arg(short, long, value_name = "DIR", conflicts_with = "command")]
    output: Option<PathBuf>,
}

pub(crate) fn execute(args: Args) -> Result<ExitCode> {
    let mut top = manual::definition().disable_help_subcommand(true);
    top.build();
    if let Some(folder) = &args.output {
        write_all(&top, folder).with_context(|| format!("cannot write to {}", folder.display()))?;
        return Ok(ExitCode::SUCCESS);
    }
    let command = match &args.command {
        Some(name) => top.find_subcommand(name).ok_or_else(|| {
            UsageError(format!("there is no command {name}; `stackglass --help` lists them"))
        })?,
        None => &top,
    };
    man_page::write(command, &mut io::stdout().lock()).context("cannot write to stdout")?;
    Ok(ExitCode::SUCCESS)
}

fn write_all(top: &Command, folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    iter::once(top).chain(top.get_subcommands()).try_for_each(|command| {
        let name = command.get_display_name().unwrap_or(command.get_name());
        man_page::write(command, &mut File::create(folder.join(format!("{name}.1")))?)
    })
}
