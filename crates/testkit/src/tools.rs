//! Finds the interpreters and tools that `cargo xtask test` installs.

use std::env;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

/// The CPython builds that the tests cover.
pub const BUILDS: [&str; 10] =
    ["3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"];

#[derive(Clone, Debug)]
pub struct Python {
    /// Such as `3.12` or `3.14t`.
    pub build: &'static str,
    pub minor: u8,
    pub free_threaded: bool,
    pub path: PathBuf,
}

impl Python {
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.env("PYTHONDONTWRITEBYTECODE", "1");
        command
    }
}

/// `STACKGLASS_CACHE`, or a folder in the user's cache. Each environment is a folder in its `envs`.
pub fn cache_dir() -> PathBuf {
    env::var_os("STACKGLASS_CACHE").map(PathBuf::from).unwrap_or_else(|| {
        let base = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
        let base = base.or_else(|| Some(env::home_dir()?.join(".cache")));
        base.unwrap_or_else(env::temp_dir).join("stackglass")
    })
}

/// Records that something was not tested for want of `what`. Under `CI=true` that is a failure.
pub fn skip(what: &str) {
    assert!(env::var("CI").as_deref() != Ok("true"), "{what} is missing, and CI allows no skips");
    eprintln!("skipped: {what} is missing");
    if let Some(path) = env::var_os("STACKGLASS_SKIP_LOG") {
        let mut log = OpenOptions::new().create(true).append(true).open(path).expect("skip log");
        log.write_all(format!("{what}\n").as_bytes()).expect("skip log");
    }
}

fn find(environment: &str, in_environment: &str, on_path: &str) -> Option<PathBuf> {
    let cached = cache_dir().join("envs").join(environment).join("bin").join(in_environment);
    let path = env::var_os("PATH").unwrap_or_default();
    let others = env::split_paths(&path).map(|folder| folder.join(on_path));
    std::iter::once(cached).chain(others).find(|path| path.is_file())
}

/// A program from a cached environment, or else from `PATH`. A missing one is a [`skip`].
pub fn tool(environment: &str, program: &str) -> Option<PathBuf> {
    let found = find(environment, program, program);
    if found.is_none() {
        skip(program);
    }
    found
}

/// One build, such as `3.13t` or `3.15.0`. A missing one is a [`skip`].
pub fn python(build: &'static str) -> Option<Python> {
    // A version manager's shim is on PATH even when the version behind it is not active.
    let runs = |path: &PathBuf| {
        Command::new(path).arg("-V").output().is_ok_and(|run| run.status.success())
    };
    let Some(path) = find(build, "python3", &format!("python{build}")).filter(runs) else {
        skip(&format!("CPython {build}"));
        return None;
    };
    let minor = minor_of(build);
    Some(Python { build, minor, free_threaded: build.ends_with('t'), path })
}

/// Every build from 3.`oldest_minor` on.
pub fn pythons(oldest_minor: u8) -> Vec<Python> {
    BUILDS.into_iter().filter(|build| minor_of(build) >= oldest_minor).filter_map(python).collect()
}

fn minor_of(build: &str) -> u8 {
    let minor = build.trim_end_matches('t').split('.').nth(1);
    minor.and_then(|minor| minor.parse().ok()).expect("a build is named 3.N")
}
