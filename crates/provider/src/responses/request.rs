//! The body of a request.

use abide_domain::ProviderRequest;
use abide_schema::ToolSpec;
use serde::Serialize;
use serde_json::{Value, json};

use super::output::{self, Output};
use crate::{
    Dialect,
    attachments::Attachment,
    body::Frame,
    history::{CallResult, Content, History, Turn, UsedIds},
    model::Model,
    opaque::extend,
    schema::{openai_format, parameters},
    wire::{Toolset, cache_key, output_schema, present, system_text},
};

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Input {
    Message { role: &'static str, content: Value },
    Output(Output),
    Result { r#type: &'static str, call_id: String, output: String },
}

pub(super) fn frame(
    model: &Model,
    dialect: Dialect,
    request: &ProviderRequest,
    has_calls: bool,
) -> Frame {
    let options = &model.options;
    let search = options.web_search.then(|| json!({"type": "web_search"}));
    let toolset = Toolset::new(request, has_calls, search, tool);
    let effort = options.reasoning_effort.as_ref();
    let fields = present(json!({
        "model": model.name,
        "stream": true,
        "store": false,
        // Models that do not reason may refuse this.
        "include": (!model.is("gpt-4")).then_some(["reasoning.encrypted_content"]),
        "max_output_tokens": options.max_output_tokens,
        "temperature": options.temperature,
        "reasoning": effort.map(|effort| json!({"effort": effort, "summary": "auto"})),
        "prompt_cache_key": options.caching.unwrap_or(true).then(|| cache_key(request)),
        "tools": toolset.declared(),
        "instructions": system_text(request),
    }));
    let format = output_schema(request, dialect).and_then(openai_format);
    let format = format.map(|format| extend(json!({"type": "json_schema"}), Some(format)));
    let varying = present(json!({
        "tool_choice": toolset.forbidden.then_some("none"),
        "text": format.map(|format| json!({"format": format})),
    }));
    Frame { fields, history_field: "input", first_entry: None, varying }
}

/// Strict mode is the default, and it refuses most ordinary schemas.
fn tool(tool: &ToolSpec) -> Value {
    json!({
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": parameters(tool),
        "strict": false,
    })
}

pub(super) fn input(history: History, ids: &mut UsedIds) -> Vec<Input> {
    let mut input = Vec::new();
    for turn in history.turns {
        match turn {
            Turn::User(content) => input.push(user(content)),
            Turn::System(text) => {
                input.push(Input::Message { role: "developer", content: text.into() })
            }
            Turn::Assistant { blocks, mut results } => {
                let shown: Vec<_> =
                    results.iter_mut().filter_map(CallResult::take_attachments).collect();
                input.extend(output::replay(blocks, ids).into_iter().map(Input::Output));
                input.extend(results.into_iter().map(result));
                input.extend(shown.into_iter().map(user));
            }
        }
    }
    input
}

fn user(Content { text, attachments }: Content) -> Input {
    if attachments.is_empty() {
        return Input::Message { role: "user", content: text.into() };
    }
    let part = |it: &Attachment| match &it.file_name {
        Some(name) => json!({"type": "input_file", "filename": name, "file_data": it.data_url()}),
        None => json!({"type": "input_image", "image_url": it.data_url(), "detail": "auto"}),
    };
    let mut content = vec![json!({"type": "input_text", "text": text})];
    content.extend(attachments.iter().map(part));
    Input::Message { role: "user", content: content.into() }
}

fn result(result: CallResult) -> Input {
    let (call_id, output) = result.into_marked_text();
    Input::Result { r#type: "function_call_output", call_id, output }
}
