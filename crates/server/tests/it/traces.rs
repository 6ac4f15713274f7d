use std::{
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use abide_runner::Agent;
use serde_json::json;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::harness::{App, TOKEN, call};

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn spans_follow_the_genai_conventions_and_hold_no_content() {
    let log = Log::default();
    let writer = log.clone();
    // Global, because a scoped subscriber misses call sites that other tests reach first.
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::TRACE)
        .with_span_events(FmtSpan::CLOSE)
        .with_writer(move || writer.clone())
        .init();
    let app =
        App::with(|it| it.agent("billing", Agent::new()), |server| server.agents(["billing"]))
            .await;
    app.post("/v1/sessions", json!({ "id": "traced", "agent": "billing" })).await.ok();
    app.model.push(call("complain", "private argument").text("private answer").usage(30, 7));
    app.post("/v1/sessions/traced/prompts", json!({ "text": "private prompt" })).await.ok();
    app.settle("traced").await;
    app.runtime.shutdown(Duration::ZERO).await;

    let log = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    assert!(!log.contains("private") && !log.contains(TOKEN), "{log}");
    let ours: String = log.lines().filter(|line| line.contains("id=traced")).collect();
    for expected in [
        r#"otel.name="invoke_agent billing" gen_ai.operation.name="invoke_agent""#,
        r#"otel.name="chat model" otel.kind="client" gen_ai.operation.name="chat""#,
        r#"gen_ai.provider.name="scripted" gen_ai.request.model="model""#,
        "gen_ai.usage.input_tokens=30 gen_ai.usage.output_tokens=7",
        r#"otel.name="execute_tool complain" gen_ai.operation.name="execute_tool""#,
        r#"error.type="Tool""#,
    ] {
        assert!(ours.contains(expected), "{expected} is not in {ours}");
    }
}
