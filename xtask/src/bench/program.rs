//! Runs the measured programs, each of which prints one JSON line.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

#[derive(Clone, Copy)]
pub(super) struct Program {
    pub(super) name: &'static str,
    /// An example of `abide-benchmarks` or a peer's script, and then its fixed arguments.
    command: &'static str,
}

impl Program {
    pub(super) const ABIDE: Self = Self { name: "Abide", command: "step_bench" };
    pub(super) const ABIDE_NORMAL: Self =
        Self { name: "Abide, NORMAL", command: "step_bench --normal" };
    pub(super) const ABIDE_POSTGRES: Self = Self { name: "Abide", command: "postgres_bench" };
    pub(super) const FLOOR: Self = Self { name: "SQLite floor", command: "sqlite_floor" };
    pub(super) const RESTART: Self = Self { name: "restart", command: "restart_bench" };
    pub(super) const STORED: Self = Self { name: "stored", command: "stored_bench" };
    pub(super) const PROMPTS: Self = Self { name: "prompts", command: "prompt_bench" };
    pub(super) const POLL: Self = Self { name: "poll", command: "poll_bench" };
    pub(super) const LANGGRAPH: Self =
        Self { name: "LangGraph lean", command: "bench_langgraph.py" };
    pub(super) const DBOS: Self = Self { name: "DBOS", command: "bench_dbos.py" };
    pub(super) const PI_DURABLE: Self = Self { name: "pi-durable", command: "bench_pi.mjs" };
    pub(super) const PYTHON_SDK: Self = Self { name: "Python SDK", command: "bench_sdk.py" };
    pub(super) const TYPESCRIPT_SDK: Self =
        Self { name: "TypeScript SDK", command: "bench_sdk.mjs" };
}

pub(super) struct Lab {
    rounds: usize,
    python: PathBuf,
    pub(super) node: PathBuf,
    /// Beside the build and not in the temporary folder, which may be in memory.
    pub(super) scratch: TempDir,
}

impl Lab {
    pub(super) fn new(python: &Path, node: &Path, rounds: usize) -> Result<Self> {
        ensure!(rounds > 0, "--rounds must be at least 1");
        std::fs::create_dir_all(release_folder()?)?;
        Ok(Self {
            rounds,
            python: python.into(),
            node: node.into(),
            scratch: TempDir::new_in(release_folder()?)?,
        })
    }

    pub(super) fn new_file(&self) -> Result<String> {
        let file = self.scratch.path().join(format!("{}.db", uuid::Uuid::new_v4().simple()));
        Ok(file.to_str().context("the build folder's path is not Unicode")?.into())
    }

    pub(super) fn run(&self, program: Program, arguments: &str, database: &str) -> Result<Value> {
        let (file, fixed) = program.command.split_once(' ').unwrap_or((program.command, ""));
        let mut command = Command::new(release_folder()?.join("examples").join(file));
        if let Some((_, language)) = file.split_once('.') {
            command = Command::new(if language == "py" { &self.python } else { &self.node });
            command.arg(crate::root().join("benchmarks/peers").join(file));
            command.env("PYTHONPATH", crate::root().join("sdk/python/src"));
            command.env("ABIDE_BINARY", release_folder()?.join("abide"));
        }
        command.args(fixed.split_whitespace()).args(arguments.split_whitespace());
        let output = command.args(["--db", database]).output();
        let output = output.with_context(|| format!("cannot run {file}"))?;
        ensure!(output.status.success(), "{file}: {}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).with_context(|| format!("{file} gave no report"))
    }

    pub(super) fn repeat(&self, run: impl Fn() -> Result<Value>) -> Result<Runs> {
        self.interleave(&[()], |()| run()).map(|[runs]| runs)
    }

    /// Runs the cases in turn, round after round, so that a change in the machine's speed affects all.
    pub(super) fn interleave<Case, const N: usize>(
        &self,
        cases: &[Case; N],
        run: impl Fn(&Case) -> Result<Value>,
    ) -> Result<[Runs; N]> {
        let mut all = [(); N].map(|()| Runs::default());
        for _ in 0..self.rounds {
            for (case, runs) in cases.iter().zip(&mut all) {
                runs.0.push(run(case)?);
            }
        }
        Ok(all)
    }
}

/// In one command, so that the dependencies are compiled once.
pub(super) fn build() -> Result<()> {
    let mut cargo = crate::cargo::command();
    cargo.args(["build", "--release", "--quiet", "--package=abide", "--package=abide-benchmarks"]);
    cargo.args(["--bin=abide", "--example=*_bench", "--example=sqlite_floor"]);
    ensure!(cargo.status()?.success(), "the release build failed");
    Ok(())
}

pub(super) fn release_folder() -> Result<PathBuf> {
    let this = std::env::current_exe()?;
    Ok(this.ancestors().nth(2).context("xtask is not in a build folder")?.join("release"))
}

/// The reports of one program's runs. A figure that a report lacks is NaN, which shows.
#[derive(Default)]
pub(super) struct Runs(Vec<Value>);

impl Runs {
    /// The least, the median and the most.
    fn order(&self, pick: impl Fn(&Value) -> &Value) -> [f64; 3] {
        let mut figures: Vec<_> =
            self.0.iter().map(|run| pick(run).as_f64().unwrap_or(f64::NAN)).collect();
        figures.sort_by(f64::total_cmp);
        [0, figures.len() / 2, figures.len() - 1].map(|index| figures[index])
    }

    /// The greatest of their median speeds.
    pub(super) fn fastest(all: &[Self]) -> f64 {
        all.iter().map(|runs| runs.median(super::SPEED)).fold(0.0, f64::max)
    }

    pub(super) fn median(&self, key: &str) -> f64 {
        self.order(|run| &run[key])[1]
    }

    pub(super) fn median_list(&self, key: &str) -> Vec<f64> {
        let length = self.0[0][key].as_array().map_or(0, Vec::len);
        (0..length).map(|index| self.order(|run| &run[key][index])[1]).collect()
    }

    pub(super) fn spread(&self, key: &str, decimals: usize) -> String {
        let [least, median, most] = self.order(|run| &run[key]);
        format!("{median:.decimals$} ({least:.decimals$}-{most:.decimals$})")
    }
}
