//! Runs many seeds of the simulation, and says what they have covered.

use std::{collections::BTreeMap, num::NonZero, thread, time::Instant};

use abide_domain::EventBody;
use abide_testkit::{Counterexample, Simulated, simulate};
use anyhow::{Result, anyhow, bail};

/// For each kind of thing: in how many seeds it occurred, and how often in all.
#[derive(Default)]
struct Coverage(BTreeMap<String, (u64, u64)>);

impl Coverage {
    fn add(&mut self, name: String, (seeds, times): (u64, u64)) {
        let sum = self.0.entry(name).or_default();
        *sum = (sum.0 + seeds, sum.1 + times);
    }

    fn add_run(&mut self, run: &Simulated) {
        let mut events: BTreeMap<_, u64> = EventBody::KINDS.iter().map(|it| (*it, 0)).collect();
        for record in run.logs.values().flatten() {
            *events.entry(&record.kind).or_default() += 1;
        }
        for (name, times) in events.into_iter().chain(run.occurrences.clone()) {
            self.add(name.into(), (times.min(1), times));
        }
    }
}

type Failures = BTreeMap<u64, Box<Counterexample>>;

/// A thread stops once this many of its seeds have failed.
const MAX_FAILURES: usize = 10;

pub(crate) fn run(from: u64, seeds: u64) -> Result<()> {
    let start = Instant::now();
    let end = from.saturating_add(seeds);
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    let shares: Vec<_> = (0..threads)
        .map(|n| thread::spawn(move || run_share((from..end).skip(n).step_by(threads))))
        .collect();
    let mut coverage = Coverage::default();
    let mut failures = Failures::new();
    for share in shares {
        let (covered, failed) = share.join().map_err(|_| anyhow!("the simulation panicked"))?;
        covered.0.into_iter().for_each(|(name, counts)| coverage.add(name, counts));
        failures.extend(failed);
    }
    if let Some((first, counterexample)) = failures.first_key_value() {
        println!("{counterexample}");
        failures.iter().for_each(|(seed, it)| println!("seed {seed}: {}", it.violation));
        bail!("a promise broke; repeat it with `cargo xtask simulate --from {first} --seeds 1`");
    }
    println!("{:50} {:>8} {:>10}", "occurrence or event", "seeds", "times");
    for (name, (seeds, times)) in &coverage.0 {
        println!("{name:50} {seeds:8} {times:10}");
    }
    println!("the seeds {from}..{end} kept every promise, in {:.0?}", start.elapsed());
    Ok(())
}

fn run_share(seeds: impl Iterator<Item = u64>) -> (Coverage, Failures) {
    let mut coverage = Coverage::default();
    let mut failures = Failures::new();
    for seed in seeds {
        match simulate(seed) {
            Ok(run) => coverage.add_run(&run),
            Err(counterexample) => drop(failures.insert(seed, counterexample)),
        }
        if failures.len() == MAX_FAILURES {
            break;
        }
    }
    (coverage, failures)
}
