//! What a response costs.

use abide_provider::{Endpoint, Protocol};
use abide_schema::Timestamp;
use serde_json::{Value, json};

use crate::harness::tokens;

/// The cost of 1,000 input tokens, of which 600 are read from the cache and 300 written, and 10 output.
fn cost(url: &str, model: &str, options: Value) -> Option<u64> {
    let endpoint = Endpoint::default().base_url(url).without_key();
    let provider =
        Protocol::OpenAiChat.provider(model, &endpoint, serde_json::from_value(options).unwrap());
    provider.unwrap().cost_micros(&tokens([1000, 10, 0, 600, 300]), Timestamp(1_796_083_200_000))
}

const LOCAL: &str = "http://127.0.0.1:1/v1";

#[test]
fn cached_tokens_have_their_own_rates_also_behind_a_gateway() {
    // 100 x 3 + 600 x 0.30 + 300 x 3.75 + 10 x 15
    assert_eq!(cost("https://api.anthropic.com/v1", "claude-sonnet-4-6", json!({})), Some(1755));
    assert_eq!(cost(LOCAL, "anthropic/claude-sonnet-4-6", json!({})), Some(1755));
}

#[test]
fn an_open_model_has_a_price_only_on_a_known_host() {
    assert!(cost("https://api.groq.com/openai/v1", "llama-3.3-70b-versatile", json!({})) > Some(0));
    for model in
        ["llama-3.3-70b-versatile", "deepseek-chat", "gpt-oss-20b", "claude-unheard-of", "m"]
    {
        assert_eq!(cost(LOCAL, model, json!({})), None, "{model}");
    }
}

#[test]
fn a_configured_price_wins_and_only_what_is_free_costs_nothing() {
    let cost = |price| cost(LOCAL, "claude-sonnet-4-6", json!({ "price": price }));
    assert_eq!(cost(json!({ "input": 0.1, "output": 1.1 })), Some(111));
    assert_eq!(
        cost(json!({ "input": 1, "output": 0, "cache_read": 0, "cache_write": 2 })),
        Some(700)
    );
    assert_eq!(cost(json!({ "input": 0, "output": 0.001 })), Some(1));
    assert_eq!(cost(json!({ "input": 0, "output": 0 })), Some(0));
}
