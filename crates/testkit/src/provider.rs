//! A model that says what a test tells it to, and remembers what it was asked.

use std::{
    collections::VecDeque,
    fmt,
    sync::{Arc, Mutex},
};

use abide_domain::{
    Block, Item, ProviderRequest,
    ports::{Blobs, Provider, ResponseStream},
};
use abide_schema::{FailureKind, Timestamp, Usage};

use crate::{Reply, lock};

type Responder = dyn Fn(&ProviderRequest) -> Reply + Send + Sync;

/// Answers each request with the next reply of its script. Clones share the script and the
/// captured requests, so one provider can serve a runtime and its successor.
///
/// ```
/// use abide_runner::Runtime;
/// use abide_testkit::{MemoryStore, Reply, ScriptedProvider};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), abide_runner::Error> {
/// let model = ScriptedProvider::new([Reply::new().text("Hello")]);
/// let runtime = Runtime::builder(MemoryStore::new()).provider(model.clone()).start().await?;
/// let outcome = runtime.session("s1").await?.prompt("Hi").await?.outcome().await?;
/// assert_eq!(outcome.text, "Hello");
/// assert_eq!(model.requests().len(), 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct ScriptedProvider {
    origin: Arc<str>,
    micros_per_token: Option<u64>,
    script: Arc<Mutex<VecDeque<Reply>>>,
    otherwise: Arc<Responder>,
    requests: Arc<Mutex<Vec<ProviderRequest>>>,
}

impl ScriptedProvider {
    /// Gives these replies in turn, and fails any later request.
    pub fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        let provider =
            Self::responding(|_| Reply::new().fail(FailureKind::Unknown, "The script has run out"));
        lock(&provider.script).extend(replies);
        provider
    }

    /// Computes each reply from its request. Unlike a list, this still fits after a crash has
    /// repeated a request. [`last_result`] tells how far the conversation has come.
    pub fn responding(reply: impl Fn(&ProviderRequest) -> Reply + Send + Sync + 'static) -> Self {
        Self {
            origin: "scripted/model".into(),
            micros_per_token: None,
            script: Arc::default(),
            otherwise: Arc::new(reply),
            requests: Arc::default(),
        }
    }

    /// Passes for this protocol and model.
    #[must_use]
    pub fn with_origin(self, origin: &str) -> Self {
        Self { origin: origin.into(), ..self }
    }

    /// Has each token cost this many millionths of a dollar. By default its price is unknown.
    #[must_use]
    pub fn with_price(self, micros_per_token: u64) -> Self {
        Self { micros_per_token: Some(micros_per_token), ..self }
    }

    /// Adds a reply to the script. The script comes before any computed reply.
    pub fn push(&self, reply: impl Into<Reply>) {
        lock(&self.script).push_back(reply.into());
    }

    /// Every request so far, oldest first.
    pub fn requests(&self) -> Vec<ProviderRequest> {
        lock(&self.requests).clone()
    }
}

impl Provider for ScriptedProvider {
    fn origin(&self) -> &str {
        &self.origin
    }

    fn cost_micros(&self, usage: &Usage, _: Timestamp) -> Option<u64> {
        Some(usage.total().saturating_mul(self.micros_per_token?))
    }

    fn takes_pdfs(&self) -> bool {
        true
    }

    fn stream(&self, request: ProviderRequest, _: Arc<dyn Blobs>) -> ResponseStream {
        lock(&self.requests).push(request.clone());
        let scripted = lock(&self.script).pop_front();
        scripted.unwrap_or_else(|| (self.otherwise)(&request)).into_stream()
    }
}

impl fmt::Debug for ScriptedProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScriptedProvider").field("origin", &self.origin).finish_non_exhaustive()
    }
}

/// What `request` tells the model of its latest call of `tool`: the output, or the error's text.
///
/// A denial is an error too, and so is a call that a crash cut off.
///
/// ```
/// use abide_testkit::{Reply, ScriptedProvider, last_result};
/// use serde_json::json;
///
/// let model = ScriptedProvider::responding(|request| match last_result(request, "status") {
///     Some(Ok(status)) => Reply::new().text(status),
///     Some(Err(_)) | None => Reply::new().call("status", json!({ "order": 7 })),
/// });
/// ```
pub fn last_result(request: &ProviderRequest, tool: &str) -> Option<Result<String, String>> {
    let blocks = request.items().flat_map(|item| match item {
        Item::Assistant(blocks) => blocks,
        _ => Vec::new(),
    });
    let results = blocks.filter_map(|block| match block {
        Block::Call { name, output, is_error, .. } if name == tool => {
            Some(if is_error { Err(output) } else { Ok(output) })
        }
        _ => None,
    });
    results.last()
}
