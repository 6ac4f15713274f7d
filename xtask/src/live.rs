//! Runs each protocol against a real model server, through the real runtime and store.

use std::{path::Path, time::Duration};

use abide_provider::{Endpoint, ModelOptions, Protocol};
use abide_runner::{
    CallState, Context, EventBody, FailureKind, MessageBody, OutcomeStatus, Runtime,
    RuntimeBuilder, ToolError, tool_fn,
};
use abide_store_sqlite::SqliteStore;
use anyhow::{Context as _, Result, bail, ensure};

const WEATHER: &str = "It is sunny and 21 degrees.";
/// About 250 tokens go into each, so this overflows a window of up to a few thousand.
const MAX_FILLING_PROMPTS: usize = 20;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Place {
    city: String,
}

async fn get_weather(_: Context, place: Place) -> Result<String, ToolError> {
    Ok(format!("{}: {WEATHER}", place.city))
}

pub(crate) fn run(base_url: &str, model: &str) -> Result<()> {
    let folder = tempfile::tempdir()?;
    crate::block_on(async {
        for &protocol in Protocol::ALL {
            let builder = |name| builder(protocol, base_url, model, folder.path(), name);
            let seen = round_trip(builder("tool").await?).await.context(protocol)?;
            println!("{protocol}: {seen}");
            let seen = overflow(builder("overflow").await?).await.context(protocol)?;
            println!("{protocol}: {seen}");
        }
        Ok(())
    })
}

/// The runtime is not told the model's window, so only the server's error can start a compaction.
async fn builder(
    protocol: Protocol,
    base_url: &str,
    model: &str,
    folder: &Path,
    name: &str,
) -> Result<RuntimeBuilder> {
    let mut options = ModelOptions::default();
    options.temperature = Some(0.0);
    options.max_output_tokens = Some(96);
    let provider =
        protocol.provider(model, &Endpoint::default().base_url(base_url).without_key(), options)?;
    let store = SqliteStore::open(folder.join(format!("{protocol}-{name}.db"))).await?;
    Ok(Runtime::builder(store).provider(provider))
}

async fn round_trip(builder: RuntimeBuilder) -> Result<String> {
    let tool = tool_fn("get_weather", "Get the weather for a city", get_weather);
    let runtime = builder.tool(tool).max_steps(2).start().await?;
    let session = runtime.session("s1").await?;
    let outcome = session.prompt("Call get_weather for Paris.").await?.outcome().await?;
    let transcript = session.transcript().await?;
    runtime.shutdown(Duration::ZERO).await;

    let steps = transcript.iter().filter_map(|message| match &message.body {
        MessageBody::Assistant(step) => Some(step),
        _ => None,
    });
    let mut calls = steps.flat_map(|step| step.calls());
    let call = calls.find(|call| matches!(call.state, CallState::Completed { .. }));
    let call = call.with_context(|| format!("no tool ran: {outcome:?}"))?;
    ensure!(outcome.status == OutcomeStatus::Completed, "no answer followed the call: {outcome:?}");
    Ok(format!("ran {}({}), then answered {:?}", call.name, call.arguments, outcome.text))
}

async fn overflow(builder: RuntimeBuilder) -> Result<String> {
    let runtime = builder.start().await?;
    let session = runtime.session("s1").await?;
    for count in 1..=MAX_FILLING_PROMPTS {
        let notes: String =
            (1..=20).map(|n| format!("Box {n} on shelf {count} holds apples. ")).collect();
        let prompt = format!("{notes}\nWhat fruit is in the boxes? Answer in one word.");
        let outcome = session.prompt(prompt).await?.outcome().await?;

        let mut cause = None;
        for record in session.events(0, 10_000).await? {
            match (record.decode()?.body, &cause) {
                (EventBody::CompactionStarted { overflow, .. }, _) => cause = overflow,
                (EventBody::CompactionEnded { summary, .. }, Some(cause)) => {
                    runtime.shutdown(Duration::ZERO).await;
                    ensure!(outcome.status == OutcomeStatus::Completed, "no answer: {outcome:?}");
                    return Ok(format!(
                        "prompt {count} overflowed ({cause}), was compacted to a summary of {} bytes, then answered {:?}",
                        summary.len(),
                        outcome.text,
                    ));
                }
                _ => {}
            }
        }
        if let Some(error) = outcome.error.filter(|error| error.kind != FailureKind::OutputLimit) {
            bail!("prompt {count} failed: {error}");
        }
    }
    bail!("nothing overflowed: start the server with a context of 1024 tokens")
}
