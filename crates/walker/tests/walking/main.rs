//! The walker against real interpreters, and against a fake one with faults injected.

#![allow(clippy::unwrap_used, reason = "a failure in a helper is a failed test")]

mod census;
mod faults;
mod live;
mod racing;
mod requests;
mod torn;

use stackglass_model::{StackId, Tables};
use stackglass_testkit::testdata;

/// The file, the name and the line of each frame, outermost first.
type Frames = Vec<(String, String, i32)>;

fn frames_of(tables: &Tables, stack: StackId) -> Frames {
    let frames = tables.frames(stack).map(|id| tables.frame(id));
    let text = |id| tables.string(id).to_owned();
    let mut frames: Frames =
        frames.map(|frame| (text(frame.file), text(frame.name), frame.location.line)).collect();
    frames.reverse();
    frames
}

/// The lines of `races.py`.
struct Races(Vec<String>);

impl Races {
    fn new() -> Self {
        let source = std::fs::read_to_string(testdata("workloads/races.py")).unwrap();
        Self(source.lines().map(String::from).collect())
    }

    /// Applies the two rules that it states.
    fn allows(&self, frames: &Frames) -> bool {
        let short = |name: &str| name.rsplit('.').next().unwrap().to_owned();
        let has = |colour: &str| frames.iter().any(|frame| short(&frame.1).starts_with(colour));
        let line = |number: i32| self.0.get(usize::try_from(number - 1).ok()?);
        // The calls of modules start the program, and name nothing.
        let mut calls = frames.windows(2).skip_while(|call| call[0].1 == "<module>");
        frames.first().is_some_and(|root| root.1 == "<module>")
            && !(has("red") && has("blue"))
            && calls.all(|call| line(call[0].2).is_some_and(|it| it.contains(&short(&call[1].1))))
    }
}
