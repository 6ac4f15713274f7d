//! The events of a response.

use std::ops::ControlFlow;

use abide_schema::{Finish, ReportedUsage, StreamItem};
use serde_json::{Value, json};

use crate::{
    arguments::{CallIds, OpenCall, argument_text},
    classify,
    fault::Fault,
    model::Model,
    opaque,
    wire::{Decoder, Items, Object, elements, filled, output_tokens, present, push_delta, take},
};

/// Far more than a model makes. It bounds the search for an event's item.
const MAX_OPEN_ITEMS: usize = 1024;
/// Items that the server executes. Each holds both the call and its outcome.
const HOSTED_TYPES: &[&str] = &[
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_call",
];
/// The fields of a hosted item that are the call's arguments.
const HOSTED_ARGUMENTS: &[&str] = &["action", "queries", "code", "arguments"];

#[derive(Default)]
pub(super) struct Events {
    open: Vec<OpenItem>,
    /// Calls that are done without whole arguments. The last event tells whether they were cut off.
    in_doubt: Vec<OpenCall>,
    started: usize,
    ids: CallIds,
    called: bool,
    refused: bool,
    /// Limits that a compatible server may hit without saying so.
    output_limit: Option<u64>,
    total_limit: Option<u64>,
}

struct OpenItem {
    index: Option<u64>,
    id: Option<String>,
    part: Part,
}

enum Part {
    Message { id: String, streamed: bool },
    Reasoning { id: String, text: String },
    Call(OpenCall),
    Hosted(OpenCall),
    Unknown,
}

impl Decoder for Events {
    fn event(&mut self, mut event: Value, out: &mut Items) -> Result<ControlFlow<()>, Fault> {
        let kind = take(&mut event, "type");
        match kind.as_str().and_then(|kind| kind.strip_prefix("response.")).unwrap_or_default() {
            "output_item.added" => {
                if self.open.len() == MAX_OPEN_ITEMS {
                    return Err(Fault::invalid_stream(format!(
                        "opened over {MAX_OPEN_ITEMS} items"
                    )));
                }
                let part = self.start(&event["item"], out)?;
                let (index, id) = keys(&event);
                self.open.push(OpenItem { index, id: id.map(str::to_owned), part });
            }
            "output_text.delta"
            | "refusal.delta"
            | "reasoning_text.delta"
            | "reasoning_summary_text.delta"
            | "function_call_arguments.delta" => {
                let position = self.find(&event).ok_or_else(|| {
                    Fault::invalid_stream("sent a delta for an item that is not open")
                        .detail(keys(&event).1.unwrap_or_default())
                })?;
                self.refused |= kind == "response.refusal.delta";
                self.open[position].part.push(event["delta"].as_str().unwrap_or_default(), out);
            }
            "output_item.done" => {
                let part = match self.find(&event) {
                    Some(position) => self.open.remove(position).part,
                    None => self.start(&event["item"], out)?,
                };
                self.done(part, take(&mut event, "item"), out);
            }
            terminal @ ("completed" | "incomplete") => {
                self.stop(terminal, take(&mut event, "response"), out)?;
                return Ok(ControlFlow::Break(()));
            }
            _ => {}
        }
        Ok(ControlFlow::Continue(()))
    }
}

impl Events {
    pub(super) fn new(model: &Model) -> Self {
        let limit = |limit: Option<u64>| limit.filter(|_| !model.server.is_vendor);
        Self {
            output_limit: limit(model.options.max_output_tokens),
            total_limit: limit(model.options.context_window),
            ..Self::default()
        }
    }

    fn find(&self, event: &Value) -> Option<usize> {
        match keys(event) {
            (Some(index), _) => self.open.iter().rposition(|item| item.index == Some(index)),
            (None, Some(id)) => self.open.iter().rposition(|item| item.id.as_deref() == Some(id)),
            (None, None) => self.open.len().checked_sub(1),
        }
    }

    fn start(&mut self, item: &Value, out: &mut Items) -> Result<Part, Fault> {
        let id = format!("item:{}", self.started);
        self.started += 1;
        Ok(match item["type"].as_str().unwrap_or_default() {
            "message" => {
                out.push(StreamItem::TextStart { id: id.clone() });
                Part::Message { id, streamed: false }
            }
            "reasoning" => {
                out.push(StreamItem::ReasoningStart { id: id.clone() });
                Part::Reasoning { id, text: String::new() }
            }
            "function_call" => {
                let name = filled(&item["name"])
                    .ok_or_else(|| Fault::invalid_stream("sent a tool call with no name"))?;
                self.called = true;
                let id = self.ids.assign(filled(&item["call_id"]));
                Part::Call(OpenCall::start(id, name, false, out))
            }
            kind if HOSTED_TYPES.contains(&kind) => {
                let id = self.ids.assign(filled(&item["id"]));
                Part::Hosted(OpenCall::start(id, kind.trim_end_matches("_call"), true, out))
            }
            _ => Part::Unknown,
        })
    }

