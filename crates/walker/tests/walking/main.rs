//! The walker against real interpreters, and against a fake one with faults injected.

#![allow(clippy::unwrap_used, reason = "a failure in a helper is a failed test")]

mod faults;
mod live;

use stackglass_model::{StackId, Tables};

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
