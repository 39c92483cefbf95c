//! The one aggregation of samples, and the reports and exports that are functions of it.

pub mod export;
mod functions;
mod owner;
mod profile;
mod sources;
mod tally;
mod tree;

pub use functions::{Function, Functions};
pub use owner::Owner;
pub use profile::{Cell, Profile, Run, ThreadRow};
pub use sources::Sources;
pub use tally::Tally;
pub use tree::{Totals, totals};
