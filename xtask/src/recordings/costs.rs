//! Compares the cost of recorded responses with what their vendors' price lists give.

use std::{fs, path::Path};

use abide_domain::{Assembler, Output};
use abide_provider::Protocol::{self, Anthropic, OpenAi, OpenAiChat};
use abide_schema::Timestamp;
use anyhow::{Result, bail};
use serde_json::json;

use super::{
    ask_anything, compare, provider,
    server::{Reply, Server},
    session::assemble,
};

/// 2026-12-01.
const TIME: Timestamp = Timestamp(1_796_083_200_000);

pub(super) struct Case(pub(super) &'static str, Protocol, &'static str, u64);

/// Each cost is worked out by hand, as tokens times dollars for a million, and rounded up.
pub(super) const CASES: [Case; 8] = [
    // 3 x 3 + 5,343 cached x 0.30 + 6 out x 15
    Case("anthropic/cache-read.sse", Anthropic, "claude-sonnet-4-6", 1702),
    // 849 x 1 + 47 out x 5
    Case("anthropic/tool-call.sse", Anthropic, "claude-haiku-4-5-20251001", 1084),
    // 117 x 0.15 + 4,480 cached x 0.075 + 4 out x 0.60
    Case("openai-chat/openai-cached-tokens.sse", OpenAiChat, "gpt-4o-mini-2024-07-18", 356),
    // 3,103 x 0.05 + 2,944 cached x 0.005 + 1,623 out x 0.40
    Case("openai-responses/code-interpreter.sse", OpenAi, "gpt-5-nano-2025-08-07", 820),
    // 278 x 2.50 + 9 out x 10
    Case("openai-responses/text.sse", OpenAi, "gpt-4o-2024-08-06", 785),
    // These three streams say what OpenRouter charged.
    Case("openai-chat/openrouter-encrypted-reasoning.sse", OpenAiChat, "openai/o3", 850),
    Case(
        "openai-chat/openrouter-reasoning-signature.sse",
        OpenAiChat,
        "anthropic/claude-sonnet-4.5",
        669,
    ),
    Case(
        "openai-chat/openrouter-signed-tool-call.sse",
        OpenAiChat,
        "anthropic/claude-haiku-4.5",
        1200,
    ),
];

pub(super) async fn check(path: &Path, Case(_, protocol, model, micros): &Case) -> Result<()> {
    let server = Server::start([Reply::stream(fs::read(path)?)]).await?;
    let outputs = assemble(ask_anything(*protocol, &server)?, Assembler::default()).await;
    let Some(Output::Closed(_, usage)) = outputs.last() else { bail!("the stream has no end") };
    let cost = provider(*protocol, model, &server)?.cost_micros(usage, TIME);
    compare("the cost", &json!(cost), &json!(micros))
}
