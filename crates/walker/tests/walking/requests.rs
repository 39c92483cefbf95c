//! A request has one id and its own route, though its objects are read from copies of different ages.

#![cfg(target_os = "linux")]

use std::cell::Cell;
use std::time::Duration;

use stackglass_model::{Capture, JOB_LABEL, ROUTE_LABEL, Tables};
use stackglass_process::fake::Tampered;
use stackglass_process::{Address, Memory, Process, ReadError, Span};
use stackglass_process_linux::LinuxProcess;
use stackglass_runtime::{Detector, Motion, Runtime, Settings};
use stackglass_testkit::{FRAMEWORKS, Target, frameworks, python, testdata, wait_until};
use stackglass_walker::discover::Finder;

use crate::frames_of;

pub(crate) fn open(target: &Target) -> (LinuxProcess, Box<dyn Runtime>) {
    let process = LinuxProcess::open(target.pid()).unwrap();
    let settings = Settings { capture: Capture::empty(), interval: 1000 };
    let runtime = Finder::default().detect(&process, &process.images().unwrap(), settings).unwrap();
    (process, runtime)
}

#[test]
fn a_page_from_before_a_request_gives_it_no_second_id() {
    for python in ["3.10", "3.14"].into_iter().filter_map(python) {
        let mut target = Target::spawn(python.command().arg(testdata("programs/walker/job.py")));
        let class_of_id = target.read_line().parse::<u64>().unwrap() + 8;
        let (process, mut runtime) = open(&target);
        let mut tables = Tables::new();
        runtime.read(&process, &mut tables, Motion::Running).unwrap();
        let mut jobs = |memory: &dyn Memory| {
            let tasks = runtime.suspended_tasks(memory, &mut tables).into_iter();
            let name = |labels| tables.string(tables.label(labels, JOB_LABEL)).to_owned();
            tasks.map(|task| (name(task.labels), task.request.0)).collect::<Vec<_>>()
        };

        // In the first copy of its page, the id has not been made yet.
        let mut copies = 0;
        let too_old = Tampered::new(&process, |Address(start), bytes: &mut [u8]| {
            let offset = class_of_id.wrapping_sub(start) as usize;
            if let Some(class) = bytes.get_mut(offset..).and_then(|rest| rest.get_mut(..8)) {
                copies += 1;
                if copies == 1 {
                    class.fill(0);
                }
            }
            Ok(())
        });
        let found = [jobs(&too_old), jobs(&process)];
        assert_eq!(found, [[("mail".to_owned(), 1)], [("mail".to_owned(), 1)]], "{}", python.build);
        assert!(copies > 0);
    }
}

/// Loses the CPU in the middle of one call, for as long as a few requests take.
struct Stalling<'a> {
    memory: &'a dyn Memory,
    /// How many more spans are copied before that.
    countdown: Cell<Option<usize>>,
}

impl Memory for Stalling<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), ReadError> {
        self.memory.read(address, buffer)
    }

    fn read_spans(&self, spans: &[Span], buffer: &mut [u8]) -> Result<usize, ReadError> {
        let Some(cut) = self.countdown.take() else { return self.memory.read_spans(spans, buffer) };
        if cut >= spans.len() {
            self.countdown.set(Some(cut - spans.len()));
            return self.memory.read_spans(spans, buffer);
        }
        let (early, late) = buffer.split_at_mut(spans[..cut].iter().map(|span| span.len).sum());
        let whole = self.memory.read_spans(&spans[..cut], early).unwrap_or(0);
        std::thread::sleep(Duration::from_micros(200));
        if whole < cut {
            return Ok(whole);
        }
        Ok(whole + self.memory.read_spans(&spans[cut..], late).unwrap_or(0))
    }
}

#[test]
fn a_copy_that_spans_several_requests_gives_no_view_the_route_of_another() {
    for python in FRAMEWORKS.into_iter().filter_map(frameworks) {
        let program = testdata("programs/labels/back_to_back.py");
        let target = Target::ready(python.command().arg(program).args(["mixed", "600"]));
        let (process, mut runtime) = open(&target);
        let (mut tables, mut labelled) = (Tables::new(), 0);
        wait_until("enough samples of views have a route", || {
            // The spans of the frames come first, and those of the labels after them.
            for cut in (40..70).cycle().take(6000) {
                let memory = Stalling { memory: &process, countdown: Some(cut).into() };
                runtime.read(&memory, &mut tables, Motion::Running).unwrap();
                let thread = runtime.threads()[0];
                let route = tables.string(tables.label(thread.labels, ROUTE_LABEL));
                let (_, view, _) = frames_of(&tables, thread.stack).pop().unwrap_or_default();
                if !route.is_empty() && ["left", "right"].contains(&view.as_str()) {
                    assert!(route.contains(&view), "{}: {view} has {route}", python.build);
                    labelled += 1;
                }
            }
            (labelled >= 500).then_some(())
        });
    }
}
