//! The chunks of a response.

use std::ops::ControlFlow;

use abide_schema::{FailureKind, Finish, ReportedUsage, StreamItem};
use serde_json::Value;

use super::{calls::Calls, reasoning::Reasoning};
use crate::{
    fault::Fault,
    model::Model,
    opaque,
    wire::{Decoder, Ending, Items, Object, elements, filled, output_tokens, push_delta},
};

const TEXT_ID: &str = "text:0";

#[derive(Default)]
pub(super) struct Chunks {
    reasoning: Reasoning,
    calls: Calls,
    text_is_open: bool,
    /// Whether any text or call has come.
    answered: bool,
    refused: bool,
    annotations: Vec<Value>,
    /// Held until the end, because more chunks and even errors can follow it.
    finish: Option<Finish>,
}

impl Decoder for Chunks {
    fn event(&mut self, chunk: Value, out: &mut Items) -> Result<ControlFlow<()>, Fault> {
        let choice = &chunk["choices"][0];
        self.delta(&choice["delta"], out)?;
        if let Some(reason) = filled(&choice["finish_reason"]) {
            self.finish = Some(finish(reason)?);
        }
        let reports = [&chunk["usage"], &chunk["x_groq"]["usage"], &choice["usage"]];
        out.extend(reports.into_iter().find(|report| report.is_object()).map(usage));
        Ok(ControlFlow::Continue(()))
    }

    /// Servers omit either the finish reason or `[DONE]`, so one of them is enough.
    fn end(&mut self, ending: Ending, out: &mut Items) -> Result<(), Fault> {
        let implied = (ending == Ending::Done && self.answered).then_some(Finish::Stop);
        let reason = match self.finish.or(implied).ok_or_else(Fault::cut_short)? {
            Finish::Stop if self.refused => Finish::Refusal,
            Finish::Stop | Finish::ToolCalls if self.calls.is_empty() => Finish::Stop,
            Finish::Stop => Finish::ToolCalls,
            other => other,
        };
        if self.text_is_open {
            let signature = self.reasoning.take_signature();
            self.end_text(signature, out);
        } else if let Some(call) = self.calls.last() {
            call.keep(self.reasoning.take_signature());
        }
        self.calls.settle(reason, out)?;
        self.reasoning.end(out);
        out.push(StreamItem::Finish { reason });
        Ok(())
    }
}

impl Chunks {
    pub(super) fn new(model: &Model) -> Self {
        // Gemini refuses a call without its signature, which can come after the arguments.
        Self { calls: Calls::new(model.is("gemini")), ..Self::default() }
    }

    fn delta(&mut self, delta: &Value, out: &mut Items) -> Result<(), Fault> {
        self.reasoning.take_delta(delta, out);
        self.annotations.extend_from_slice(elements(&delta["annotations"]));
        self.text(&delta["content"], out);
        // Mistral sends a list of parts in place of the text.
        for part in elements(&delta["content"]) {
            for thought in elements(&part["thinking"]) {
                self.reasoning.push(thought["text"].as_str().unwrap_or_default(), out);
            }
            self.text(&part["text"], out);
        }
        self.refused |= filled(&delta["refusal"]).is_some();
        self.text(&delta["refusal"], out);
        for fragment in elements(&delta["tool_calls"]) {
            self.answered = true;
            self.reasoning.end(out);
            self.end_text(Object::new(), out);
            self.calls.take_fragment(fragment, out)?;
        }
        Ok(())
    }

    fn text(&mut self, text: &Value, out: &mut Items) {
        let Some(text) = filled(text) else { return };
        self.answered = true;
        if !std::mem::replace(&mut self.text_is_open, true) {
            self.reasoning.end(out);
            out.push(StreamItem::TextStart { id: TEXT_ID.into() });
        }
        push_delta(out, TEXT_ID, text);
    }

    fn end_text(&mut self, mut kept: Object, out: &mut Items) {
        if std::mem::take(&mut self.text_is_open) {
            if !self.annotations.is_empty() {
                kept.insert("annotations".into(), std::mem::take(&mut self.annotations).into());
            }
            out.push(StreamItem::End { id: TEXT_ID.into(), opaque: opaque::unless_empty(kept) });
        }
    }
}

fn finish(reason: &str) -> Result<Finish, Fault> {
    Ok(match reason {
        "stop" | "eos" | "end_turn" => Finish::Stop,
        "tool_calls" | "function_call" => Finish::ToolCalls,
        "length" | "model_length" | "max_tokens" => Finish::Length,
        "content_filter" => Finish::Refusal,
        "error" | "network_error" | "abort" | "insufficient_system_resource" => {
            return Err(Fault::new(FailureKind::Transient, "gave up on its answer").detail(reason));
        }
        _ => Finish::Other,
    })
}

fn usage(usage: &Value) -> StreamItem {
    let input = &usage["prompt_tokens_details"];
    let (output, reasoning) = output_tokens([
        &usage["prompt_tokens"],
        &usage["completion_tokens"],
        &usage["completion_tokens_details"]["reasoning_tokens"],
        &usage["total_tokens"],
    ]);
    StreamItem::Usage(
        ReportedUsage::new(usage["prompt_tokens"].as_f64(), output)
            .with_reasoning(reasoning)
            .with_cache(
                input["cached_tokens"].as_f64().or(usage["prompt_cache_hit_tokens"].as_f64()),
                input["cache_write_tokens"].as_f64(),
            ),
    )
}
