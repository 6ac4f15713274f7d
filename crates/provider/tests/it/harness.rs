//! Builds conversations and streams, and runs one exchange.

use std::sync::Arc;

use abide_domain::{
    ProviderRequest,
    ports::{Blobs, Provider, StoreError},
};
use abide_provider::{Endpoint, ModelOptions, Protocol};
use abide_schema::{
    Assistant, Blob, BlobId, Call, CallState, Message, MessageBody, Part, Prompt, ProviderError,
    StreamItem, Timestamp, ToolSpec, Usage,
};
use async_trait::async_trait;
use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::{
    server::{Received, Reply, Server},
    validators,
};

pub(crate) const KEY: &str = "sk-test/0123456789";

/// A fixed set of blobs, or a store that fails.
#[derive(Clone)]
pub(crate) struct Shelf(pub(crate) Result<Vec<Blob>, StoreError>);

#[async_trait]
impl Blobs for Shelf {
    async fn put(&self, _: Blob) -> Result<(), StoreError> {
        panic!("an adapter stores nothing")
    }

    async fn get(&self, id: &BlobId) -> Result<Option<Blob>, StoreError> {
        Ok(self.0.clone()?.into_iter().find(|blob| blob.id() == id))
    }
}

/// One request, to be adjusted and then sent.
#[derive(Clone)]
pub(crate) struct Ask {
    pub(crate) protocol: Protocol,
    pub(crate) model: &'static str,
    pub(crate) options: Value,
    pub(crate) request: ProviderRequest,
    pub(crate) blobs: Shelf,
}

pub(crate) fn ask(protocol: Protocol) -> Ask {
    let request = ProviderRequest::new("s1".parse().unwrap(), "", []);
    Ask { protocol, model: "m", options: json!({}), request, blobs: Shelf(Ok(Vec::new())) }
        .history([user("Hi")])
}

impl Ask {
    /// An assistant message with no origin is this model's own. It resets the rest of the request.
    pub(crate) fn history(self, bodies: impl IntoIterator<Item = MessageBody>) -> Self {
        let origin = format!("{}/{}", self.protocol, self.model);
        let messages = bodies.into_iter().zip(0..).map(|(mut body, seq)| {
            if let MessageBody::Assistant(assistant) = &mut body
                && assistant.origin.is_empty()
            {
                assistant.origin = origin.clone();
            }
            Message::new(seq, Timestamp::EPOCH, body)
        });
        let mut request = ProviderRequest::new(self.request.session.clone(), &origin, messages);
        request.tools = [ToolSpec::new("add", "Adds", json!({"type": "object"}))].into();
        Self { request, ..self }
    }

    pub(crate) fn options(self, options: Value) -> Self {
        Self { options, ..self }
    }

    pub(crate) fn model(self, model: &'static str) -> Self {
        Self { model, ..self }
    }

    pub(crate) fn with(mut self, change: impl FnOnce(&mut ProviderRequest)) -> Self {
        change(&mut self.request);
        self
    }

    pub(crate) fn provider(&self, url: &str) -> Arc<dyn Provider> {
        let options: ModelOptions = serde_json::from_value(self.options.clone()).unwrap();
        let endpoint = Endpoint::default().base_url(url).api_key(KEY);
        self.protocol.provider(self.model, &endpoint, options).unwrap()
    }

    pub(crate) fn open(&self, url: &str) -> abide_domain::ports::ResponseStream {
        self.provider(url).stream(self.request.clone(), Arc::new(self.blobs.clone()))
    }

    pub(crate) async fn send_to(&self, url: &str) -> Heard {
        let mut heard = Heard::default();
        let mut stream = self.open(url);
        while let Some(item) = stream.next().await {
            assert_eq!(heard.error, None, "the stream went on after an error");
            match item {
                Ok(item) => heard.items.push(item),
                Err(error) => heard.error = Some(error),
            }
        }
        heard
    }

    pub(crate) async fn send(&self, reply: Reply) -> Heard {
        self.send_to(&Server::start([reply]).await.unwrap().url).await
    }

    /// The response to these events, which must not depend on how their bytes are split.
    pub(crate) async fn hear(&self, events: &[Value]) -> Heard {
        let whole = self.send(sse(events)).await;
        let split = self.send(Reply { chunk_bytes: 1, ..sse(events) }).await;
        assert_eq!(whole.items, split.items);
        whole
    }

    pub(crate) async fn received(&self) -> Received {
        let mut server = Server::start([sse(&[])]).await.unwrap();
        self.send_to(&server.url).await;
        server.requests.try_recv().unwrap()
    }

    /// The body that the server gets, which must be valid.
    pub(crate) async fn body(&self) -> Value {
        let body = serde_json::from_str(&self.received().await.body).unwrap();
        if let Err(fault) = validators::check(self.protocol, &body) {
            panic!("{} would refuse this, because {fault}: {body:#}", self.protocol);
        }
        body
    }

    /// The conversation in [`body`](Self::body).
    pub(crate) async fn conversation(&self) -> Value {
        self.body().await[history_field(self.protocol)].take()
    }

    /// What goes back for the response to `events`, after the first prompt.
    pub(crate) async fn echo(self, events: &[Value]) -> Value {
        let parts = self.hear(events).await.parts();
        let conversation = self.history([user("Hi"), assistant(parts)]).conversation().await;
        conversation.as_array().unwrap()[1..].into()
    }
}

