//! The whole path: a program, its store, and a model over HTTP that answers at once.
//!
//! The tool of `abide run` reads a file of 1 KiB. The others' is a function in their own language.

use std::{process::Command, time::Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    SPEED,
    model::{BLOCK, InstantModel},
    plot,
    program::{Lab, Program, Runs, release_folder},
    ratio,
};

const COMMAND_LINE: &str = "abide run";
const SDKS: [Program; 2] = [Program::PYTHON_SDK, Program::TYPESCRIPT_SDK];
const PEERS: [Program; 3] = [Program::LANGGRAPH, Program::DBOS, Program::PI_DURABLE];
const READ: [&str; 2] = ["read", r#"{"path":"file"}"#];
const ECHO: [&str; 2] = ["echo", r#"{"step":1}"#];

/// One session of 1,000 steps, and a hundred of 20.
pub(super) fn beside_peers(lab: &Lab) -> Result<()> {
    let mut command_line = Runs::default();
    let scripts = run_scripts(lab, 1000, 1, || {
        command_line.push(run_command_line(lab, 1000)?);
        Ok(())
    })?;
    let [.., (_, pi_durable)] = &scripts;
    println!("  {COMMAND_LINE:<16} {:>24} steps/s", command_line.spread(SPEED, 0));
    ratio("abide run, against pi-durable", command_line.median(SPEED), pi_durable.median(SPEED));
    ratio("abide run, against the best peer", command_line.median(SPEED), best_peer(&scripts));

    let mut series = vec![(COMMAND_LINE, command_line.median_list("block_ms"))];
    let peers = scripts.iter().skip(SDKS.len());
    series.extend(peers.map(|(program, runs)| (program.name, runs.median_list("block_ms"))));
    std::fs::write(crate::root().join("docs/step-time.svg"), plot::step_time(&series))?;
    run_scripts(lab, 20, 100, || Ok(())).map(drop)
}

/// Runs the SDKs, the peers and `also` in turn, round after round, and prints the figures.
fn run_scripts(
    lab: &Lab,
    steps: usize,
    sessions: usize,
    mut also: impl FnMut() -> Result<()>,
) -> Result<[(Program, Runs); 5]> {
    let [python, typescript] = SDKS;
    let [langgraph, dbos, pi_durable] = PEERS;
    let mut all = [python, typescript, langgraph, dbos, pi_durable].map(|it| (it, Runs::default()));
    for _ in 0..lab.rounds {
        for (program, runs) in &mut all {
            let model = InstantModel::start(lab, steps, &ECHO)?;
            let arguments = format!("--steps {steps} --sessions {sessions} --url {}", model.url);
            let mut report = lab.run(*program, &arguments, &lab.new_file()?)?;
            report["block_ms"] = model.block_ms()?.into();
            runs.push(report);
        }
        also()?;
    }
    println!("\n{sessions} x {steps} steps, with the model over HTTP");
    for (program, runs) in &all {
        println!("  {:<16} {:>24} steps/s", program.name, runs.spread(SPEED, 0));
    }
    for (program, runs) in all.iter().take(SDKS.len()) {
        let what = format!("{}, against the best peer", program.name);
        ratio(&what, runs.median(SPEED), best_peer(&all));
    }
    Ok(all)
}

fn best_peer(all: &[(Program, Runs)]) -> f64 {
    all.iter().skip(SDKS.len()).map(|(_, runs)| runs.median(SPEED)).fold(0.0, f64::max)
}

/// The CPU time of a step against the length of the session. Start-up is taken off, since it would
/// make a short session's steps look dearer.
pub(super) fn cpu_by_length(lab: &Lab) -> Result<()> {
    let mut all = [0, 100, 1000, 2000].map(|steps| (steps, Runs::default()));
    for _ in 0..lab.rounds {
        for (steps, runs) in &mut all {
            runs.push(run_command_line(lab, *steps)?);
        }
    }
    let start_up = all[0].1.median("cpu_ms");
    let per_step =
        |(steps, runs): &(usize, Runs)| (runs.median("cpu_ms") - start_up) / *steps as f64;
    println!("\nabide run, less {start_up:.0} ms of CPU time for a session with no step");
    for length in &all[1..] {
        println!("  1 x {}: {:.2} ms of CPU time a step", length.0, per_step(length));
    }
    ratio("2,000 steps against 100", per_step(&all[3]), per_step(&all[1]));
    Ok(())
}

/// Counts flushes with strace, while each response streams in chunks that are 80 ms apart.
pub(super) fn flushes(lab: &Lab) -> Result<()> {
    let count = |steps: usize, call: [&str; 2]| -> Result<f64> {
        let model = InstantModel::start(lab, steps, &[call[0], call[1], "80"])?;
        let strace = ["strace", "--follow-forks", "--trace=fsync,fdatasync"];
        Ok(run_under(lab, &strace, &model)?.matches("sync(").count() as f64)
    };
    println!("\nflushes in a streamed step of abide run");
    for call in [READ, ["bash", r#"{"command":"cat file"}"#]] {
        println!("  {}: {:.1}", call[0], (count(15, call)? - count(5, call)?) / 10.0);
    }
    Ok(())
}

/// Its speed includes start-up.
fn run_command_line(lab: &Lab, steps: usize) -> Result<Value> {
    let model = InstantModel::start(lab, steps, &READ)?;
    let timed = ["bash", "-c", r#"TIMEFORMAT='%3U %3S'; time "$@""#, "bash"];
    let began = Instant::now();
    let printed = run_under(lab, &timed, &model)?;
    let seconds = began.elapsed().as_secs_f64();

    let times = printed.lines().last().context("bash printed no times")?.split(' ');
    let cpu_seconds = times.map(str::parse::<f64>).sum::<Result<f64, _>>()?;
    let block_ms = model.block_ms()?;
    ensure!(block_ms.len() == steps / BLOCK, "wrong count of requests");
    Ok(
        json!({ SPEED: steps as f64 / seconds, "cpu_ms": cpu_seconds * 1000.0, "block_ms": block_ms }),
    )
}

/// Has the command `wrapper` start `abide run`, and returns their standard error.
fn run_under(lab: &Lab, wrapper: &[&str], model: &InstantModel) -> Result<String> {
    let home = lab.scratch.path();
    std::fs::write(home.join("file"), "r".repeat(1024))?;
    let mut command = Command::new(wrapper[0]);
    command.args(&wrapper[1..]).arg(release_folder()?.join("abide"));
    command.args(["run", "--allow=bash", "--model=openai-chat/m", "--base-url", &model.url]);
    command.args(["--db", &lab.new_file()?, "Go on until you are done."]);
    command.env_clear().env("HOME", home).env("PATH", "/usr/bin:/bin").current_dir(home);
    let output = command.output().with_context(|| format!("cannot run {}", wrapper[0]))?;
    let printed = String::from_utf8(output.stderr)?;
    ensure!(output.status.success() && output.stdout.ends_with(b"done\n"), "abide: {printed}");
    Ok(printed)
}
