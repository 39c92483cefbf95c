//! What stackglass says for itself. All of it goes to stderr, which may be closed.

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::process::ExitCode;

use stackglass_model::printable;

/// Flags that make no sense together. Exits with 2, as clap's own errors do.
#[derive(Debug)]
pub(crate) struct UsageError(pub(crate) String);

impl Display for UsageError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for UsageError {}

/// Prints one line.
pub(crate) fn say(message: impl Display) {
    let line = format!("stackglass: {}\n", printable(&message.to_string()));
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Reports the error that ended a command. A reader that closed our output has what it wanted.
pub(crate) fn fail(error: &anyhow::Error) -> ExitCode {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    if causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    say(format_args!("error: {error:#}"));
    ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
}
