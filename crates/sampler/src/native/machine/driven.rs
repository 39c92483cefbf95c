//! Turns each of the kernel's samples into a stack, reading Python's side of it at once.

use stackglass_model::{FrameKind, Location, Loss, StackId, Status, Tables};
use stackglass_native::{KernelSymbols, Stack, Unwound};
use stackglass_process::{CpuEvent, CpuEvents, CpuSample, Monitor, Process, ThreadState, Tid};
use stackglass_walker::Walker;

use super::Output;
use super::roster::{Open, Roster};
use crate::native::merge::{Proof, PythonThread, Segments, graft, native_only};

const KERNEL: &str = "[kernel]";

pub(super) struct Driven {
    pub(super) events: Box<dyn CpuEvents>,
    kernel: KernelSymbols,
}

impl Driven {
    pub(super) fn new(
        events: Box<dyn CpuEvents>,
        monitor: &dyn Monitor,
        caveats: &mut Vec<String>,
    ) -> Self {
        let text = events.sees_kernel().then(|| monitor.kernel_symbols().ok());
        let kernel = text.flatten().map(KernelSymbols::parse).unwrap_or_default();
        if !events.sees_kernel() {
            caveats.push(
                "time in the kernel is not sampled; set kernel.perf_event_paranoid to 1, or grant \
                 CAP_PERFMON"
                    .into(),
            );
        } else if kernel.is_empty() {
            caveats.push(
                "kernel frames have no names, because /proc/kallsyms hides its addresses; grant \
                 CAP_SYSLOG, and keep kernel.kptr_restrict below 2"
                    .into(),
            );
        }
        Self { events, kernel }
    }

    pub(super) fn drain(&mut self, roster: &mut Roster, output: &mut Output) {
        self.events.drain(&mut |event| match event {
            // The idle task, and every process outside our PID namespace, has the id 0.
            CpuEvent::Sample(sample) if sample.pid != 0 => {
                add(&sample, &self.kernel, roster, output)
            }
            CpuEvent::Started { pid, thread, parent } if thread == pid.into() => {
                roster.forked(pid, parent);
            }
            CpuEvent::Named { pid, thread, name, exec } if thread == pid.into() => {
                if exec {
                    roster.close(pid);
                }
                roster.renamed(pid, name);
            }
            CpuEvent::Exited { pid, thread } if thread == pid.into() => roster.close(pid),
            CpuEvent::Mapped { pid, is_file } => roster.code_was_mapped(pid, is_file),
            CpuEvent::Lost(count) => {
                output.facts.losses.add(Loss::KernelDropped, count);
                roster.distrust();
            }
            _ => {}
        });
    }
}

/// A thread has a state in each interpreter that it has entered, and runs in the one it is attached to.
fn python_index(process: &mut dyn Process, walker: &Walker, thread: Tid) -> Option<usize> {
    let states = walker.threads().iter().enumerate().filter(|(_, state)| {
        state.stack != StackId::EMPTY
            && process.find_thread(state.native_id, state.handle) == Some(thread)
    });
    states.max_by_key(|(_, state)| state.status.contains(Status::HAS_GIL)).map(|(index, _)| index)
}

/// A thread that has gone to sleep since its sample did not use the time where it is now. One that
/// waits for the GIL was stopped close to where it ran.
fn sleeps(process: &mut dyn Process, python: PythonThread<'_>, thread: Tid) -> bool {
    let PythonThread(walker, index) = python;
    let is_gil =
        |futex| walker.gil_spans().any(|it| (it.address..it.address + it.len).contains(&futex));
    !walker.threads()[index].status.contains(Status::HAS_GIL)
        && matches!(process.thread_state(thread), ThreadState::Blocked { futex, .. } if !futex.is_some_and(is_gil))
}

fn add(sample: &CpuSample<'_>, kernel: &KernelSymbols, roster: &mut Roster, output: &mut Output) {
    let Output { tables, facts, .. } = output;
    let (pid, losses) = (sample.pid, &mut facts.losses);
    let (mut native, mut index) = (Unwound::default(), None);
    if let Some(registers) = sample.registers
        && roster.enrol(pid, losses).is_some_and(|open| open.sample_python(tables))
        && let Some((process, walker)) = roster.open.get_mut(&pid).map(Open::parts)
    {
        index = walker.and_then(|walker| python_index(process, walker, sample.thread));
        let stack = Stack::copied(sample.stack, sample.stack_is_cut);
        native = roster.unwinder.unwind(process, registers, stack);
        let space = roster.unwinder.space(pid);
        index = index.filter(|&index| {
            let Some(python) = walker.map(|walker| PythonThread(walker, index)) else {
                return false;
            };
            !sleeps(process, python, sample.thread)
                || Segments::new(python, space).compare(&native, Proof::Instruction).is_some()
        });
    }
    let python_of = |roster: &Roster| Some(roster.open.get(&pid)?.walker()?.threads()[index?]);
    let state = python_of(roster);
    let interpreter = state.map_or(0, |state| state.interpreter);
    let (thread, root) = roster.origin(pid, sample.thread, interpreter, tables);

    let python = roster.open.get(&pid).and_then(Open::walker).zip(index);
    let stack = match python.map(|(walker, index)| PythonThread(walker, index)) {
        Some(python) => {
            state.and_then(|state| state.loss).into_iter().for_each(|loss| losses.add(loss, 1));
            let segments = Segments::new(python, roster.unwinder.space(pid));
            let proof = if sample.kernel.is_empty() { Proof::Shown } else { Proof::Instruction };
            match segments.compare(&native, proof) {
                Some(found) => {
                    push_kernel(segments.merge(&found, root, tables), sample, kernel, tables)
                }
                None => {
                    let is_lossless = sample.kernel.is_empty() && segments.adds_nothing(&native);
                    losses.add(Loss::UnmergedNative, (!is_lossless).into());
                    graft(root, python.stack(), tables)
                }
            }
        }
        // A kernel thread, or a process that has given up its memory.
        None if sample.registers.is_none() && !sample.kernel.is_empty() => {
            push_kernel(root, sample, kernel, tables)
        }
        None => push_kernel(native_only(&native, root, tables, losses), sample, kernel, tables),
    };
    let is_main = if sample.thread == pid.into() { Status::MAIN_THREAD } else { Status::empty() };
    output.add(thread, stack, state.map_or(is_main, |state| state.status), 1);
}

fn push_kernel(
    mut stack: StackId,
    sample: &CpuSample<'_>,
    symbols: &KernelSymbols,
    tables: &mut Tables,
) -> StackId {
    let mut caller = "";
    for (depth, &address) in sample.kernel.iter().enumerate().rev() {
        let name = symbols.find(address.wrapping_sub((depth > 0).into())).unwrap_or(KERNEL);
        if name != KERNEL || caller != KERNEL {
            let frame = tables.intern_named(FrameKind::Kernel, KERNEL, name, Location::NONE);
            stack = tables.push(stack, frame);
        }
        caller = name;
    }
    stack
}
