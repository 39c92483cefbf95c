//! The interpreters of a runtime and their threads.

mod interpreter;
mod listing;
mod schedule;
mod state;

pub(crate) use self::interpreter::Interpreter;
pub(crate) use self::listing::{Listing, newest_interpreter};
pub(crate) use self::schedule::{Runners, Schedule, Turn};
pub(crate) use self::state::ThreadState;
