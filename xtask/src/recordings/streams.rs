//! Compares what the domain assembles from a recorded stream with what the vendor's SDK did.

use std::collections::BTreeMap;

use abide_domain::{Assembler, Output, PartKind};
use abide_provider::Protocol;
use abide_schema::{Finish, PartIndex, StreamItem, Usage};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    ask_anything, compare, list,
    server::{Reply, Server},
    session::assemble,
};

pub(super) async fn check(protocol: Protocol, body: &[u8], expected: &Value) -> Result<()> {
    for (chunk_bytes, how) in [(usize::MAX, "whole"), (1, "a byte at a time")] {
        let server = Server::start([Reply { chunk_bytes, ..Reply::stream(body) }]).await?;
        let outputs = assemble(ask_anything(protocol, &server)?, assembler(expected)?).await;
        check_outputs(protocol, outputs, expected).context(how)?;
    }
    Ok(())
}

/// A response that resumes a pause opens with the result of a call that the assembler must know.
fn assembler(expected: &Value) -> Result<Assembler> {
    let mut assembler = Assembler::default();
    if let Some(id) = expected["blocks"][0]["tool_use_id"].as_str() {
        assembler.push(StreamItem::CallStart {
            id: id.into(),
            name: "paused".into(),
            hosted: true,
        })?;
        assembler.push(StreamItem::CallEnd {
            id: id.into(),
            name: "paused".into(),
            opaque: None,
        })?;
    }
    Ok(assembler)
}

/// A response in the terms of an expected file.
#[derive(Default)]
struct Summary {
    kinds: BTreeMap<PartIndex, PartKind>,
    text: String,
    reasoning: String,
    tool_calls: Vec<Value>,
    hosted_calls: Vec<Value>,
    /// Anthropic's blocks or OpenAI's items, in the order in which they ended.
    blocks: Vec<Value>,
}

fn check_outputs(protocol: Protocol, outputs: Vec<Output>, expected: &Value) -> Result<()> {
    let mut ours = Summary::default();
    for output in outputs {
        match output {
            Output::Closed(Ok(finish), usage) => {
                compare("the error", &Value::Null, &expected["error"])?;
                compare("the finish", &json!(finish), &json!(expected_finish(expected)?))?;
                compare("the usage", &json!(usage), &json!(expected_usage(&expected["usage"])))?;
            }
            Output::Closed(Err(error), _) => {
                let said = expected["error"]["message"].as_str().with_context(|| error.clone())?;
                let is_repeated = error.to_string().contains(said.trim_end_matches('.'));
                ensure!(is_repeated, "the error is {error}, not {said}");
            }
            other => ours.add(protocol, other)?,
        }
    }
    let text = ["text", "refusal"].map(|key| expected[key].as_str().unwrap_or_default()).concat();
    compare("the text", &json!(ours.text), &json!(text))?;
    compare("the reasoning", &json!(ours.reasoning), &expected["reasoning"])?;
    compare("the list of calls", &json!(ours.tool_calls), &expected["tool_calls"])?;
    compare("the list of hosted calls", &json!(ours.hosted_calls), &expected["hosted_calls"])?;
    let Some(blocks) = expected.get("blocks").or(expected.get("items")) else { return Ok(()) };
    compare("the number of blocks", &json!(ours.blocks.len()), &json!(list(blocks).len()))?;
    for (index, (ours, recorded)) in ours.blocks.iter().zip(list(blocks)).enumerate() {
        // A call that was cut off keeps nothing of the provider's.
        let fields = recorded.as_object().into_iter().flatten();
        for (key, value) in fields.filter(|(key, _)| *key == "type" || ours["cut_off"] != true) {
            compare(&format!("`{key}` of block {index}"), &ours[key], value)?;
        }
    }
    Ok(())
}