    /// Only this copy of an item is whole. It also stands in for deltas that never came.
    fn done(&mut self, part: Part, mut item: Value, out: &mut Items) {
        match part {
            Part::Message { id, streamed } => {
                let content = elements(&item["content"]);
                self.refused |= content.iter().any(|part| part["type"] == "refusal");
                if !streamed {
                    push_delta(out, &id, &joined(content));
                }
                let annotations: Vec<&Value> =
                    content.iter().flat_map(|part| elements(&part["annotations"])).collect();
                let annotations = (!annotations.is_empty()).then_some(annotations);
                let kept =
                    json!({"id": item["id"], "phase": item["phase"], "annotations": annotations});
                out.push(StreamItem::End { id, opaque: opaque::unless_empty(present(kept)) });
            }
            Part::Reasoning { id, mut text } => {
                if text.is_empty() {
                    text = joined(elements(&item["summary"])) + &joined(elements(&item["content"]));
                    push_delta(out, &id, &text);
                }
                opaque::elide(&mut item, &text);
                out.push(StreamItem::End {
                    id,
                    opaque: Some(without(item, &["type", "status"]).into()),
                });
            }
            Part::Call(mut call) => {
                if call.is_blank() {
                    call.push(&argument_text(&item["arguments"]), out);
                }
                if item["status"] == "incomplete" {
                    return;
                }
                call.keep(without(item, &["type", "status", "call_id", "name", "arguments"]));
                if call.is_whole() { call.end(out) } else { self.in_doubt.push(call) }
            }
            Part::Hosted(call) => settle_hosted(call, item, out),
            Part::Unknown => out.push(StreamItem::Opaque { opaque: item }),
        }
    }

    fn stop(&mut self, terminal: &str, mut response: Value, out: &mut Items) -> Result<(), Fault> {
        if response["status"] == "failed" {
            return Err(classify::error_event(&response));
        }
        // Some servers stream no item at all.
        if let (0, Value::Array(items)) = (self.started, take(&mut response, "output")) {
            for item in items {
                let part = self.start(&item, out)?;
                self.done(part, item, out);
            }
        }
        let usage = &response["usage"];
        let reason = if terminal == "incomplete" || response["status"] == "incomplete" {
            match response["incomplete_details"]["reason"].as_str() {
                Some("content_filter") => Finish::Refusal,
                _ => Finish::Length,
            }
        } else if self.hit_limit(usage) {
            Finish::Length
        } else if self.refused {
            Finish::Refusal
        } else if self.called {
            Finish::ToolCalls
        } else {
            Finish::Stop
        };
        for item in self.open.drain(..) {
            match item.part {
                Part::Message { id, .. } | Part::Reasoning { id, .. } => {
                    out.push(StreamItem::End { id, opaque: None });
                }
                Part::Call(call) => self.in_doubt.push(call),
                Part::Hosted(_) | Part::Unknown => {}
            }
        }
        self.in_doubt.iter_mut().for_each(|call| call.settle(reason, out));
        out.extend(usage.is_object().then(|| reported(usage)));
        out.push(StreamItem::Finish { reason });
        Ok(())
    }

    /// llama.cpp reports an answer that it cut off as completed.
    fn hit_limit(&self, usage: &Value) -> bool {
        let reached = |count: &Value, limit: Option<u64>| {
            count.as_u64().zip(limit).is_some_and(|(count, limit)| count == limit)
        };
        reached(&usage["output_tokens"], self.output_limit)
            || reached(&usage["total_tokens"], self.total_limit)
    }
}

impl Part {
    fn push(&mut self, more: &str, out: &mut Items) {
        match self {
            Self::Message { id, streamed } => {
                *streamed |= !more.is_empty();
                push_delta(out, id, more);
            }
            Self::Reasoning { id, text } => {
                *text += more;
                push_delta(out, id, more);
            }
            Self::Call(call) => call.push(more, out),
            Self::Hosted(_) | Self::Unknown => {}
        }
    }
}

/// What names an event's item. llama.cpp gives no index, and names a call by its `call_id`.
fn keys(event: &Value) -> (Option<u64>, Option<&str>) {
    let ids = [&event["item_id"], &event["item"]["id"], &event["item"]["call_id"]];
    (event["output_index"].as_u64(), ids.into_iter().find_map(filled))
}

/// Splits the item into the call's arguments and its result.
fn settle_hosted(mut call: OpenCall, mut item: Value, out: &mut Items) {
    let arguments = HOSTED_ARGUMENTS.iter().map(|key| ((*key).to_owned(), take(&mut item, key)));
    let arguments = present(arguments.collect::<Object>().into());
    call.push(&Value::from(arguments).to_string(), out);
    call.end(out);
    let result = match item["status"].as_str() {
        Some("completed") | None => Ok("Done.".to_owned()),
        Some(status) => Err(format!("The call ended as {status}.")),
    };
    out.push(StreamItem::HostedResult {
        id: call.id().to_owned(),
        name: Some(call.name().to_owned()),
        result,
        opaque: without(item, &["id"]).into(),
    });
}

fn without(item: Value, keys: &[&str]) -> Object {
    let mut fields = present(item);
    fields.retain(|key, _| !keys.contains(&key.as_str()));
    fields
}

fn joined(parts: &[Value]) -> String {
    parts.iter().filter_map(|part| part["text"].as_str().or(part["refusal"].as_str())).collect()
}

fn reported(usage: &Value) -> StreamItem {
    let (output, reasoning) = output_tokens([
        &usage["input_tokens"],
        &usage["output_tokens"],
        &usage["output_tokens_details"]["reasoning_tokens"],
        &usage["total_tokens"],
    ]);
    StreamItem::Usage(
        ReportedUsage::new(usage["input_tokens"].as_f64(), output)
            .with_reasoning(reasoning)
            .with_cache(
                usage["input_tokens_details"]["cached_tokens"].as_f64(),
                usage["input_tokens_details"]["cache_write_tokens"].as_f64(),
            ),
    )
}
