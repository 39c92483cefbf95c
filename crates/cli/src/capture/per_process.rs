//! `--per-process`: deals the samples out to an output for each process.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::Result;
use stackglass_model::{Batch, Facts, Loss, Sample, Sink};

use super::stream_error;
use crate::output::{self, Origin, Output};

/// A pid and a start time.
pub(super) type Identity = (u32, u64);

struct Part {
    output: Output,
    /// Its share of the current batch.
    samples: Vec<Sample>,
    total: u64,
    command: String,
}

impl Part {
    /// The clock, and so the ticks and the losses, are those of the whole run.
    fn facts(&self, (pid, _): Identity, run: &Facts) -> Facts {
        let command = vec![self.command.clone()];
        Facts { pid: Some(pid), command, samples: self.total, ..run.clone() }
    }
}

pub(super) struct PerProcess {
    args: output::Args,
    parts: BTreeMap<Identity, Part>,
    /// How many outputs each pid has had. There are only so many pids.
    uses: BTreeMap<u32, u32>,
    folded: u64,
}

impl PerProcess {
    /// Checks the flags and the output's folder.
    pub(super) fn open(args: &output::Args) -> Result<Self> {
        Output::open(args, Origin::Process { pid: 0, nth: 1 })?;
        Ok(Self { args: args.clone(), parts: BTreeMap::new(), uses: BTreeMap::new(), folded: 0 })
    }

    pub(super) fn accept(&mut self, batch: &Batch<'_>) -> Result<()> {
        let tables = batch.tables;
        for sample in batch.samples {
            let process = tables.process(tables.thread(sample.thread).process);
            let part = match self.parts.entry((process.pid, process.started)) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    let uses = self.uses.entry(process.pid).or_default();
                    *uses += 1;
                    let output =
                        Output::open(&self.args, Origin::Process { pid: process.pid, nth: *uses })?;
                    entry.insert(Part {
                        output,
                        samples: Vec::new(),
                        total: 0,
                        command: String::new(),
                    })
                }
            };
            if part.samples.is_empty() {
                tables.string(process.command).clone_into(&mut part.command);
            }
            part.samples.push(*sample);
            part.total += 1;
        }
        for (&identity, part) in &mut self.parts {
            let facts = &part.facts(identity, batch.facts);
            part.output
                .accept(&Batch { tables, samples: &part.samples, facts })
                .map_err(stream_error)?;
            part.samples.clear();
        }
        Ok(())
    }

    /// Completes the output of one process, if it has any.
    pub(super) fn end(&mut self, identity: Identity, run: &Facts) -> Result<()> {
        let Some(part) = self.parts.remove(&identity) else { return Ok(()) };
        let facts = part.facts(identity, run);
        self.folded += part.output.finish(&facts)?.losses.get(Loss::Folded);
        Ok(())
    }

    /// One output that fails does not cost the others.
    pub(super) fn finish(mut self, run: &Facts) -> Result<Facts> {
        let identities: Vec<_> = self.parts.keys().copied().collect();
        let results: Vec<_> =
            identities.into_iter().map(|identity| self.end(identity, run)).collect();
        results.into_iter().collect::<Result<()>>()?;
        let mut facts = run.clone();
        facts.losses.add(Loss::Folded, self.folded);
        Ok(facts)
    }
}
