//! HTTP and server-sent events, with every wait and every buffer bounded.

use std::{
    collections::HashMap,
    error::Error,
    sync::{
        Arc, LazyLock, Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use abide_schema::{FailureKind, StreamItem};
use futures_util::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use reqwest::{Client, RequestBuilder, Response, header, redirect};
use serde_json::Value;
use sse_stream::{Sse, SseByteStream};
use tokio::time::{Instant, timeout};

use crate::{
    ModelOptions, classify,
    fault::Fault,
    model::Model,
    wire::{Decoder, Ending, Items},
};

const MAX_ERROR_BODY_BYTES: usize = 64 << 10;

/// A request to the model's server, on a client that the whole process shares.
pub(crate) fn post(model: &Model, json: Vec<u8>) -> Result<RequestBuilder, Fault> {
    static CLIENTS: LazyLock<Mutex<HashMap<(Duration, bool), Client>>> =
        LazyLock::new(Mutex::default);

    let url = &model.server.url;
    let is_local = url.scheme() == "http"
        && matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    let key = (model.options.connect_timeout, is_local);
    let mut clients = CLIENTS.lock().unwrap_or_else(PoisonError::into_inner);
    let client = match clients.get(&key) {
        Some(client) => client.clone(),
        None => client(model.options.connect_timeout, is_local)?,
    };
    let post = client.post(url.clone()).header(header::ACCEPT, "text/event-stream");
    clients.insert(key, client);
    Ok(post.header(header::CONTENT_TYPE, "application/json").body(json))
}

fn client(connect_timeout: Duration, is_local: bool) -> Result<Client, Fault> {
    let builder = Client::builder()
        .user_agent(concat!("abide/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(connect_timeout)
        .redirect(redirect::Policy::none());
    // A local server must work behind a proxy, and on a machine with no certificates.
    let builder = if is_local { builder.no_proxy().tls_certs_only([]) } else { builder };
    builder.build().map_err(|error| {
        Fault::new(FailureKind::Unknown, "was not asked, because HTTP could not be set up")
            .detail(root_cause(error))
            .advice("Check that the system's CA certificates are installed.")
    })
}

/// Sends the request once. The stream ends at its first error.
pub(crate) async fn send(
    post: RequestBuilder,
    options: Arc<ModelOptions>,
    decoder: Box<dyn Decoder>,
) -> Result<impl Stream<Item = Result<StreamItem, Fault>>, Fault> {
    let sent = Instant::now();
    let response = timeout(options.first_byte_timeout, post.send())
        .await
        .map_err(|_| no_first_byte(&options))?
        .map_err(unreachable)?;
    if !is_event_stream(&response) {
        return Err(refusal(response, options.idle_timeout).await);
    }
    let first_wait = options.first_byte_timeout.saturating_sub(sent.elapsed());
    let reader = Reader::new(response, options, decoder, first_wait);
    let batches = stream::unfold(Some(reader), |reader| async {
        let mut reader = reader?;
        let mut items = Items::new();
        let outcome = reader.read(&mut items).await;
        let rest = matches!(outcome, Ok(Progress::More)).then_some(reader);
        Some((stream::iter(items.into_iter().map(Ok).chain(outcome.err().map(Err))), rest))
    });
    Ok(batches.flatten())
}

/// Servers label their streams loosely, so only what is plainly something else is refused.
fn is_event_stream(response: &Response) -> bool {
    let label = response.headers().get(header::CONTENT_TYPE).map(|label| label.as_bytes());
    let is = |media_type: &[u8]| label.is_some_and(|label| label.starts_with(media_type));
    response.status().is_success() && !is(b"application/json") && !is(b"text/html")
}

/// The status alone is enough for a class, so a body that stalls or breaks is taken as it is.
async fn refusal(mut response: Response, patience: Duration) -> Fault {
    let mut body = Vec::new();
    let read = async {
        while body.len() < MAX_ERROR_BODY_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
    };
    timeout(patience, read).await.unwrap_or_default();
    classify::response(response.status(), response.headers(), &body)
}

enum Progress {
    More,
    Finished,
}

struct Reader {
    events: BoxStream<'static, Result<Sse, sse_stream::Error>>,
    /// The bytes read since the last event, which is about what the parser holds.
    unparsed: Arc<AtomicUsize>,
    /// What is left of the first-byte timeout, until an event has come.
    first_wait: Option<Duration>,
    options: Arc<ModelOptions>,
    decoder: Box<dyn Decoder>,
}

impl Reader {
    fn new(
        response: Response,
        options: Arc<ModelOptions>,
        decoder: Box<dyn Decoder>,
        first_wait: Duration,
    ) -> Self {
        let unparsed = Arc::new(AtomicUsize::new(0));
        let (held, limits, mut total) = (Arc::clone(&unparsed), Arc::clone(&options), 0_usize);
        let bytes = response.bytes_stream().map(move |chunk| {
            let chunk = chunk.map_err(|error| {
                Fault::new(FailureKind::Transient, "broke off its response")
                    .detail(root_cause(error))
            })?;
            total = total.saturating_add(chunk.len());
            if total > limits.max_stream_bytes {
                Err(too_large("a response", limits.max_stream_bytes, "max_stream_bytes"))
            } else if held.fetch_add(chunk.len(), Relaxed) > limits.max_event_bytes {
                Err(event_too_large(&limits))
            } else {
                Ok(chunk)
            }
        });
        let events = SseByteStream::new(bytes).boxed();
        Self { events, unparsed, first_wait: Some(first_wait), options, decoder }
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

fn unreachable(error: reqwest::Error) -> Fault {
    let fault = if error.is_connect() {
        Fault::new(FailureKind::Transient, "cannot be reached")
            .advice("Check the base URL and the network, and that the server is running.")
    } else {
        Fault::new(FailureKind::Transient, "dropped the connection without an answer")
    };
    fault.detail(root_cause(error))
}

fn no_first_byte(options: &ModelOptions) -> Fault {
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

/// The outer layers only say that a request failed.
fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
