//! The body of a request.

use abide_domain::{Block, ProviderRequest};
use abide_schema::ToolSpec;
use serde::Serialize;
use serde_json::{Value, json};

use super::{reasoning, strict};
use crate::{
    Dialect,
    attachments::Attachment,
    body::Frame,
    dialect::Feature,
    history::{CallResult, Content, History, Turn, UsedIds, system_note},
    model::Model,
    schema::{openai_format, parameters},
    wire::{Object, Toolset, cache_key, output_schema, present, system_text, take},
};

/// What Gemini takes in place of the signature of a call that it did not make.
const NO_THOUGHT_SIGNATURE: &str = "skip_thought_signature_validator";

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
pub(super) enum Message {
    User {
        content: Value,
    },
    Assistant {
        content: Option<String>,
        #[serde(flatten)]
        thoughts: Object,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call>,
    },
    Tool {
        tool_call_id: String,
        content: String,
    },
}

#[derive(Serialize)]
pub(super) struct Call {
    pub(super) id: String,
    r#type: &'static str,
    function: Function,
    #[serde(skip_serializing_if = "Value::is_null")]
    extra_content: Value,
}

#[derive(Serialize)]
struct Function {
    name: String,
    arguments: String,
}

pub(super) fn frame(
    model: &Model,
    dialect: Dialect,
    request: &ProviderRequest,
    has_calls: bool,
) -> Frame {
    let options = &model.options;
    let limit_field = if dialect.has(Feature::MaxCompletionTokens) {
        "max_completion_tokens"
    } else {
        "max_tokens"
    };
    let toolset = Toolset::new(request, has_calls, None, tool);
    let must_not_reason = toolset.declared().is_some() && !dialect.has(Feature::ReasoningWithTools);
    let effort = options.reasoning_effort.as_deref().or(must_not_reason.then_some("none"));
    let asks_for_usage = dialect.has(Feature::StreamOptions);
    let names_cache = options.caching.unwrap_or(model.server.is_vendor);
    let marks_cache = options.caching.unwrap_or(true) && dialect.has(Feature::CacheControl);
    let fields = present(json!({
        "model": model.name,
        "stream": true,
        "stream_options": asks_for_usage.then(|| json!({"include_usage": true})),
        limit_field: options.max_output_tokens,
        "temperature": options.temperature,
        "reasoning_effort": effort,
        "web_search_options": options.web_search.then(|| json!({})),
        "prompt_cache_key": names_cache.then(|| cache_key(request)),
        "cache_control": marks_cache.then(|| json!({"type": "ephemeral"})),
        "tools": toolset.declared(),
    }));
    let format = output_schema(request, dialect).and_then(openai_format);
    let varying = present(json!({
        "tool_choice": toolset.forbidden.then_some("none"),
        "response_format": format.map(|it| json!({"type": "json_schema", "json_schema": it})),
    }));

    let first_entry = system_text(request).map(|text| json!({"role": "system", "content": text}));
    Frame { fields, history_field: "messages", first_entry, varying }
}

fn tool(tool: &ToolSpec) -> Value {
    json!({
        "type": "function",
        "function": {
            "name": tool.name,
            "description": tool.description,
            "parameters": parameters(tool),
        },
    })
}

pub(super) fn messages(
    model: &Model,
    dialect: Dialect,
    history: History,
    ids: &mut UsedIds,
) -> Vec<Message> {
    let mut messages = Vec::new();
    for turn in history.turns {
        match turn {
            Turn::User(content) => messages.push(user(content)),
            Turn::System(text) => messages.push(user(system_note(&text).into())),
            Turn::Assistant { blocks, mut results } => {
                let shown: Vec<_> =
                    results.iter_mut().filter_map(CallResult::take_attachments).collect();
                messages.extend(assistant(blocks));
                messages.extend(results.into_iter().map(result));
                messages.extend(shown.into_iter().map(user));
            }
        }
    }
    excuse_missing_reasoning(model, &mut messages);
    if dialect.has(Feature::ShortCallIds) {
        strict::shorten_call_ids(&mut messages, ids);
    }
    if dialect.has(Feature::StrictRoles) {
        messages = strict::alternate_roles(messages, history.follows_results);
    }
    messages
}

fn user(Content { text, attachments }: Content) -> Message {
    if attachments.is_empty() {
        return Message::User { content: text.into() };
    }
    let part = |it: &Attachment| match &it.file_name {
        Some(name) => {
            json!({"type": "file", "file": {"filename": name, "file_data": it.data_url()}})
        }
        None => json!({"type": "image_url", "image_url": {"url": it.data_url()}}),
    };
    let mut content = vec![json!({"type": "text", "text": text})];
    content.extend(attachments.iter().map(part));
    Message::User { content: content.into() }
}

fn assistant(blocks: Vec<Block>) -> Option<Message> {
    let mut content = None::<String>;
    let mut tool_calls = Vec::new();
    let mut thoughts = Object::new();
    for block in blocks {
        match block {
            Block::Text { text, opaque, .. } => {
                match &mut content {
                    None => content = Some(text),
                    Some(earlier) => *earlier += &text,
                }
                reasoning::replay(opaque.unwrap_or_default(), "", &mut thoughts);
            }
            Block::Reasoning { text, opaque, .. } => {
                reasoning::replay(opaque.unwrap_or_default(), &text, &mut thoughts);
            }
            Block::Call { id, name, input, opaque, .. } => {
                let mut opaque = opaque.unwrap_or_default();
                let function = Function { name, arguments: Value::from(input).to_string() };
                let extra_content = take(&mut opaque, "extra_content");
                tool_calls.push(Call { id, r#type: "function", function, extra_content });
                reasoning::replay(opaque, "", &mut thoughts);
            }
            // The protocol has no hosted calls or opaque blocks.
            _ => {}
        }
    }
    let says_something = content.is_some() || !tool_calls.is_empty();
    says_something.then_some(Message::Assistant { content, thoughts, tool_calls })
}

/// DeepSeek and Gemini refuse a turn with calls that does not show its reasoning.
fn excuse_missing_reasoning(model: &Model, messages: &mut [Message]) {
    let is_deepseek = model.is("deepseek");
    let is_gemini = model.is("gemini");
    for message in messages {
        if let Message::Assistant { thoughts, tool_calls, .. } = message
            && let Some(first) = tool_calls.first_mut()
            && thoughts.is_empty()
        {
            if is_deepseek {
                thoughts.insert("reasoning_content".into(), json!(""));
            } else if is_gemini && first.extra_content.is_null() {
                first.extra_content =
                    json!({"google": {"thought_signature": NO_THOUGHT_SIGNATURE}});
            }
        }
    }
}

fn result(result: CallResult) -> Message {
    let (tool_call_id, content) = result.into_marked_text();
    Message::Tool { tool_call_id, content }
}
