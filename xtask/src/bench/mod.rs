//! The figures of docs/performance.md. Each is a median of interleaved runs, one at a time.

mod plot;
mod program;
mod sdks;
mod whole_path;

use std::path::PathBuf;

use anyhow::Result;

use self::program::{Lab, Program, Runs};
use crate::postgres::Cluster;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Which parts to run. Default: all.
    #[arg(value_enum)]
    parts: Vec<Part>,
    /// A Python that has benchmarks/peers/requirements.txt installed.
    #[arg(long, default_value = "python3")]
    python: PathBuf,
    /// Node 22.19 or later, for which `npm ci` has been run in benchmarks/peers.
    #[arg(long, default_value = "node")]
    node: PathBuf,
    /// How often each measurement is made.
    #[arg(long, default_value_t = 3)]
    rounds: usize,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    /// Throughput, disk and memory beside the peers and the floor.
    Throughput,
    /// Step time against history length. It redraws docs/step-time.svg.
    History,
    /// Many live sessions, many stored sessions, and a restart.
    Scale,
    /// Beside DBOS, on a throwaway PostgreSQL.
    Postgres,
    /// Through the command line and HTTP.
    WholePath,
    /// The SDKs beside the peers, with the model over HTTP.
    Sdks,
}

const SPEED: &str = "steps_per_s";
const MEMORY: &str = "peak_rss_bytes";
const MB: f64 = 1e6;

pub(crate) fn run(options: &Options) -> Result<()> {
    let lab = Lab::new(&options.python, &options.node, options.rounds)?;
    let all = <Part as clap::ValueEnum>::value_variants();
    for part in if options.parts.is_empty() { all } else { &options.parts } {
        if !matches!(part, Part::WholePath | Part::Sdks) {
            program::build(&["--package=abide-benchmarks", "--examples"])?;
        }
        match part {
            Part::Throughput => throughput(&lab)?,
            Part::History => history(&lab)?,
            Part::Scale => scale(&lab)?,
            Part::Postgres => postgres(&lab)?,
            Part::WholePath => whole_path::measure(&lab)?,
            Part::Sdks => sdks::measure(&lab)?,
        }
    }
    Ok(())
}

fn throughput(lab: &Lab) -> Result<()> {
    let programs =
        [Program::FLOOR, Program::ABIDE, Program::ABIDE_NORMAL, Program::LANGGRAPH, Program::DBOS];
    let [floor, abide, _, langgraph, dbos] = compare(lab, programs, 1000, 1, || lab.new_file())?;
    let fastest = langgraph.median(SPEED).max(dbos.median(SPEED));
    let leanest = langgraph.median(MEMORY).min(dbos.median(MEMORY));
    ratio("speed, against the best peer", abide.median(SPEED), fastest);
    ratio("speed, against the floor", abide.median(SPEED), floor.median(SPEED));
    ratio("disk, against DBOS", abide.median("db_bytes"), dbos.median("db_bytes"));
    ratio("memory, against the leanest peer", abide.median(MEMORY), leanest);

    let [_, without_floor @ ..] = programs;
    let [abide, _, langgraph, dbos] = compare(lab, without_floor, 20, 100, || lab.new_file())?;
    let fastest = langgraph.median(SPEED).max(dbos.median(SPEED));
    ratio("speed, against the best peer", abide.median(SPEED), fastest);
    Ok(())
}

fn postgres(lab: &Lab) -> Result<()> {
    let cluster = Cluster::create()?;
    let new_database = || {
        let name = format!("bench_{}", uuid::Uuid::new_v4().simple());
        cluster.query(&format!("CREATE DATABASE {name}"))?;
        Ok(cluster.url().replace("/postgres?", &format!("/{name}?")))
    };
    println!("\nPostgreSQL {}", cluster.query("SHOW server_version")?.trim());
    for (steps, sessions) in [(1000, 1), (20, 100)] {
        let programs = [Program::ABIDE_POSTGRES, Program::DBOS];
        let [abide, dbos] = compare(lab, programs, steps, sessions, new_database)?;
        ratio("speed, against DBOS", abide.median(SPEED), dbos.median(SPEED));
    }
    Ok(())
}

