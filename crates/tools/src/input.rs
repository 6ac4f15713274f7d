//! From a call's JSON to a tool's own arguments.

use abide_domain::ports::ToolError;
use abide_schema::ToolSpec;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The arguments, or an error that names the wrong one and repeats the schema.
pub(crate) fn parse<T: DeserializeOwned>(spec: &ToolSpec, input: Value) -> Result<T, ToolError> {
    serde_path_to_error::deserialize(input).map_err(|error| {
        let ToolSpec { name, input_schema, .. } = spec;
        invalid(format!("{error}. Call `{name}` again with arguments that fit {input_schema}"))
    })
}

pub(crate) fn invalid(message: impl Into<String>) -> ToolError {
    ToolError::InvalidInput(message.into())
}
