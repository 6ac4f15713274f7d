//! Answers that must match a JSON Schema.

use serde_json::Value;

use crate::{
    Rejection,
    text::{clip, is_shallow},
};

const MAX_SCHEMA_BYTES: usize = 256 << 10;
const MAX_CAUSE_BYTES: usize = 1000;

pub(crate) fn check_schema(schema: &Value) -> Result<(), Rejection> {
    check_schema_named("output schema", schema)
}

/// `what` is the user's word for the schema.
pub(crate) fn check_schema_named(what: &'static str, schema: &Value) -> Result<(), Rejection> {
    if !is_shallow(schema) {
        return Err(Rejection::Invalid(format!("the {what} is nested too deeply")));
    }
    Rejection::check_size(what, schema.to_string().len(), MAX_SCHEMA_BYTES)?;
    jsonschema::validator_for(schema).map(drop).map_err(|error| {
        let cause = clip(&error.to_string(), MAX_CAUSE_BYTES);
        Rejection::Invalid(format!("the {what} is not a valid JSON Schema: {cause}"))
    })
}

/// What the model is told of the schema.
pub(crate) fn demand(schema: &Value) -> String {
    format!(
        "Your final answer must be one JSON value, with no other text, that matches this JSON \
         Schema:\n{schema}"
    )
}

/// The JSON value of an answer. Models often put it in a Markdown fence, which is dropped.
pub(crate) fn answer_value(text: &str) -> Result<Value, serde_json::Error> {
    let text = text.trim();
    let fenced = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    serde_json::from_str(fenced.map_or(text, |inner| inner.strip_prefix("json").unwrap_or(inner)))
}

/// On a mismatch, says what is wrong in words for the model.
pub(crate) fn check_answer(schema: &Value, text: &str) -> Result<(), String> {
    let value = answer_value(text).map_err(|error| format!("The answer is not JSON: {error}."))?;
    let validator = jsonschema::validator_for(schema).map_err(|error| error.to_string())?;
    validator.validate(&value).map_err(|error| {
        let cause = format!("at `{}`: {error}", error.instance_path());
        format!("The answer does not match the schema {}.", clip(&cause, MAX_CAUSE_BYTES))
    })
}
