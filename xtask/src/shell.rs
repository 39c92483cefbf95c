//! Runs the programs that the chores are made of.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

/// The repository's top folder.
pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is a folder of the repository")
}

/// The cargo that started us, in the top folder.
pub(crate) fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(root());
    forget_our_package(&mut cargo);
    cargo
}

/// `cargo run` describes xtask in the environment. Build scripts that watch those variables would
/// run again whenever a build by hand follows one of ours.
pub(crate) fn forget_our_package(command: &mut Command) {
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
}

/// The command as a person would type it.
fn spell(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}

/// Runs a command that must succeed.
pub(crate) fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start `{}`", spell(command)))?;
    ensure!(status.success(), "`{}` failed ({status})", spell(command));
    Ok(())
}

/// The stdout of a command that must succeed.
pub(crate) fn read(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start `{}`", spell(command)))?;
    ensure!(output.status.success(), "`{}` failed ({})", spell(command), output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Builds the release binary, and gives its path.
pub(crate) fn build_stackglass() -> Result<PathBuf> {
    build("stackglass", &["--release"])
}

/// Builds the one executable of a package that `flags` pick, and gives its path.
pub(crate) fn build(package: &str, flags: &[&str]) -> Result<PathBuf> {
    let build = ["build", "--package", package, "--message-format=json-render-diagnostics"];
    for line in read(cargo().args(build).args(flags))?.lines() {
        let message: serde_json::Value = serde_json::from_str(line)?;
        if let Some(path) = message["executable"].as_str() {
            return Ok(path.into());
        }
    }
    bail!("cargo built no executable")
}
