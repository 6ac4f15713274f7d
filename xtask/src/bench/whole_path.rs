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

const READ: [&str; 2] = ["read", r#"{"path":"file"}"#];
const ECHO: [&str; 2] = ["echo", r#"{"step":1}"#];

#[derive(Clone, Copy)]
enum Client {
    CommandLine,
    Script(Program),
}

const COMMAND_LINE: Client = Client::CommandLine;
const PYTHON: Client = Client::Script(Program::PYTHON_SDK);
const TYPESCRIPT: Client = Client::Script(Program::TYPESCRIPT_SDK);
const LANGGRAPH: Client = Client::Script(Program::LANGGRAPH);
const DBOS: Client = Client::Script(Program::DBOS);
const PI_DURABLE: Client = Client::Script(Program::PI_DURABLE);

impl Client {
    fn name(self) -> &'static str {
        match self {
            Self::CommandLine => "abide run",
            Self::Script(program) => program.name,
        }
    }
}

/// One session of 1,000 steps, and a hundred of 20. The command line runs only one session.
pub(super) fn beside_peers(lab: &Lab) -> Result<()> {
    let clients = [COMMAND_LINE, PYTHON, TYPESCRIPT, LANGGRAPH, DBOS, PI_DURABLE];
    let [command_line, .., langgraph, dbos, pi_durable] = &compare(lab, clients, 1000, 1)?;
    ratio("abide run, against pi-durable", command_line.median(SPEED), pi_durable.median(SPEED));

    let plotted = [
        (COMMAND_LINE, command_line),
        (LANGGRAPH, langgraph),
        (DBOS, dbos),
        (PI_DURABLE, pi_durable),
    ];
    let series = plotted.map(|(client, runs)| (client.name(), runs.median_list("block_ms")));
    std::fs::write(crate::root().join("docs/step-time.svg"), plot::step_time(&series))?;

    let [_, scripts @ ..] = clients;
    compare(lab, scripts, 20, 100).map(drop)
}

/// Runs the clients, of which the last three are the peers, and prints the figures.
fn compare<const N: usize>(
    lab: &Lab,
    clients: [Client; N],
    steps: usize,
    sessions: usize,
) -> Result<[Runs; N]> {
    let all = lab.interleave(&clients, |client| match client {
        Client::CommandLine => run_command_line(lab, steps),
        Client::Script(program) => run_script(lab, *program, steps, sessions),
    })?;
    println!("\n{sessions} x {steps} steps, with the model over HTTP");
    for (client, runs) in clients.iter().zip(&all) {
        println!("  {:<16} {:>24} steps/s", client.name(), runs.spread(SPEED, 0));
    }
    let (ours, peers) = all.split_at(N - 3);
    for (client, runs) in clients.iter().zip(ours) {
        let what = format!("{}, against the best peer", client.name());
        ratio(&what, runs.median(SPEED), Runs::fastest(peers));
    }
    Ok(all)
}

fn run_script(lab: &Lab, program: Program, steps: usize, sessions: usize) -> Result<Value> {
    let model = InstantModel::start(lab, steps, &ECHO)?;
    let arguments = format!("--steps {steps} --sessions {sessions} --url {}", model.url);
    let mut report = lab.run(program, &arguments, &lab.new_file()?)?;
    report["block_ms"] = model.block_ms()?.into();
    Ok(report)
}

/// The CPU time of a step against the length of the session. Start-up is taken off, since it would
/// make a short session's steps look dearer.
pub(super) fn cpu_by_length(lab: &Lab) -> Result<()> {
    let lengths = [0, 100, 1000, 2000];
    let all = lab.interleave(&lengths, |steps| run_command_line(lab, *steps))?;
    let start_up = all[0].median("cpu_ms");
    let per_step = |index: usize| (all[index].median("cpu_ms") - start_up) / lengths[index] as f64;
    println!("\nabide run, less {start_up:.0} ms of CPU time for a session with no step");
    for (index, steps) in lengths.iter().enumerate().skip(1) {
        println!("  1 x {steps}: {:.2} ms of CPU time a step", per_step(index));
    }
    ratio("2,000 steps against 100", per_step(3), per_step(1));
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
