//! Samples every thread of one runtime, tick after tick.

use hashbrown::HashMap;
use stackglass_model::{Epoch, Loss, StackId, Status, Tables};
use stackglass_process::{Address, Memory, ReadError, Span};

use crate::Runtime;
use crate::mirror::{Arena, Mirror, Reader};
use crate::stack::{Collection, RawFrame, Shared, Stack, Walk};
use crate::threads::{
    Interpreter, Listing, Runners, Schedule, ThreadState, Turn, newest_interpreter,
};

/// How often a list that keeps changing is read in one tick.
const MAX_LISTINGS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Add a `<GC>` frame while the garbage collector runs.
    pub gc: bool,
    /// Add a `<native>` frame where C code calls Python, from 3.11 on.
    pub native_markers: bool,
    pub opcodes: bool,
    /// The time between ticks in µs, which sets how often slow changes are looked for.
    pub interval: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self { gc: true, native_markers: false, opcodes: false, interval: 1000 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WalkError {
    #[error(transparent)]
    Read(#[from] ReadError),
    /// The interpreter has finished, or the process has called `exec`.
    #[error("the interpreter is gone")]
    Vanished,
    /// The next tick may succeed.
    #[error("the list of threads could not be read")]
    Unstable,
}

/// One thread state at the last tick.
#[derive(Clone, Copy, Debug, Default)]
pub struct ThreadSample {
    pub address: Address,
    /// Unique within its interpreter, unlike the address.
    pub serial: u64,
    /// The kernel's id as the process sees it, from 3.11 on.
    pub native_id: Option<u64>,
    /// What `threading.get_ident()` gives.
    pub handle: u64,
    pub interpreter: u32,
    pub interpreter_address: Address,
    /// Empty for a thread that is running no Python code.
    pub stack: StackId,
    /// Says nothing of the CPU.
    pub status: Status,
    /// Whether it held the GIL or moved since the tick before.
    pub may_have_run: bool,
    pub loss: Option<Loss>,
}

/// What is remembered of a thread between ticks.
#[derive(Debug, Default)]
struct Tracked {
    interpreter: usize,
    is_main: bool,
    stack: Stack,
    collection: Collection,
    context_version: u64,
}

#[derive(Debug)]
pub struct Walker {
    arena: Arena,
    inner: Inner,
}

/// Everything but the arena, which a tick's reader borrows.
#[derive(Debug)]
struct Inner {
    runtime: Runtime,
    options: Options,
    shared: Shared,
    schedule: Schedule,
    listing: Listing,
    list_is_stale: bool,
    runtime_mirror: Mirror,
    pulse_mirror: Mirror,
    interpreters: Vec<Interpreter>,
    /// These three have an entry for each thread.
    samples: Vec<ThreadSample>,
    turns: Vec<Turn>,
    tracked: Vec<Tracked>,
    epoch: Epoch,
    none: Address,
}

impl Walker {
    pub fn new(runtime: Runtime, mut options: Options) -> Self {
        options.native_markers &= runtime.layout.since(11);
        let inner = Inner {
            shared: Shared::new(&runtime.layout),
            schedule: Schedule::new(options.interval),
            runtime,
            options,
            listing: Listing::default(),
            list_is_stale: true,
            runtime_mirror: Mirror::default(),
            pulse_mirror: Mirror::default(),
            interpreters: Vec::new(),
            samples: Vec::new(),
            turns: Vec::new(),
            tracked: Vec::new(),
            epoch: Epoch::default(),
            none: Address::NULL,
        };
        Self { arena: Arena::default(), inner }
    }

    pub fn runtime(&self) -> &Runtime {
        &self.inner.runtime
    }

    /// Brings [`threads`](Self::threads) up to date while the target runs.
    pub fn sample(&mut self, memory: &dyn Memory, tables: &mut Tables) -> Result<(), WalkError> {
        self.inner.tick(&mut Reader::new(memory, &mut self.arena), tables, false)
    }

    /// The same for a target in which no thread can run Python code meanwhile. It is exact.
    pub fn sample_paused(
        &mut self,
        memory: &dyn Memory,
        tables: &mut Tables,
    ) -> Result<(), WalkError> {
        self.inner.tick(&mut Reader::new(memory, &mut self.arena), tables, true)
    }

    /// Oldest first.
    pub fn threads(&self) -> &[ThreadSample] {
        &self.inner.samples
    }

    /// The frames of the thread at this index of [`threads`](Self::threads), outermost first.
    pub fn frames(&self, thread: usize) -> impl Iterator<Item = RawFrame> + '_ {
        let tracked = self.inner.tracked.get(thread).into_iter();
        tracked.flat_map(|tracked| tracked.stack.raw_frames(&self.inner.runtime.layout))
    }

    /// About how many threads wait for a GIL. It is 0 where the C library does not tell.
    pub fn gil_waiters(&self) -> usize {
        let gils = self.inner.interpreters.iter().filter_map(|interpreter| interpreter.pulse.gil);
        gils.filter_map(|gil| gil.waiters(self.inner.samples.len())).sum()
    }

    /// The memory on which threads sleep while they wait for a GIL. Each starts at its condition.
    pub fn gil_spans(&self) -> impl Iterator<Item = Span> + '_ {
        self.inner
            .interpreters
            .iter()
            .map(|interpreter| interpreter.gil_span(&self.inner.runtime.layout))
    }
}

