//! How much slower a target runs while it is sampled.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use stackglass_testkit::{PATIENCE, Python, Target, testdata};

use super::Bench;
use super::profiler::{Format, Plan, Profiler};
use super::table::{Figures, NOTHING};
use crate::install;
use crate::shell::read;

/// A machine's speed drifts, so each sampled slice is set against the slices on either side of it.
const SLICE_SECONDS: &str = "0.15";
const MAX_PERCENT_AT_1_KHZ: f64 = 1.0;

#[derive(Clone, Copy)]
struct Slowdown {
    percent: f64,
    standard_error: f64,
}

pub(super) fn measure(bench: &Bench, python: &Python) -> Result<()> {
    let title = format!("The target's slowdown and its standard error, CPython {}", python.build);
    bench.report.comparison(&title);
    for (program, kilohertz) in [("calls", 1), ("calls", 10), ("flask", 1), ("flask", 10)] {
        let row = format!("slowdown/{program}/{kilohertz}khz");
        if !bench.wants(&row) {
            continue;
        }
        let slowdowns = Figures::take(bench.peers(), |profiler| {
            let mut target = start(&profiler.interpreter(python)?, program)?;
            compare(bench, profiler, &mut target, kilohertz * 1000)
        })?;
        let cells =
            slowdowns.cells(&row, |it| format!("{:.1}% ± {:.1}", it.percent, it.standard_error));
        if kilohertz == 1 {
            let met = slowdowns.ours.percent <= MAX_PERCENT_AT_1_KHZ;
            bench.report.row(&cells, &format!("{MAX_PERCENT_AT_1_KHZ}%"), Some(met));
        } else {
            bench.report.row(&cells, NOTHING, None);
        }
    }
    Ok(())
}

fn start(python: &Python, program: &str) -> Result<Target> {
    // Flask and what it uses run as pure Python, so another version can borrow them.
    let find = "import sysconfig; print(sysconfig.get_path('purelib'))";
    let packages =
        read(std::process::Command::new(install::program("apps", "python")?).args(["-c", find]))?;
    let mut command = python.command();
    command.env("PYTHONPATH", packages.trim()).arg(testdata("programs/bench/pace.py")).arg(program);
    Ok(Target::ready(&mut command))
}

fn compare(bench: &Bench, profiler: Profiler, target: &mut Target, hertz: u32) -> Result<Slowdown> {
    let pid = target.pid();
    let mut unit_time = || {
        target.write_line(SLICE_SECONDS);
        target.read_line().parse::<f64>()
    };
    // Our figure is held to a limit near the noise, so it gets more rounds.
    let (rounds, start_up) = match profiler {
        Profiler::Stackglass => (8, 100),
        Profiler::Tachyon => (2, 600),
        Profiler::PySpy | Profiler::Austin => (2, 250),
    };
    let plan = Plan::new(hertz, PATIENCE.as_secs().try_into()?, Format::Recording);
    let mut percents = Vec::new();
    let mut before = unit_time()?;
    for _ in 0..rounds * bench.seconds() {
        let mut attached = profiler.start(bench, plan, pid)?;
        sleep(Duration::from_millis(start_up));
        let sampled = unit_time()?;
        attached.ensure_running()?;
        drop(attached);
        let after = unit_time()?;
        percents.push(100.0 * (2.0 * sampled / (before + after) - 1.0));
        before = after;
    }
    let count = percents.len() as f64;
    let percent = percents.iter().sum::<f64>() / count;
    let variance =
        percents.iter().map(|each| (each - percent).powi(2)).sum::<f64>() / (count - 1.0);
    Ok(Slowdown { percent, standard_error: (variance / count).sqrt() })
}
