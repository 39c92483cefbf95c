//! The live terminal view.
//!
//! The sampler's thread only adds samples to a slice. The view's own thread takes the slices,
//! keeps the history, answers keys and draws, so a slow terminal never delays a tick.

mod controls;
mod draw;
mod feed;
mod history;
mod listing;
mod screen;
mod session;
mod transcript;
mod view;

pub use transcript::Transcript;
pub use view::{LiveView, Save};
