//! Samples a tree of live processes on one clock.

mod activity;
mod backend;
mod blocking;
mod clock;
mod config;
mod context;
mod error;
mod interpreter;
mod launcher;
mod limits;
mod member;
pub mod native;
mod roster;
mod sampler;
mod tree;

pub use backend::host;
pub use config::Config;
pub use context::Event;
pub use error::Error;
pub use launcher::is_launcher;
pub use sampler::Sampler;
