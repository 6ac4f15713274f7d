//! Checks a provider's stream and assembles its parts, so that deltas never touch the state.

use abide_schema::{
    Delta, DeltaKind, FailureKind, Finish, PartIndex, ProviderError, StreamItem, Usage,
};
use serde_json::Value;

use crate::text::{clip, is_shallow};

pub(crate) const UNSETTLED: &str = "Provider Step ended without settlement";
const MAX_PARTS: usize = 4096;
const MAX_RESPONSE_BYTES: usize = 16 << 20;
const MAX_ERROR_BYTES: usize = 4 << 10;

/// What a response has produced, in whole parts.
#[derive(Debug, Clone, PartialEq)]
pub enum Output {
    /// A part begins.
    Started(PartIndex, PartKind),
    /// A part is over.
    Ended {
        /// Its place in the step.
        part: PartIndex,
        /// Its text, reasoning or arguments.
        text: String,
        /// What the provider needs back.
        opaque: Option<Box<Value>>,
        /// It is a call whose arguments are whole. One that was cut off never runs.
        callable: bool,
    },
    /// The provider has executed a hosted call.
    HostedResult {
        /// The provider's id for the call.
        id: String,
        /// The result, or the error.
        result: Result<String, String>,
        /// The provider's own form of it.
        opaque: Box<Value>,
    },
    /// A block that only the provider understands.
    Opaque(PartIndex, Box<Value>),
    /// The stream is over. Nothing follows.
    Closed(Result<Finish, ProviderError>, Usage),
}

/// What a part is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PartKind {
    /// Text.
    Text,
    /// Reasoning.
    Reasoning,
    /// A tool call.
    Call {
        /// The provider's id for it.
        id: String,
        /// The tool.
        name: String,
        /// Whether the provider executes it.
        hosted: bool,
    },
}

/// What one stream item amounts to.
#[derive(Debug, Clone, PartialEq)]
pub enum Assembled {
    /// Something to decide on.
    Output(Output),
    /// Something to show. The runner fills in its `message`, which is known only once it commits.
    Delta(Delta),
}

#[derive(Debug, Clone)]
struct OpenPart {
    id: String,
    index: PartIndex,
    kind: PartKind,
    text: String,
}

/// Follows one response.
#[derive(Debug, Clone, Default)]
pub struct Assembler {
    next_part: PartIndex,
    summary: bool,
    open: Vec<OpenPart>,
    /// The ids and names of the step's hosted calls that have no result.
    hosted: Vec<(String, String)>,
    bytes: usize,
    usage: Usage,
    finish: Option<Finish>,
}

impl Assembler {
    /// For a response whose step already has `parts` parts, with these hosted calls unresolved.
    pub(crate) fn for_step(parts: usize, hosted: Vec<(String, String)>) -> Self {
        Self { next_part: parts, hosted, ..Self::default() }
    }

    pub(crate) fn for_summary() -> Self {
        Self { summary: true, ..Self::default() }
    }

    /// Takes the next item. On an error, drop the stream and [`close`](Self::close) with it.
    pub fn push(&mut self, item: StreamItem) -> Result<Option<Assembled>, ProviderError> {
        self.bytes = self.bytes.saturating_add(stored_size(&item));
        if self.bytes > MAX_RESPONSE_BYTES {
            return Err(too_large(MAX_RESPONSE_BYTES, "bytes"));
        }
        let output = match item {
            StreamItem::Usage(usage) => {
                self.usage = usage.into();
                return Ok(None);
            }
            StreamItem::Finish { reason } => {
                self.finish = Some(reason);
                return Ok(None);
            }
            StreamItem::Delta { id, text } => return self.extend(&id, text),
            StreamItem::TextStart { id } => self.start(id, PartKind::Text)?,
            StreamItem::ReasoningStart { id } => self.start(id, PartKind::Reasoning)?,
            StreamItem::CallStart { id, name, hosted } => {
                self.start(id.clone(), PartKind::Call { id, name, hosted })?
            }
            StreamItem::End { id, opaque } => self.end(&id, None, opaque)?,
            StreamItem::CallEnd { id, name, opaque } => self.end(&id, Some(&name), opaque)?,
            StreamItem::HostedResult { id, name, result, opaque } => {
                self.resolve(&id, name.as_deref())?;
                Output::HostedResult { opaque: storable(&id, opaque)?, id, result }
            }
            StreamItem::Opaque { opaque } => {
                let opaque = storable("an unknown block", opaque)?;
                Output::Opaque(self.claim_index()?, opaque)
            }
            _ => return Ok(None),
        };
        Ok(Some(Assembled::Output(output)))
    }

