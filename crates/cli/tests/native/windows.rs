//! The agent's folder: windows, exports, retention, a kill and a full disk.

use std::fs;
use std::path::Path;
use std::process::Command;

use stackglass_format::Reader;
use stackglass_model::{Facts, Loss, Source};
use stackglass_testkit::{Collapsed, python, skip, wait_until};
use tempfile::tempdir;

use crate::support::*;

const WINDOWS: &str = "stackglass_windows_total";
const SAMPLES: &str = "stackglass_samples_total";

/// `None` until the file has a header.
fn facts(path: &Path) -> Option<Facts> {
    let mut reader = Reader::open(path).ok()?;
    while let Ok(Some(_)) = reader.next_batch() {}
    Some(reader.facts().clone())
}

fn windows(folder: &Path) -> Vec<Facts> {
    files(folder, ".bin").iter().filter_map(|path| facts(path)).collect()
}

#[test]
fn windows_leave_no_gap_and_answer_what_ran_when() {
    let Some(python) = python("3.13") else { return };
    let (dir, target) = (tempdir().unwrap(), busy(&python));
    let flags = ["--window", "0.5", "-d", "1.7", "--label", "zone=b", "--export", "collapsed"];
    let closing = Agent::watch(target.pid(), dir.path(), &flags).wait();

    let windows = windows(dir.path());
    let date = |window: &Facts| window.date.unwrap();
    assert!(windows.len() >= 2, "{windows:?}");
    assert!(windows.windows(2).all(|pair| date(&pair[0]) + pair[0].duration == date(&pair[1])));
    assert_eq!(windows.iter().map(|window| window.duration).sum::<u64>() / 1000, 1700);
    assert!(windows.iter().all(|window| window.labels == [("zone".into(), "b".into())]));
    let total: u64 = windows.iter().map(|window| window.samples).sum();
    assert!(closing.contains(&format!(" {total} samples")), "{closing}");
    assert_eq!(replay(dir.path()).total(), total);

    let time = |micros| jiff::Timestamp::from_microsecond(micros as i64).unwrap().to_string();
    let (since, until) = (date(&windows[1]), date(&windows[1]) + windows[1].duration);
    let mut command = Command::new(STACKGLASS);
    command.arg("replay").arg(dir.path()).args(["--since", &time(since), "--until", &time(until)]);
    let second = Collapsed::parse(&succeed(command.args(["--collapsed", "-o", "-"])).0);
    assert_eq!(second.total(), windows[1].samples);

    let exports = files(dir.path(), "Z.collapsed");
    assert_eq!(exports.len(), windows.len());
    assert_eq!(Collapsed::parse(&fs::read_to_string(&exports[1]).unwrap()), second);
    let latest = fs::read_link(dir.path().join("latest.collapsed")).unwrap();
    assert_eq!(Some(&dir.path().join(latest)), exports.last());
}

#[test]
fn retention_deletes_old_windows_and_nothing_else() {
    let Some(python) = python("3.13") else { return };
    let (dir, target) = (tempdir().unwrap(), busy(&python));
    let stranger = dir.path().join("stackglass-notes.txt");
    let old = dir.path().join("stackglass-20200101T000000.000Z.svg");
    [&stranger, &old].into_iter().for_each(|path| fs::write(path, "text").unwrap());
    let flags = ["--window", "0.1", "--retain", "1h", "--retain", "3KB", "--listen", "0"];
    let agent = Agent::watch(target.pid(), dir.path(), &flags);
    agent.await_more(WINDOWS, 12.0);
    agent.stop();

    let sizes: Vec<_> =
        files(dir.path(), ".bin").iter().map(|path| path.metadata().unwrap().len()).collect();
    assert!(sizes.len() == 1 || (1..=3000).contains(&sizes.iter().sum::<u64>()), "{sizes:?}");
    assert!(sizes.len() < 12 && stranger.exists() && !old.exists());
}

#[test]
fn after_a_kill_and_a_restart_every_window_replays() {
    let Some(python) = python("3.13") else { return };
    let (dir, target) = (tempdir().unwrap(), busy(&python));
    Agent::watch(target.pid(), dir.path(), &["--window", "0.2", "-d", "0.5"]).wait();
    let (whole, before) = (files(dir.path(), ".bin").len(), replay(dir.path()).total());

    let doomed = Agent::watch(target.pid(), dir.path(), &[]);
    let partial = || windows(dir.path()).get(whole).map(|window| window.samples);
    let saved = wait_until("the open window has samples", || partial().filter(|&count| count > 0));
    drop(doomed);
    let restarted = Agent::watch(target.pid(), dir.path(), &["--listen", "0"]);
    restarted.await_more(SAMPLES, 10.0);
    restarted.stop();

    let windows = windows(dir.path());
    assert_eq!(windows.len(), whole + 2);
    assert!(windows[whole].samples >= saved && windows[whole + 1].samples >= 10);
    let total = before + windows[whole].samples + windows[whole + 1].samples;
    assert_eq!(replay(dir.path()).total(), total);
}

#[test]
fn a_full_disk_costs_samples_and_not_the_agent() {
    let Some(python) = python("3.13") else { return };
    let dir = tempdir().unwrap();
    let on_small_disk = || {
        let mut command = Command::new("unshare");
        command.args([
            "--mount",
            "sh",
            "-c",
            "mount -t tmpfs -o size=1m none \"$0\" && exec \"$@\"",
        ]);
        command.arg(dir.path());
        command
    };
    if !on_small_disk().arg("true").output().is_ok_and(|run| run.status.success()) {
        return skip("the privilege to mount a small disk");
    }
    let (target, mut command) = (busy(&python), on_small_disk());
    command.args([STACKGLASS, "agent", "-r", "199", "--window", "0.2", "--listen", "0"]);
    let mut agent =
        Agent::start(command.args(["--pid", &target.pid().to_string(), "-o"]).arg(dir.path()));
    let disk = format!("/proc/{}/root{}", agent.process.pid(), dir.path().display());
    let disk = Path::new(&disk);
    agent.await_more(WINDOWS, 2.0);

    fs::write(disk.join("filler"), vec![0; 2 << 20]).unwrap_err();
    assert!(agent.says("samples are lost").contains("space"));
    agent.await_more("stackglass_losses_total{kind=\"unsaved_samples\"}", 10.0);
    fs::remove_file(disk.join("filler")).unwrap();
    agent.says("recording again");
    let tells = |window: &Facts| window.losses.get(Loss::Unsaved) > 0;
    wait_until("a window tells of the loss", || windows(disk).iter().any(tells).then_some(()));
    assert!(replay(disk).count_in("hot_in_python") > 0);
    assert!(agent.stop().contains("not saved"));
}
