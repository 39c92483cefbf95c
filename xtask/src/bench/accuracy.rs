//! Whether the stacks sampled at 1 kHz from a running target existed, and have their true shares.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use stackglass_testkit::{Python, Target, testdata};

use super::judge::{self, CallLines, Verdict};
use super::profiler::{Format, Plan, Profiler};
use super::table::{Figures, NOTHING, grouped};
use super::{Bench, usage};

const HERTZ: u32 = 1000;
const MAX_LOST_PERCENT: f64 = 2.0;
const MAX_POINTS_OFF: f64 = 8.0;

/// A program whose function names say who may call whom.
struct Workload {
    file: PathBuf,
    name: String,
}

/// Four of `targets.py`, and all that the usage line of any other file offers.
fn workloads(python: &Python) -> Result<Vec<Workload>> {
    let standard = ["calls", "generators", "threaded_calls", "fresh_code"];
    let targets = testdata("workloads/targets.py");
    let mut all =
        Vec::from(standard.map(|name| Workload { file: targets.clone(), name: name.into() }));
    for entry in fs::read_dir(testdata("workloads"))? {
        let file = entry?.path();
        let is_python = file.extension().is_some_and(|extension| extension == "py");
        if is_python && file != targets && !file.ends_with("impossible.py") {
            let usage = String::from_utf8(python.command().arg(&file).output()?.stderr)?;
            let names = usage.split(['{', '}']).nth(1);
            let names =
                names.with_context(|| format!("{} prints no usage line", file.display()))?;
            all.extend(
                names.split(',').map(|name| Workload { file: file.clone(), name: name.into() }),
            );
        }
    }
    Ok(all)
}

/// Each peer is measured on the first of `pythons` that it reads.
pub(super) fn measure(bench: &Bench, pythons: &[Python]) -> Result<()> {
    let columns = [
        "Row",
        "CPython",
        "Profiler",
        "Samples",
        "Impossible",
        "Wrong caller line",
        "Lost or unreadable",
        "Shortened",
        "Inside a chain",
        "When stopped",
    ];
    bench.report.table("Stacks at 1 kHz, target not stopped", &columns);
    for workload in workloads(&pythons[0])? {
        if !bench.wants(&format!("stacks/{}", workload.name)) {
            continue;
        }
        for (index, python) in pythons.iter().enumerate() {
            let first_read =
                |peer: &&Profiler| pythons.iter().position(|p| peer.reads(p)) == Some(index);
            let peers: Vec<_> = bench.peers().iter().filter(first_read).copied().collect();
            // Stopped runs of the rest on every build would double the benchmark's length.
            let stop_too = index == 0 || matches!(workload.name.as_str(), "calls" | "generators");
            stacks(bench, &workload, python, &peers, stop_too)?;
        }
    }
    metronome(bench, &pythons[0])
}

fn stacks(
    bench: &Bench,
    workload: &Workload,
    python: &Python,
    peers: &[Profiler],
    stop_too: bool,
) -> Result<()> {
    // The tighter limit takes more samples to show.
    let (max_false, seconds) = if python.minor >= 14 { (0.1, 2) } else { (1.0, 1) };
    let plan = Plan::new(HERTZ, bench.args.seconds.unwrap_or(seconds), Format::Collapsed);
    let calls = CallLines::trace(python, &workload.file, &workload.name)?;
    let target = Target::ready(python.command().arg(&workload.file).arg(&workload.name));
    let threads = usage::threads(target.pid()).context("the workload has ended")?;
    let sample = |profiler: Profiler, plan| {
        let run = profiler.sample(bench, plan, target.pid())?;
        let verdict = Verdict::of(&run, python, &calls)?;
        let due = run.seconds * f64::from(HERTZ) * threads as f64;
        let lost = 100.0 * (1.0 - (verdict.total - verdict.unreadable) as f64 / due);
        anyhow::Ok((verdict, lost.max(0.0)))
    };

    let stopped = stop_too.then(|| sample(Profiler::Stackglass, Plan { blocking: true, ..plan }));
    let true_share = stopped.transpose()?.map(|(verdict, _)| verdict.percent(verdict.inside_chain));
    let cells = |profiler: Profiler, verdict: &Verdict, lost: f64| {
        [
            format!("stacks/{}", workload.name),
            python.build.into(),
            profiler.name().into(),
            grouped(verdict.total as f64),
            format!("{:.2}%", verdict.percent(verdict.impossible)),
            format!("{:.2}%", verdict.percent(verdict.wrong_line)),
            format!("{lost:.1}%"),
            verdict
                .shortened
                .map_or(NOTHING.into(), |count| format!("{:.1}%", verdict.percent(count))),
            format!("{:.1}%", verdict.percent(verdict.inside_chain)),
            true_share.map_or(NOTHING.into(), |share| format!("{share:.1}%")),
        ]
    };

    let (ours, lost) = sample(Profiler::Stackglass, plan)?;
    let mut required = format!("{max_false}%, {max_false}%, {MAX_LOST_PERCENT}%");
    let mut met =
        ours.percent(ours.impossible.max(ours.wrong_line)) <= max_false && lost <= MAX_LOST_PERCENT;
    if let Some(true_share) = true_share {
        required += &format!(", within {MAX_POINTS_OFF} points");
        met &= (ours.percent(ours.inside_chain) - true_share).abs() <= MAX_POINTS_OFF;
    }
    bench.report.row(&cells(Profiler::Stackglass, &ours, lost), &required, Some(met));
    for &peer in peers {
        if let Some((theirs, lost)) = peer.excuse(sample(peer, plan)) {
            bench.report.row(&cells(peer, &theirs, lost), NOTHING, None);
        }
    }
    Ok(())
}

fn metronome(bench: &Bench, python: &Python) -> Result<()> {
    let row = "shares/metronome";
    if !bench.wants(row) {
        return Ok(());
    }
    let title =
        format!("Share of one half of work in step with the rate, CPython {}", python.build);
    bench.report.comparison(&title);
    let shares = Figures::take(bench.peers(), |profiler| {
        let target = Target::workload(&profiler.interpreter(python)?, "metronome");
        let plan = Plan::new(HERTZ, bench.seconds(), Format::Collapsed);
        let stacks = judge::stacks(&profiler.sample(bench, plan, target.pid())?)?;
        let [first, second] =
            ["first_half", "second_half"].map(|half| stacks.count_in(half) as f64);
        Ok(100.0 * first / (first + second))
    })?;
    let met = (46.0..=54.0).contains(&shares.ours);
    bench.report.row(&shares.cells(row, |share| format!("{share:.1}%")), "46 to 54%", Some(met));
    Ok(())
}
