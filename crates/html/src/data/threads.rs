//! Names a profile's threads and processes for the lanes and the menus.

use hashbrown::HashMap;
use serde::Serialize;
use stackglass_collectors::ThreadRow;
use stackglass_model::printable;

#[derive(Serialize)]
pub(super) struct Threads {
    processes: Vec<String>,
    threads: Vec<Thread>,
}

#[derive(Serialize)]
struct Thread {
    name: String,
    process: usize,
}

impl Threads {
    pub(super) fn new(rows: &[ThreadRow]) -> Self {
        let mut numbers = HashMap::new();
        let mut processes = Vec::new();
        for row in rows {
            numbers.entry((row.pid, row.started)).or_insert_with(|| {
                processes.push(
                    printable(format!("{} {}", row.pid, row.short_command()).trim_end())
                        .into_owned(),
                );
                processes.len() - 1
            });
        }
        let threads = rows.iter().map(|row| {
            let mut name = printable(&row.label()).into_owned();
            if processes.len() > 1 {
                name = format!("{} · {name}", row.pid);
            }
            if row.interpreter != 0 {
                name = format!("{name} · interpreter {}", row.interpreter);
            }
            Thread { name, process: numbers[&(row.pid, row.started)] }
        });
        Self { threads: threads.collect(), processes }
    }
}
