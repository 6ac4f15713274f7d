//! Reads one stream to its end, and checks it.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::Value;
use tokio::io::AsyncBufReadExt;

use crate::server::Response;

#[derive(Default)]
pub(super) struct Heard {
    /// How many durable events came.
    pub(super) events: u64,
    /// How many of the model's timed deltas the durable text holds.
    pub(super) words: usize,
    /// One for each timed delta that came live.
    pub(super) latencies: Vec<Duration>,
}

impl Heard {
    fn time(&mut self, text: &Value, epoch: Instant) {
        let sent = text.as_str().and_then(|text| text.strip_prefix('@')?.trim_end().parse().ok());
        let latency = |sent| epoch.elapsed().saturating_sub(Duration::from_micros(sent));
        self.latencies.extend(sent.map(latency));
    }
}

pub(super) async fn of_abide(mut stream: Response, epoch: Instant) -> anyhow::Result<Heard> {
    let mut heard = Heard::default();
    loop {
        let frame = next(&mut stream).await?.context("a stream ended before its turn did")?;
        let Some(seq) = frame["seq"].as_u64() else {
            heard.time(&frame["text"], epoch);
            continue;
        };
        ensure!(seq == heard.events, "event {seq} came in place of {}", heard.events);
        heard.events += 1;
        if frame["type"] == "session.next.text.ended.1" {
            heard.words += frame["data"]["text"].as_str().unwrap_or_default().matches('@').count();
        } else if frame["type"] == "session.next.turn.ended.1" {
            ensure!(frame["data"]["verdict"]["status"] == "completed", "a turn failed: {frame}");
            return Ok(heard);
        }
    }
}

pub(super) async fn of_model(mut stream: Response, epoch: Instant) -> anyhow::Result<Heard> {
    let mut heard = Heard::default();
    while let Some(frame) = next(&mut stream).await? {
        heard.time(&frame["choices"][0]["delta"]["content"], epoch);
    }
    Ok(heard)
}

async fn next(stream: &mut Response) -> anyhow::Result<Option<Value>> {
    let mut lines = stream.lines();
    while let Some(line) = lines.next_line().await? {
        if let Some(json) = line.strip_prefix("data: ").filter(|json| *json != "[DONE]") {
            return Ok(Some(serde_json::from_str(json)?));
        }
    }
    Ok(None)
}
