//! Owning the history: revert, fork, export, import and delete.

mod delete;
mod export;
mod fork;
mod hostile;
mod revert;

use std::sync::{Arc, Mutex};

use abide_testkit::MemoryStore;
use futures_util::TryStreamExt;

use crate::harness::*;

/// A context source whose text a scenario can change.
#[derive(Clone)]
struct Weather(Arc<Mutex<&'static str>>);

impl Weather {
    fn new(text: &'static str) -> Self {
        Self(Arc::new(Mutex::new(text)))
    }

    fn turn(&self, text: &'static str) {
        *self.0.lock().unwrap() = text;
    }
}

#[async_trait]
impl ContextSource for Weather {
    fn key(&self) -> &str {
        "weather"
    }

    async fn read(&self, _: &Profile) -> Result<Option<String>, BoxError> {
        Ok(Some(self.0.lock().unwrap().to_string()))
    }
}

/// Another store, whose runtime runs nothing.
async fn elsewhere(w: &World) -> Runtime {
    let builder = Runtime::builder(MemoryStore::new()).clock(w.clock.clone());
    builder.scope(Scope::Nothing).start().await.unwrap()
}

async fn exported(session: &Session) -> Vec<String> {
    session.export().await.unwrap().try_collect().await.unwrap()
}

async fn import(runtime: &Runtime, lines: &[String], trust: Trust) -> Result<Copied, Error> {
    runtime.import_file(lines.concat().as_bytes(), trust).await
}

async fn run(session: &Session, text: &str) -> Outcome {
    session.prompt(text).id(text).await.unwrap().outcome().await.unwrap()
}

/// The position of each message.
async fn seqs(session: &Session) -> Vec<Seq> {
    session.transcript().await.unwrap().iter().map(|message| message.seq).collect()
}

fn system(request: &ProviderRequest) -> String {
    request.system.concat()
}

/// Sends `text` with an image of the same bytes, and returns the image's blob.
async fn show(session: &Session, text: &str) -> Blob {
    let prompt = session.prompt(text).image("image/png", text.as_bytes());
    prompt.await.unwrap().outcome().await.unwrap();
    Blob::new(text.as_bytes())
}

/// Gives `s1` two turns, and a summary that replaces the first.
async fn compacted(w: &World, node: &Node) {
    w.script(["long ".repeat(100).as_str().into(), "two done".into(), "the gist".into()]);
    node.run("one").await;
    node.run("two").await;
    assert_eq!(node.session.compact().await.unwrap(), Compacted::Summarized);
}

/// Has `s1` call the tool that needs approval, and allows that for the session.
async fn grant(w: &World, node: &Node) {
    w.script([calls([("risky", "granted")])]);
    node.send("grant").await.settled().await.unwrap();
    let request = node.session.requests().await.unwrap().remove(0);
    node.runtime.answer(request.id, Answer::AllowSession, "ada").await.unwrap();
    node.session.outcome("grant").await.unwrap();
}

/// Whether `session` must ask before it runs the tool that needs approval.
async fn asks_first(w: &World, session: &Session) -> bool {
    w.script([calls([("risky", "probe")])]);
    session.prompt("probe").await.unwrap().settled().await.unwrap();
    session.info().await.unwrap().reason == Some(Reason::Approval)
}

fn kind<T>(result: Result<T, Error>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}