    /// Ends the response: at the end of its stream, or with the error that stopped it. What had
    /// arrived of its open parts is kept.
    pub fn close(self, error: Option<ProviderError>) -> impl Iterator<Item = Output> {
        let result = match (error, self.finish) {
            (Some(mut error), _) => {
                error.failure.message = clip(&error.failure.message, MAX_ERROR_BYTES);
                Err(error)
            }
            (None, None | Some(Finish::Error)) => {
                Err(ProviderError::new(FailureKind::InvalidStream, UNSETTLED))
            }
            (None, Some(finish)) => Ok(finish),
        };
        let cut_off = self.open.into_iter().map(|OpenPart { index, text, .. }| Output::Ended {
            part: index,
            text,
            opaque: None,
            callable: false,
        });
        cut_off.chain([Output::Closed(result, self.usage)])
    }

    fn claim_index(&mut self) -> Result<PartIndex, ProviderError> {
        if self.next_part >= MAX_PARTS {
            return Err(too_large(MAX_PARTS, "parts"));
        }
        self.next_part += 1;
        Ok(self.next_part - 1)
    }

    fn start(&mut self, id: String, kind: PartKind) -> Result<Output, ProviderError> {
        if self.open.iter().any(|part| part.id == id) {
            return Err(invalid(&id, "started twice"));
        }
        let index = self.claim_index()?;
        self.open.push(OpenPart { id, index, kind: kind.clone(), text: String::new() });
        Ok(Output::Started(index, kind))
    }

    fn extend(&mut self, id: &str, text: String) -> Result<Option<Assembled>, ProviderError> {
        let part = self.open.iter_mut().find(|part| part.id == id);
        let part = part.ok_or_else(|| invalid(id, "has a delta before its start"))?;
        let offset = part.text.len();
        part.text.push_str(&text);
        let kind = match (&part.kind, self.summary) {
            _ if text.is_empty() => return Ok(None),
            (PartKind::Text, true) => DeltaKind::Compaction,
            (_, true) => return Ok(None),
            (PartKind::Text, false) => DeltaKind::Text,
            (PartKind::Reasoning, false) => DeltaKind::Reasoning,
            (PartKind::Call { .. }, false) => DeltaKind::ToolInput,
        };
        Ok(Some(Assembled::Delta(Delta::new(kind, part.index, offset, text))))
    }

    /// `tool` is the name that the end of a call gives.
    fn end(
        &mut self,
        id: &str,
        tool: Option<&str>,
        opaque: Option<Value>,
    ) -> Result<Output, ProviderError> {
        let found = self.open.iter().enumerate().find(|(_, part)| part.id == id);
        let (position, part) = found.ok_or_else(|| invalid(id, "ends before its start"))?;
        match (&part.kind, tool) {
            (PartKind::Call { name, hosted, .. }, Some(tool)) if name == tool => {
                if *hosted {
                    self.hosted.push((id.to_owned(), name.clone()));
                }
            }
            (PartKind::Call { .. }, Some(_)) => return Err(invalid(id, "changed its tool's name")),
            (PartKind::Text | PartKind::Reasoning, None) => {}
            _ => return Err(invalid(id, "ends as another kind of part")),
        }
        let opaque = opaque.map(|opaque| storable(id, opaque)).transpose()?;
        let OpenPart { index, text, .. } = self.open.remove(position);
        Ok(Output::Ended { part: index, text, opaque, callable: tool.is_some() })
    }

    fn resolve(&mut self, id: &str, tool: Option<&str>) -> Result<(), ProviderError> {
        let position = self.hosted.iter().position(|(called, _)| called == id);
        let position = position.ok_or_else(|| invalid(id, "has a result but no hosted call"))?;
        match self.hosted.remove(position) {
            (_, name) if tool.is_some_and(|tool| tool != name) => {
                Err(invalid(id, "changed its tool's name"))
            }
            _ => Ok(()),
        }
    }
}

/// About how much of `item` ends up in the log.
fn stored_size(item: &StreamItem) -> usize {
    let json = |value: &Value| value.to_string().len();
    match item {
        StreamItem::Delta { text, .. } => text.len(),
        StreamItem::CallStart { id, name, .. } => id.len() + name.len(),
        StreamItem::End { opaque, .. } | StreamItem::CallEnd { opaque, .. } => {
            opaque.as_ref().map_or(0, json)
        }
        StreamItem::HostedResult { result: Ok(text) | Err(text), opaque, .. } => {
            text.len() + json(opaque)
        }
        StreamItem::Opaque { opaque } => json(opaque),
        _ => 0,
    }
}

fn storable(id: &str, opaque: Value) -> Result<Box<Value>, ProviderError> {
    if is_shallow(&opaque) {
        Ok(Box::new(opaque))
    } else {
        Err(invalid(id, "is nested too deeply"))
    }
}

fn invalid(id: &str, fault: &str) -> ProviderError {
    let message = format!("The provider's stream is invalid: `{id}` {fault}");
    ProviderError::new(FailureKind::InvalidStream, message)
}

fn too_large(limit: usize, unit: &str) -> ProviderError {
    let message = format!("The provider's response has more than {limit} {unit}");
    ProviderError::new(FailureKind::InvalidStream, message)
}