/// Runs the programs in turn, round after round, and prints a line for each.
fn compare<const N: usize>(
    lab: &Lab,
    programs: [Program; N],
    steps: usize,
    sessions: usize,
    new_database: impl Fn() -> Result<String>,
) -> Result<[Runs; N]> {
    let mut all = [(); N].map(|()| Runs::default());
    let arguments = match sessions {
        1 => format!("--steps {steps}"),
        _ => format!("--steps {steps} --sessions {sessions}"),
    };
    for _ in 0..lab.rounds {
        for (program, runs) in programs.iter().zip(&mut all) {
            runs.push(lab.run(*program, &arguments, &new_database()?)?);
        }
    }
    println!("\n{sessions} x {steps} steps");
    for (program, runs) in programs.iter().zip(&all) {
        println!(
            "  {:<16} {:>24} steps/s {:>6.0} file bytes a step {:>6.1} MB peak",
            program.name,
            runs.spread(SPEED, 0),
            runs.median("db_bytes") / (steps * sessions) as f64,
            runs.median(MEMORY) / MB,
        );
    }
    Ok(all)
}

fn history(lab: &Lab) -> Result<()> {
    let runs = lab.repeat(|| lab.run(Program::ABIDE, "--steps 10000", &lab.new_file()?))?;
    let blocks = runs.median_list("block_ms");
    let mean = |blocks: &[f64]| blocks.iter().sum::<f64>() / blocks.len() as f64;
    let first = mean(&blocks[..10]);
    let last = mean(&blocks[90..]);
    println!("\nsteps 1-1,000 take {first:.3} ms each, and steps 9,001-10,000 take {last:.3} ms");
    ratio("late against early", last, first);

    let mut series = vec![(Program::ABIDE.name, blocks)];
    for peer in [Program::LANGGRAPH, Program::DBOS] {
        // Once and for half as long, since a peer needs most of a minute even for that.
        let runs = Runs::from_iter([lab.run(peer, "--steps 5000", &lab.new_file()?)?]);
        series.push((peer.name, runs.median_list("block_ms")));
    }
    Ok(std::fs::write(crate::root().join("docs/step-time.svg"), plot::step_time(&series))?)
}

fn scale(lab: &Lab) -> Result<()> {
    let crowd = "--steps 1 --sessions 10000 --together";
    let live = lab.repeat(|| lab.run(Program::ABIDE, crowd, &lab.new_file()?))?;
    let peak = live.median(MEMORY) / MB;
    let tasks = live.median("idle_tasks");
    println!(
        "\n10,000 sessions mid-step at once: {peak:.0} MB peak; once idle, {tasks} tasks in all"
    );

    let restarts = lab.repeat(|| lab.run(Program::RESTART, "--steps 1000", &lab.new_file()?))?;
    println!("restart to the first request, 1,000 steps: {} ms", restarts.spread("restart_ms", 1));

    let mut sizes = Vec::new();
    for stored in [100, 100_000] {
        let arguments = format!("--stored {stored}");
        let file = lab.new_file()?;
        lab.run(Program::STORED, &format!("{arguments} --fill"), &file)?;
        sizes.push((arguments, file, Runs::default()));
    }
    for _ in 0..lab.rounds {
        for (arguments, file, runs) in &mut sizes {
            runs.push(lab.run(Program::STORED, arguments, file)?);
        }
    }
    for (what, key) in [("start-up and scan", "start_ms"), ("admission", "admit_ms")] {
        let few = sizes[0].2.median(key);
        let many = sizes[1].2.median(key);
        println!("{what}: {few:.2} ms with 100 stored sessions, {many:.2} ms with 100,000");
        ratio("many against few", many, few);
    }
    Ok(())
}

fn ratio(what: &str, ours: f64, theirs: f64) {
    println!("  {what}: {:.2}x", ours / theirs);
}
