//! The workload that the benchmarks share with the peers' scripts.
//!
//! A step is one model call, with 200 bytes of text and one call of `echo`, and that tool's 1 KiB
//! result. After the last step one more model call gives the final text.

pub mod steps;

use std::{
    path::Path,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use abide_runner::{
    Blobs, FailureKind, Finish, Item, Provider, ProviderError, ProviderRequest, ResponseStream,
    StreamItem,
};
use anyhow::Context;
use futures_util::{StreamExt, stream};

/// The prompt of every session.
pub const PROMPT: &str = "Call echo until you are done.";
/// The answer of every session.
pub const FINAL: &str = "done";
/// The size of a step's text.
pub const TEXT_BYTES: usize = 200;
/// The size of a step's tool result.
pub const RESULT_BYTES: usize = 1024;

/// The arguments of `echo`.
#[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
pub struct Echo {
    /// The number of the step, from 0.
    pub step: usize,
}

impl Echo {
    /// What the tool returns.
    pub fn result(&self) -> String {
        padded(format!("result {} ", self.step), RESULT_BYTES, "r")
    }
}

fn padded(text: String, length: usize, filler: &str) -> String {
    let padding = filler.repeat(length.saturating_sub(text.len()));
    text + &padding
}

/// A function of the history that it is handed. Like the peers' model, it checks the first item and
/// the length, and serializes nothing.
#[derive(Debug, Clone)]
pub struct Model {
    steps: usize,
    requests: Arc<Mutex<Vec<Instant>>>,
}

impl Model {
    /// Calls `echo` this many times in each session.
    pub fn new(steps: usize) -> Self {
        Self { steps, requests: Arc::default() }
    }

    /// When each request came.
    pub fn requests(&self) -> Vec<Instant> {
        self.requests.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn reply(&self, step: usize) -> Vec<StreamItem> {
        let done = step >= self.steps;
        let text =
            if done { FINAL.into() } else { padded(format!("step {step} "), TEXT_BYTES, "t") };
        let mut items = vec![
            StreamItem::TextStart { id: "text".into() },
            StreamItem::Delta { id: "text".into(), text },
            StreamItem::End { id: "text".into(), opaque: None },
        ];
        if !done {
            let id = format!("call-{step}");
            items.extend([
                StreamItem::CallStart { id: id.clone(), name: "echo".into(), hosted: false },
                StreamItem::Delta { id: id.clone(), text: format!(r#"{{"step":{step}}}"#) },
                StreamItem::CallEnd { id, name: "echo".into(), opaque: None },
            ]);
        }
        items.push(StreamItem::Finish {
            reason: if done { Finish::Stop } else { Finish::ToolCalls },
        });
        items
    }
}

impl Provider for Model {
    fn origin(&self) -> &str {
        "scripted/model"
    }

    fn stream(&self, request: ProviderRequest, _: Arc<dyn Blobs>) -> ResponseStream {
        self.requests.lock().unwrap_or_else(PoisonError::into_inner).push(Instant::now());
        if !matches!(request.items().next(), Some(Item::User { text, .. }) if text == PROMPT) {
            let error = ProviderError::new(FailureKind::InvalidRequest, "the history is broken");
            return stream::iter([Err(error)]).boxed();
        }
        stream::iter(self.reply(request.message_count() - 1)).map(Ok).boxed()
    }
}

/// The most memory that this process has had resident. It needs Linux.
pub fn peak_rss_bytes() -> anyhow::Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    Ok(line.trim().trim_end_matches(" kB").parse::<u64>()? * 1024)
}

/// The size of an SQLite database, with its journal.
pub fn database_bytes(path: &str) -> u64 {
    let files = ["", "-wal", "-journal"].map(|suffix| format!("{path}{suffix}"));
    files.iter().filter_map(|file| Path::new(file).metadata().ok()).map(|file| file.len()).sum()
}

/// Refuses to measure on a database that has been used.
pub fn ensure_fresh(path: &str) -> anyhow::Result<()> {
    anyhow::ensure!(!Path::new(path).exists(), "{path} exists; a measurement needs a new database");
    Ok(())
}

/// The middle one of `times`, in milliseconds.
pub fn median_ms(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times.get(times.len() / 2).map_or(f64::NAN, |time| time.as_secs_f64() * 1000.0)
}
