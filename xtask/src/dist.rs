//! `cargo xtask dist`: builds the wheel, and tries it as a user would.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::install;
use crate::shell::{forget_our_package, root, run};

/// Build a wheel into dist/, install it into a new virtual environment, and profile a script there
#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn execute(_: Args) -> Result<()> {
    let scratch = TempDir::new()?;
    let wheel = build(&scratch.path().join("wheels"))?;
    try_out(&wheel, scratch.path())?;

    let dist = root().join("dist");
    let kept = dist.join(wheel.file_name().context("the wheel has no name")?);
    fs::create_dir_all(&dist)
        .and_then(|()| fs::copy(&wheel, &kept))
        .with_context(|| format!("cannot write {}", kept.display()))?;
    println!("{}", kept.display());
    Ok(())
}

fn build(folder: &Path) -> Result<PathBuf> {
    let mut maturin = Command::new(install::program("maturin", "maturin")?);
    forget_our_package(&mut maturin);
    run(maturin.args(["build", "--release", "--out"]).arg(folder).current_dir(root()))?;
    Ok(fs::read_dir(folder)?.next().context("maturin built no wheel")??.path())
}

fn try_out(wheel: &Path, folder: &Path) -> Result<()> {
    let venv = folder.join("venv");
    run(Command::new(install::program("maturin", "python")?).args(["-m", "venv"]).arg(&venv))?;
    let programs = venv.join(if venv.join("Scripts").is_dir() { "Scripts" } else { "bin" });
    let pip = ["-m", "pip", "install", "--quiet", "--no-index"];
    run(Command::new(programs.join("python")).args(pip).arg(wheel))?;

    fs::copy(root().join("examples/log_report.py"), folder.join("app.py"))?;
    let mut stackglass = Command::new(programs.join("stackglass"));
    stackglass.args(["run", "-o", "report.html", "app.py"]);
    run(stackglass.env("PATH", &programs).current_dir(folder))?;
    let report = fs::read_to_string(folder.join("report.html"))?;
    ensure!(report.contains("count_visitors"), "the report lacks the example's functions");
    Ok(())
}
