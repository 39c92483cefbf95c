//! The floor of `cargo xtask bench speed`: a loop that only copies the ranges that a tick copies.
//!
//! `floor PID HERTZ SECONDS` prints its reads a second, its share of a core, and the mean number of
//! ranges and bytes in a read.

use std::cell::RefCell;
use std::error::Error;
use std::time::Duration;

use stackglass_model::Tables;
use stackglass_process::{Address, Host, Memory, ReadError, Span};
use stackglass_walker::discover::Finder;
use stackglass_walker::{Options, Walker};

/// How many ticks are watched, after as many again for the plan to settle.
const TICKS: usize = 256;

/// Notes the first vectored read, which is the planned one. Further reads are surprises.
struct Watched<'a> {
    memory: &'a dyn Memory,
    plan: RefCell<Option<Vec<Span>>>,
}

impl Memory for Watched<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), ReadError> {
        self.memory.read(address, buffer)
    }

    fn read_spans(&self, spans: &[Span], buffer: &mut [u8]) -> Result<usize, ReadError> {
        self.plan.borrow_mut().get_or_insert_with(|| spans.to_vec());
        self.memory.read_spans(spans, buffer)
    }
}

/// Sleeps to the next multiple of the interval. At the top rate there is no time to.
fn pace(host: &dyn Host, interval: u64) {
    if interval > 1 {
        let now = host.now().as_micros() as u64;
        host.sleep_until(Duration::from_micros((now + 1).next_multiple_of(interval)));
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let numbers = std::env::args().skip(1).map(|word| word.parse());
    let [pid, hertz @ 1..=1_000_000, seconds] = numbers.collect::<Result<Vec<u32>, _>>()?[..]
    else {
        return Err("usage: floor PID HERTZ SECONDS".into());
    };
    let (host, interval) = (stackglass_sampler::host(), u64::from(1_000_000 / hertz));
    let (target, ourselves) = (host.open(pid)?, host.open(std::process::id())?);
    let runtime = Finder::default().find(&*target)?;
    let mut walker = Walker::new(runtime, Options { interval, ..Options::default() });

    let (mut tables, mut plans) = (Tables::new(), Vec::new());
    for tick in 0..2 * TICKS {
        pace(&*host, interval);
        let watched = Watched { memory: &*target, plan: RefCell::default() };
        walker.sample(&watched, &mut tables)?;
        plans.extend(watched.plan.into_inner().filter(|_| tick >= TICKS));
    }
    let size = |plan: &Vec<Span>| plan.iter().map(|span| span.len).sum::<usize>();
    let reads: Vec<_> = plans.iter().map(|plan| (plan, size(plan))).collect();
    let mut buffer = vec![0; plans.iter().map(size).max().ok_or("no tick read anything")?];

    let cpu_time = || ourselves.cpu_time().ok_or("our own CPU time is unknown");
    let (start, cpu_before, mut count) = (host.now(), cpu_time()?, 0);
    while host.now() - start < Duration::from_secs(seconds.into()) {
        for &(plan, bytes) in &reads {
            pace(&*host, interval);
            target.read_spans(plan, &mut buffer[..bytes])?;
        }
        count += reads.len();
    }
    let (elapsed, cpu) = (host.now() - start, cpu_time()? - cpu_before);
    let mean = |of: &dyn Fn(&Vec<Span>) -> usize| {
        plans.iter().map(of).sum::<usize>() as f64 / plans.len() as f64
    };
    let (rate, share) = (count as f64 / elapsed.as_secs_f64(), cpu.div_duration_f64(elapsed));
    println!("{rate} {share} {} {}", mean(&Vec::len), mean(&size));
    Ok(())
}
