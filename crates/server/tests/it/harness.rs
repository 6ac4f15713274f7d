use std::sync::LazyLock;

use abide_runner::{Context, EventStore, Question, Runtime, RuntimeBuilder, ToolError, tool_fn};
use abide_server::Server;
use abide_testkit::{MemoryStore, Reply, ScriptedProvider};
use axum::{
    Router,
    body::{Body, BodyDataStream, to_bytes},
    http::{Request, Response, request::Builder},
};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tower::ServiceExt;

pub(crate) const TOKEN: &str = "open-sesame";
pub(crate) static SPEC: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../../openapi.json")).unwrap());

pub(crate) struct App {
    pub(crate) runtime: Runtime,
    pub(crate) model: ScriptedProvider,
    pub(crate) router: Router,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Words {
    text: String,
}

async fn echo(_: Context, input: Words) -> Result<String, ToolError> {
    Ok(input.text)
}

async fn complain(_: Context, input: Words) -> Result<String, ToolError> {
    Err(ToolError::new(input.text))
}

async fn ask(call: Context, input: Words) -> Result<String, ToolError> {
    call.ask(Question::new(input.text)).map(Into::into)
}

pub(crate) fn call(tool: &str, text: &str) -> Reply {
    Reply::new().call(tool, json!({ "text": text }))
}

pub(crate) fn request(method: &str, path: &str) -> Builder {
    Request::builder().method(method).uri(path).header("authorization", format!("Bearer {TOKEN}"))
}

impl App {
    /// With the session `s`. The model says "Done" unless it is told otherwise.
    pub(crate) async fn new() -> Self {
        Self::with(|runtime| runtime, |server| server).await
    }

    pub(crate) async fn with(
        runtime: impl FnOnce(RuntimeBuilder) -> RuntimeBuilder,
        server: impl FnOnce(Server) -> Server,
    ) -> Self {
        Self::start_with(MemoryStore::new(), runtime, server).await
    }

    pub(crate) async fn start_with(
        store: impl EventStore,
        runtime: impl FnOnce(RuntimeBuilder) -> RuntimeBuilder,
        server: impl FnOnce(Server) -> Server,
    ) -> Self {
        let model = ScriptedProvider::responding(|_| "Done".into());
        let builder = Runtime::builder(store)
            .provider(model.clone())
            .tool(tool_fn("echo", "", echo))
            .tool(tool_fn("complain", "", complain))
            .tool(tool_fn("ask", "", ask).repeatable())
            .tool(tool_fn("refund", "", echo).needs_approval());
        let runtime = runtime(builder).start().await.unwrap();
        let router = server(Server::new(runtime.clone(), TOKEN.parse().unwrap())).router();
        let app = Self { runtime, model, router };
        app.post("/v1/sessions", json!({ "id": "s" })).await.ok();
        app
    }

    pub(crate) async fn raw(&self, request: Builder, body: impl Into<Body>) -> Response<Body> {
        self.router.clone().oneshot(request.body(body.into()).unwrap()).await.unwrap()
    }

    pub(crate) async fn send(&self, request: Builder, body: impl Into<Body>) -> Answer {
        let response = self.raw(request, body).await;
        let status = response.status().as_u16();
        if status >= 400 {
            assert_eq!(response.headers()["content-type"], "application/problem+json");
        }
        let bytes = to_bytes(response.into_body(), usize::MAX).await.unwrap();
        let body =
            if bytes.is_empty() { Value::Null } else { serde_json::from_slice(&bytes).unwrap() };
        Answer { status, body }
    }

    pub(crate) async fn json(&self, method: &str, path: &str, body: Value) -> Answer {
        self.send(request(method, path), body.to_string()).await
    }

    pub(crate) async fn get(&self, path: &str) -> Answer {
        self.send(request("GET", path), ()).await
    }

    pub(crate) async fn delete(&self, path: &str) -> Answer {
        self.send(request("DELETE", path), ()).await
    }

    pub(crate) async fn post(&self, path: &str, body: Value) -> Answer {
        self.json("POST", path, body).await
    }

    /// Prompts `s`, and waits until it is done or needs a person.
    pub(crate) async fn say(&self, text: &str) {
        self.post("/v1/sessions/s/prompts", json!({ "text": text })).await.ok();
        self.settle("s").await;
    }

    pub(crate) async fn settle(&self, session: &str) {
        self.runtime.find(session).await.unwrap().settled().await.unwrap();
    }

    /// One field of every entry of a list, read a page at a time.
    pub(crate) async fn column(&self, path: &str, field: &str) -> Vec<Value> {
        let (mut column, mut url) = (Vec::new(), path.to_owned());
        loop {
            let page = self.get(&url).await.ok();
            column.extend(page["items"].as_array().unwrap().iter().map(|item| item[field].clone()));
            let Some(next) = page["next"].as_str() else { return column };
            url = format!("{path}&cursor={next}");
        }
    }

    pub(crate) async fn export(&self, session: &str) -> String {
        let response =
            self.raw(request("GET", &format!("/v1/sessions/{session}/export")), ()).await;
        assert_eq!(response.status(), 200);
        String::from_utf8(to_bytes(response.into_body(), usize::MAX).await.unwrap().into()).unwrap()
    }

    pub(crate) async fn follow(&self, request: Builder) -> Frames {
        self.follow_with(request, ()).await
    }

    pub(crate) async fn follow_with(&self, request: Builder, body: impl Into<Body>) -> Frames {
        let response = self.raw(request, body).await;
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Frames(response.into_body().into_data_stream())
    }
}

#[must_use]
#[derive(Debug, PartialEq)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) body: Value,
}

impl Answer {
    #[track_caller]
    pub(crate) fn ok(self) -> Value {
        assert!(self.status < 300, "{self:?}");
        self.body
    }

    /// Returns the detail.
    #[track_caller]
    pub(crate) fn is(self, status: u16, code: &str) -> String {
        assert_eq!((self.status, self.body["type"].as_str()), (status, Some(code)), "{self:?}");
        self.body["detail"].as_str().unwrap().into()
    }
}

pub(crate) struct Frames(BodyDataStream);

#[derive(Debug, PartialEq)]
pub(crate) struct Frame {
    pub(crate) id: Option<u64>,
    pub(crate) data: Value,
}

impl Frames {
    pub(crate) async fn text(&mut self) -> Option<String> {
        Some(String::from_utf8(self.0.next().await?.unwrap().into()).unwrap())
    }

    /// The frames up to and including the first whose type ends like this.
    pub(crate) async fn until(&mut self, kind: &str) -> Vec<Frame> {
        let mut frames = Vec::new();
        loop {
            let text = self.text().await.expect("the stream has ended");
            let field = |name| text.lines().find_map(|line| line.strip_prefix(name));
            let Some(data) = field("data: ") else { continue };
            let data: Value = serde_json::from_str(data).unwrap();
            let last = data["type"].as_str().unwrap().ends_with(kind);
            frames.push(Frame { id: field("id: ").map(|id| id.parse().unwrap()), data });
            if last {
                return frames;
            }
        }
    }
}

/// Each operation of the document as its method, its path and its description.
pub(crate) fn operations() -> impl Iterator<Item = (String, &'static str, &'static Value)> {
    SPEC["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        let methods = methods.as_object().unwrap().iter();
        methods.map(|(method, operation)| (method.to_uppercase(), path.as_str(), operation))
    })
}

/// `path` with well-formed parameters.
pub(crate) fn filled(path: &str, id: &str) -> String {
    path.replace("{id}", id)
        .replace("{prompt}", "p")
        .replace("{name}", "n")
        .replace("{blob}", &"0".repeat(64))
}
