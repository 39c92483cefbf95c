//! The older side of a comparison, and which functions have changed since.

use hashbrown::HashMap;
use serde::Serialize;
use stackglass_collectors::Tally;
use stackglass_collectors::{Functions, Noise, Profile, match_functions, totals};
use stackglass_model::Facts;

use super::Side;
use super::cells::Cells;
use super::run::Run;

#[derive(Serialize)]
pub(super) struct Baseline {
    run: Run,
    cells: Cells,
    changed: Vec<u32>,
}

impl Baseline {
    pub(super) fn new(old: &Side<'_>, facts: &Facts, new: &Side<'_>) -> Self {
        let mut times = HashMap::<u32, [Tally; 2]>::new();
        for (which, side) in [old, new].into_iter().enumerate() {
            for (function, time) in busy_times(side) {
                times.entry(function).or_default()[which] += time;
            }
        }
        let [old_work, new_work] = times[&0];
        let noise = Noise::new(old_work, new_work);
        times.retain(|_, [old, new]| noise.is_exceeded(*old, *new));
        let mut changed: Vec<_> = times.into_keys().collect();
        changed.sort_unstable();
        Self { run: Run::new(old.profile, facts), cells: old.cells(), changed }
    }
}

/// For each of an old profile's functions, the page's number for its match in the new one.
pub(super) fn shared_functions(
    old: &Profile,
    functions: &Functions,
    new: &Side<'_>,
) -> Vec<Option<u32>> {
    let matches = match_functions((old.tables(), functions), (new.profile.tables(), new.functions));
    matches.into_iter().map(|found| Some(new.function_numbers[found?])).collect()
}

/// The time that is not idle, of the root and of each function.
fn busy_times(side: &Side<'_>) -> impl Iterator<Item = (u32, Tally)> {
    let Side { profile, functions, .. } = side;
    let busy = side.busy();
    let root = busy.clone().map(|cell| cell.tally()).sum();
    let totals =
        totals(profile.tables(), busy, functions.all().len(), |frame| Some(functions.of(frame)));
    let numbers = side.function_numbers.iter().copied();
    numbers.zip(totals.into_iter().map(|totals| totals.total)).chain([(0, root)])
}
