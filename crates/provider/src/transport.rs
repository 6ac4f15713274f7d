//! Sends a request over HTTP, and tells a stream of events from a refusal.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, LazyLock, Mutex, PoisonError},
    time::Duration,
};

use abide_schema::{FailureKind, StreamItem};
use bytes::Bytes;
use futures_util::{Stream, stream};
use reqwest::{Body, Client, RequestBuilder, Response, header, redirect};
use tokio::time::{Instant, timeout};

use crate::{
    ModelOptions, classify,
    fault::Fault,
    model::Model,
    sse::{Reader, no_first_byte},
    wire::Decoder,
};

const MAX_ERROR_BODY_BYTES: usize = 64 << 10;
/// A larger body is sent from its pieces. A smaller one goes out with the headers, in one write.
const MAX_COPIED_BYTES: usize = 64 << 10;

/// A request to the model's server, on a client that the whole process shares.
pub(crate) fn post(model: &Model, json: Vec<Bytes>) -> Result<RequestBuilder, Fault> {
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
    let post = post.header(header::CONTENT_TYPE, "application/json");
    let length: usize = json.iter().map(Bytes::len).sum();
    if length <= MAX_COPIED_BYTES {
        return Ok(post.body(json.concat()));
    }
    let pieces = stream::iter(json.into_iter().map(Ok::<_, Infallible>));
    Ok(post.header(header::CONTENT_LENGTH, length).body(Body::wrap_stream(pieces)))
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
            .cause(error)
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
    Ok(Reader::new(response.bytes_stream(), options, decoder, first_wait).into_items())
}

/// Servers label their streams loosely, so only what is plainly something else is refused.
fn is_event_stream(response: &Response) -> bool {
    let label = response.headers().get(header::CONTENT_TYPE).map(|label| label.as_bytes());
    let is = |media_type: &[u8]| label.is_some_and(|label| label.starts_with(media_type));
    response.status().is_success() && !is(b"application/json") && !is(b"text/html")
}

/// The status alone is enough for a class, so a body that stalls or breaks is taken as it is.
async fn refusal(mut response: Response, limit: Duration) -> Fault {
    let mut body = Vec::new();
    let read = async {
        while body.len() < MAX_ERROR_BODY_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
    };
    timeout(limit, read).await.unwrap_or_default();
    classify::response(response.status(), response.headers(), &body)
}

fn unreachable(error: reqwest::Error) -> Fault {
    let fault = if error.is_connect() {
        Fault::new(FailureKind::Transient, "cannot be reached")
            .advice("Check the base URL and the network, and that the server is running.")
    } else {
        Fault::new(FailureKind::Transient, "dropped the connection without an answer")
    };
    fault.cause(error)
}
