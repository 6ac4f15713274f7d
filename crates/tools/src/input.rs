//! From a call's JSON to a tool's own arguments.

use abide_domain::{mend_arguments, ports::ToolError};
use abide_schema::ToolSpec;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The spec of a built-in tool. None has an optional argument for which `""` or 0 means anything.
pub(crate) fn builtin_spec<Input: JsonSchema>(name: &str, description: &str) -> ToolSpec {
    let mut spec = ToolSpec::of::<Input>(name, description);
    spec.blank_is_absent = true;
    spec
}

/// The arguments, or an error that names the wrong one and repeats the schema.
pub(crate) fn parse<T: DeserializeOwned>(
    spec: &ToolSpec,
    mut input: Value,
) -> Result<T, ToolError> {
    // A runtime has done this already, but a tool can be called without one.
    mend_arguments(spec, &mut input);
    serde_path_to_error::deserialize(input).map_err(|error| {
        let ToolSpec { name, input_schema, .. } = spec;
        invalid(format!("{error}. Call `{name}` again with arguments that fit {input_schema}"))
    })
}

pub(crate) fn invalid(message: impl Into<String>) -> ToolError {
    ToolError::InvalidInput(message.into())
}
