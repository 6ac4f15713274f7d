//! benchmarks/peers/instant_model.mjs, as a process.

use std::{
    io::{BufRead, BufReader, Lines},
    process::{Child, ChildStdout, Command, Stdio},
};

use anyhow::{Context, Result};

use super::program::Lab;

/// How many steps lie between two of the times that it prints.
pub(super) const BLOCK: usize = 100;

/// It serves until it is dropped.
pub(super) struct InstantModel {
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
    pub(super) url: String,
}

impl InstantModel {
    /// `arguments` are the script's, after the number of steps.
    pub(super) fn start(lab: &Lab, steps: usize, arguments: &[&str]) -> Result<Self> {
        let mut node = Command::new(&lab.node);
        node.arg(crate::root().join("benchmarks/peers/instant_model.mjs"));
        node.arg(steps.to_string()).args(arguments).stdout(Stdio::piped());
        let mut process = node.spawn().context("cannot run Node")?;
        let output = process.stdout.take().context("the model has no output")?;
        let mut model =
            Self { process, output: BufReader::new(output).lines(), url: String::new() };
        model.url = model.output.next().context("the model did not start")??;
        Ok(model)
    }

    /// Stops it. Returns the milliseconds a step in each block of its only session.
    pub(super) fn block_ms(mut self) -> Result<Vec<f64>> {
        self.process.kill()?;
        let times = self.output.by_ref().map(|line| Ok(line?.parse::<f64>()?));
        let times = times.collect::<Result<Vec<_>>>()?;
        Ok(times.windows(2).map(|pair| (pair[1] - pair[0]) / BLOCK as f64).collect())
    }
}

impl Drop for InstantModel {
    fn drop(&mut self) {
        if let Err(error) = self.process.kill().and_then(|()| self.process.wait()) {
            eprintln!("cannot stop the model: {error}");
        }
    }
}
