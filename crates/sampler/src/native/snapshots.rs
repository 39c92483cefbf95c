//! Native stacks of threads that stand still.

use std::time::{Duration, Instant};

use stackglass_model::{Losses, StackId, Tables};
use stackglass_native::Stack;
use stackglass_process::{Error, Host, Process, Tid};

use super::merge::{Merged, Proof, PythonThread, Segments, native_only};
use super::unwinder::Unwinder;

/// Nothing tells us when a paused process has swapped one library for another.
const MAPPINGS_LAST: Duration = Duration::from_millis(50);

pub struct Snapshots {
    unwinder: Unwinder,
    refreshed: Instant,
}

impl Snapshots {
    pub fn new(host: &dyn Host) -> Self {
        Self { unwinder: Unwinder::new(host), refreshed: Instant::now() }
    }

    /// The whole stack of a paused thread. `python` must have been sampled during this pause.
    pub fn stack(
        &mut self,
        process: &mut dyn Process,
        thread: Tid,
        python: Option<PythonThread<'_>>,
        tables: &mut Tables,
        losses: &mut Losses,
    ) -> Result<Merged, Error> {
        let registers = process.registers(thread)?;
        if self.refreshed.elapsed() > MAPPINGS_LAST {
            self.refreshed = Instant::now();
            self.unwinder.distrust();
            self.unwinder.keep_in_budget();
        }
        self.unwinder.code_was_mapped(process.pid(), false);
        let native = self.unwinder.unwind(process, &registers, Stack::paused(process));
        let Some(python) = python.filter(|python| python.stack() != StackId::EMPTY) else {
            let stack = native_only(&native, StackId::EMPTY, tables, losses);
            return Ok(Merged { stack, in_doubt: false });
        };
        let segments = Segments::new(python, self.unwinder.space(process.pid()));
        Ok(match segments.compare(&native, Proof::Shape) {
            Some(found) => {
                Merged { stack: segments.merge(&found, StackId::EMPTY, tables), in_doubt: false }
            }
            None => Merged { stack: python.stack(), in_doubt: !segments.adds_nothing(&native) },
        })
    }
}
