//! Kills the real binary at random moments, and checks that every promise holds afterwards.

pub(crate) mod check;
#[path = "../../../crates/cli/tests/it/harness/model.rs"]
#[allow(dead_code, reason = "the command line's tests use the rest")]
pub(crate) mod model;
mod round;
pub(crate) mod script;
mod trees;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use anyhow::{Result, anyhow};
use round::Round;

/// Processes that run at once, each on a database of its own.
const WORKERS: u64 = 3;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How many processes to kill.
    #[arg(long, default_value_t = 1000)]
    kills: usize,
    /// It fixes the choices, but not the timing of real processes.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Kill servers that run trees of sub-agents, in place of single runs.
    #[arg(long)]
    trees: bool,
    /// An `abide` to test, in place of a fresh build.
    #[arg(long)]
    binary: Option<PathBuf>,
}

/// How often each thing happened.
type Tally = BTreeMap<String, usize>;

pub(crate) fn run(options: Options) -> Result<()> {
    let binary = options
        .binary
        .clone()
        .map_or_else(crate::cargo::build_abide, |path| Ok(path.canonicalize()?))?;
    let kills_left = AtomicUsize::new(options.kills);
    let tallies: Vec<_> = thread::scope(|scope| {
        let start = |worker| {
            let random =
                fastrand::Rng::with_seed(options.seed.wrapping_mul(WORKERS).wrapping_add(worker));
            let binary = &binary;
            let kills_left = &kills_left;
            scope.spawn(move || {
                let work = if options.trees { trees::work } else { work };
                work(binary, kills_left, random)
                    .inspect_err(|_| kills_left.store(0, Ordering::Relaxed))
            })
        };
        let workers: Vec<_> = (0..WORKERS).map(start).collect();
        workers.into_iter().map(|worker| worker.join()).collect()
    });
    let mut total = Tally::new();
    for tally in tallies {
        for (what, count) in tally.map_err(|_| anyhow!("a worker panicked"))?? {
            *total.entry(what).or_default() += count;
        }
    }
    let kills: usize =
        total.iter().filter(|(what, _)| what.starts_with("kills")).map(|it| it.1).sum();
    println!("crash: every check held after {kills} kills, with seed {}", options.seed);
    total.iter().for_each(|(what, count)| println!("{count:>8}  {what}"));
    Ok(())
}

fn work(binary: &Path, kills_left: &AtomicUsize, mut random: fastrand::Rng) -> Result<Tally> {
    let mut tally = Tally::new();
    while kills_left.load(Ordering::Relaxed) > 0 {
        let folder = tempfile::Builder::new().prefix("abide-crash-").tempdir()?;
        let round = Round::new(binary, folder.path(), random.fork(), kills_left, &mut tally)?;
        if let Err(fault) = round.play() {
            return Err(fault.context(format!("a check failed; see {}", folder.keep().display())));
        }
    }
    Ok(tally)
}
