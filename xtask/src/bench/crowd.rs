//! Whether the rate, the duration and the seconds stay true among many idle threads or processes.

use anyhow::{Context, Result};
use stackglass_testkit::{Python, Target, testdata};

use super::Bench;
use super::profiler::{Format, Plan, Profiler};
use super::table::{NOTHING, grouped};
use crate::shell::read;

/// Prints the own samples and seconds of the function `work`, over all its lines.
const READ_PSTATS: &str = "import marshal, sys
rows = [row for key, row in marshal.load(open(sys.argv[1], 'rb')).items() if key[-1] == 'work']
print(sum(row[0] for row in rows), sum(row[2] for row in rows))";

pub(super) fn measure(bench: &Bench, python: &Python) -> Result<()> {
    let seconds = f64::from(bench.seconds());
    let title = format!("{seconds} s of work in an idle crowd at 1 kHz, CPython {}", python.build);
    bench.report.table(&title, &["Row", "Profiler", "Rate", "Work read as", "Exits after"]);
    for (kind, count) in [("threads", "500"), ("workers", "50")] {
        let row = format!("crowd/{count}_{kind}");
        if !bench.wants(&row) {
            continue;
        }
        let program = testdata("programs/bench/crowd.py");
        let target = Target::ready(python.command().arg(program).args([kind, count]));
        let sample = |profiler: Profiler| {
            let plan = Plan::new(1000, bench.seconds(), Format::Pstats);
            let run = profiler.sample(bench, plan, target.pid())?;
            let totals = read(python.command().args(["-c", READ_PSTATS]).arg(&run.output))?;
            let (samples, work) = totals.trim().split_once(' ').context("no totals")?;
            let (rate, work) = (samples.parse::<f64>()? / seconds, work.parse::<f64>()?);
            let met = rate >= 980.0
                && (work / seconds - 1.0).abs() <= 0.02
                && run.lifetime <= seconds + 0.5;
            let cells = [
                row.clone(),
                profiler.name().into(),
                format!("{} Hz", grouped(rate)),
                format!("{work:.2} s"),
                format!("{:.2} s", run.lifetime),
            ];
            anyhow::Ok((cells, met))
        };
        let (cells, met) = sample(Profiler::Stackglass)?;
        bench.report.row(&cells, "980 Hz, within 2%, at most 0.5 s late", Some(met));

        // Tachyon alone reports seconds too, and it has no single profile of several processes.
        let tachyon = Profiler::Tachyon;
        if kind == "threads"
            && bench.peers().contains(&tachyon)
            && tachyon.reads(python)
            && let Some((cells, _)) = tachyon.excuse(sample(tachyon))
        {
            bench.report.row(&cells, NOTHING, None);
        }
    }
    Ok(())
}
