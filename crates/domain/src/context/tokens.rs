//! Estimates of size. They need no tokenizer, because an overflow is survivable.

use abide_schema::{Assistant, CallState, Definition, Message, MessageBody, Part};
use serde_json::Value;

use crate::AgentSpec;

pub(crate) const BYTES_PER_TOKEN: u64 = 4;
const PER_MESSAGE: u64 = 4;
const PER_IMAGE: u64 = 1600;
/// A few pages. The provider's own count replaces this after one step.
const PER_PDF: u64 = 6000;

pub(crate) fn of_text(text: &str) -> u64 {
    (text.len() as u64).div_ceil(BYTES_PER_TOKEN)
}

fn of_json(value: &Value) -> u64 {
    1 + match value {
        Value::String(text) => of_text(text),
        Value::Array(items) => items.iter().map(of_json).sum(),
        Value::Object(map) => map.iter().map(|(key, item)| of_text(key) + of_json(item)).sum(),
        _ => 0,
    }
}

/// What every request of this agent carries.
pub(crate) fn of_agent(agent: &AgentSpec) -> u64 {
    let tools = agent.tools.iter();
    let tools =
        tools.map(|t| of_text(&t.name) + of_text(&t.description) + of_json(&t.input_schema));
    agent.system.as_deref().map_or(0, of_text) + tools.sum::<u64>()
}

pub(crate) fn of_message(message: &Message) -> u64 {
    PER_MESSAGE
        + match &message.body {
            MessageBody::User { prompt, .. } => {
                of_text(&prompt.text)
                    + PER_IMAGE * prompt.images.len() as u64
                    + PER_PDF * prompt.pdfs.len() as u64
                    + prompt.output_schema.as_ref().map_or(0, of_json)
            }
            MessageBody::Assistant(step) => of_step(step),
            MessageBody::Shell { command, output, .. } => of_text(command) + of_text(output),
            MessageBody::Synthetic { text }
            | MessageBody::System { text }
            | MessageBody::Summary { text } => of_text(text),
            _ => 0,
        }
}

pub(crate) fn of_step(step: &Assistant) -> u64 {
    of_output(step) + of_results(step)
}

pub(crate) fn of_definition(definition: &Definition) -> u64 {
    let tools = definition.tools.iter();
    let tools = tools
        .map(|it| of_text(&it.description) + it.input_schema.values().map(of_json).sum::<u64>());
    let subagents = definition.subagents.iter().flat_map(|it| &it.system);
    definition.system.iter().chain(subagents).map(|text| of_text(text)).chain(tools).sum()
}

pub(crate) fn of_output(step: &Assistant) -> u64 {
    step.parts.iter().map(of_part).sum()
}

fn of_part(part: &Part) -> u64 {
    match part {
        Part::Text { text, .. } | Part::Reasoning { text, .. } => of_text(text),
        Part::Call(call) => PER_MESSAGE + of_text(&call.name) + of_text(&call.arguments),
        Part::Opaque { opaque } => of_json(opaque),
        _ => 0,
    }
}

pub(crate) fn of_results(step: &Assistant) -> u64 {
    let sizes = step.calls().map(|call| match (&call.result_opaque, &call.state) {
        (Some(opaque), _) => of_json(opaque),
        (None, CallState::Completed { output }) => {
            of_text(&output.text)
                + PER_IMAGE * output.images.len() as u64
                + PER_PDF * output.pdfs.len() as u64
        }
        (None, CallState::Failed { error }) => of_text(&error.message),
        (None, _) => 0,
    });
    sizes.sum()
}
