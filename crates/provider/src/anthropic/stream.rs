//! The events of a response.

use std::{collections::BTreeMap, ops::ControlFlow};

use abide_domain::Block;
use abide_schema::{Finish, ReportedUsage, StreamItem};
use serde_json::{Value, json};

use super::postponed;
use crate::{
    arguments::{CallIds, OpenCall},
    fault::Fault,
    history::History,
    opaque,
    wire::{Decoder, Items, Object, filled, present, push_delta, take},
};

#[derive(Default)]
pub(super) struct Events {
    open: BTreeMap<u64, OpenBlock>,
    /// A call whose block has stopped without whole arguments. Only what follows tells whether it
    /// has none, or was cut off.
    in_doubt: Option<OpenCall>,
    ids: CallIds,
    called: bool,
    /// The ids of the step's hosted calls that have no result.
    unanswered: Vec<String>,
    /// The ids of the previous step's hosted calls that the server runs now.
    postponed: Vec<String>,
    /// Each report repeats only some counts, and replaces those.
    usage: Object,
    finish: Option<Finish>,
}

enum OpenBlock {
    /// Text or thinking, with all fields but the text.
    Prose { id: String, extra: Object },
    /// With the input of its start event, which stands if no other is streamed.
    Call { call: OpenCall, input: Value },
    /// A kind that this version does not know, with any input that was streamed.
    Unknown { block: Object, input: String },
}

impl Decoder for Events {
    fn event(&mut self, mut event: Value, out: &mut Items) -> Result<ControlFlow<()>, Fault> {
        let index = event["index"].as_u64().unwrap_or_default();
        match take(&mut event, "type").as_str().unwrap_or_default() {
            "message_start" => self.report_usage(&event["message"]["usage"], out),
            "content_block_start" => self.start(index, take(&mut event, "content_block"), out)?,
            "content_block_delta" => match self.open.get_mut(&index) {
                Some(block) => block.delta(&event["delta"], out),
                None => return Err(misplaced("a delta for a block that is not open", index)),
            },
            "content_block_stop" => {
                if let Some(call) = self.open.remove(&index).and_then(|block| block.stop(out)) {
                    self.clear_doubt(out);
                    self.in_doubt = Some(call);
                }
            }
            "message_delta" => {
                self.finish = filled(&event["delta"]["stop_reason"]).map(finish).or(self.finish);
                self.report_usage(&event["usage"], out);
            }
            "message_stop" => {
                self.stop(out);
                return Ok(ControlFlow::Break(()));
            }
            _ => {}
        }
        Ok(ControlFlow::Continue(()))
    }
}

impl Events {
    pub(super) fn new(history: &History) -> Self {
        let last_turn = history.turns.last().map_or(&[][..], |turn| turn.blocks());
        let paused = last_turn.iter().filter_map(|block| match block {
            Block::Hosted { id, result: None, .. } => Some(id.clone()),
            _ => None,
        });
        let postponed = history.turns.last().into_iter().flat_map(postponed::calls_in);
        Self {
            unanswered: paused.collect(),
            postponed: postponed.map(str::to_owned).collect(),
            ..Self::default()
        }
    }

    fn start(&mut self, index: u64, mut block: Value, out: &mut Items) -> Result<(), Fault> {
        if self.open.contains_key(&index) {
            return Err(misplaced("a second start of a block", index));
        }
        self.clear_doubt(out);
        let id = format!("block:{index}");
        let kind = block["type"].as_str().unwrap_or_default().to_owned();
        let open = match kind.as_str() {
            "text" | "thinking" => {
                out.push(match kind.as_str() {
                    "text" => StreamItem::TextStart { id: id.clone() },
                    _ => StreamItem::ReasoningStart { id: id.clone() },
                });
                push_delta(out, &id, take(&mut block, &kind).as_str().unwrap_or_default());
                take(&mut block, "type");
                OpenBlock::Prose { id, extra: present(block) }
            }
            "redacted_thinking" => {
                out.push(StreamItem::ReasoningStart { id: id.clone() });
                OpenBlock::Prose { id, extra: present(block) }
            }
            "tool_use" | "server_tool_use" | "mcp_tool_use" => {
                self.start_call(&kind, block, out)?
            }
            _ if block["tool_use_id"].is_string() => {
                out.push(self.result(block));
                return Ok(());
            }
            _ => OpenBlock::Unknown { block: present(block), input: String::new() },
        };
        self.open.insert(index, open);
        Ok(())
    }

    fn start_call(
        &mut self,
        kind: &str,
        mut block: Value,
        out: &mut Items,
    ) -> Result<OpenBlock, Fault> {
        let [id, name, input] = ["id", "name", "input"].map(|key| take(&mut block, key));
        let name =
            filled(&name).ok_or_else(|| Fault::invalid_stream("sent a tool call with no name"))?;
        let hosted = kind != "tool_use";
        self.called |= !hosted;
        let mut call = OpenCall::start(self.ids.assign(filled(&id)), name, hosted, out);
        if hosted {
            self.unanswered.push(call.id().to_owned());
        }
        // These two types can be told from the call itself.
        if matches!(kind, "tool_use" | "server_tool_use") {
            take(&mut block, "type");
        }
        call.keep(present(block));
        Ok(OpenBlock::Call { call, input })
    }

    fn result(&mut self, block: Value) -> StreamItem {
        let is_its_call = |id: &String| block["tool_use_id"] == *id;
        if let Some(position) = self.unanswered.iter().rposition(is_its_call) {
            self.unanswered.remove(position);
        } else if self.postponed.iter().any(is_its_call) {
            return StreamItem::Opaque { opaque: block };
        }
        hosted_result(block)
    }

