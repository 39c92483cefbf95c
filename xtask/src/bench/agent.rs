//! What the agent costs beside busy services, and how much it reads of brief processes.
//!
//! Its scope is a control group that is made here.

use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use stackglass_testkit::{Cgroup, Collapsed, Fleet, Member, Python, Target, testdata};
use tempfile::TempDir;

use super::series::Series;
use super::{Bench, usage};
use crate::shell::{read, run};
use crate::soak::start_agent;

const MAX_CPU_PERCENT: f64 = 0.3;
const MAX_MEGABYTES: f64 = 60.0;
const MAX_UNREADABLE_PERCENT: f64 = 5.0;
/// Finding runtimes and indexing symbols is paid once in an agent's life.
const WARM_UP: Duration = Duration::from_secs(10);

pub(super) fn measure(bench: &Bench, python: &Python) -> Result<()> {
    for (row, flags) in [("services/default", &[][..]), ("services/no-labels", &["--no-labels"])] {
        if bench.wants(row) {
            // The default has the ends of two windows.
            services(bench, (row, flags), bench.args.seconds.unwrap_or(120))?;
        }
    }
    let seconds = bench.args.seconds.unwrap_or(30);
    let title =
        format!("Processes of 20 ms on every core for {seconds} s, CPython {}", python.build);
    bench.report.table(&title, &["Row", "Samples", "No stack", "No stack, or a frame unreadable"]);
    let mut kinds =
        ["c", "fork", "python"].into_iter().filter(|it| bench.wants(&format!("brief/{it}")));
    kinds.try_for_each(|kind| brief(bench, python, kind, seconds))
}

/// The three figures of each of several runs.
fn repeat(bench: &Bench, mut measure: impl FnMut() -> Result<[f64; 3]>) -> Result<[Series; 3]> {
    let runs = (0..bench.long_runs()).map(|_| measure()).collect::<Result<Vec<_>>>()?;
    Ok([0, 1, 2].map(|figure| runs.iter().map(|run| run[figure]).collect()))
}

fn services(bench: &Bench, (row, flags): (&str, &[&str]), seconds: u32) -> Result<()> {
    let fleet = Fleet::start().context("a runtime is missing; `cargo xtask test` installs them")?;
    let [at_first, percent, megabytes] = repeat(bench, || {
        let (agent, folder) = watch(bench, fleet.cgroup(), flags)?;
        let used = || usage::total_cpu_time(agent.pid()).context("the agent has ended");
        thread::sleep(WARM_UP);
        let (start, before) = (Instant::now(), used()?);
        thread::sleep(Duration::from_secs(seconds.into()));
        let percent = 100.0 * (used()? - before).div_duration_f64(start.elapsed());
        let megabytes = usage::peak_megabytes(agent.pid()).context("the agent has ended")?;
        let profile = stop(bench, agent, folder)?;
        // An agent that read nothing would be cheap.
        for Member { service, function, .. } in &fleet.members {
            let seen =
                profile.count_where(|it| it.frames.iter().any(|it| it.name.contains(function)));
            ensure!(seen > 0, "no sample of {service} is in {function}");
        }
        Ok([before.as_secs_f64(), percent, megabytes])
    })?;

    let title = format!("The agent beside {} busy services for {seconds} s", fleet.members.len());
    bench.report.table(&title, &["Row", "CPU in the first 10 s", "Share of a core", "Peak memory"]);
    let cells =
        [row.to_owned(), at_first.show(2, " s"), percent.show(2, "%"), megabytes.show(1, " MB")];
    let met = percent.median() <= MAX_CPU_PERCENT && megabytes.median() <= MAX_MEGABYTES;
    bench.report.row(&cells, &format!("{MAX_CPU_PERCENT}% and {MAX_MEGABYTES} MB"), Some(met));
    Ok(())
}

fn brief(bench: &Bench, python: &Python, kind: &str, seconds: u32) -> Result<()> {
    let (source, program) = (testdata("programs/native/hot.c"), bench.scratch.path().join("hot"));
    run(Command::new("gcc").arg("-O2").arg(source).arg("-o").arg(&program))?;
    let [samples, lost, flawed] = repeat(bench, || {
        let group = Cgroup::create("brief").context("no control group can be made; run as root")?;
        let mut load = group.command(&python.path);
        let mut load =
            Target::ready(load.arg(testdata("programs/bench/brief.py")).arg(kind).arg(&program));
        let (agent, folder) = watch(bench, group.path(), &[])?;
        load.write_line("");
        thread::sleep(Duration::from_secs(seconds.into()));
        let profile = stop(bench, agent, folder)?;
        let percent = |count: u64| 100.0 * count as f64 / profile.total() as f64;
        // A stack begins with its container and its process.
        let lost = profile.count_where(|it| it.names().get(2) == Some(&"<unreadable frame>"));
        Ok([profile.total() as f64, percent(lost), percent(profile.count_in("<unreadable frame>"))])
    })?;
    let cells =
        [format!("brief/{kind}"), samples.show(0, ""), lost.show(1, "%"), flawed.show(1, "%")];
    let met = flawed.median() < MAX_UNREADABLE_PERCENT;
    bench.report.row(&cells, &format!("Under {MAX_UNREADABLE_PERCENT}%"), Some(met));
    Ok(())
}

/// The agent, and the folder of its windows.
fn watch(bench: &Bench, group: &Path, flags: &[&str]) -> Result<(Target, TempDir)> {
    let folder = TempDir::new()?;
    let scope = ["--cgroup", &group.to_string_lossy()];
    Ok((start_agent(&bench.stackglass, &[&scope, flags].concat(), folder.path())?, folder))
}

fn stop(bench: &Bench, mut agent: Target, folder: TempDir) -> Result<Collapsed> {
    run(Command::new("kill").arg(agent.pid().to_string()))?;
    agent.child.wait()?;
    let mut replay = Command::new(&bench.stackglass);
    replay.arg("replay").arg(folder.path()).args(["--collapsed", "-o", "-"]);
    Ok(Collapsed::parse(&read(&mut replay)?))
}
