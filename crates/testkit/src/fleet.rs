//! A small machine's worth of busy services, in each runtime that the agent reads. Linux only.
//!
//! Each is in a control group of its own, named as a systemd unit is, below one that an agent can
//! be scoped to. They all want a CPU all the time, and their priorities give them different shares.

use std::ffi::OsStr;
use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;

use tempfile::TempDir;

use crate::{
    Cgroup, Target, compile_java, free_port, java, php, python, ruby, testdata, tool, wait_until,
};

/// With this added, all the services together weigh about as much as one ordinary process, and do
/// not starve the tests beside them.
const NICENESS: u8 = 7;

/// One service of a [`Fleet`].
pub struct Member {
    /// Its `service` label.
    pub service: &'static str,
    /// Part of the name of the function in which it spends its time.
    pub function: &'static str,
    pub group: Cgroup,
    target: Target,
}

/// When dropped, it ends its services.
pub struct Fleet {
    pub members: Vec<Member>,
    group: Cgroup,
    folder: TempDir,
}

impl Fleet {
    /// Returns when every service is in its hot function. A missing tool is a [`skip`](crate::skip).
    pub fn start() -> Option<Self> {
        let (python, gunicorn) = (python("3.13")?.path, tool("apps", "gunicorn")?);
        let (gcc, node) = (tool("tools", "gcc")?, tool("tools", "node")?);
        let (ruby, php) = (ruby("3.4")?, php("8.2")?.path);
        let folder = TempDir::new().expect("a temporary folder can be made");
        let checksum = folder.path().join("a.out");
        build(Command::new(gcc).arg("-O2").arg(program("checksum.c")).arg("-o").arg(&checksum));
        let (java, classes) = (java(21)?, folder.path().join("classes"));
        compile_java(&[program("Orders.java")], &classes)?;

        let mut fleet = Self { members: Vec::new(), group: Cgroup::create("fleet")?, folder };
        let ports = [free_port(), free_port()];
        // A starved worker must not be killed. With no timeout at all, an idle one polls twice a second,
        // which on a busy machine is a few per cent of all the CPU time that its service gets.
        let serve = |port| format!("--workers=2 --preload --timeout=7200 --bind=127.0.0.1:{port}");
        // A sample of a request wakes the agent, which then takes the worker's CPU. At high rates that
        // gives a server a few per cent too many samples, so the servers have the smallest shares.
        fleet.add(("shop:app", "price_cart"), 4, &gunicorn, &(serve(ports[0]) + " shop:app"));
        fleet.add(
            ("billing:app", "total_invoice"),
            5,
            &gunicorn,
            &(serve(ports[1]) + " billing:app"),
        );
        fleet.add(("report.py", "sum_rows"), 1, &python, "report.py");
        // Without these two, Node leaves a log in its folder.
        let options = "--perf-basic-prof --no-logfile-per-isolate --logfile=/dev/null";
        fleet.add(("render.js", "renderPage"), 2, &node, &format!("{options} render.js"));
        // A virtual machine that is killed would otherwise leave its counters in /tmp.
        let words = format!("-XX:-UsePerfData -cp {} example.Orders", classes.display());
        fleet.add(("example.Orders", "matchOrders"), 1, &java, &words);
        fleet.add(("mailer.rb", "build_digest"), 3, &ruby, "mailer.rb");
        fleet.add(("feed.php", "rank_posts"), 1, &php, "feed.php");
        fleet.add(("checksum", "mix_block"), 2, &checksum, "");

        ports.into_iter().for_each(keep_asking);
        for member in &mut fleet.members {
            while member.target.read_line() != "ready" {}
        }
        Some(fleet)
    }

    /// The group that holds all the services, for `agent --cgroup`.
    pub fn cgroup(&self) -> &Path {
        self.group.path()
    }

    fn add(
        &mut self,
        (service, function): (&'static str, &'static str),
        niceness: u8,
        executable: impl AsRef<OsStr>,
        words: &str,
    ) {
        let unit = service.split([':', '.']).next().expect("a name has a start");
        let group = self.group.below(&format!("{unit}.service"));
        let mut command = group.command("nice");
        command
            .arg(format!("-n{}", NICENESS + niceness))
            .arg(executable)
            .args(words.split_whitespace());
        // Gunicorn's newer releases make a socket in the home folder.
        let home = self.folder.path().join(format!("{unit}.home"));
        fs::create_dir(&home).expect("our folder is writable");
        command.current_dir(program("")).env("HOME", home).stderr(Stdio::null());
        self.members.push(Member { service, function, target: Target::spawn(&mut command), group });
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        for member in self.members.drain(..) {
            let perf_map = format!("/tmp/perf-{}.map", member.target.pid());
            let has_map = member.service.ends_with(".js");
            drop(member);
            if has_map {
                let _ = fs::remove_file(perf_map);
            }
        }
    }
}

fn program(name: &str) -> PathBuf {
    testdata("programs/fleet").join(name)
}

fn build(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

/// Sends one request after another, for as long as the server is there.
fn keep_asking(port: u16) {
    wait_until("gunicorn listens", || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok());
    let ask = move || {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.write_all(b"GET /total HTTP/1.0\r\n\r\n")?;
        stream.read_to_end(&mut Vec::new())
    };
    thread::spawn(move || while ask().is_ok() {});
}
