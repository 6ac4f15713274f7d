//! Reads a response's server-sent events, with every wait and every buffer bounded.

use std::{
    error::Error,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use abide_schema::{FailureKind, StreamItem};
use bytes::Bytes;
use futures_util::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use serde_json::Value;
use sse_stream::{Sse, SseByteStream};
use tokio::time::timeout;

use crate::{
    ModelOptions, classify,
    error_lines::ErrorLines,
    fault::Fault,
    think::ThinkTags,
    wire::{Decoder, Ending, Items},
};

enum Progress {
    More,
    Finished,
}

pub(crate) struct Reader {
    events: BoxStream<'static, Result<Sse, sse_stream::Error>>,
    /// The bytes read since the last event, which is about what the parser holds.
    unparsed: Arc<AtomicUsize>,
    /// What is left of the first-byte timeout, until an event has come.
    first_wait: Option<Duration>,
    options: Arc<ModelOptions>,
    decoder: Box<dyn Decoder>,
    think_tags: ThinkTags,
}

impl Reader {
    pub(crate) fn new(
        body: impl Stream<Item = reqwest::Result<Bytes>> + Send + 'static,
        options: Arc<ModelOptions>,
        decoder: Box<dyn Decoder>,
        first_wait: Duration,
    ) -> Self {
        let unparsed = Arc::new(AtomicUsize::new(0));
        let held = Arc::clone(&unparsed);
        let limits = Arc::clone(&options);
        let mut total = 0_usize;
        let mut error_lines = ErrorLines::default();
        let bytes = body.map(move |chunk| {
            let chunk = chunk.map_err(|error| {
                Fault::new(FailureKind::Transient, "broke off its response").cause(error)
            })?;
            total = total.saturating_add(chunk.len());
            if total > limits.max_stream_bytes {
                Err(too_large("a response", limits.max_stream_bytes, "max_stream_bytes"))
            } else if held.fetch_add(chunk.len(), Relaxed) > limits.max_event_bytes {
                Err(event_too_large(&limits))
            } else {
                Ok(error_lines.rewrite(&chunk).map_or(chunk, Into::into))
            }
        });
        let events = SseByteStream::new(bytes).boxed();
        let think_tags = ThinkTags::default();
        Self { events, unparsed, first_wait: Some(first_wait), options, decoder, think_tags }
    }

    /// The stream ends at its first error.
    pub(crate) fn into_items(self) -> impl Stream<Item = Result<StreamItem, Fault>> {
        let batches = stream::unfold(Some(self), |reader| async {
            let mut reader = reader?;
            let mut decoded = Items::new();
            let outcome = reader.read(&mut decoded).await;
            let mut items = Items::with_capacity(decoded.len());
            for item in decoded {
                reader.think_tags.push(item, &mut items);
            }
            let goes_on = matches!(outcome, Ok(Progress::More));
            if !goes_on {
                reader.think_tags.flush(&mut items);
            }
            let rest = goes_on.then_some(reader);
            Some((stream::iter(items.into_iter().map(Ok).chain(outcome.err().map(Err))), rest))
        });
        batches.flatten()
    }

    async fn read(&mut self, out: &mut Items) -> Result<Progress, Fault> {
        let Some((name, data)) = self.next_event().await? else {
            return self.decoder.end(Ending::Eof, out).map(|()| Progress::Finished);
        };
        if data.trim() == "[DONE]" {
            return self.decoder.end(Ending::Done, out).map(|()| Progress::Finished);
        }
        let event = serde_json::from_str::<Value>(&data);
        if name.as_deref() == Some("error") {
            return Err(classify::error_event(&event.unwrap_or_else(|_| data.into())));
        }
        let event = event
            .map_err(|_| Fault::invalid_stream("sent an event that is not JSON").detail(data))?;
        if let Some(fault) = classify::event(&event) {
            return Err(fault);
        }
        let flow = self.decoder.event(event, out)?;
        Ok(if flow.is_break() { Progress::Finished } else { Progress::More })
    }

    /// The name and data of the next event. Comments do not count as a sign of life, because a
    /// gateway sends them however dead the model behind it is.
    async fn next_event(&mut self) -> Result<Option<(Option<String>, String)>, Fault> {
        let first_wait = self.first_wait.take();
        let next = async {
            while let Some(event) = self.events.next().await {
                let event = event.map_err(stream_fault)?;
                self.unparsed.store(0, Relaxed);
                match event.data {
                    Some(data) if data.len() > self.options.max_event_bytes => {
                        return Err(event_too_large(&self.options));
                    }
                    Some(data) if !data.trim().is_empty() => return Ok(Some((event.event, data))),
                    _ => {}
                }
            }
            Ok(None)
        };
        let outcome = timeout(first_wait.unwrap_or(self.options.idle_timeout), next).await;
        outcome.map_err(|_| match first_wait {
            Some(_) => no_first_byte(&self.options),
            None => silence("fell silent for", self.options.idle_timeout, "idle_timeout"),
        })?
    }
}

fn stream_fault(error: sse_stream::Error) -> Fault {
    let invalid = |cause: &dyn Error| {
        Fault::invalid_stream("sent a malformed event").detail(cause.to_string())
    };
    match error {
        sse_stream::Error::Body(cause) => {
            cause.downcast().map_or_else(|cause| invalid(&*cause), |fault| *fault)
        }
        other => invalid(&other),
    }
}

pub(crate) fn no_first_byte(options: &ModelOptions) -> Fault {
    silence("sent nothing for", options.first_byte_timeout, "first_byte_timeout")
}

fn silence(what: &str, wait: Duration, option: &str) -> Fault {
    Fault::new(FailureKind::Transient, format!("{what} {wait:?} (the model option `{option}`)"))
}

fn event_too_large(options: &ModelOptions) -> Fault {
    too_large("an event", options.max_event_bytes, "max_event_bytes")
}

fn too_large(what: &str, limit: usize, option: &str) -> Fault {
    Fault::invalid_stream(format!(
        "sent {what} of over {limit} bytes (the model option `{option}`)"
    ))
}
