//! A model, tools and a context source that do whatever chance says.

use std::{sync::Arc, time::Duration};

use abide_runner::{
    Blobs, BoxError, Clock, Context, ContextSource, FailureKind, FileChange, FileContent,
    FileRestore, Files, Finish, FnTool, Guard, GuardVerdict, Item, Profile, Provider,
    ProviderError, ProviderRequest, Question, ResponseStream, StreamItem, Timestamp, ToolError,
    ToolOutput, Usage, tool_fn,
};
use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};

use super::{link::LocalClock, waits, workers, world::World};
use crate::Reply;

const TOOLS: [&str; 7] = ["charge", "charge", "lookup", "lookup", "deploy", "ask", "missing"];

pub(super) struct Model {
    pub(super) clock: LocalClock,
    pub(super) origin: &'static str,
}

impl Provider for Model {
    fn origin(&self) -> &str {
        self.origin
    }

    fn cost_micros(&self, usage: &Usage, _: Timestamp) -> Option<u64> {
        (self.origin != "second").then(|| usage.total())
    }

    fn takes_pdfs(&self) -> bool {
        true
    }

    fn stream(&self, request: ProviderRequest, _: Arc<dyn Blobs>) -> ResponseStream {
        let clock = self.clock.clone();
        if let Some(hold) = clock.world.hold() {
            return hold.pass().map(Reply::into_stream).flatten_stream().boxed();
        }
        let has_pdf =
            matches!(request.items().last(), Some(Item::User { pdfs, .. }) if !pdfs.is_empty());
        if has_pdf && clock.world.strikes("provider: refuses a PDF", 3) {
            let refusal = ProviderError::new(FailureKind::InvalidRequest, "It cannot be read");
            return Reply::new().error(refusal).into_stream();
        }
        let items = reply(&clock.world).into_stream().then(move |item| {
            let world = &clock.world;
            let delay = if world.strikes("provider: stall", 300) {
                world.millis(3000..9000)
            } else {
                world.millis(0..40) * u32::from(world.one_in(4))
            };
            let sleep = clock.sleep(delay);
            async move {
                sleep.await;
                item
            }
        });
        items.boxed()
    }
}

fn reply(world: &World) -> Reply {
    let mut reply = Reply::new();
    if world.strikes("provider: error before any output", 16) {
        let billed = if world.one_in(4) { reply.usage(20, 0) } else { reply };
        return billed.error(error(world));
    }
    if world.one_in(8) {
        reply = reply.reasoning("Let me see", json!({ "signature": "x" }));
    }
    if world.one_in(30) {
        reply = reply.item(StreamItem::Opaque { opaque: json!({ "type": "new" }) });
    }
    if world.one_in(20) {
        reply = reply.hosted_call("search", "search", json!({}));
        if world.one_in(2) {
            return reply.finish(Finish::Pause);
        }
        reply = reply.hosted_result("search", json!({ "found": 1 }));
    }
    let calls =
        if world.one_in(if world.is_healed() { 4 } else { 2 }) { world.number(1..4) } else { 0 };
    for _ in 0..calls {
        let tools: &[_] = if world.has_workers() && !world.one_in(3) {
            &workers::TOOLS
        } else if world.has_waits() && world.one_in(2) {
            &waits::TOOLS
        } else {
            &TOOLS
        };
        reply = reply.call(world.pick(tools).unwrap_or_default(), json!({}));
    }
    if calls == 0 {
        reply = reply.text(if world.one_in(2) { "{}" } else { "That is all there is to it." });
    }
    match reply.usage(world.number(20..200) as u32, 10) {
        reply if world.strikes("provider: error after output", 40) => reply.error(error(world)),
        reply if world.strikes("provider: stream cut off", 80) => reply.eof(),
        reply => reply,
    }
}

fn error(world: &World) -> ProviderError {
    let error = |kind| ProviderError::new(kind, "A simulated fault");
    match world.number(0..9) {
        0 => error(FailureKind::Auth),
        1 => error(FailureKind::InvalidRequest).refusing_reasoning(),
        2 | 3 => error(FailureKind::ContextOverflow),
        4 => error(FailureKind::Transient).retry_after(world.millis(0..12_000)),
        5 => error(FailureKind::InvalidRequest).refusing_images(),
        6 => error(FailureKind::Quota),
        _ => error(FailureKind::Transient),
    }
}

