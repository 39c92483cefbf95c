//! What is known of the code of the processes being sampled, within a budget.

use hashbrown::HashMap;
use stackglass_native::{AddressSpace, Binaries, Stack, Unwound, unwind};
use stackglass_process::{Host, Monitor, Pid, Process, Registers};

const MAX_SPACE_BYTES: usize = 16 << 20;

pub(super) struct Unwinder {
    monitor: Option<Box<dyn Monitor>>,
    binaries: Binaries,
    spaces: HashMap<Pid, AddressSpace>,
}

impl Unwinder {
    pub(super) fn new(host: &dyn Host) -> Self {
        Self { monitor: host.monitor(), binaries: Binaries::default(), spaces: HashMap::new() }
    }

    pub(super) fn unwind(
        &mut self,
        process: &dyn Process,
        registers: &Registers,
        stack: Stack<'_>,
    ) -> Unwound {
        let (space, binaries) = self.parts(process.pid());
        unwind(process, space, binaries, registers, stack)
    }

    pub(super) fn space(&mut self, pid: Pid) -> &mut AddressSpace {
        self.parts(pid).0
    }

    fn parts(&mut self, pid: Pid) -> (&mut AddressSpace, &mut Binaries) {
        if !self.spaces.contains_key(&pid) {
            self.keep_in_budget();
        }
        let space = self.spaces.entry(pid).or_insert_with(|| {
            let identity = self.monitor.as_ref().and_then(|monitor| monitor.identify(pid));
            AddressSpace::new(identity.map_or(pid, |identity| identity.inner_pid))
        });
        (space, &mut self.binaries)
    }

    /// Forgets the largest address spaces, which are read again when next needed.
    pub(super) fn keep_in_budget(&mut self) {
        let mut bytes: usize = self.spaces.values().map(AddressSpace::bytes).sum();
        while bytes > MAX_SPACE_BYTES
            && let Some((&pid, space)) = self.spaces.iter().max_by_key(|(_, space)| space.bytes())
        {
            bytes -= space.bytes();
            self.spaces.remove(&pid);
        }
    }

    pub(super) fn code_was_mapped(&mut self, pid: Pid, is_file: bool) {
        if let Some(space) = self.spaces.get_mut(&pid) {
            space.code_was_mapped(is_file);
        }
    }

    /// For when news of mappings may have been lost.
    pub(super) fn distrust(&mut self) {
        self.spaces.values_mut().for_each(|space| space.code_was_mapped(true));
    }

    pub(super) fn forget(&mut self, pid: Pid) {
        self.spaces.remove(&pid);
    }

    pub(super) fn shed(&mut self) {
        self.binaries.shed();
    }
}
