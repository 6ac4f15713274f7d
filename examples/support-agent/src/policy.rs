//! A sub-agent that knows the shop's terms, so that the main agent need not carry them.

use abide_runner::Agent;

const TERMS: &str = "You judge complaints for a shop. Its terms cover damage in transit for 30 \
    days, and faults in the goods for two years. They do not cover wear or accidents.";

/// What the sub-agent is asked.
#[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
pub struct Complaint {
    /// What went wrong, and when.
    pub facts: String,
}

/// What it must answer.
#[derive(Debug, schemars::JsonSchema)]
pub struct Verdict {
    /// Whether the terms cover it.
    pub covered: bool,
}

/// It has no tools, so it can refund nothing.
pub(crate) fn agent() -> Agent {
    Agent::new().system(TERMS).tools([])
}
