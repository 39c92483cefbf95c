//! Every flag in the help of Tachyon's four commands works here, with each of its choices.

use std::ffi::OsStr;

use stackglass_testkit::{Python, python};

use crate::support::{Profiler, threads};

/// Runs its arguments on a terminal.
const ON_A_TERMINAL: &str =
    "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";

/// Each spelling of each flag, with each value that it lists or with one that suits it.
fn flags_of(python: &Python, command: &str, recording: &str) -> Vec<String> {
    let mut tachyon = python.command();
    tachyon.args(["-m", "profiling.sampling", command, "--help"]).env("NO_COLOR", "1");
    let help = String::from_utf8(tachyon.output().unwrap().stdout).unwrap();
    let mut uses = Vec::new();
    for line in help.lines().filter(|line| line.starts_with("  -")) {
        let form = line.trim_start().split("  ").next().unwrap();
        let mut words = form.split(' ').map(|word| word.trim_end_matches(',')).peekable();
        let names: Vec<_> = std::iter::from_fn(|| words.next_if(|w| w.starts_with('-'))).collect();
        let values = match words.next() {
            None => vec![""],
            Some("RATE") => vec!["2000", "2khz", "2k"],
            Some("SECONDS" | "LIMIT") => vec!["1"],
            Some("OUTFILE") => vec!["out"],
            Some("BASELINE") => vec![recording],
            Some(list) if list.starts_with('{') => list[1..list.len() - 1].split(',').collect(),
            Some(other) => panic!("no value is known for {other} in {line:?}"),
        };
        for name in names {
            uses.extend(values.iter().map(|value| format!("{name} {value}")));
        }
    }
    uses
}

#[test]
fn every_flag_of_every_command_is_accepted() {
    let Some(python) = python("3.15") else { return };
    let target = threads(&python, "loop");
    let baseline = Profiler::attach(&target, "-d 0.1").finish().succeeded();
    let recording = baseline.folder.path().join("out.bin").display().to_string();

    for (command, at_least) in [("run", 50), ("attach", 48), ("dump", 11), ("replay", 22)] {
        let uses = flags_of(&python, command, &recording);
        assert!(uses.len() >= at_least, "{command}: {uses:?}");
        for flag in uses {
            let name = flag.split(' ').next().unwrap();
            // Tachyon needs this companion too.
            let companion = if name == "--async-mode" { "--async-aware" } else { "" };
            let brief = if matches!(name, "-d" | "--duration") { "" } else { "-d 0.02" };
            let interpreter = format!("--python {}", python.path.display());
            let rest = match (command, name) {
                ("run", "-m" | "--module") => format!("{interpreter} this"),
                ("run", _) => format!("{interpreter} -m this"),
                ("attach", _) => format!("{brief} {}", target.pid()),
                ("dump", _) => target.pid().to_string(),
                _ => recording.clone(),
            };
            let terminal = [python.path.as_os_str(), "-c".as_ref(), ON_A_TERMINAL.as_ref()];
            let wrapper: &[&OsStr] = if name == "--live" { &terminal } else { &[] };
            let words = format!("{command} {flag} {companion} {rest}");
            let run = Profiler::under(wrapper, &words).finish();
            assert!(run.status.success(), "{words}: {}: {}", run.status, run.stderr);
        }
    }
}
