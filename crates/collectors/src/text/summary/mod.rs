//! The default report: the user's own functions first, then what explains them.

mod breakdowns;
mod functions;
mod waits;

use hashbrown::HashSet;
use stackglass_model::{Facts, FrameId, FrameKind, Mode, State, Tables};

use super::page::{BAD, BOLD, PLAIN, Page, columns};
use super::units::{Scale, count, duration, share};
use super::{Layout, scarcity};
use crate::export::labels::subject;
use crate::lineage::Lineage;
use crate::{Cell, Functions, Owner, Profile, Tally, Totals, totals};

/// The most rows in a section other than the main table.
const SECTION_ROWS: usize = 5;

struct Summary<'a> {
    profile: &'a Profile,
    tables: &'a Tables,
    functions: &'a Functions,
    lineage: Lineage<'a>,
    layout: &'a Layout,
    /// The cells of threads at work, which every share is a share of.
    busy: Vec<&'a Cell>,
    idle: Vec<&'a Cell>,
    worked: Tally,
    /// The totals of each function over `busy`, with nothing folded.
    flat: Vec<Totals>,
    /// Whether any of the work was in the user's own code.
    has_mine: bool,
}

/// Stalls and GIL holders need a profile made [`with_diagnosis`](Profile::with_diagnosis).
pub fn summary(profile: &Profile, facts: &Facts, layout: &Layout) -> String {
    let functions = Functions::new(profile.tables());
    let summary = Summary::new(profile, &functions, layout);
    let mut page = Page::new(layout.width);
    summary.header(&mut page, facts);
    summary.main_table(&mut page);
    if layout.sections {
        summary.hottest_lines(&mut page);
        summary.stalls(&mut page);
        summary.contention(&mut page);
        summary.breakdowns(&mut page);
        summary.suspended_tasks(&mut page);
        summary.idle_threads(&mut page);
    }
    page.finish()
}

impl<'a> Summary<'a> {
    fn new(profile: &'a Profile, functions: &'a Functions, layout: &'a Layout) -> Self {
        let tables = profile.tables();
        let lineage = Lineage::new(tables, functions);
        let (mut busy, mut idle) = (Vec::new(), Vec::new());
        for (cell, is_idle) in profile.cells().iter().zip(lineage.idle(profile)) {
            if !cell.suspended {
                if is_idle { &mut idle } else { &mut busy }.push(cell);
            }
        }
        let worked = busy.iter().map(|cell| cell.tally()).sum();
        let keys = functions.all().len();
        let flat = totals(tables, busy.iter().copied(), keys, |frame| Some(functions.of(frame)));
        let has_mine = busy.iter().any(|cell| lineage.mine(cell.stack).is_some());
        Self { profile, tables, functions, lineage, layout, busy, idle, worked, flat, has_mine }
    }

    fn header(&self, page: &mut Page, facts: &Facts) {
        page.put(BOLD, &subject(facts).replace(['\n', '\t'], " ")).end();
        let threads = self.profile.threads();
        let processes: HashSet<_> = threads.iter().map(|row| (row.pid, row.started)).collect();
        if !threads.is_empty() {
            let mut line = format!(
                "{} of {} over {}",
                count(self.profile.total().samples, "sample", "samples"),
                count(threads.len() as u64, "thread", "threads"),
                duration(facts.duration),
            );
            if processes.len() > 1 {
                line += &format!(", in {} processes", processes.len());
            }
            if let Some(mode) = facts.mode.filter(|mode| !matches!(mode, Mode::Wall | Mode::All)) {
                line += &format!(", {} mode", mode.name());
            }
            page.paragraph(PLAIN, 0, &line);
            page.paragraph(PLAIN, 0, &self.work());
        }
        if let Some(stall) = self.profile.stalls().first().filter(|_| self.layout.sections) {
            let (name, place) = self.line_of(stall.frame);
            let length = duration(stall.longest);
            let alarm = format!("Event loop stalled for up to {length} by {name} ({place})");
            page.paragraph(BAD, 0, &alarm);
        }
        if let Some(why) = scarcity(self.profile, facts) {
            page.paragraph(BAD, 0, &(why[..1].to_uppercase() + &why[1..]));
        }
    }

    /// How long threads worked, and in which states.
    fn work(&self) -> String {
        let time = self.worked.time();
        if time == 0 {
            return "Every thread only waited for work".to_owned();
        }
        let part = |part: u64, what| (part > 0).then(|| format!("{} {what}", share(part, time)));
        let states = State::ALL.map(|state| part(self.worked.time_in(state), state_name(state)));
        let states: Vec<_> = states.into_iter().flatten().collect();
        let mut line = format!("{} of work: {}", duration(time), states.join(", "));
        let kinds = self.functions.all().iter().zip(&self.flat);
        let collecting =
            kinds.filter(|(it, _)| it.kind == FrameKind::Gc).map(|(_, it)| it.total.time());
        let outside = self.busy.iter().filter(|cell| self.lineage.mine(cell.stack).is_none());
        let outside = outside.map(|cell| cell.weight).filter(|_| self.has_mine);
        for (part, what) in [(collecting.sum(), "in GC"), (outside.sum(), "outside your code")] {
            if self.matters(part) {
                line += &format!("; {} {what}", share(part, time));
            }
        }
        line
    }

    /// Whether a time is enough of the work to be given a row.
    fn matters(&self, time: u64) -> bool {
        time > 0 && time >= self.worked.time() / 100
    }

    /// A function's name and file.
    fn name_of(&self, function: usize) -> (&'a str, &'a str) {
        let function = &self.functions.all()[function];
        let has_place = function.owner != Owner::Marker;
        (self.tables.string(function.name), if has_place { &function.path } else { "" })
    }

    /// A frame's function, and its file and line.
    fn line_of(&self, frame: FrameId) -> (&'a str, String) {
        let (name, path) = self.name_of(self.functions.of(frame));
        match self.tables.frame(frame).location.line {
            line if line > 0 => (name, format!("{path}:{line}")),
            _ => (name, path.to_owned()),
        }
    }

    /// Starts a row with a time, and its share of `whole`.
    fn figures<'p>(page: &'p mut Page, scale: Scale, time: u64, whole: u64) -> &'p mut Page {
        page.put(PLAIN, &columns([7, 5], [&scale.show(time), &share(time, whole)]))
    }
}

/// Where the text of a row starts, after [`Summary::figures`].
const INDENT: &str = "                ";

fn state_name(state: State) -> &'static str {
    match state {
        State::Running => "running",
        State::GilWait => "GIL wait",
        State::Blocked => "blocked",
    }
}
