//! A call's arguments, whole and cut off.

use std::sync::LazyLock;

use abide_domain::{check_arguments, count_json_values, mend_arguments, parse_arguments};
use abide_provider::Protocol;
use abide_schema::{StreamItem, ToolSpec};
use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::streams::decode;

static TOOL: LazyLock<ToolSpec> = LazyLock::new(|| {
    let properties = json!({
        "count": { "type": "integer" },
        "flag": { "type": ["boolean", "null"] },
        "list": { "type": "array", "items": { "type": "number" } },
        "nested": { "anyOf": [{ "$ref": "#" }, { "type": "string" }] },
    });
    ToolSpec::new("tool", "", json!({ "type": "object", "properties": properties }))
});

pub(crate) fn check(input: &[u8]) -> Result<()> {
    let text = String::from_utf8_lossy(input);
    let may_run = may_run_when_cut_off(&text)?;
    if let Ok(value @ Value::Object(_)) = serde_json::from_str::<Value>(&text) {
        ensure!(may_run, "whole arguments do not run");
        ensure!(count_json_values(text.as_bytes()) >= count(&value), "values were not counted");
        let text = text.trim_end();
        for cut in [text.len() / 3, text.len() / 2, text.len() - 1] {
            let start = &text[..text.floor_char_boundary(cut)];
            ensure!(!may_run_when_cut_off(start)?, "the cut-off arguments {start:?} run");
        }
    }
    parse_arguments(&text).map_or(Ok(()), |fields| check_mending(fields.into()))
}

fn check_mending(given: Value) -> Result<()> {
    let mut mended = given.clone();
    let has_changed = mend_arguments(&TOOL, &mut mended);
    ensure!(has_changed == (mended != given), "a change is reported wrongly: {mended}");
    let is_valid = check_arguments(&TOOL, &given).is_ok();
    ensure!(!is_valid || means_the_same(&given, &mended), "valid arguments became {mended}");
    Ok(())
}

/// `3.0` is a valid integer, and is respelt as `3` so that a typed tool can read it.
fn means_the_same(given: &Value, mended: &Value) -> bool {
    match (given, mended) {
        (Value::Number(given), Value::Number(mended)) => given.as_f64() == mended.as_f64(),
        (Value::Object(fields), Value::Object(others)) => {
            fields.len() == others.len()
                && fields.iter().all(|(name, value)| means_the_same(value, &mended[name]))
        }
        _ => given == mended,
    }
}

/// Streams `arguments` in a response that then reaches its limit of tokens.
fn may_run_when_cut_off(arguments: &str) -> Result<bool> {
    let event = |delta: Value, finish: Option<&str>| {
        let chunk = json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": finish }] });
        format!("data: {chunk}\n\n")
    };
    let call = |function: Value| {
        event(json!({ "tool_calls": [{ "index": 0, "id": "c", "function": function }] }), None)
    };
    let (first, second) = arguments.split_at(arguments.floor_char_boundary(arguments.len() / 2));
    let events = [
        call(json!({ "name": "tool", "arguments": first })),
        call(json!({ "arguments": second })),
        event(json!({}), Some("length")),
        "data: [DONE]\n\n".into(),
    ];
    let items = decode(Protocol::OpenAiChat, events.iter().map(String::as_bytes))?;
    Ok(items.iter().any(|item| matches!(item, Ok(StreamItem::CallEnd { .. }))))
}

fn count(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(count).sum(),
        Value::Object(fields) => fields.values().map(count).sum(),
        _ => 0,
    }
}
