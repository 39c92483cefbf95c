//! The project's own chores: `cargo xtask COMMAND`.

mod fuzz;
mod golden;
mod layouts;
mod soak;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    Fuzz(fuzz::Args),
    Golden(golden::Args),
    Layouts(layouts::Args),
    Soak(soak::Args),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Fuzz(args) => fuzz::execute(args),
        Task::Golden(args) => golden::execute(args),
        Task::Layouts(args) => layouts::execute(args),
        Task::Soak(args) => soak::execute(args),
    }
}
