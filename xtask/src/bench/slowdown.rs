//! How much slower a target runs while it is sampled.

use anyhow::Result;
use stackglass_testkit::{PATIENCE, Python, Target, testdata};

use super::Bench;
use super::profiler::{Format, Plan, Profiler};
use super::table::{Figures, NOTHING};
use crate::install;
use crate::shell::read;

/// A machine's speed drifts, so each short sampled slice is set against one just after it.
const SLICE_SECONDS: f64 = 0.02;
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
    let mut unit_time = |seconds: f64| {
        target.write_line(&seconds.to_string());
        target.read_line().parse::<f64>()
    };
    let start_up = match profiler {
        Profiler::Stackglass => 0.06,
        Profiler::Tachyon => 0.6,
        Profiler::PySpy | Profiler::Austin => 0.25,
    };
    let rounds = (10.0 * f64::from(bench.seconds()) / (start_up + 3.0 * SLICE_SECONDS)) as usize;
    let plan = Plan::new(hertz, PATIENCE.as_secs().try_into()?, Format::Recording);
    let mut percents = Vec::new();
    for _ in 0..rounds {
        let mut attached = profiler.start(bench, plan, pid)?;
        unit_time(start_up)?;
        let sampled = unit_time(SLICE_SECONDS)?;
        attached.ensure_running()?;
        drop(attached);
        // The profiler's exit disturbs the target too.
        unit_time(SLICE_SECONDS)?;
        percents.push(100.0 * (sampled / unit_time(SLICE_SECONDS)? - 1.0));
    }
    Ok(Slowdown::median(percents))
}

impl Slowdown {
    /// A neighbour on the machine can double a slice, which would swamp a mean. The rank of the
    /// median has a standard error of half the root of the count.
    fn median(mut percents: Vec<f64>) -> Self {
        percents.sort_by(f64::total_cmp);
        let (middle, spread) = (percents.len() / 2, percents.len().isqrt() / 2);
        let standard_error = (percents[middle + spread] - percents[middle - spread]) / 2.0;
        Self { percent: percents[middle], standard_error }
    }
}
