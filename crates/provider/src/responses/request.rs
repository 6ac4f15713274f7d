//! The body of a request.

use std::collections::HashSet;

use abide_domain::{Block, ProviderRequest};
use abide_schema::ToolSpec;
use serde_json::{Value, json};

use crate::{
    history::{CallResult, Content, History, Turn},
    images::Picture,
    model::Model,
    opaque::{self, extend},
    wire::{Object, Toolset, cache_key, elements, filled, parameters, present, system_text, take},
};

pub(super) fn body(model: &Model, request: &ProviderRequest, history: History) -> Object {
    let options = &model.options;
    let search = options.web_search.then(|| json!({"type": "web_search"}));
    let toolset = Toolset::new(request, &history, search, tool);
    let effort = options.reasoning_effort.as_ref();
    let mut body = present(json!({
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
    body.insert("input".into(), input(history).into());
    if toolset.forbidden {
        body.insert("tool_choice".into(), json!("none"));
    }
    body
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

fn input(history: History) -> Vec<Value> {
    let mut input = Vec::new();
    let mut ids = HashSet::new();
    for turn in history.turns {
        match turn {
            Turn::User(content) => input.push(user(content)),
            Turn::System(text) => input.push(json!({"role": "developer", "content": text})),
            Turn::Assistant { blocks, results } => {
                input.extend(link(blocks.into_iter().filter_map(item).collect(), &mut ids));
                input.extend(results.iter().map(result));
                input.extend(results.into_iter().filter_map(CallResult::into_pictures).map(user));
            }
        }
    }
    input
}

fn user(Content { text, pictures }: Content) -> Value {
    if pictures.is_empty() {
        return json!({"role": "user", "content": text});
    }
    let image =
        |it: &Picture| json!({"type": "input_image", "image_url": it.data_url(), "detail": "auto"});
    let mut content = vec![json!({"type": "input_text", "text": text})];
    content.extend(pictures.iter().map(image));
    json!({"role": "user", "content": content})
}

fn result(result: &CallResult) -> Value {
    json!({"type": "function_call_output", "call_id": result.id, "output": result.marked_text()})
}

/// The output item that a block came from, as far as it can be rebuilt.
fn item(block: Block) -> Option<Value> {
    match block {
        Block::Text { text, opaque } => {
            let mut opaque = opaque.unwrap_or_default();
            let annotations = take(&mut opaque, "annotations");
            let part =
                json!({"type": "output_text", "text": text, "annotations": elements(&annotations)});
            let message = json!({
                "type": "message",
                "role": "assistant",
                "status": "completed",
                "content": [part],
            });
            Some(extend(message, Some(opaque)))
        }
        Block::Reasoning { text, opaque } => {
            let stored = opaque.and_then(|stored| opaque::restore(stored, &text));
            Some(extend(json!({"type": "reasoning", "summary": []}), stored))
        }
        Block::Call { id, name, input, opaque, .. } => {
            let arguments = Value::from(input).to_string();
            let call = json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments});
            Some(extend(call, opaque))
        }
        Block::Hosted { id, input, result, .. } => {
            let mut call = Object::from_iter([("id".to_owned(), id.into())]);
            call.extend(input);
            Some(extend(call.into(), Some(result?)))
        }
        Block::Opaque(item) => Some(item),
    }
}

/// The server ties reasoning to the items after it by their ids, and refuses either without the
/// other. So an item keeps its id only behind its reasoning, and encrypted reasoning is sent only
/// before an item with an id.
fn link(mut items: Vec<Value>, used: &mut HashSet<String>) -> Vec<Value> {
    let is_reasoning = |item: &Value| item["type"] == "reasoning";
    for item in &mut items {
        let is_call = item["type"] == "function_call";
        // An id has the alphabet and the length of a tool's name.
        let usable = filled(&item["id"]).is_some_and(|id| {
            ToolSpec::is_valid_name(id)
                && (!is_call || id.starts_with("fc"))
                && used.insert(id.to_owned())
        });
        if !usable {
            remove_id(item);
        }
    }
    let mut linked = Vec::new();
    let mut behind_reasoning = false;
    for run in items.split_inclusive_mut(|item| !is_reasoning(item)) {
        let Some((item, thoughts)) = run.split_last_mut().filter(|(it, _)| !is_reasoning(it))
        else {
            break;
        };
        if !thoughts.is_empty() {
            behind_reasoning = thoughts.iter().all(|thought| can_precede(thought, item));
            if behind_reasoning {
                linked.extend(thoughts.iter_mut().map(Value::take));
            }
        }
        match item["type"].as_str().unwrap_or_default() {
            _ if behind_reasoning => {}
            "message" | "function_call" | "web_search_call" => remove_id(item),
            // These are not valid without their ids. The answer that they led to stays.
            other if other.ends_with("_call") => continue,
            _ => {}
        }
        linked.push(item.take());
    }
    linked
}

/// Nothing is stored on the server, so reasoning must bring its content.
fn can_precede(reasoning: &Value, item: &Value) -> bool {
    match filled(&reasoning["encrypted_content"]) {
        Some(_) => reasoning["id"].is_string() && item["id"].is_string(),
        None => !elements(&reasoning["content"]).is_empty(),
    }
}

fn remove_id(item: &mut Value) {
    if let Value::Object(fields) = item {
        fields.shift_remove("id");
    }
}
