//! The body of a request.

use abide_domain::{Block, ProviderRequest};
use abide_schema::ToolSpec;
use serde::Serialize;
use serde_json::{Value, json};

use super::postponed;
use crate::{
    Dialect, ModelOptions, Thinking,
    attachments::Attachment,
    body::Frame,
    dialect::{Feature, NoThinking, thinking_style},
    history::{CallResult, Content, History, Turn, system_note},
    model::Model,
    opaque::{self, extend},
    schema::{anthropic_format, parameters},
    wire::{Object, Toolset, filled, output_schema, present, system_text},
};

/// The protocol requires a limit. Every current model allows this one.
const DEFAULT_OUTPUT_TOKENS: u64 = 32_000;

#[derive(Serialize)]
pub(super) struct Message {
    role: &'static str,
    content: Vec<Part>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part {
    Text {
        text: String,
        #[serde(flatten)]
        kept: Object,
    },
    Thinking {
        thinking: String,
        #[serde(flatten)]
        kept: Object,
    },
    ToolUse {
        id: String,
        name: String,
        input: Object,
        #[serde(flatten)]
        kept: Object,
    },
    ToolResult {
        tool_use_id: String,
        content: Output,
        #[serde(skip_serializing_if = "Option::is_none")]
        is_error: Option<bool>,
    },
    Image {
        source: Source,
    },
    Document {
        source: Source,
        title: String,
    },
    #[serde(untagged)]
    Verbatim(Value),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Output {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Source {
    media_type: &'static str,
    data: String,
}

pub(super) fn frame(
    model: &Model,
    dialect: Dialect,
    request: &ProviderRequest,
    has_calls: bool,
) -> Frame {
    let options = &model.options;
    let search = json!({"type": "web_search_20250305", "name": "web_search"});
    let toolset = Toolset::new(request, has_calls, options.web_search.then_some(search), tool);
    let (thinking, implied_effort) = thinking(model);
    let caches = options.caching.unwrap_or(true) && dialect.has(Feature::CacheControl);
    let fields = present(json!({
        "model": model.name,
        "stream": true,
        "max_tokens": output_limit(options),
        "temperature": options.temperature,
        "thinking": thinking,
        // At the top level the server moves the marker, so no message ever changes.
        "cache_control": caches.then(|| json!({"type": "ephemeral"})),
        "tools": toolset.declared(),
        "system": system_text(request),
    }));
    // A search's answer has citations, which the server refuses to combine with a schema.
    let schema = output_schema(request, dialect).filter(|_| !options.web_search);
    let output_config = present(json!({
        "effort": options.reasoning_effort.as_deref().or(implied_effort),
        "format": schema.and_then(anthropic_format),
    }));
    let varying = present(json!({
        "tool_choice": toolset.forbidden.then(|| json!({"type": "none"})),
        "output_config": opaque::unless_empty(output_config),
    }));
    Frame { fields, history_field: "messages", first_entry: None, varying }
}

fn output_limit(options: &ModelOptions) -> u64 {
    let share_of_window = options.context_window.map_or(u64::MAX, |window| window.div_ceil(4));
    let answer = DEFAULT_OUTPUT_TOKENS.min(share_of_window);
    options.max_output_tokens.unwrap_or(match options.thinking {
        Some(Thinking::Budget(budget)) => answer.max(budget.saturating_add(answer.div_ceil(4))),
        _ => answer,
    })
}

/// The `thinking` field, and the effort that goes with it.
fn thinking(model: &Model) -> (Option<Value>, Option<&'static str>) {
    let style = thinking_style(model);
    // Newer models leave the text of their thinking out unless they are asked for it.
    let adaptive = json!({"type": "adaptive", "display": "summarized"});
    match (model.options.thinking, style.off) {
        (None, _) => (style.on_by_default.then_some(adaptive), None),
        (Some(Thinking::Adaptive), _) => (Some(adaptive), None),
        (Some(Thinking::Budget(tokens)), _) => {
            (Some(json!({"type": "enabled", "budget_tokens": tokens})), None)
        }
        (Some(Thinking::Off), NoThinking::Disabled) => (Some(json!({"type": "disabled"})), None),
        (Some(Thinking::Off), NoThinking::BetweenTools) => {
            (Some(json!({"type": "between_tools"})), None)
        }
        (Some(Thinking::Off), NoThinking::LowEffort) => (Some(adaptive), Some("low")),
    }
}

fn tool(tool: &ToolSpec) -> Value {
    json!({"name": tool.name, "description": tool.description, "input_schema": parameters(tool)})
}

/// The server joins consecutive messages of one role, so a new one never changes the last.
pub(super) fn messages(model: &Model, mut history: History) -> Vec<Message> {
    let can_search = model.options.web_search || model.options.extra_body.contains_key("tools");
    postponed::drop_unpaired(&mut history, can_search);
    let mut messages = Vec::new();
    let mut push = |role, content: Vec<Part>| {
        if !content.is_empty() {
            messages.push(Message { role, content });
        }
    };
    let count = history.turns.len();
    for (index, turn) in history.turns.into_iter().enumerate() {
        match turn {
            Turn::User(user) => push("user", content(user)),
            Turn::System(note) => push("user", content(system_note(&note).into())),
            Turn::Assistant { blocks, results } => {
                let ends_request = history.is_last && index + 1 == count && results.is_empty();
                push("assistant", assistant(blocks, ends_request));
                push("user", results.into_iter().map(result).collect());
            }
        }
    }
    messages
}

fn content(Content { text, attachments }: Content) -> Vec<Part> {
    let part = |Attachment { media_type, base64, file_name }| {
        let source = Source { media_type, data: base64 };
        match file_name {
            Some(title) => Part::Document { source, title },
            None => Part::Image { source },
        }
    };
    attachments.into_iter().map(part).chain([Part::Text { text, kept: Object::new() }]).collect()
}

fn result(CallResult { id, content: output, is_error }: CallResult) -> Part {
    let content = if output.attachments.is_empty() {
        Output::Text(output.text)
    } else {
        Output::Parts(content(output))
    };
    Part::ToolResult { tool_use_id: id, content, is_error: is_error.then_some(true) }
}

/// `resumed` is for a paused response that ends the request.
fn assistant(blocks: Vec<Block>, resumed: bool) -> Vec<Part> {
    let mut content = Vec::with_capacity(blocks.len());
    // A citation is refused without its source, and that of an earlier turn may be compacted away.
    let mut has_sources = false;
    for block in blocks {
        has_sources |= postponed::late_result_id(&block).is_some();
        match block {
            Block::Text { text, opaque, .. } => {
                let kept = opaque::fields(opaque.filter(|_| has_sources));
                content.push(Part::Text { text, kept });
            }
            Block::Reasoning { text, opaque, .. } => content.extend(reasoning(text, opaque)),
            Block::Call { id, name, input, opaque, .. } => {
                content.push(Part::ToolUse { id, name, input, kept: opaque::fields(opaque) });
            }
            Block::Hosted { id, name, input, opaque, result, .. }
                if result.is_some() || resumed =>
            {
                let result = result.filter(|result| !postponed::is_marker(result));
                has_sources |= result.is_some();
                let call =
                    json!({"type": "server_tool_use", "id": id, "name": name, "input": input});
                content.push(Part::Verbatim(extend(call, opaque)));
                content.extend(result.map(Part::Verbatim));
            }
            Block::Opaque(block) => content.push(Part::Verbatim(block)),
            // A hosted call with no result.
            _ => {}
        }
    }
    while content.pop_if(|part| is_thinking(part)).is_some() {}
    put_calls_last(&mut content);
    if resumed && let Some(Part::Text { text, .. }) = content.last_mut() {
        text.truncate(text.trim_end().len());
    }
    content
}

/// Thinking without its signature is refused.
fn reasoning(thinking: String, opaque: Option<Value>) -> Option<Part> {
    let opaque = opaque?;
    if is_redacted(&opaque) {
        return Some(Part::Verbatim(opaque));
    }
    filled(&opaque["signature"])?;
    Some(Part::Thinking { thinking, kept: present(opaque) })
}

/// Only thinking and further calls may follow a call.
fn put_calls_last(content: &mut [Part]) {
    let is_call = |part: &Part| matches!(part, Part::ToolUse { .. });
    let mut after_first_call = content.iter().skip_while(|part| !is_call(part));
    if after_first_call.any(|part| !is_call(part) && !is_thinking(part)) {
        content.sort_by_key(is_call);
    }
}

fn is_thinking(part: &Part) -> bool {
    match part {
        Part::Verbatim(block) => is_redacted(block),
        other => matches!(other, Part::Thinking { .. }),
    }
}

fn is_redacted(block: &Value) -> bool {
    block["type"] == "redacted_thinking"
}