    /// The model went on, so the call before was not cut off.
    fn clear_doubt(&mut self, out: &mut Items) {
        if let Some(mut call) = self.in_doubt.take() {
            call.end(out);
        }
    }

    fn stop(&mut self, out: &mut Items) {
        let reason = match self.finish.unwrap_or(Finish::Stop) {
            Finish::Stop | Finish::ToolCalls if self.called => Finish::ToolCalls,
            Finish::ToolCalls => Finish::Stop,
            other => other,
        };
        let mut calls = Vec::from_iter(self.in_doubt.take());
        for block in std::mem::take(&mut self.open).into_values() {
            // Half of an unknown block would be refused in every later request.
            if !matches!(block, OpenBlock::Unknown { .. }) {
                calls.extend(block.stop(out));
            }
        }
        calls.iter_mut().for_each(|call| call.settle(reason, out));
        if self.called && self.finish == Some(Finish::ToolCalls) {
            out.extend(self.unanswered.drain(..).map(postponed::marker));
        }
        out.push(StreamItem::Finish { reason });
    }

    fn report_usage(&mut self, report: &Value, out: &mut Items) {
        if !report.is_object() {
            return;
        }
        let thinking = json!({"thinking": report["output_tokens_details"]["thinking_tokens"]});
        self.usage.extend(present(report.clone()).into_iter().chain(present(thinking)));
        let count = |key: &str| self.usage.get(key).and_then(Value::as_f64);
        let cache_read = count("cache_read_input_tokens");
        let cache_write = count("cache_creation_input_tokens");
        let inputs = [count("input_tokens"), cache_read, cache_write];
        out.push(StreamItem::Usage(
            ReportedUsage::new(
                inputs.into_iter().flatten().reduce(|sum, count| sum + count),
                count("output_tokens"),
            )
            .with_reasoning(count("thinking"))
            .with_cache(cache_read, cache_write),
        ));
    }
}

impl OpenBlock {
    fn delta(&mut self, delta: &Value, out: &mut Items) {
        let text = |key: &str| delta[key].as_str().unwrap_or_default();
        match (self, text("type")) {
            (Self::Prose { id, .. }, "text_delta") => push_delta(out, id, text("text")),
            (Self::Prose { id, .. }, "thinking_delta") => push_delta(out, id, text("thinking")),
            (Self::Prose { extra, .. }, "signature_delta") => {
                append(extra, "signature", text("signature"));
            }
            (Self::Prose { extra, .. }, "citations_delta") => {
                if let Value::Array(all) = extra.entry("citations").or_insert_with(|| json!([])) {
                    all.push(delta["citation"].clone());
                }
            }
            (Self::Call { call, .. }, "input_json_delta") => call.push(text("partial_json"), out),
            (Self::Unknown { input, .. }, "input_json_delta") => *input += text("partial_json"),
            // Every known delta adds to the field of its own name.
            (Self::Unknown { block, .. }, _) => {
                let fields = delta.as_object().into_iter().flatten();
                for (key, value) in fields.filter(|(key, _)| *key != "type") {
                    match value.as_str() {
                        Some(more) => append(block, key, more),
                        None => drop(block.insert(key.clone(), value.clone())),
                    }
                }
            }
            _ => {}
        }
    }

    /// Closes the block. Gives back a call that may have been cut off.
    fn stop(self, out: &mut Items) -> Option<OpenCall> {
        match self {
            Self::Prose { id, extra } => out.push(StreamItem::End { id, opaque: kept(extra) }),
            Self::Call { mut call, input } => {
                if call.is_blank() && input.as_object().is_some_and(|input| !input.is_empty()) {
                    call.push(&input.to_string(), out);
                }
                if !call.is_whole() {
                    return Some(call);
                }
                call.end(out);
            }
            Self::Unknown { mut block, input } => {
                if let Ok(input) = serde_json::from_str(&input) {
                    block.insert("input".into(), input);
                }
                out.push(StreamItem::Opaque { opaque: block.into() });
            }
        }
        None
    }
}

fn append(fields: &mut Object, key: &str, more: &str) {
    match fields.get_mut(key) {
        Some(Value::String(text)) => *text += more,
        _ => drop(fields.insert(key.to_owned(), more.into())),
    }
}

/// The fields that say something, if there are any.
fn kept(mut fields: Object) -> Option<Value> {
    fields.retain(|_, value| *value != "" && *value != json!([]));
    opaque::unless_empty(fields)
}

fn hosted_result(block: Value) -> StreamItem {
    let content = &block["content"];
    let result = match (content["error_code"].as_str(), content.as_array()) {
        (Some(code), _) => Err(code.to_owned()),
        _ if block["is_error"] == true => Err("The tool reported an error.".to_owned()),
        (_, Some(results)) => Ok(format!("Results: {}", results.len())),
        _ => Ok("Done.".to_owned()),
    };
    let id = block["tool_use_id"].as_str().unwrap_or_default().to_owned();
    StreamItem::HostedResult { id, name: None, result, opaque: block }
}

fn finish(reason: &str) -> Finish {
    match reason {
        "end_turn" | "stop_sequence" => Finish::Stop,
        "tool_use" => Finish::ToolCalls,
        "max_tokens" | "model_context_window_exceeded" => Finish::Length,
        "pause_turn" => Finish::Pause,
        "refusal" => Finish::Refusal,
        _ => Finish::Other,
    }
}

fn misplaced(what: &str, index: u64) -> Fault {
    Fault::invalid_stream(format!("sent {what} (index {index})"))
}
