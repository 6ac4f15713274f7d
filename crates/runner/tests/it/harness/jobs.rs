//! Tools that do named jobs, which a scenario can count and hold.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use abide_runner::{Context, FnTool, Question, Tool, ToolError, tool_fn};
use abide_testkit::Gate;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Job {
    job: String,
}

#[derive(Default)]
struct Ledger {
    /// Each run's job and idempotency key.
    runs: Vec<(String, String)>,
    holds: BTreeMap<String, Gate>,
    clean_ups: BTreeMap<String, Gate>,
}

#[derive(Clone, Default)]
pub struct Jobs(Arc<Mutex<Ledger>>);

impl Jobs {
    /// The job's next run waits at the gate, until that opens or the call is cancelled.
    pub fn hold(&self, job: &str) -> Gate {
        self.0.lock().unwrap().holds.entry(job.into()).or_default().clone()
    }

    /// Once it is cancelled, the job waits at the gate before it returns.
    pub fn hold_clean_up(&self, job: &str) -> Gate {
        self.0.lock().unwrap().clean_ups.entry(job.into()).or_default().clone()
    }

    /// The jobs that have started, in order.
    pub fn runs(&self) -> Vec<String> {
        self.0.lock().unwrap().runs.iter().map(|(job, _)| job.clone()).collect()
    }

    pub fn keys(&self, job: &str) -> Vec<String> {
        let runs = &self.0.lock().unwrap().runs;
        runs.iter().filter(|(name, _)| name == job).map(|(_, key)| key.clone()).collect()
    }

    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        let ask = tool_fn("ask", "", |call: Context, Job { job }| async move {
            Ok(format!("heard {}", call.ask(Question::new(job))?))
        });
        let tools = [
            self.tool("work"),
            self.tool("look").repeatable(),
            self.tool("risky").needs_approval(),
            self.tool("serial").concurrency(1),
            ask,
        ];
        tools.into_iter().map(|tool| Arc::new(tool) as _).collect()
    }

    pub fn tool(&self, name: &str) -> FnTool {
        let jobs = self.clone();
        tool_fn(name, "", move |call, Job { job }| jobs.clone().run(call, job))
    }

    async fn run(self, call: Context, job: String) -> Result<String, ToolError> {
        let hold = {
            let mut ledger = self.0.lock().unwrap();
            ledger.runs.push((job.clone(), call.idempotency_key().into()));
            ledger.holds.remove(&job)
        };
        if let Some(gate) = hold {
            tokio::select! {
                biased;
                () = gate.pass() => {}
                () = call.cancelled() => {
                    let clean_up = self.0.lock().unwrap().clean_ups.remove(&job);
                    if let Some(gate) = clean_up {
                        gate.pass().await;
                    }
                    return Err(ToolError::new("stopped"));
                }
            }
        }
        Ok(format!("did {job}"))
    }
}
