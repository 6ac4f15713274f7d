//! Kills the real binary at random moments, and checks that every promise holds afterwards.

pub(crate) mod check;
mod database;
mod disk;
#[path = "../../../crates/cli/tests/it/harness/model.rs"]
#[allow(dead_code, reason = "the command line's tests use the rest")]
pub(crate) mod model;
mod receipts;
mod round;
pub(crate) mod script;
mod trees;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use anyhow::{Result, anyhow, bail};

use self::{
    database::{Database, Fault},
    round::Round,
};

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
    /// Also cut the power of the database's disk. This needs FUSE.
    #[arg(long, conflicts_with = "no_sync")]
    power_loss: bool,
    /// Cut the power of a disk that ignores flushes, and succeed only if a check fails.
    #[arg(long)]
    no_sync: bool,
    /// An `abide` to test, in place of a fresh build.
    #[arg(long)]
    binary: Option<PathBuf>,
}

/// How often each thing happened.
#[derive(Default)]
struct Tally(BTreeMap<String, usize>);

impl Tally {
    fn add(&mut self, what: &str, count: usize) {
        *self.0.entry(what.to_owned()).or_default() += count;
    }
}

pub(crate) fn run(options: Options) -> Result<()> {
    let binary = options
        .binary
        .clone()
        .map_or_else(crate::cargo::build_abide, |path| Ok(path.canonicalize()?))?;
    if options.no_sync {
        // A machine without FUSE must not pass for a failed check.
        Database::new(Fault::PowerLoss)?;
        match run_workers(&options, &binary, Fault::PowerLossWithoutSync) {
            Ok(_) => bail!("no check failed, although the disk ignored every flush"),
            Err(failure) => println!("crash: without syncing, as expected, {failure:#}"),
        }
        return Ok(());
    }
    let fault = if options.power_loss {
        crate::block_on(receipts::check(&binary))?;
        Fault::PowerLoss
    } else {
        Fault::Kill
    };
    let Tally(total) = run_workers(&options, &binary, fault)?;
    let kills: usize =
        total.iter().filter(|(what, _)| what.starts_with("kills")).map(|it| it.1).sum();
    println!("crash: every check held after {kills} kills, with seed {}", options.seed);
    total.iter().for_each(|(what, count)| println!("{count:>8}  {what}"));
    Ok(())
}

fn run_workers(options: &Options, binary: &Path, fault: Fault) -> Result<Tally> {
    let kills_left = AtomicUsize::new(options.kills);
    let tallies: Vec<_> = thread::scope(|scope| {
        let start = |worker| {
            let random =
                fastrand::Rng::with_seed(options.seed.wrapping_mul(WORKERS).wrapping_add(worker));
            let kills_left = &kills_left;
            scope.spawn(move || {
                let work = if options.trees { trees::work } else { work };
                work(binary, fault, kills_left, random)
                    .inspect_err(|_| kills_left.store(0, Ordering::Relaxed))
            })
        };
        let workers: Vec<_> = (0..WORKERS).map(start).collect();
        workers.into_iter().map(|worker| worker.join()).collect()
    });
    let mut total = Tally::default();
    for tally in tallies {
        for (what, count) in tally.map_err(|_| anyhow!("a worker panicked"))??.0 {
            total.add(&what, count);
        }
    }
    Ok(total)
}

fn work(
    binary: &Path,
    fault: Fault,
    kills_left: &AtomicUsize,
    mut random: fastrand::Rng,
) -> Result<Tally> {
    let mut tally = Tally::default();
    while kills_left.load(Ordering::Relaxed) > 0 {
        let folder = tempfile::Builder::new().prefix("abide-crash-").tempdir()?;
        let database = Database::new(fault)?;
        let round =
            Round::new(binary, folder.path(), &database, random.fork(), kills_left, &mut tally)?;
        if let Err(failure) = round.play() {
            return Err(database.keep(&folder.keep(), failure));
        }
    }
    Ok(tally)
}
