//! One scripted response.

use abide_domain::ports::ResponseStream;
use abide_schema::{FailureKind, Finish, ProviderError, ReportedUsage, StreamItem};
use futures_util::{StreamExt, future::pending, stream};
use serde_json::Value;

use crate::Gate;

#[derive(Debug, Clone)]
enum Beat {
    Yield(Result<StreamItem, ProviderError>),
    Wait(Gate),
    Stall,
}

/// What a [`ScriptedProvider`](crate::ScriptedProvider) streams for one request, in the order in
/// which it is written.
///
/// It finishes as a model would, unless it is given another end.
///
/// ```
/// use abide_runner::FailureKind;
/// use abide_testkit::{Reply, ScriptedProvider};
/// use serde_json::json;
///
/// let model = ScriptedProvider::new([
///     Reply::new().text("Let me look").call("status", json!({ "order": 7 })),
///     Reply::new().text("It has").fail(FailureKind::Transient, "Overloaded"),
///     "It has shipped".into(),
/// ]);
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Reply {
    beats: Vec<Beat>,
    parts: usize,
    has_calls: bool,
    has_end: bool,
}

impl Reply {
    /// A response with nothing in it yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a whole text part.
    pub fn text(self, text: impl Into<String>) -> Self {
        let id = self.next_id("text");
        let end = StreamItem::End { id: id.clone(), opaque: None };
        self.part(StreamItem::TextStart { id: id.clone() }, id, text.into(), end)
    }

    /// Adds a whole reasoning part, with what the provider needs back, such as a signature.
    pub fn reasoning(self, text: impl Into<String>, opaque: Value) -> Self {
        let id = self.next_id("reasoning");
        let end = StreamItem::End { id: id.clone(), opaque: Some(opaque) };
        self.part(StreamItem::ReasoningStart { id: id.clone() }, id, text.into(), end)
    }

    /// Adds a whole call of a local tool. Its id is `call_<part>`, the same in every reply.
    pub fn call(mut self, tool: &str, input: Value) -> Self {
        self.has_calls = true;
        let id = self.next_id("call");
        self.any_call(id, tool, input, false)
    }

    /// Adds a whole call that the provider executes.
    pub fn hosted_call(self, id: &str, tool: &str, input: Value) -> Self {
        self.any_call(id.into(), tool, input, true)
    }

    /// Adds the provider's result of a hosted call.
    pub fn hosted_result(self, id: &str, opaque: Value) -> Self {
        self.item(StreamItem::HostedResult {
            id: id.into(),
            name: None,
            result: Ok("done".into()),
            opaque,
        })
    }

    /// Reports the tokens spent.
    pub fn usage(self, input: u32, output: u32) -> Self {
        let input = Some(input.into());
        let output = Some(output.into());
        self.item(StreamItem::Usage(ReportedUsage::new(input, output)))
    }

    /// Adds any item, valid or not.
    pub fn item(mut self, item: StreamItem) -> Self {
        self.has_end |= matches!(item, StreamItem::Finish { .. });
        self.beat(Beat::Yield(Ok(item)))
    }

    /// Holds the stream here until `gate` is open.
    pub fn wait(self, gate: &Gate) -> Self {
        self.beat(Beat::Wait(gate.clone()))
    }

    /// Finishes for this reason.
    pub fn finish(self, reason: Finish) -> Self {
        self.item(StreamItem::Finish { reason })
    }

    /// Fails here with an error of this class.
    pub fn fail(self, kind: FailureKind, message: &str) -> Self {
        self.error(ProviderError::new(kind, message))
    }

    /// Fails here.
    pub fn error(self, error: ProviderError) -> Self {
        self.beat(Beat::Yield(Err(error))).eof()
    }

    /// Goes silent here, for good.
    pub fn stall(self) -> Self {
        self.beat(Beat::Stall)
    }

    /// Ends the stream here without finishing.
    pub fn eof(self) -> Self {
        Self { has_end: true, ..self }
    }

    /// The response as a provider's stream, for a [`Provider`](abide_runner::Provider) of your own.
    pub fn into_stream(self) -> ResponseStream {
        let reason = if self.has_calls { Finish::ToolCalls } else { Finish::Stop };
        let reply = if self.has_end { self } else { self.finish(reason) };
        let play = |beat| async move {
            match beat {
                Beat::Yield(item) => return Some(item),
                Beat::Wait(gate) => gate.pass().await,
                Beat::Stall => pending().await,
            }
            None
        };
        stream::iter(reply.beats).filter_map(play).boxed()
    }

    fn any_call(self, id: String, tool: &str, input: Value, hosted: bool) -> Self {
        let start = StreamItem::CallStart { id: id.clone(), name: tool.into(), hosted };
        let end = StreamItem::CallEnd { id: id.clone(), name: tool.into(), opaque: None };
        self.part(start, id, input.to_string(), end)
    }

    fn part(mut self, start: StreamItem, id: String, text: String, end: StreamItem) -> Self {
        self.parts += 1;
        self.item(start).item(StreamItem::Delta { id, text }).item(end)
    }

    fn next_id(&self, prefix: &str) -> String {
        format!("{prefix}_{}", self.parts)
    }

    fn beat(mut self, beat: Beat) -> Self {
        self.beats.push(beat);
        self
    }
}

impl From<&str> for Reply {
    /// A response of this text alone.
    fn from(text: &str) -> Self {
        Self::new().text(text)
    }
}

impl From<String> for Reply {
    /// A response of this text alone.
    fn from(text: String) -> Self {
        Self::new().text(text)
    }
}
