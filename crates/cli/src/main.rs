//! The `stackglass` binary: picks the command and turns its result into an exit code.

mod capture;
mod commands;
mod messages;
mod output;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::commands::{agent, attach, diff, dump, info, repair, replay, run};

/// A sampling profiler for Python programs.
#[derive(Parser)]
#[command(name = "stackglass", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Attach(attach::Args),
    Dump(dump::Args),
    Replay(replay::Args),
    Info(info::Args),
    Repair(repair::Args),
    Diff(diff::Args),
    Agent(agent::Args),
}

fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Run(args) => run::execute(args),
        Command::Attach(args) => attach::execute(args),
        Command::Dump(args) => dump::execute(args),
        Command::Replay(args) => replay::execute(args),
        Command::Info(args) => info::execute(args),
        Command::Repair(args) => repair::execute(args),
        Command::Diff(args) => diff::execute(args),
        Command::Agent(args) => agent::execute(args),
    };
    result.unwrap_or_else(|error| messages::fail(&error))
}
