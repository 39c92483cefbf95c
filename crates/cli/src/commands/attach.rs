//! The `attach` command.

use std::process::ExitCode;

use anyhow::Result;
use stackglass_sampler::Sampler;

use crate::capture::{Flags, Session};
use crate::output;

/// Profile a running process and its descendants
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The process to profile
    pid: u32,
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    output: output::Args,
}

pub(crate) fn execute(args: Args) -> Result<ExitCode> {
    let mut host = stackglass_sampler::host();
    host.catch_interrupts();
    let session = Session::open(&args.flags, &args.output, false)?;
    let sampler = Sampler::attach(&mut *host, args.pid, session.config)?;
    session.record(sampler)?;
    Ok(ExitCode::SUCCESS)
}