impl Summary {
    fn add(&mut self, protocol: Protocol, output: Output) -> Result<()> {
        let is_anthropic = protocol == Protocol::Anthropic;
        match output {
            Output::Started(part, kind) => drop(self.kinds.insert(part, kind)),
            Output::Ended { part, text, opaque, callable } => {
                let mut block = opaque.map_or_else(|| json!({}), |opaque| *opaque);
                let kind = self.kinds.remove(&part).context("a part ends before its start")?;
                let cut_off = matches!(kind, PartKind::Call { .. }) && !callable;
                let (anthropic, openai) = self.add_part(kind, text, cut_off, &mut block)?;
                if block["type"].is_null() {
                    block["type"] = json!(if is_anthropic { anthropic } else { openai });
                }
                block["cut_off"] = json!(cut_off);
                block["citations"] = json!(list(&block["citations"]).len());
                self.blocks.push(block);
            }
            // OpenAI's call and result are one item.
            Output::HostedResult { opaque, .. } => match self.blocks.last_mut() {
                Some(call) if !is_anthropic => call["type"] = opaque["type"].clone(),
                _ => self.blocks.push(*opaque),
            },
            Output::Opaque(_, opaque) => self.blocks.push(*opaque),
            Output::Closed(..) => {}
        }
        Ok(())
    }

    /// Returns Anthropic's and OpenAI's names for the part's type.
    fn add_part(
        &mut self,
        kind: PartKind,
        text: String,
        cut_off: bool,
        block: &mut Value,
    ) -> Result<(&'static str, &'static str)> {
        let input = || serde_json::from_str::<Value>(if text.is_empty() { "{}" } else { &text });
        Ok(match kind {
            PartKind::Text => {
                self.text += &text;
                ("text", "message")
            }
            PartKind::Reasoning => {
                self.reasoning += &text;
                ("thinking", "reasoning")
            }
            PartKind::Call { id, name, hosted: true } => {
                block["id"] = json!(id);
                block["input"] = input()?;
                self.hosted_calls.push(json!({"id": id, "name": name}));
                ("server_tool_use", "hosted")
            }
            PartKind::Call { id, name, hosted: false } => {
                self.tool_calls.push(if cut_off {
                    json!({"id": id, "name": name, "input": null, "raw_arguments": text})
                } else {
                    json!({"id": id, "name": name, "input": input()?})
                });
                ("tool_use", "function_call")
            }
        })
    }
}

fn expected_finish(expected: &Value) -> Result<Finish> {
    Ok(match expected["finish"].as_str().context("the expected file has no finish")? {
        "max_tokens" | "length" | "incomplete" => Finish::Length,
        "pause_turn" => Finish::Pause,
        "refusal" => Finish::Refusal,
        _ if expected["refusal"].is_string() => Finish::Refusal,
        "tool_use" | "tool_calls" => Finish::ToolCalls,
        "completed" if !list(&expected["tool_calls"]).is_empty() => Finish::ToolCalls,
        "end_turn" | "stop_sequence" | "stop" | "completed" => Finish::Stop,
        other => anyhow::bail!("the finish {other} is not known"),
    })
}

/// No protocol has another's names for the same count, so each is a sum over all three.
fn expected_usage(usage: &Value) -> Usage {
    let sum = |paths: &[&str]| paths.iter().filter_map(|path| usage.pointer(path)?.as_u64()).sum();
    let read = "/cache_read_input_tokens";
    let written = "/cache_creation_input_tokens";
    let mut usage = Usage::new(
        sum(&["/input_tokens", "/prompt_tokens", read, written]),
        sum(&["/output_tokens", "/completion_tokens"]),
    );
    usage.reasoning = sum(&[
        "/output_tokens_details/thinking_tokens",
        "/output_tokens_details/reasoning_tokens",
        "/completion_tokens_details/reasoning_tokens",
    ]);
    usage.cache_read =
        sum(&[read, "/input_tokens_details/cached_tokens", "/prompt_tokens_details/cached_tokens"]);
    usage.cache_write = sum(&[
        written,
        "/input_tokens_details/cache_write_tokens",
        "/prompt_tokens_details/cache_write_tokens",
    ]);
    usage
}
