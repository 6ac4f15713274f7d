//! Replays recorded provider traffic through the adapters, over HTTP on loopback.
//!
//! The folder has `anthropic/`, `openai-chat/` and `openai-responses/`, with `NAME.sse`,
//! `NAME.expected.json` and sometimes `NAME.next-request.json`; and `http-errors/`, whose files hold
//! `{status, class, body}`.

mod costs;
mod next_request;
#[path = "../../../crates/provider/tests/it/server.rs"]
mod server;
#[path = "../../../crates/provider/tests/it/session.rs"]
mod session;
mod streams;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use abide_domain::{
    ProviderRequest,
    ports::{Blobs, Provider, ResponseStream, StoreError},
};
use abide_provider::{Endpoint, ModelOptions, Protocol};
use abide_schema::{Blob, BlobId};
use anyhow::{Context, Result, bail, ensure};
use futures_util::StreamExt;
use serde_json::{Value, json};

use self::server::{Reply, Server};

const FOLDERS: [(&str, Protocol); 3] = [
    ("anthropic", Protocol::Anthropic),
    ("openai-chat", Protocol::OpenAiChat),
    ("openai-responses", Protocol::OpenAi),
];

pub(crate) fn run(folder: &Path) -> Result<()> {
    crate::block_on(replay(folder))
}

async fn replay(folder: &Path) -> Result<()> {
    let [mut streams, mut requests, mut errors, mut costs] = [Tally::default(); 4];
    for (name, protocol) in FOLDERS {
        for path in files(&folder.join(name), "sse")? {
            let body = fs::read(&path)?;
            let expected = read_json(&path.with_extension("expected.json"))?;
            streams.add(&path, streams::check(protocol, &body, &expected).await);
            let path = path.with_extension("next-request.json");
            if path.exists() {
                requests.add(&path, next_request::check(protocol, &body, &read_json(&path)?).await);
            }
        }
    }
    for path in files(&folder.join("http-errors"), "json")? {
        errors.add(&path, check_error(&read_json(&path)?).await);
    }
    for case in &costs::CASES {
        let path = folder.join(case.0);
        costs.add(&path, costs::check(&path, case).await);
    }
    let tallies = [
        (streams, "streams match, whole and a byte at a time"),
        (errors, "error bodies get their class in every protocol"),
        (requests, "next requests agree"),
        (costs, "costs are as the vendors' prices give"),
    ];
    for (Tally { passed, all }, what) in tallies {
        println!("recordings: {passed} of {all} {what}");
    }
    ensure!(tallies.iter().all(|(tally, _)| tally.passed == tally.all), "some recordings differ");
    Ok(())
}

#[derive(Clone, Copy, Default)]
struct Tally {
    passed: usize,
    all: usize,
}

impl Tally {
    fn add(&mut self, path: &Path, outcome: Result<()>) {
        self.all += 1;
        match outcome {
            Ok(()) => self.passed += 1,
            Err(error) => eprintln!("{}: {error:#}", path.display()),
        }
    }
}

async fn check_error(recorded: &Value) -> Result<()> {
    let status = recorded["status"].as_u64().context("it has no status")?.try_into()?;
    let class = match recorded["class"].as_str() {
        Some("rate-limit") => &json!("transient"),
        // The recording is labelled by its status, but the fault is the model's, so Abide retries.
        _ if recorded["body"]["error"]["code"] == "tool_use_failed" => &json!("transient"),
        _ => &recorded["class"],
    };
    for (_, protocol) in FOLDERS {
        let server = Server::start([Reply::json(status, &recorded["body"])]).await?;
        let Some(Err(error)) = ask_anything(protocol, &server)?.next().await else {
            bail!("{protocol} sees no error");
        };
        compare("the class", &json!(error.failure.kind), class)?;
    }
    Ok(())
}

fn provider(protocol: Protocol, model: &str, server: &Server) -> Result<Arc<dyn Provider>> {
    let endpoint = Endpoint::default().base_url(&server.url).without_key();
    Ok(protocol.provider(model, &endpoint, ModelOptions::default())?)
}

fn ask_anything(protocol: Protocol, server: &Server) -> Result<ResponseStream> {
    let provider = provider(protocol, "recorded", server)?;
    let request = ProviderRequest::new("s1".parse()?, provider.origin(), []);
    Ok(provider.stream(request, Arc::new(NoBlobs)))
}

struct NoBlobs;

#[async_trait::async_trait]
impl Blobs for NoBlobs {
    async fn put(&self, _: Blob) -> Result<(), StoreError> {
        Err(StoreError::Refused("recordings have no blobs".into()))
    }

    async fn get(&self, _: &BlobId) -> Result<Option<Blob>, StoreError> {
        Ok(None)
    }
}

fn compare(what: &str, ours: &Value, recorded: &Value) -> Result<()> {
    let shown = |value: &Value| value.to_string().chars().take(600).collect::<String>();
    ensure!(ours == recorded, "{what} is {}, not {}", shown(ours), shown(recorded));
    Ok(())
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn files(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let entries =
        fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|own| own == extension));
    paths.sort();
    ensure!(!paths.is_empty(), "{} has no .{extension} file", folder.display());
    Ok(paths)
}

fn read_json(path: &Path) -> Result<Value> {
    let read = || Ok::<_, anyhow::Error>(serde_json::from_slice(&fs::read(path)?)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}