pub(super) fn tools(clock: &LocalClock) -> [FnTool; 4] {
    let tool = |name, asks| {
        let clock = clock.clone();
        tool_fn(name, "", move |call, _: Value| work(clock.clone(), call, asks))
    };
    [
        tool("charge", false).concurrency(1),
        tool("lookup", false).repeatable().timeout(Duration::from_secs(2)),
        tool("deploy", false).needs_approval(),
        tool("ask", true),
    ]
}

/// A guard that is slow, and says anything, about `charge`.
pub(super) fn guard(clock: &LocalClock) -> Guard {
    let clock = clock.clone();
    let check = move |_| {
        let clock = clock.clone();
        async move {
            let world = &clock.world;
            clock
                .sleep(world.millis(0..if world.strikes("guard: slow", 10) { 3000 } else { 100 }))
                .await;
            match world.number(0..8) {
                _ if world.hold().is_some() => Ok(GuardVerdict::allow()),
                0 => Ok(GuardVerdict::deny("No")),
                1 => Ok(GuardVerdict::ask("Really?")),
                2 => Err("a simulated fault".into()),
                _ => Ok(GuardVerdict::allow()),
            }
        }
    };
    Guard::before("charge", check).timeout(Duration::from_secs(2))
}

pub(super) async fn work(
    clock: LocalClock,
    call: Context,
    asks: bool,
) -> Result<ToolOutput, ToolError> {
    let world = &clock.world;
    world.count("tool: run");
    if asks {
        call.ask(Question::new("Which one?"))?;
        if call.idempotency_key().ends_with(['0', '1', '2', '3']) {
            call.require_approval("It is unusual")?;
        }
    }
    if world.one_in(12) {
        let content = FileContent::new(b"new".to_vec(), 0o644);
        call.save_file(FileChange::new("notes", FileContent::Absent, content)).await?;
    }
    if world.one_in(5) {
        call.progress("Working");
    }
    let longest = if world.strikes("tool: slow", 20) { 8000 } else { 300 };
    let finished = async {
        match world.hold() {
            Some(hold) => drop(hold.pass().await),
            None => clock.sleep(world.millis(0..longest)).await,
        }
    };
    tokio::select! {
        biased;
        () = call.cancelled() => {
            world.count("tool: cancelled");
            // Some take longer than their grace.
            clock.sleep(world.millis(0..600)).await;
            return Err(ToolError::new("Cleaned up"));
        }
        () = finished => {}
    }
    match world.number(0..12) {
        0 => Err(ToolError::new("It did not work")),
        2 => Err(ToolError::UnknownOutcome("The connection broke".into())),
        1 => Ok(ToolOutput::from("Noted").with_todos(Vec::new())),
        _ => Ok("Done".into()),
    }
}

pub(super) struct Weather(pub(super) LocalClock);

#[async_trait]
impl ContextSource for Weather {
    fn key(&self) -> &str {
        "weather"
    }

    async fn read(&self, _: &Profile) -> Result<Option<String>, BoxError> {
        let world = &self.0.world;
        if world.one_in(3) {
            self.0.sleep(world.millis(1..30)).await;
        }
        if world.strikes("context: unavailable", 30) {
            return Err("a simulated fault".into());
        }
        Ok(Some(if world.one_in(20) { "Rain" } else { "Sun" }.into()))
    }
}

/// A slow disk on which every file has been deleted, so that each can be restored.
pub(super) struct Disk(pub(super) LocalClock);

#[async_trait]
impl Files for Disk {
    async fn read(&self, _: &Profile, _: &[String], _: &str) -> Result<FileContent, BoxError> {
        Ok(FileContent::Absent)
    }

    async fn restore(&self, _: &Profile, _: &FileRestore, _: FileContent) -> Result<(), BoxError> {
        self.0.sleep(self.0.world.millis(0..500)).await;
        Ok(())
    }
}
