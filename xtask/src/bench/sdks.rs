//! The SDKs beside the peers, all with a tool in their own language and the same model over HTTP.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result};

use super::{
    SPEED,
    program::{Lab, Program, Runs, build},
    ratio,
};

const SDKS: [Program; 2] = [Program::PYTHON_SDK, Program::TYPESCRIPT_SDK];
const PEERS: [Program; 3] = [Program::LANGGRAPH, Program::DBOS, Program::PI_DURABLE];

pub(super) fn measure(lab: &Lab) -> Result<()> {
    build(&["--package=abide"])?;
    for (steps, sessions) in [(1000, 1), (20, 100)] {
        let model = InstantModel::start(lab, steps)?;
        let arguments = format!("--steps {steps} --sessions {sessions} --url {}", model.url);
        let mut all = Vec::from_iter(SDKS.into_iter().chain(PEERS).map(|it| (it, Runs::default())));
        for _ in 0..lab.rounds {
            for (program, runs) in &mut all {
                runs.push(lab.run(*program, &arguments, &lab.new_file()?)?);
            }
        }
        println!("\n{sessions} x {steps} steps, with the model over HTTP");
        for (program, runs) in &all {
            println!("  {:<16} {:>24} steps/s", program.name, runs.spread(SPEED, 0));
        }
        let (sdks, peers) = all.split_at(SDKS.len());
        let fastest = peers.iter().map(|(_, runs)| runs.median(SPEED)).fold(0.0, f64::max);
        for (program, runs) in sdks {
            ratio(&format!("{}, against the best peer", program.name), runs.median(SPEED), fastest);
        }
    }
    Ok(())
}

/// benchmarks/peers/instant_model.mjs, until this is dropped.
struct InstantModel {
    process: Child,
    url: String,
}

impl InstantModel {
    fn start(lab: &Lab, steps: usize) -> Result<Self> {
        let mut node = Command::new(&lab.node);
        node.arg(crate::root().join("benchmarks/peers/instant_model.mjs"));
        node.args([&steps.to_string(), "echo", r#"{"step":1}"#]).stdout(Stdio::piped());
        let mut model =
            Self { process: node.spawn().context("cannot run Node")?, url: String::new() };
        let output = model.process.stdout.take().context("the model has no output")?;
        model.url = BufReader::new(output).lines().next().context("the model did not start")??;
        Ok(model)
    }
}

impl Drop for InstantModel {
    fn drop(&mut self) {
        if let Err(error) = self.process.kill().and_then(|()| self.process.wait()) {
            eprintln!("cannot stop the model: {error}");
        }
    }
}
