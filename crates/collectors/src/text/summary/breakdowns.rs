//! The summary's short rankings of what was folded away: libraries, native code, tasks and groups.

use stackglass_model::FrameKind;

use super::{SECTION_ROWS, Summary};
use crate::contention::ranked;
use crate::opcodes::opcode_label;
use crate::text::page::{NAME, Page};
use crate::text::units::Scale;
use crate::{Function, Owner, Tally, Totals};

impl Summary<'_> {
    pub(super) fn breakdowns(&self, page: &mut Page) {
        let (own, total) = (|it: &Totals| it.own, |it: &Totals| it.total);
        if self.has_mine {
            let is_library = |it: &Function| matches!(it.owner, Owner::Library | Owner::Stdlib);
            let is_native = |it: &Function| it.owner == Owner::Native;
            self.ranking(page, "Libraries and the standard library", "self time", is_library, own);
            self.ranking(page, "Native code", "self time", is_native, own);
        }
        self.ranking(page, "Tasks", "total time", |it| it.kind == FrameKind::Task, total);
        self.ranking(page, "Groups", "total time", |it| it.kind == FrameKind::Group, total);
        let is_unknown =
            |it: &Function| matches!(it.kind, FrameKind::Unreadable | FrameKind::Truncated);
        self.ranking(page, "Incomplete stacks", "total time", is_unknown, total);
        self.instructions(page);
    }

    fn ranking(
        &self,
        page: &mut Page,
        title: &str,
        note: &str,
        listed: fn(&Function) -> bool,
        figure: fn(&Totals) -> Tally,
    ) {
        let all = self.functions.all().iter().zip(&self.flat).enumerate();
        let listed = all.filter(|(_, (function, _))| listed(function));
        let times = listed.map(|(number, (_, totals))| (number, figure(totals).time()));
        let rows = ranked(times.filter(|&(_, time)| self.matters(time)));
        let Some(&(_, largest)) = rows.first() else { return };
        page.heading(title, note);
        for &(function, time) in rows.iter().take(SECTION_ROWS) {
            let (name, path) = self.name_of(function);
            Self::figures(page, Scale::of(largest), time, self.worked.time())
                .function(name, path)
                .end();
        }
    }

    fn instructions(&self, page: &mut Page) {
        let rows = ranked(self.busy.iter().filter_map(|cell| {
            let number = self.tables.frame(self.lineage.python(cell.stack)?).opcode?;
            Some(((self.profile.threads()[cell.thread as usize].python, number), cell.weight))
        }));
        let Some(&(_, largest)) = rows.first() else { return };
        page.heading("Hottest instructions", "");
        for &((python, number), time) in rows.iter().take(SECTION_ROWS) {
            let row = Self::figures(page, Scale::of(largest), time, self.worked.time());
            row.put(NAME, &opcode_label(python, number)).end();
        }
    }
}
