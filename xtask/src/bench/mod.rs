//! The figures of docs/performance.md. Each is a median of interleaved runs, one at a time.

mod model;
mod plot;
mod program;
mod whole_path;

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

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
    /// The program and the SDKs beside the peers, with a model over HTTP. It redraws docs/step-time.svg.
    WholePath,
    /// The program's CPU time a step, against the length of the session.
    Cpu,
    /// Flushes in a step that really streams. It needs strace.
    Flushes,
    /// Throughput, disk and memory beside the peers and the floor, with the model in the process.
    Throughput,
    /// The time of a step and of a prompt against the length of the history.
    History,
    /// Many live sessions, many stored sessions, and a restart.
    Scale,
    /// Beside DBOS, on a throwaway PostgreSQL.
    Postgres,
}

const SPEED: &str = "steps_per_s";
const MEMORY: &str = "peak_rss_bytes";
const MB: f64 = 1e6;

pub(crate) fn run(options: &Options) -> Result<()> {
    program::build()?;
    let lab = Lab::new(&options.python, &options.node, options.rounds)?;
    let all = <Part as clap::ValueEnum>::value_variants();
    for part in if options.parts.is_empty() { all } else { &options.parts } {
        match part {
            Part::Throughput => throughput(&lab)?,
            Part::History => history(&lab)?,
            Part::Scale => scale(&lab)?,
            Part::Postgres => postgres(&lab)?,
            Part::WholePath => whole_path::beside_peers(&lab)?,
            Part::Cpu => whole_path::cpu_by_length(&lab)?,
            Part::Flushes => whole_path::flushes(&lab)?,
        }
    }
    Ok(())
}

fn throughput(lab: &Lab) -> Result<()> {
    let programs = [
        Program::FLOOR,
        Program::ABIDE,
        Program::ABIDE_NORMAL,
        Program::DBOS,
        Program::LANGGRAPH,
        Program::PI_DURABLE,
    ];
    let [floor, abide, _, peers @ ..] = compare(lab, programs, 1000, 1, || lab.new_file())?;
    let [dbos, ..] = &peers;
    let leanest = peers.iter().map(|it| it.median(MEMORY)).fold(f64::INFINITY, f64::min);
    ratio("speed, against the best peer", abide.median(SPEED), Runs::fastest(&peers));
    ratio("speed, against the floor", abide.median(SPEED), floor.median(SPEED));
    ratio("disk, against DBOS", abide.median("db_bytes"), dbos.median("db_bytes"));
    ratio("memory, against the leanest peer", abide.median(MEMORY), leanest);

    let [_, without_floor @ ..] = programs;
    let [abide, _, peers @ ..] = compare(lab, without_floor, 20, 100, || lab.new_file())?;
    ratio("speed, against the best peer", abide.median(SPEED), Runs::fastest(&peers));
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
    polls(lab, new_database)
}

fn polls(lab: &Lab, new_database: impl Fn() -> Result<String>) -> Result<()> {
    println!("\na poll that finds nothing, with 100 running sessions and with 10,000");
    let figures = [("on their node", "owner_ms"), ("on another node", "other_ms")];
    small_and_large(lab, &figures, ["--running 100", "--running 10000"], |size| {
        lab.run(Program::POLL, size, &new_database()?)
    })
}

/// Runs a program at two sizes in turn, and prints each of its `figures` at both.
fn small_and_large<Size>(
    lab: &Lab,
    figures: &[(&str, &str)],
    sizes: [Size; 2],
    run: impl Fn(&Size) -> Result<Value>,
) -> Result<()> {
    let all = lab.interleave(&sizes, run)?;
    for (what, key) in figures {
        let [small, large] = all.each_ref().map(|runs| runs.median(key));
        ratio(&format!("{what}, {small:.2} ms and {large:.2} ms"), large, small);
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
    let arguments = match sessions {
        1 => format!("--steps {steps}"),
        _ => format!("--steps {steps} --sessions {sessions}"),
    };
    let all =
        lab.interleave(&programs, |program| lab.run(*program, &arguments, &new_database()?))?;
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

    println!("\na prompt to an idle session of 100 steps and of 2,000, up to its outcome");
    let figures = [
        ("new", "new_ms"),
        ("repeated", "repeated_ms"),
        ("repeated, to another runtime", "repeated_elsewhere_ms"),
    ];
    small_and_large(lab, &figures, ["--steps 100", "--steps 2000"], |size| {
        lab.run(Program::PROMPTS, size, &lab.new_file()?)
    })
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

    let sizes = [("--stored 100", lab.new_file()?), ("--stored 100000", lab.new_file()?)];
    for (size, file) in &sizes {
        lab.run(Program::STORED, &format!("{size} --fill"), file)?;
    }
    println!("\nwith 100 stored sessions and with 100,000");
    let figures = [("start-up and scan", "start_ms"), ("admission", "admit_ms")];
    small_and_large(lab, &figures, sizes, |(size, file)| lab.run(Program::STORED, size, file))?;
    polls(lab, || lab.new_file())
}

fn ratio(what: &str, ours: f64, theirs: f64) {
    println!("  {what}: {:.2}x", ours / theirs);
}