impl Inner {
    fn tick(
        &mut self,
        reader: &mut Reader<'_>,
        tables: &mut Tables,
        paused: bool,
    ) -> Result<(), WalkError> {
        self.schedule.predict(&mut self.turns);
        for (turn, tracked) in self.turns.iter().zip(&mut self.tracked) {
            if turn.planned {
                tracked.stack.mirrors.plan(reader);
            }
        }
        // The interpreter comes last, because copying it disturbs the thread that runs.
        self.pulse_mirror.age();
        reader.plan(&mut self.pulse_mirror);
        let checks_interpreters = paused || self.schedule.checks_interpreters();
        if checks_interpreters {
            reader.plan(&mut self.runtime_mirror);
        }
        reader.fetch();

        if checks_interpreters {
            let newest = newest_interpreter(reader, &mut self.runtime_mirror, &self.runtime);
            self.list_is_stale |= newest != self.interpreters.last().map(|last| last.address);
        }
        self.read_pulses(reader);
        if self.list_is_stale {
            let listed = self.relist(reader);
            reader.check()?;
            listed?;
        }

        for (turn, tracked) in self.turns.iter_mut().zip(&mut self.tracked) {
            turn.urgent |= paused && turn.suspect;
            if !turn.planned && self.schedule.is_due(turn) {
                tracked.stack.mirrors.plan(reader);
            }
        }
        reader.fetch();
        let renames = std::mem::replace(&mut self.epoch, tables.epoch()) != tables.epoch();
        for index in 0..self.samples.len() {
            if self.schedule.is_due(&self.turns[index]) {
                self.read_thread(reader, tables, index, paused);
            } else {
                self.samples[index].may_have_run = false;
                self.samples[index].status.remove(Status::NEW_STEP);
                if renames {
                    self.name(tables, index);
                }
            }
        }
        Ok(reader.check()?)
    }

    /// Finds out which threads may have run, and whether code objects may have been replaced.
    fn read_pulses(&mut self, reader: &mut Reader<'_>) {
        let (mut contended, mut code_changed) = (false, false);
        for interpreter in &mut self.interpreters {
            let Some(pulse) =
                interpreter.read_pulse(reader, &mut self.pulse_mirror, &self.runtime.layout)
            else {
                self.list_is_stale = true;
                continue;
            };
            let before = std::mem::replace(&mut interpreter.pulse, pulse);
            self.list_is_stale |= pulse.newest_thread != before.newest_thread;
            code_changed |=
                pulse.code_generation.is_none() || pulse.code_generation != before.code_generation;
            let holder = match Runners::between(before.gil, pulse.gil) {
                Runners::Nobody => None,
                Runners::One(holder) => Some(holder),
                Runners::Unknown(holder) => {
                    contended = true;
                    holder
                }
            };
            if let Some(holder) = holder {
                match self.samples.iter().position(|sample| sample.address == holder) {
                    Some(index) => self.turns[index].urgent = true,
                    None => self.list_is_stale = true,
                }
            }
        }
        if self.schedule.suspects_all(contended) {
            self.turns.iter_mut().for_each(|turn| turn.suspect = true);
        }
        if code_changed {
            self.shared.codes.begin_era();
        }
    }

