//! Collapsed stacks: `tid:ID;root;...;leaf COUNT`, by count and then by text.

use std::cmp::Ordering;
use std::io::{self, Write};

use hashbrown::HashMap;
use stackglass_model::{Facts, Frame, FrameKind, StackId, Tables};

use super::labels::{Merged, base_name, line_of, one_frame};
use crate::Profile;

pub fn collapsed(profile: &Profile, _: &Facts, out: &mut dyn Write) -> io::Result<()> {
    let tables = profile.tables();
    let merged = Merged::new(profile, |frame| label(tables, tables.frame(frame)));
    let roots: Vec<_> = profile.threads().iter().map(|row| format!("tid:{};", row.id)).collect();
    let mut counts = HashMap::<_, u64>::new();
    for cell in profile.cells() {
        let line = (roots[cell.thread as usize].as_str(), merged.stack(cell.stack));
        *counts.entry(line).or_default() += cell.samples;
    }
    let mut lines: Vec<_> = counts.into_iter().collect();
    lines.sort_unstable_by(|&((root_a, a), count_a), &((root_b, b), count_b)| {
        count_b.cmp(&count_a).then(root_a.cmp(root_b)).then_with(|| text_order(&merged, a, b))
    });

    let (mut frames, mut text) = (Vec::new(), String::new());
    for ((root, stack), count) in lines {
        merged.unfold(stack, &mut frames);
        root.clone_into(&mut text);
        text.extend(frames.iter().flat_map(|&frame| [merged.keys[frame].as_str(), ";"]));
        text.pop();
        writeln!(out, "{text} {count}")?;
    }
    Ok(())
}

/// `file:function:line`, as in Tachyon. Flame graph tools know kernel frames by `_[k]`.
fn label(tables: &Tables, frame: &Frame) -> String {
    let (file, name, line) = (tables.string(frame.file), tables.string(frame.name), line_of(frame));
    one_frame(&match frame.kind {
        FrameKind::Kernel => format!("{name}_[k]"),
        _ if file == Frame::NO_FILE && line == 0 => name.to_owned(),
        _ => format!("{}:{name}:{line}", base_name(file)),
    })
}

/// Orders two stacks as their text would be, which can be too large to hold for all of them.
fn text_order(merged: &Merged<String>, a: StackId, b: StackId) -> Ordering {
    let tables = &merged.tables;
    let parent = |stack| tables.pop(stack).map_or(StackId::EMPTY, |(parent, _)| parent);
    let depth = tables.depth(a).min(tables.depth(b));
    let lift = |stack| (depth..tables.depth(stack)).fold(stack, |stack, _| parent(stack));
    let (mut fork_a, mut fork_b) = (lift(a), lift(b));
    if fork_a == fork_b {
        return tables.depth(a).cmp(&tables.depth(b));
    }
    while parent(fork_a) != parent(fork_b) {
        (fork_a, fork_b) = (parent(fork_a), parent(fork_b));
    }
    let text = |fork, whole| {
        let label =
            tables.frames(fork).take(1).flat_map(|frame| merged.keys[frame.index()].bytes());
        label.chain((fork != whole).then_some(b';'))
    };
    text(fork_a, a).cmp(text(fork_b, b))
}
