//! The OpenAPI document, made from the route table and the types of its handlers.

mod signature;
mod unions;

use abide_runner::{BlobId, PromptId, RequestId, SessionId};
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

pub(crate) use self::signature::{Describe, Signature};
use crate::{
    auth::Needs,
    problem::{self, Problem},
    routes::{self, Route},
};

/// The OpenAPI 3.1 document of the API, as `/openapi.json` serves it.
pub(crate) fn document() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut operation = Operation {
        inputs: settings.clone().for_deserialize().into_generator(),
        outputs: settings.for_serialize().into_generator(),
        json: Value::Null,
        parameters: Vec::new(),
    };
    let mut paths = json!({});
    for route in routes::open().into_iter().chain(routes::guarded()) {
        paths[route.path][route.method.to_lowercase()] = operation.of(&route);
    }
    let mut schemas = operation.inputs.take_definitions(true);
    schemas.extend(operation.outputs.take_definitions(true));
    unions::normalize(&mut schemas);
    schemas.sort_keys();
    for schema in schemas.values_mut() {
        // No response has the settings of a set-up.
        if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            properties.shift_remove("settings");
        }
    }
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Abide",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "LLM agent sessions that survive crashes. In responses, expect new \
                fields, statuses, kinds and event types. A scoped token needs one of an operation's \
                `x-scopes`.",
        },
        "security": [{ "token": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            "responses": { "Problem": {
                "description": "The request failed.",
                "content": { problem::MEDIA_TYPE: { "schema": operation.reference::<Problem>() } },
            } },
            "schemas": schemas,
        },
    })
}

/// The operation that is being described, and the schemas of all so far.
pub(crate) struct Operation {
    inputs: SchemaGenerator,
    outputs: SchemaGenerator,
    json: Value,
    parameters: Vec<Value>,
}

impl Operation {
    fn of(&mut self, route: &Route) -> Value {
        self.json = json!({ "operationId": route.name, "summary": route.summary });
        self.path_parameters(route.path);
        (route.describe)(self);
        if let Some(needs) = route.needs {
            let scopes = match needs {
                Needs::AnyOf(scopes) => scopes,
                Needs::OwnToken => &[],
            };
            self.json["x-scopes"] = scopes.iter().map(|scope| scope.name()).collect();
            self.parameter(json!({
                "name": "tenant",
                "in": "query",
                "description": "With the server's own token: the tenant to act in. Empty for the default one.",
                "schema": { "type": "string", "pattern": "^([A-Za-z0-9][A-Za-z0-9_.:@-]*)?$" },
            }));
            self.outputs.subschema_for::<Problem>();
            for class in ["4XX", "5XX"] {
                self.json["responses"][class] = json!({ "$ref": "#/components/responses/Problem" });
            }
        } else {
            self.json["security"] = json!([]);
        }
        if !self.parameters.is_empty() {
            self.json["parameters"] = std::mem::take(&mut self.parameters).into();
        }
        self.json.take()
    }

    fn reference<T: JsonSchema>(&self) -> Value {
        json!({ "$ref": format!("#/components/schemas/{}", T::schema_name()) })
    }

    fn path_parameters(&mut self, path: &str) {
        let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        for name in names {
            let schema = match name {
                "prompt" => self.inputs.subschema_for::<PromptId>(),
                "blob" => self.inputs.subschema_for::<BlobId>(),
                "name" => self.inputs.subschema_for::<String>(),
                _ if path.starts_with("/v1/calls") => self.inputs.subschema_for::<String>(),
                _ if path.starts_with("/v1/requests") => self.inputs.subschema_for::<RequestId>(),
                _ => self.inputs.subschema_for::<SessionId>(),
            };
            self.parameter(
                json!({ "name": name, "in": "path", "required": true, "schema": schema }),
            );
        }
    }

    pub(crate) fn parameter(&mut self, parameter: Value) {
        self.parameters.push(parameter);
    }

    /// Each field of `T` is an optional parameter.
    fn query<T: JsonSchema>(&mut self) {
        let mut object = T::json_schema(&mut self.inputs);
        let Some(Value::Object(fields)) = object.remove("properties") else { return };
        for (name, schema) in fields {
            let Value::Object(mut schema) = schema else { continue };
            let description = schema.shift_remove("description");
            let schema = without_null(schema);
            self.parameter(
                json!({ "name": name, "in": "query", "description": description, "schema": schema }),
            );
        }
    }

    pub(crate) fn body(&mut self, media_type: &str, required: bool, schema: Value) {
        self.json["requestBody"] =
            json!({ "required": required, "content": { media_type: { "schema": schema } } });
    }

    pub(crate) fn respond(&mut self, status: u16, description: &str, content: Value) {
        let response = &mut self.json["responses"][status.to_string()];
        *response = json!({ "description": description });
        if !content.is_null() {
            response["content"] = content;
        }
    }

    /// The content of a response that holds a `T`.
    pub(crate) fn content<T: JsonSchema>(&mut self, media_type: &str) -> Value {
        let mut schema = self.outputs.subschema_for::<T>();
        // Some generators refuse the schema `true`, and take `{}`, which means the same.
        schema.ensure_object();
        json!({ media_type: { "schema": schema } })
    }
}

/// A query string has no null: an option is left out.
fn without_null(mut schema: Map<String, Value>) -> Value {
    if let Some(Value::Array(mut choices)) = schema.shift_remove("anyOf") {
        return choices.swap_remove(0);
    }
    if let Some(kind) = schema.get_mut("type").filter(|kind| kind.is_array()) {
        *kind = kind[0].take();
    }
    schema.retain(|_, value| !value.is_null());
    schema.into()
}