    /// Reads the lists again, and carries over what is known of the threads that remain.
    #[cold]
    fn relist(&mut self, reader: &mut Reader<'_>) -> Result<(), WalkError> {
        if !(0..MAX_LISTINGS).any(|_| self.listing.read(reader, &self.runtime).is_some()) {
            return Err(WalkError::Unstable);
        }
        if self.listing.interpreters.is_empty() {
            return Err(WalkError::Vanished);
        }
        self.list_is_stale = false;
        self.shared.codes.begin_era();
        for new in &mut self.listing.interpreters {
            // The GIL as it was before the threads were read is what the next tick compares with.
            if let Some(old) = self.interpreters.iter().find(|old| old.address == new.address) {
                (new.pulse.gil, new.collector) = (old.pulse.gil, old.collector);
            }
        }
        self.interpreters.clone_from(&self.listing.interpreters);

        let listed = self.listing.threads.iter().map(|(_, state)| (state.address, state.serial));
        if listed.eq(self.samples.iter().map(|sample| (sample.address, sample.serial)))
            && self
                .listing
                .threads
                .iter()
                .zip(&self.tracked)
                .all(|((index, _), old)| *index == old.interpreter)
        {
            return Ok(());
        }
        let old = self.samples.drain(..).zip(self.turns.drain(..)).zip(self.tracked.drain(..));
        let mut old: HashMap<_, _> = old
            .map(|((sample, turn), tracked)| {
                ((sample.address, sample.serial), (sample, turn, tracked))
            })
            .collect();
        for &(index, ThreadState { address, serial, .. }) in &self.listing.threads {
            let (sample, turn, tracked) = old.remove(&(address, serial)).unwrap_or_default();
            let Interpreter { id: interpreter, address: interpreter_address, .. } =
                self.interpreters[index];
            let is_main = self.samples.is_empty();
            self.samples.push(ThreadSample {
                address,
                serial,
                interpreter,
                interpreter_address,
                ..sample
            });
            self.turns.push(turn);
            self.tracked.push(Tracked { interpreter: index, is_main, ..tracked });
        }
        Ok(())
    }

    fn read_thread(
        &mut self,
        reader: &mut Reader<'_>,
        tables: &mut Tables,
        index: usize,
        paused: bool,
    ) {
        let layout = &*self.runtime.layout;
        let (sample, tracked) = (&mut self.samples[index], &mut self.tracked[index]);
        let state =
            ThreadState::read(reader, &mut tracked.stack.mirrors.state, layout, sample.address);
        let is_same = |state: &ThreadState| {
            (state.interpreter, state.serial) == (sample.interpreter_address, sample.serial)
        };
        let Some(state) = state.filter(is_same) else {
            // The thread has ended.
            (sample.stack, sample.loss, tracked.stack) = (StackId::EMPTY, None, Stack::default());
            self.list_is_stale = true;
            return;
        };
        let was_in_finalizer = tracked.stack.marks().0.finalizer;
        Walk::new(layout, reader, &mut self.shared, &mut tracked.stack).run(
            state,
            paused,
            self.options.opcodes,
        );
        // A thread state that has been freed still looks like one with no frames.
        self.list_is_stale |= tracked.stack.is_empty();

        let interpreter = &mut self.interpreters[tracked.interpreter];
        let is_holder =
            interpreter.pulse.gil.map_or(state.attached, |gil| gil.holder == state.address);
        let has_gil = is_holder && interpreter.pulse.gil.is_none_or(|gil| gil.locked);
        if self.options.gc {
            tracked.collection = interpreter.collection(state.address, has_gil, was_in_finalizer);
        }
        (sample.native_id, sample.handle) = (state.native_id, state.handle);
        let before = *sample;
        self.name(tables, index);

        let layout = &*self.runtime.layout;
        let (sample, tracked) = (&mut self.samples[index], &mut self.tracked[index]);
        let marks = tracked.stack.marks();
        let mirrors = &mut tracked.stack.mirrors;
        let in_step = state.is_in_step(reader, mirrors, layout, marks);
        let same_context = std::mem::replace(&mut tracked.context_version, state.context_version)
            == state.context_version;
        sample.status = Status::empty();
        sample.status.set(Status::HAS_GIL, has_gil);
        sample.status.set(Status::WANTS_GIL, state.wants_gil && !has_gil);
        sample.status.set(Status::MAIN_THREAD, tracked.is_main);
        sample.status.set(
            Status::HAS_EXCEPTION,
            state.has_exception(reader, mirrors, layout, &mut self.none),
        );
        sample.status.set(Status::IN_STEP, in_step);
        sample.status.set(
            Status::NEW_STEP,
            in_step && !(same_context && before.status.contains(Status::IN_STEP)),
        );

        let moved = sample.stack != before.stack || !same_context;
        let turn = &mut self.turns[index];
        sample.may_have_run = moved || is_holder || turn.urgent;
        // A stack that was read badly is not left standing for a thread that then sleeps.
        let doubtful = matches!(sample.loss, Some(Loss::UnreadableStack | Loss::ShortenedStack));
        self.schedule.finish(turn, moved, is_holder || doubtful);
    }

    fn name(&mut self, tables: &mut Tables, index: usize) {
        let Tracked { stack, collection, .. } = &mut self.tracked[index];
        self.samples[index].stack =
            stack.name(&mut self.shared, tables, *collection, self.options.native_markers);
        self.samples[index].loss = stack.loss();
    }
}
