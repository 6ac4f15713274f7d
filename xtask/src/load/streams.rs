//! Many sessions stream at once, each to one subscriber.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use futures_util::{
    FutureExt, StreamExt, TryStreamExt,
    future::{BoxFuture, try_join_all},
    stream,
};
use serde_json::json;

use super::{
    model::{self, Model, Script},
    subscriber::{self, Heard},
};
use crate::server::{self, Server};

/// How many requests set sessions up at once.
const SETUP_WIDTH: usize = 32;
const TIME_LIMIT: Duration = Duration::from_secs(600);

#[derive(Debug, clap::Args)]
#[group(id = "streams")]
pub(super) struct Args {
    /// How many sessions stream at once.
    #[arg(long, default_value_t = 1000)]
    sessions: usize,
    /// How many of their subscribers read nothing until the others have finished.
    #[arg(long, default_value_t = 100)]
    stalled: usize,
    /// How many deltas each response has.
    #[arg(long, default_value_t = 600)]
    deltas: usize,
    /// The time between two deltas of a response, in milliseconds.
    #[arg(long, default_value_t = 50)]
    interval: u64,
    /// How many of the stalled sessions get a response so long that it overflows the sockets'
    /// buffers. Only those stall the server's side too, which shows as lost live deltas.
    #[arg(long, default_value_t = 2)]
    flooded: usize,
    /// Fail if the server's peak memory reaches this many megabytes.
    #[arg(long, default_value_t = 300)]
    max_memory: u64,
}

pub(super) async fn run(args: &Args, binary: &Path) -> anyhow::Result<()> {
    ensure!(args.stalled < args.sessions, "--stalled must be less than --sessions");
    ensure!(args.deltas > 0 && args.interval > 0, "--deltas and --interval must be more than 0");
    let load = async {
        let through = through_abide(args, binary).await?;
        let direct = direct(args).await?;
        println!("delta latency, model to subscriber  p50      p99      max");
        println!("  through Abide                {}", quantiles(through));
        println!("  the same load without it     {}", quantiles(direct));
        Ok(())
    };
    tokio::time::timeout(TIME_LIMIT, load).await.context("the load did not finish")?
}

impl Args {
    fn script(&self, streams: usize) -> Script {
        Script {
            streams,
            deltas: self.deltas,
            interval: Duration::from_millis(self.interval),
            epoch: Instant::now(),
        }
    }
}

async fn through_abide(args: &Args, binary: &Path) -> anyhow::Result<Vec<Duration>> {
    let script = args.script(args.sessions);
    let model = Model::start(script).await?;
    let server = Server::start(binary, &format!("http://{}/v1", model.address), &[])?;
    let begin = async |session: usize| {
        let id = format!("s{session}");
        server.call("POST", "/v1/sessions", json!({ "id": id })).await?;
        let is_stalled = session < args.stalled;
        let events = server.follow(&id, is_stalled).await?;
        let text = if is_stalled && session < args.flooded { model::LONG } else { "Go" };
        server.call("POST", &format!("/v1/sessions/{id}/prompts"), json!({ "text": text })).await?;
        let listen = subscriber::of_abide(events, script.epoch);
        // A future that is not spawned reads nothing until it is awaited.
        anyhow::Ok(if is_stalled { listen.boxed() } else { spawn(listen) })
    };
    let begun = stream::iter(0..args.sessions).map(begin).buffered(SETUP_WIDTH);
    let mut stalled: Vec<_> = begun.try_collect().await?;
    let reading = try_join_all(stalled.split_off(args.stalled)).await?;
    let stalled = try_join_all(stalled).await?;
    let megabytes = server.peak_memory()? / 1_000_000;

    for (session, heard) in stalled.iter().chain(&reading).enumerate() {
        let info = server.call("GET", &format!("/v1/sessions/s{session}"), json!({})).await?;
        ensure!(info["head"] == heard.events - 1, "s{session} did not get its whole log");
        ensure!(heard.words == args.deltas, "the text of s{session} has {} deltas", heard.words);
    }
    let live = |group: &[Heard]| {
        let heard: usize = group.iter().map(|heard| heard.latencies.len()).sum();
        format!("{heard} of {}", group.len() * args.deltas)
    };
    println!("{} sessions, a delta every {} ms each", args.sessions, args.interval);
    println!("every subscriber got each event once, in order, and the whole text");
    println!("live deltas: {} when reading, {} when stalled", live(&reading), live(&stalled));
    println!("the server's peak memory: {megabytes} MB");
    ensure!(megabytes < args.max_memory, "that is not under {} MB", args.max_memory);
    Ok(reading.into_iter().flat_map(|heard| heard.latencies).collect())
}

/// What the machine and this load add by themselves.
async fn direct(args: &Args) -> anyhow::Result<Vec<Duration>> {
    let script = args.script(args.sessions - args.stalled);
    let model = Model::start(script).await?;
    let mut reading = Vec::new();
    for _ in 0..script.streams {
        let response = server::request(model.address, "POST", "/", "{}").await?;
        reading.push(spawn(subscriber::of_model(response, script.epoch)));
    }
    Ok(try_join_all(reading).await?.into_iter().flat_map(|heard| heard.latencies).collect())
}

fn spawn(
    subscriber: impl Future<Output = anyhow::Result<Heard>> + Send + 'static,
) -> BoxFuture<'static, anyhow::Result<Heard>> {
    tokio::spawn(subscriber).map(|joined| joined?).boxed()
}

fn quantiles(mut latencies: Vec<Duration>) -> String {
    latencies.sort_unstable();
    let at = |percent: usize| {
        let latency = latencies.get(latencies.len().saturating_sub(1) * percent / 100);
        format!("{:>9.2}", latency.map_or(f64::NAN, |latency| latency.as_secs_f64() * 1e3))
    };
    format!("{} ms", [50, 99, 100].map(at).concat())
}