pub(crate) fn history_field(protocol: Protocol) -> &'static str {
    if protocol == Protocol::OpenAi { "input" } else { "messages" }
}

/// A string is sent as it is.
pub(crate) fn sse(events: &[Value]) -> Reply {
    let data = |event: &Value| event.as_str().map_or_else(|| event.to_string(), str::to_owned);
    Reply::stream(events.iter().map(|it| format!("data: {}\n\n", data(it))).collect::<String>())
}

#[derive(Debug, Default)]
pub(crate) struct Heard {
    pub(crate) items: Vec<StreamItem>,
    pub(crate) error: Option<ProviderError>,
}

impl Heard {
    /// Everything but usage and opaque data, on one line.
    pub(crate) fn trace(&self) -> String {
        let items = self.items.iter().filter_map(|item| {
            Some(match item {
                StreamItem::TextStart { .. } => "text".to_owned(),
                StreamItem::ReasoningStart { .. } => "reasoning".to_owned(),
                StreamItem::CallStart { id, name, hosted: false } => format!("call {id} {name}"),
                StreamItem::CallStart { id, name, .. } => format!("hosted {id} {name}"),
                StreamItem::Delta { text, .. } => format!("+{text}"),
                StreamItem::End { .. } => "end".to_owned(),
                StreamItem::CallEnd { id, .. } => format!("run {id}"),
                StreamItem::HostedResult { id, result, .. } => format!("result {id} {result:?}"),
                StreamItem::Opaque { .. } => "opaque".to_owned(),
                StreamItem::Finish { reason } => format!("{reason:?}"),
                _ => return None,
            })
        });
        let error = self.error.iter().map(|error| format!("error {:?}", error.failure.kind));
        items.chain(error).collect::<Vec<_>>().join(" | ")
    }

    pub(crate) fn usage(&self) -> Usage {
        let last = self.items.iter().rev().find_map(|item| match item {
            StreamItem::Usage(usage) => Some(*usage),
            _ => None,
        });
        last.unwrap().into()
    }

    /// The parts that a session would store, with `ok` as the result of each local call.
    pub(crate) fn parts(&self) -> Vec<Part> {
        let mut parts: Vec<(String, Part)> = Vec::new();
        for item in self.items.iter().cloned() {
            match item {
                StreamItem::TextStart { id } => parts.push((id, Part::text(""))),
                StreamItem::ReasoningStart { id } => parts.push((id, Part::reasoning(""))),
                StreamItem::CallStart { id, name, hosted } => {
                    let mut call = Call::new(&id, name, "");
                    call.hosted = hosted;
                    parts.push((id, Part::Call(call)));
                }
                StreamItem::Opaque { opaque } => {
                    parts.push((String::new(), Part::Opaque { opaque: opaque.into() }))
                }
                other => continue_part(&mut parts, other),
            }
        }
        parts.into_iter().map(|(_, part)| part).collect()
    }
}

fn continue_part(parts: &mut [(String, Part)], item: StreamItem) {
    let (StreamItem::Delta { id, .. }
    | StreamItem::End { id, .. }
    | StreamItem::CallEnd { id, .. }
    | StreamItem::HostedResult { id, .. }) = &item
    else {
        return;
    };
    let (_, part) = parts.iter_mut().rfind(|(name, _)| name == id).unwrap();
    let done = CallState::Completed { output: "ok".into() };
    match (part, item) {
        (
            Part::Text { text, .. }
            | Part::Reasoning { text, .. }
            | Part::Call(Call { arguments: text, .. }),
            StreamItem::Delta { text: more, .. },
        ) => *text += &more,
        (
            Part::Text { opaque, .. } | Part::Reasoning { opaque, .. },
            StreamItem::End { opaque: given, .. },
        ) => *opaque = given.map(Box::new),
        (Part::Call(call), StreamItem::CallEnd { opaque, .. }) => {
            call.opaque = opaque.map(Box::new);
            call.state = if call.hosted { CallState::Running } else { done };
        }
        (Part::Call(call), StreamItem::HostedResult { opaque, .. }) => {
            (call.result_opaque, call.state) = (Some(opaque.into()), done);
        }
        (part, item) => panic!("{item:?} does not fit {part:?}"),
    }
}

pub(crate) fn user(text: &str) -> MessageBody {
    MessageBody::user("p".parse().unwrap(), Prompt::new(text))
}

pub(crate) fn assistant(parts: impl IntoIterator<Item = Part>) -> MessageBody {
    MessageBody::Assistant(Assistant::new("", Vec::from_iter(parts)))
}

pub(crate) fn text(text: &str) -> Part {
    Part::text(text)
}

pub(crate) fn call(id: &str, arguments: &str, output: impl Into<abide_schema::ToolOutput>) -> Part {
    let mut call = Call::new(id, "add", arguments);
    call.state = CallState::Completed { output: output.into() };
    Part::Call(call)
}

/// Input, output, reasoning, and what was read from the cache and written to it.
pub(crate) fn tokens([input, output, reasoning, read, written]: [u64; 5]) -> abide_schema::Usage {
    let mut usage = abide_schema::Usage::new(input, output);
    (usage.reasoning, usage.cache_read, usage.cache_write) = (reasoning, read, written);
    usage
}
