//! The `run` command.

use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use stackglass_model::Capture;
use stackglass_sampler::{Sampler, native};

use crate::capture::{Flags, Program, Quit, Session};
use crate::{messages, output};

/// Run a script, a module or any command, and profile the Python processes in it
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    program: Program,
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    output: output::Args,
}

pub(crate) fn execute(args: Args) -> Result<ExitCode> {
    let mut host = stackglass_sampler::host();
    host.catch_interrupts();
    let mut session = Session::open(&args.flags, &args.output, true)?;
    let words = args.program.command_line()?;
    let capture = session.config.capture;
    if capture.contains(Capture::NATIVE_STACKS) {
        native::check(&*host, capture.contains(Capture::BLOCKING))?;
    }

    ensure!(!host.interrupted(), "interrupted before the program was started");
    let mut command = Command::new(&words[0]);
    let relay = session.redirect(command.args(&words[1..]))?;
    let child = host.launch(&mut command);
    let mut child = child.with_context(|| format!("cannot run {}", words[0].display()))?;

    let words = words.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let sampler = Sampler::launched(&mut *host, child.id(), words, session.config);
    let recorded = session.record(sampler);
    // An error is said at once, since the program may run for long yet.
    let outcome = match recorded {
        Ok(Quit(quit)) => {
            if quit {
                host.interrupt(&mut child);
            }
            ExitCode::SUCCESS
        }
        Err(error) => messages::fail(&error),
    };
    let status = host.wait(&mut child).context("cannot wait for the program")?;
    // It prints the last of the program's output, and `exit_as` may not return.
    drop(relay);
    Ok(if status.success() { outcome } else { host.exit_as(status) })
}
