//! The schemas of tools and of answers, in the forms that servers take.

use abide_provider::Protocol;
use abide_schema::ToolSpec;
use serde_json::{Value, json};

use crate::harness::{Ask, ask};

/// The schema as Anthropic gets it. Every protocol's request must be valid.
async fn declared(schema: Value) -> Value {
    let body = async |protocol| {
        let tools = [ToolSpec::new("t", "", schema.clone())];
        ask(protocol).with(|request| request.tools = tools.into()).body().await
    };
    body(Protocol::OpenAi).await;
    body(Protocol::OpenAiChat).await;
    body(Protocol::Anthropic).await["tools"][0]["input_schema"].take()
}

async fn format(ask: Ask, schema: &Value) -> Value {
    let place = match ask.protocol {
        Protocol::Anthropic => "/output_config/format",
        Protocol::OpenAi => "/text/format",
        _ => "/response_format/json_schema",
    };
    let body = ask.with(|request| request.output_schema = Some(schema.clone())).body().await;
    body.pointer(place).cloned().unwrap_or_default()
}

fn claude() -> Ask {
    ask(Protocol::Anthropic).model("claude-sonnet-5")
}

fn object(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required})
}

#[tokio::test]
async fn alternatives_at_a_tools_root_become_its_properties() {
    let add = object(json!({"op": {"const": "add"}, "n": {"type": "integer"}}), &["op", "n"]);
    let clear = object(json!({"op": {"const": "clear"}}), &["op"]);
    let alternatives = json!([add, {"$ref": "#/$defs/clear"}, {"$ref": "#/$defs/cycle"}]);
    let cycle = json!({"required": ["op"], "allOf": [{"$ref": "#/$defs/cycle"}]});
    let schema =
        declared(json!({"oneOf": alternatives, "$defs": {"clear": clear, "cycle": cycle}})).await;

    let op = json!({"anyOf": [{"const": "add"}, {"const": "clear"}]});
    assert_eq!(schema["properties"], json!({"op": op, "n": {"type": "integer"}}));
    assert_eq!(schema["required"], json!(["op"]));
    assert!(schema["description"].as_str().unwrap().contains(&alternatives.to_string()));
}

#[tokio::test]
async fn every_array_gets_items_and_data_is_left_alone() {
    let properties = |items: Value| {
        let array = |mut schema: Value| {
            schema.as_object_mut().unwrap().extend(items.as_object().unwrap().clone());
            schema
        };
        json!({
            "items": array(json!({"type": ["array", "null"]})),
            "rows": {"anyOf": [{"type": "array", "items": array(json!({"type": "array"}))}]},
            "kind": {"default": {"type": "array"}},
        })
    };
    let schema = declared(object(properties(json!({})), &[])).await;
    assert_eq!(schema["properties"], properties(json!({"items": {}})));
}

#[tokio::test]
async fn an_answers_schema_is_enforced_in_every_protocol() {
    let mut schema = object(json!({"place": {"$ref": "#/$defs/place"}}), &["place"]);
    let place = object(json!({"city": {"type": "string", "minLength": 2}}), &["city"]);
    schema["$defs"] = json!({"place": place});

    let closed = |mut schema: Value| {
        schema["additionalProperties"] = json!(false);
        schema
    };
    let place = closed(object(json!({"city": {"type": "string"}}), &["city"]));
    let sent = closed(object(json!({"place": place}), &["place"]));
    assert_eq!(format(claude(), &schema).await, json!({"type": "json_schema", "schema": sent}));
    assert_eq!(
        format(ask(Protocol::OpenAi).model("gpt-5.5"), &schema).await,
        json!({"type": "json_schema", "name": "answer", "schema": sent, "strict": true})
    );
    assert_eq!(
        format(ask(Protocol::OpenAiChat).model("gpt-4.1"), &schema).await,
        json!({"name": "answer", "schema": sent, "strict": true})
    );
}

#[tokio::test]
async fn a_schema_that_a_server_cannot_express_is_not_enforced() {
    let gpt = || ask(Protocol::OpenAi).model("gpt-5.5");
    let map = json!({"type": "object", "additionalProperties": {"type": "integer"}});
    let tree =
        object(json!({"children": {"type": "array", "items": {"$ref": "#"}}}), &["children"]);
    for schema in [map, tree, object(json!({"any": {}}), &["any"])] {
        assert_eq!(format(claude(), &schema).await, Value::Null, "{schema}");
        let loose = format(gpt(), &schema).await;
        assert_eq!((&loose["strict"], &loose["schema"]), (&json!(false), &schema));
    }
    let optional = object(json!({"n": {"type": "integer"}}), &[]);
    assert!(format(claude(), &optional).await.is_object());
    assert_eq!(format(gpt(), &optional).await["strict"], false);
    assert_eq!(format(gpt(), &json!({"type": "integer"})).await, Value::Null);
}

#[tokio::test]
async fn only_a_model_that_has_structured_output_is_asked_for_it() {
    let schema = object(json!({"n": {"type": "integer"}}), &["n"]);
    let local = || ask(Protocol::OpenAiChat).model("qwen3");
    let searching = claude().options(json!({"web_search": true}));
    for ask in [local(), claude().model("claude-sonnet-4-20250514"), searching] {
        assert_eq!(format(ask, &schema).await, Value::Null);
    }
    let configured = local().options(json!({"dialect": {"structured_output": true}}));
    assert_eq!(format(configured, &schema).await["strict"], true);
}
