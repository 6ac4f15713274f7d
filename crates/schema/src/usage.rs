//! Token counts.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::is_default;

/// Tokens that were spent.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Usage {
    /// All input, cached or not.
    pub input: u64,
    /// All output, reasoning included.
    pub output: u64,
    /// The share of `output` that was reasoning.
    #[serde(skip_serializing_if = "is_default")]
    pub reasoning: u64,
    /// The share of `input` that was read from the cache.
    #[serde(skip_serializing_if = "is_default")]
    pub cache_read: u64,
    /// The share of `input` that was written to the cache.
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write: u64,
    /// An estimate for the responses whose server reported no usage. It is in neither `input` nor
    /// `output`, and is made only while the session has a token budget.
    #[serde(skip_serializing_if = "is_default")]
    pub estimated: u64,
}

impl Usage {
    /// So much input and output, none of it cached or reasoning.
    pub fn new(input: u64, output: u64) -> Self {
        Self { input, output, ..Self::default() }
    }

    /// Input, output and the estimate together: what a token budget counts.
    pub fn total(&self) -> u64 {
        self.input.saturating_add(self.output).saturating_add(self.estimated)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.reasoning = self.reasoning.saturating_add(other.reasoning);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.estimated = self.estimated.saturating_add(other.estimated);
    }
}

/// [`Usage`] as a provider reported it: any count may be missing or absurd.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReportedUsage {
    /// All input, cached or not.
    pub input: Option<f64>,
    /// All output, reasoning included.
    pub output: Option<f64>,
    /// The share of `output` that was reasoning.
    pub reasoning: Option<f64>,
    /// The share of `input` that was read from the cache.
    pub cache_read: Option<f64>,
    /// The share of `input` that was written to the cache.
    pub cache_write: Option<f64>,
}

impl ReportedUsage {
    /// A report of input and output, and of nothing else.
    pub fn new(input: Option<f64>, output: Option<f64>) -> Self {
        Self { input, output, ..Self::default() }
    }

    /// Adds the share of the output that was reasoning.
    #[must_use]
    pub fn with_reasoning(self, reasoning: Option<f64>) -> Self {
        Self { reasoning, ..self }
    }

    /// Adds the shares of the input that were read from the cache and written to it.
    #[must_use]
    pub fn with_cache(self, cache_read: Option<f64>, cache_write: Option<f64>) -> Self {
        Self { cache_read, cache_write, ..self }
    }
}

impl From<ReportedUsage> for Usage {
    /// Missing, negative and non-finite counts become 0.
    fn from(reported: ReportedUsage) -> Self {
        let count = |count: Option<f64>| count.filter(|n| n.is_finite()).map_or(0, |n| n as u64);
        Self {
            input: count(reported.input),
            output: count(reported.output),
            reasoning: count(reported.reasoning),
            cache_read: count(reported.cache_read),
            cache_write: count(reported.cache_write),
            estimated: 0,
        }
    }
}
