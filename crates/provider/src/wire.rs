//! What a protocol has to supply, and the pieces that protocols share. All of it is pure.

use std::ops::ControlFlow;

use abide_domain::ProviderRequest;
use abide_schema::{Blob, StreamItem, ToolSpec};
use reqwest::RequestBuilder;
use secrecy::ExposeSecret;
use serde_json::{Map, Value, json};

use crate::{
    Dialect, attachments::ImageLimits, body::Frame, dialect::Feature, fault::Fault,
    history::History, model::Model, prefix::Prefix,
};

/// The translation between Abide and one protocol.
pub(crate) trait Wire: Sync {
    /// What follows the base URL.
    fn path(&self) -> &'static str;

    fn image_limits(&self) -> ImageLimits {
        ImageLimits { encoded_bytes: 20_000_000, side: usize::MAX }
    }

    /// Adds the key and the API version.
    fn headers(&self, model: &Model, mut post: RequestBuilder) -> RequestBuilder {
        if let Some(key) = &model.server.key {
            post = post.bearer_auth(key.expose_secret());
        }
        if let Some(version) = &model.options.api_version {
            post = post.query(&[("api-version", version)]);
        }
        post
    }

    /// `has_calls` says whether the conversation has any.
    fn frame(
        &self,
        model: &Model,
        dialect: Dialect,
        request: &ProviderRequest,
        has_calls: bool,
    ) -> Frame;

    /// Adds the entries for the next stretch of the conversation.
    fn extend(
        &self,
        model: &Model,
        dialect: Dialect,
        history: History,
        prefix: &mut Prefix,
    ) -> Result<(), Fault>;

    /// `history` is the last stretch of the request.
    fn decoder(&self, model: &Model, history: &History) -> Box<dyn Decoder>;
}

/// Turns the events of one response into items. Events that report an error never reach it.
pub(crate) trait Decoder: Send {
    /// Takes one event, and breaks if it was the last.
    fn event(&mut self, event: Value, out: &mut Items) -> Result<ControlFlow<()>, Fault>;

    /// Takes an end that came before [`event`](Self::event) broke.
    fn end(&mut self, _: Ending, _: &mut Items) -> Result<(), Fault> {
        Err(Fault::cut_short())
    }
}

/// How a stream of events ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    /// With `data: [DONE]`.
    Done,
    /// With the end of the body.
    Eof,
}

pub(crate) type Object = Map<String, Value>;
pub(crate) type Items = Vec<StreamItem>;

/// The fields of the object `value` that are not null, in their order.
pub(crate) fn present(value: Value) -> Object {
    let Value::Object(mut fields) = value else { return Object::new() };
    fields.retain(|_, value| !value.is_null());
    fields
}

/// Moves a field out of `value`. Unlike mutable indexing, this accepts any value.
pub(crate) fn take(value: &mut Value, key: &str) -> Value {
    value.get_mut(key).map(Value::take).unwrap_or_default()
}

/// The string, unless it is absent or empty. Servers use the two alike.
pub(crate) fn filled(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// The elements, or none if `value` is no array.
pub(crate) fn elements(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn push_delta(out: &mut Items, id: &str, text: &str) {
    if !text.is_empty() {
        out.push(StreamItem::Delta { id: id.to_owned(), text: text.to_owned() });
    }
}

/// The system text as one string.
pub(crate) fn system_text(request: &ProviderRequest) -> Option<String> {
    (!request.system.is_empty()).then(|| request.system.join("\n\n"))
}

/// A hash of the session's id, which may be too long for a cache key and may name a person.
pub(crate) fn cache_key(request: &ProviderRequest) -> String {
    Blob::new(request.session.as_str().as_bytes()).id().to_string()
}

/// The schema that the server is to hold the answer to, if it can.
pub(crate) fn output_schema(request: &ProviderRequest, dialect: Dialect) -> Option<&Value> {
    request.output_schema.as_ref().filter(|_| dialect.has(Feature::StructuredOutput))
}

/// All output tokens, and those that were reasoning. Gemini and xAI leave reasoning out of their
/// count of output, but not out of the total.
pub(crate) fn output_tokens(
    [input, output, reasoning, total]: [&Value; 4],
) -> (Option<f64>, Option<f64>) {
    let reasoning = reasoning.as_f64();
    let Some(output) = output.as_f64() else { return (None, reasoning) };
    let apart = match total.as_f64().zip(input.as_f64()) {
        Some((total, input)) if total > input + output => Some(total - input - output),
        _ => reasoning.filter(|reasoning| *reasoning > output && total.is_null()),
    };
    (Some(output + apart.unwrap_or(0.0)), reasoning.or(apart))
}

/// The tools to declare, and whether calls are forbidden.
pub(crate) struct Toolset {
    pub(crate) tools: Vec<Value>,
    pub(crate) forbidden: bool,
}

impl Toolset {
    /// Some servers refuse a history with calls unless a tool is declared, so a request with no
    /// tool left gets one that cannot be called.
    pub(crate) fn new(
        request: &ProviderRequest,
        has_calls: bool,
        hosted: Option<Value>,
        declare: impl Fn(&ToolSpec) -> Value,
    ) -> Self {
        let tools: Vec<Value> = request.tools.iter().map(&declare).chain(hosted).collect();
        if tools.is_empty() && has_calls {
            let placeholder = ToolSpec::new("no_tools", "No tool is available now.", json!({}));
            return Self { tools: vec![declare(&placeholder)], forbidden: true };
        }
        Self { forbidden: request.forbid_tools && !tools.is_empty(), tools }
    }

    pub(crate) fn declared(&self) -> Option<&[Value]> {
        (!self.tools.is_empty()).then_some(&self.tools)
    }
}
