//! What a server's host and a model's name say of their dialect.

use super::Dialect;
use crate::{Protocol, model::Model};

/// Each with its subdomains, which are OpenAI's regions and Azure's resources.
const OPENAI_HOSTS: &[&str] =
    &["api.openai.com", "openai.azure.com", "cognitiveservices.azure.com"];
const OPENAI_MAX_TOOLS: usize = 128;
/// Parts of the names of Mistral's models, such as Devstral and Pixtral.
const MISTRAL_MODELS: &[&str] = &["stral", "xtral"];
/// Claude models from before structured output. Later ones all have it.
const CLAUDE_WITHOUT_SCHEMAS: &[&str] =
    &["claude-2", "claude-3", "claude-4", "sonnet-4-0", "sonnet-4-20", "opus-4-0", "opus-4-20"];
/// Models that think unless told otherwise, and how each is told. The first match counts.
const THINKING_BY_DEFAULT: &[(&str, NoThinking)] = &[
    ("claude-fable", NoThinking::LowEffort),
    ("claude-mythos", NoThinking::LowEffort),
    ("claude-opus-5-5", NoThinking::LowEffort),
    ("claude-sonnet-5-5", NoThinking::BetweenTools),
    ("claude-opus-5", NoThinking::Disabled),
    ("claude-sonnet-5", NoThinking::Disabled),
    ("claude-haiku-5", NoThinking::Disabled),
];

pub(super) fn dialect(model: &Model) -> Dialect {
    let name = plain_name(model);
    let named = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    let is_anthropic = model.protocol == Protocol::Anthropic;
    let is_claude = name.contains("claude");
    // A router names the vendor, and translates the request for it.
    let is_routed = model.name.contains('/');

    let at_openai = is_at(model, OPENAI_HOSTS);
    let at_mistral = is_at(model, &["mistral.ai"]);
    let at_openrouter = is_at(model, &["openrouter.ai"]) || model.name.starts_with("anthropic/");
    let is_mistral = at_mistral || named(MISTRAL_MODELS);
    let gpt = gpt_version(model);
    let openai_reasons = gpt >= Some((5, 0)) || is_o_series(&name);
    let tools_end_reasoning = gpt >= Some((5, 6)) && !is_routed;
    let has_schemas = if is_anthropic {
        is_claude && !named(CLAUDE_WITHOUT_SCHEMAS)
    } else {
        openai_reasons || named(&["gpt-4o", "gpt-4-1-"]) || name == "gpt-4-1"
    };
    let limits_tools = !is_anthropic && (at_openai || openai_reasons || gpt.is_some());
    Dialect {
        max_completion_tokens: Some(at_openai || openai_reasons),
        short_call_ids: Some(is_mistral),
        strict_roles: Some(is_mistral),
        // Mistral reports usage unasked, and has refused the field.
        stream_options: Some(!at_mistral),
        reasoning_with_tools: Some(!tools_end_reasoning),
        cache_control: Some(is_anthropic || (is_claude && at_openrouter)),
        structured_output: Some(has_schemas),
        max_tools: limits_tools.then_some(OPENAI_MAX_TOOLS),
    }
}

/// How a Claude model takes the `thinking` field.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ThinkingStyle {
    pub(crate) on_by_default: bool,
    pub(crate) off: NoThinking,
}

/// The nearest that a model comes to not thinking.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum NoThinking {
    Disabled,
    BetweenTools,
    /// It cannot be turned off.
    LowEffort,
}

pub(crate) fn thinking_style(model: &Model) -> ThinkingStyle {
    let name = plain_name(model);
    match THINKING_BY_DEFAULT.iter().find(|(family, _)| name.contains(family)) {
        Some(&(_, off)) => ThinkingStyle { on_by_default: true, off },
        None => ThinkingStyle { on_by_default: false, off: NoThinking::Disabled },
    }
}

/// Routers write `4.5` where Anthropic writes `4-5`.
fn plain_name(model: &Model) -> String {
    model.bare_name().replace('.', "-")
}

fn is_at(model: &Model, domains: &[&str]) -> bool {
    let host = model.server.url.host_str().unwrap_or_default();
    let mut subdomains = domains.iter().filter_map(|domain| host.strip_suffix(domain));
    subdomains.any(|subdomain| subdomain.is_empty() || subdomain.ends_with('.'))
}

/// `(5, 6)` for `gpt-5.6-sol`, and nothing for `gpt-oss`.
fn gpt_version(model: &Model) -> Option<(u8, u8)> {
    let name = model.bare_name();
    let version =
        name.strip_prefix("gpt-")?.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
    match version.split_once('.').unwrap_or((version, "0")) {
        // Azure's name for GPT-3.5.
        ("35", _) => Some((3, 5)),
        (major, minor) => Some((major.parse().ok()?, minor.parse().ok()?)),
    }
}

fn is_o_series(name: &str) -> bool {
    matches!(name.as_bytes(), [b'o', b'1'..=b'9'] | [b'o', b'1'..=b'9', b'-', ..])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Endpoint;

    fn at(host: &str, name: &str) -> Dialect {
        let endpoint = Endpoint::default().base_url(format!("https://{host}/v1")).without_key();
        dialect(&Model::new(Protocol::OpenAiChat, &endpoint).unwrap().named(name))
    }

    #[test]
    fn a_host_gives_its_dialect_to_any_model() {
        for host in ["api.openai.com", "eu.api.openai.com", "mine.openai.azure.com"] {
            let dialect = at(host, "my-deployment");
            assert_eq!((dialect.max_completion_tokens, dialect.max_tools), (Some(true), Some(128)));
        }
        assert_eq!(at("notapi.openai.com", "m").max_completion_tokens, Some(false));

        let mistral = at("api.mistral.ai", "ft:mine");
        assert_eq!((mistral.short_call_ids, mistral.stream_options), (Some(true), Some(false)));

        assert_eq!(at("openrouter.ai", "~anthropic/claude-opus-5").cache_control, Some(true));
        assert_eq!(at("openrouter.ai", "openai/gpt-5.5").cache_control, Some(false));
    }
}
