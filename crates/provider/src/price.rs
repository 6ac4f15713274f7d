//! What a response costs: by the user's own rates, or by the catalogue that is bundled with
//! genai-prices.

use std::time::UNIX_EPOCH;

use abide_schema::{Timestamp, Usage};
use genai_prices::{Calculator, PriceRequest, UsageKey};
use serde::Deserialize;

use crate::model::Model;

/// The families that only their makers serve, so that any other server is a gateway to them.
const CLOSED_FAMILIES: &[&str] =
    &["claude-", "gpt-3", "gpt-4", "gpt-5", "gpt-6", "o1", "o3", "o4", "gemini-", "grok-"];

/// A model's rates, in US dollars for a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Price {
    /// For input that is not cached.
    pub input: f64,
    /// For output, reasoning included.
    pub output: f64,
    /// For input that is read from the cache. Default: as `input`.
    pub cache_read: Option<f64>,
    /// For input that is written to the cache. Default: as `input`.
    pub cache_write: Option<f64>,
}

impl Price {
    /// Rates at which cached input costs what any other does.
    pub fn new(input: f64, output: f64) -> Self {
        Self { input, output, cache_read: None, cache_write: None }
    }

    pub(crate) fn is_valid(&self) -> bool {
        let mut rates =
            [self.input, self.output].into_iter().chain(self.cache_read).chain(self.cache_write);
        rates.all(|rate| rate.is_finite() && rate >= 0.0)
    }

    fn dollars(&self, tokens: &Tokens) -> f64 {
        let micros = (tokens.input - tokens.cache_read - tokens.cache_write) * self.input
            + tokens.cache_read * self.cache_read.unwrap_or(self.input)
            + tokens.cache_write * self.cache_write.unwrap_or(self.input)
            + tokens.output * self.output;
        micros / 1e6
    }
}

/// A usage whose cached shares fit in its input, whatever a server has reported.
struct Tokens {
    input: f64,
    output: f64,
    cache_read: f64,
    cache_write: f64,
}

impl From<&Usage> for Tokens {
    fn from(usage: &Usage) -> Self {
        Self {
            input: usage.input.max(usage.cache_read.saturating_add(usage.cache_write)) as f64,
            output: usage.output as f64,
            cache_read: usage.cache_read as f64,
            cache_write: usage.cache_write as f64,
        }
    }
}

/// It is rounded up, so that only what is free costs 0.
pub(crate) fn cost_micros(model: &Model, usage: &Usage, time: Timestamp) -> Option<u64> {
    let tokens = Tokens::from(usage);
    let dollars = match &model.options.price {
        Some(price) => price.dollars(&tokens),
        None => listed_dollars(model, &tokens, time)?,
    };
    // Rounding far below a millionth first keeps a float's error from adding one.
    Some(((dollars * 1e12).round() / 1e6).ceil() as u64)
}

/// An open model costs what its host asks, so on a host that is not listed its price is unknown.
fn listed_dollars(model: &Model, tokens: &Tokens, time: Timestamp) -> Option<f64> {
    let counts = [
        (UsageKey::INPUT_TOKENS, tokens.input),
        (UsageKey::OUTPUT_TOKENS, tokens.output),
        (UsageKey::CACHE_READ_TOKENS, tokens.cache_read),
        (UsageKey::CACHE_WRITE_TOKENS, tokens.cache_write),
    ];
    let usage = genai_prices::Usage::from(counts);
    let time = UNIX_EPOCH.checked_add(time.since(Timestamp::EPOCH))?;
    let total = |request: PriceRequest<'_>| {
        Some(Calculator::bundled().calculate(&request.with_timestamp(time)).ok()?.total_price)
    };
    let url = Some(&model.server.url).filter(|url| url.scheme() == "https");
    let at_host = url.and_then(|url| {
        total(PriceRequest::new(&model.name, &usage).with_provider_api_url(url.as_str()))
    });
    at_host.or_else(|| {
        let name = model.bare_name();
        let is_closed = CLOSED_FAMILIES.iter().any(|family| name.starts_with(family));
        is_closed.then(|| total(PriceRequest::new(&name, &usage))).flatten()
    })
}
