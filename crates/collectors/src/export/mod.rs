//! File formats, each a function of a profile and its facts. Give them a buffered writer.

mod collapsed;
mod labels;

pub use collapsed::collapsed;
