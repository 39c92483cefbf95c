//! Records a program, and reads what the first screen says of its requests.

use std::collections::BTreeMap;
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::PathBuf;
use std::process::Command;

use stackglass_format::Reader;
use stackglass_model::{ROUTE_LABEL, Sample, Source};
use stackglass_testkit::{
    Collapsed, FRAMEWORKS, Python, RequestRow, Server, frameworks, free_port, request_rows,
    succeed, testdata,
};
use tempfile::TempDir;

pub(crate) const STACKGLASS: &str = env!("CARGO_BIN_EXE_stackglass");

const MISTIMED: &str = "mistimed: ";
const RUNS: usize = 3;

/// Compares the profile with another clock. The two part whenever the profiler, the target or the
/// client loses its core for long, so [`patiently`] gives this, and no other check, a new run.
#[track_caller]
pub(crate) fn assert_timing(holds: bool, figures: std::fmt::Arguments<'_>) {
    assert!(holds, "{MISTIMED}{figures}");
}

pub(crate) fn patiently(test: impl Fn()) {
    for _ in 1..RUNS {
        let Err(panic) = catch_unwind(AssertUnwindSafe(&test)) else { return };
        if !panic.downcast_ref::<String>().is_some_and(|message| message.starts_with(MISTIMED)) {
            resume_unwind(panic);
        }
    }
    test();
}

/// Runs a test for each item, two at a time, since most of each is sleep.
pub(crate) fn for_each<T: Sync>(items: &[T], test: impl Fn(&T) + Sync) {
    for pair in items.chunks(2) {
        std::thread::scope(|scope| {
            pair.iter().for_each(|item| _ = scope.spawn(|| patiently(|| test(item))))
        });
    }
}

pub(crate) fn for_each_release(test: impl Fn(&Python) + Sync) {
    for_each(&FRAMEWORKS.into_iter().filter_map(frameworks).collect::<Vec<_>>(), test);
}

/// Gunicorn's newer releases make a socket in the home folder, so each run has its own.
pub(crate) struct Run<'a> {
    python: &'a Python,
    pub(crate) folder: TempDir,
    pub(crate) variables: Vec<(&'static str, String)>,
}

impl<'a> Run<'a> {
    pub(crate) fn new(python: &'a Python) -> Self {
        Self { python, folder: TempDir::new().unwrap(), variables: Vec::new() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn prepare(&self, mut command: Command, words: &str) -> Command {
        command.args(words.split_whitespace()).current_dir(testdata("programs/labels"));
        command.env("PYTHONDONTWRITEBYTECODE", "1");
        command.env("HOME", self.folder.path()).env("LEDGER", self.path("ledger"));
        command.env("DATABASE", self.path("database")).envs(self.variables.iter().cloned());
        command
    }

    pub(crate) fn python(&self, words: &str) -> Command {
        self.prepare(Command::new(&self.python.path), words)
    }

    /// The same, under `stackglass run` with these flags.
    pub(crate) fn recorded(&self, flags: &str, words: &str) -> Command {
        let mut command = Command::new(STACKGLASS);
        command.args(["run", "--binary", "-o"]).arg(self.path("run.bin"));
        command.args(flags.split_whitespace()).arg(&self.python.path);
        self.prepare(command, words)
    }

    /// Records a server until that is dropped. `PORT` in the words stands for its port.
    pub(crate) fn serve(&self, flags: &str, words: &str) -> Server {
        let port = free_port();
        let mut command = self.recorded(flags, &words.replace("PORT", &port.to_string()));
        Server::start(command.stderr(fs::File::create(self.path("log")).unwrap()), port)
    }

    pub(crate) fn replay(&self, flags: &[&str]) -> String {
        let mut command = Command::new(STACKGLASS);
        succeed(command.arg("replay").arg(self.path("run.bin")).args(flags))
    }

    pub(crate) fn rows(&self) -> Vec<RequestRow> {
        request_rows(&self.replay(&["-l", "20"]))
    }

    /// Gives each sample of the recording, with its route and the names of its frames.
    pub(crate) fn for_each_sample(&self, mut visit: impl FnMut(&Sample, &str, &[&str])) {
        let mut reader = Reader::open(&self.path("run.bin")).unwrap();
        while let Some(batch) = reader.next_batch().unwrap() {
            let tables = batch.tables;
            for sample in batch.samples {
                let route = tables.string(tables.label(sample.labels, ROUTE_LABEL));
                let frames = tables.frames(sample.stack).map(|frame| tables.frame(frame));
                visit(sample, route, &Vec::from_iter(frames.map(|it| tables.string(it.name))));
            }
        }
    }

    /// Each stack starts with `KEY=VALUE` or `no KEY`.
    pub(crate) fn by(&self, key: &str) -> Collapsed {
        Collapsed::parse(&self.replay(&["--by", key, "--collapsed", "-o", "-"]))
    }

    /// What the program wrote of its own time: the seconds of each call, by name.
    pub(crate) fn ledger(&self) -> Times {
        let mut times = Times::new();
        for line in fs::read_to_string(self.path("ledger")).unwrap().lines() {
            let (seconds, name) = line.split_once(' ').unwrap();
            times.entry(name.to_owned()).or_default().push(seconds.parse().unwrap());
        }
        times
    }

    /// No program has this word anywhere but in its data.
    pub(crate) fn assert_no_secret(&self) {
        for key in ["route", "job", "sql"] {
            let stacks = self.by(key).stacks;
            let label = stacks.iter().map(|stack| stack.frames[0].name.to_lowercase());
            assert_eq!(label.filter(|it| it.contains("secret")).collect::<Vec<_>>(), [""; 0]);
        }
    }
}

/// A row that is missing does not say why, but the profiler's closing line and its summary may.
impl Drop for Run<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = fs::read_to_string(self.path("log")).unwrap_or_default();
            let replay = Command::new(STACKGLASS).arg("replay").arg(self.path("run.bin")).output();
            let summary = replay.map(|it| it.stdout).unwrap_or_default();
            println!("{}:\n{log}{}", self.python.build, String::from_utf8_lossy(&summary));
        }
    }
}

pub(crate) type Times = BTreeMap<String, Vec<f64>>;

pub(crate) fn row<'a>(rows: &'a [RequestRow], name: &str) -> &'a RequestRow {
    rows.iter().find(|row| row.name == name).unwrap_or_else(|| panic!("no {name} in {rows:#?}"))
}

/// Each name has a row, with seconds within 10% of those that were measured.
#[track_caller]
pub(crate) fn assert_seconds(rows: &[RequestRow], measured: &Times) {
    assert!(!measured.is_empty());
    for (name, times) in measured {
        let (row, seconds) = (row(rows, name), times.iter().sum::<f64>());
        assert_timing(
            (row.total / seconds - 1.0).abs() < 0.1,
            format_args!("{seconds} s were measured: {row:#?}"),
        );
    }
}

/// The same, and each call was counted once.
#[track_caller]
pub(crate) fn assert_calls(rows: &[RequestRow], measured: &Times) {
    assert_seconds(rows, measured);
    for (name, times) in measured {
        assert_eq!(row(rows, name).count, times.len() as u64, "{name}");
    }
}
