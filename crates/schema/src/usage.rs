//! Token counts, and what they cost.

use std::{fmt, ops::AddAssign};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::is_default;

/// Tokens that were spent, and their cost.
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
    /// `output`, and is made only if the session has a budget or a tenant, or the model has a price.
    #[serde(skip_serializing_if = "is_default")]
    pub estimated: u64,
    /// What it cost, in millionths of a US dollar. Absent if any of it has no known price.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_micros: Option<u64>,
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
        self.cost_micros = match (self.cost_micros, other.cost_micros) {
            (Some(ours), Some(theirs)) => Some(ours.saturating_add(theirs)),
            (None, theirs) if self.total() == 0 => theirs,
            (ours, None) if other.total() == 0 => ours,
            _ => None,
        };
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.reasoning = self.reasoning.saturating_add(other.reasoning);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.estimated = self.estimated.saturating_add(other.estimated);
    }
}

/// How to break spending down.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum UsageBy {
    /// By protocol and model.
    #[default]
    Model,
    /// By tenant.
    Tenant,
    /// By day, in UTC.
    Day,
}

/// What one model, one tenant or one day has spent.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct UsageTotal {
    /// The model, the tenant or a date such as `2026-01-31`. The default tenant's is null.
    pub key: Option<String>,
    /// All input, cached or not.
    pub input: u64,
    /// All output, reasoning included.
    pub output: u64,
    /// The share of `input` that was read from the cache.
    pub cache_read: u64,
    /// The share of `input` that was written to the cache.
    pub cache_write: u64,
    /// An estimate for the responses whose server reported no usage.
    pub estimated: u64,
    /// In millionths of a US dollar. Null if any of it has no known price.
    pub cost_micros: Option<u64>,
}

impl UsageTotal {
    /// `usage`, under this key.
    pub fn new(key: Option<String>, usage: Usage) -> Self {
        let Usage { input, output, cache_read, cache_write, estimated, cost_micros, .. } = usage;
        Self { key, input, output, cache_read, cache_write, estimated, cost_micros }
    }
}

/// Shows millionths of a US dollar exactly, as in `$1.50` or `$0.000375`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[doc(hidden)]
pub struct Dollars(pub u64);

impl fmt::Display for Dollars {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fraction = format!("{:06}", self.0 % 1_000_000);
        f.pad(&format!("${}.{:0<2}", self.0 / 1_000_000, fraction.trim_end_matches('0')))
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
            cost_micros: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_has_a_cost_only_if_all_its_tokens_have() {
        let priced = Usage { cost_micros: Some(7), ..Usage::new(1, 1) };
        let cost = |parts: &[Usage]| {
            let mut sum = Usage::default();
            parts.iter().for_each(|part| sum += *part);
            sum.cost_micros
        };
        assert_eq!(cost(&[priced, Usage::default(), priced]), Some(14));
        assert_eq!(cost(&[priced, Usage::new(1, 0), priced]), None);
        assert_eq!(cost(&[]), None);
    }

    #[test]
    fn money_is_shown_without_rounding() {
        let shown = [0, 375, 1_500_000, 12_345_678].map(|micros| Dollars(micros).to_string());
        assert_eq!(shown, ["$0.00", "$0.000375", "$1.50", "$12.345678"]);
    }
}
