//! Puts many sessions to sleep through a real server, and measures what they cost while they sleep
//! and how late a timer fires among them.

use std::{ops::Range, path::Path, time::Duration};

use abide_schema::Status;
use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::responder::{self, Reply};
use crate::server::Server;

/// The baseline has these, so that caches and allocator pools are full before it is measured.
const BASELINE_SESSIONS: usize = 2000;
const CLIENTS: usize = 32;
const WEEK_SECONDS: f64 = 7.0 * 86_400.0;
const IDLE_SAMPLE: Duration = Duration::from_secs(10);
const TIMERS: usize = 100;

#[derive(Debug, clap::Args)]
#[group(id = "sleeping")]
pub(super) struct Args {
    /// How many sleeping sessions are added to the baseline.
    #[arg(long, default_value_t = 100_000)]
    sleepers: usize,
}

pub(super) async fn run(args: &Args, binary: &Path) -> Result<()> {
    let model = responder::start(reply).await?;
    let mut server = Server::start(binary, &model, &["--tool=sleep"])?;
    let total = BASELINE_SESSIONS + args.sleepers;

    put_to_sleep(&server, 0..BASELINE_SESSIONS).await?;
    report_idle(&server, &format!("{BASELINE_SESSIONS} sleeping")).await?;
    put_to_sleep(&server, BASELINE_SESSIONS..total).await?;
    report_idle(&server, &format!("{total} sleeping")).await?;
    server.kill()?;
    server.restart()?;
    report_idle(&server, &format!("{total} sleeping, after a restart")).await?;

    let timers = stream::iter(0..TIMERS).map(|timer| lateness(&server, timer));
    let mut late: Vec<i64> = timers.buffer_unordered(TIMERS).try_collect().await?;
    late.sort_unstable();
    let (median, latest) = (late[TIMERS / 2], late[TIMERS - 1]);
    println!("{TIMERS} timers fired {median} ms late at the median, and {latest} ms at most");

    let sessions: Vec<Value> = server.list("/v1/sessions?status=waiting&limit=1000").await?;
    let asleep = sessions.iter().filter(|it| it["reason"]["type"] == "sleep").count();
    ensure!(asleep == total, "{asleep} of {total} sessions are asleep");
    Ok(())
}

async fn put_to_sleep(server: &Server, numbers: Range<usize>) -> Result<()> {
    let start = |number| async move {
        let session = format!("s{number}");
        send(server, &session, WEEK_SECONDS).await?;
        let path = format!("/v1/sessions/{session}");
        while server.call("GET", &path, Value::Null).await?["status"] == json!(Status::Running) {
            sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    };
    stream::iter(numbers).map(start).buffer_unordered(CLIENTS).try_collect().await
}

async fn send(server: &Server, session: &str, seconds: f64) -> Result<()> {
    server.call("POST", "/v1/sessions", json!({ "id": session })).await?;
    let prompt = json!({ "id": "p", "text": seconds.to_string() });
    server.call("POST", &format!("/v1/sessions/{session}/prompts"), prompt).await.map(drop)
}

async fn report_idle(server: &Server, label: &str) -> Result<()> {
    // Tokio ends its spare blocking threads after ten seconds, and their CPU time leaves with them.
    sleep(Duration::from_secs(12)).await;
    let before = server.cpu_time()?;
    sleep(IDLE_SAMPLE).await;
    let share = server.cpu_time()?.checked_sub(before).context("a thread has ended")?;
    let percent = 100.0 * share.div_duration_f64(IDLE_SAMPLE);
    println!("{label}: {:.1} MB, {percent:.2}% of a core", server.memory()? as f64 / 1e6);
    Ok(())
}

/// The milliseconds from the end of a short sleep to its result in the log.
async fn lateness(server: &Server, timer: usize) -> Result<i64> {
    let session = format!("timer{timer}");
    // The timers are spread over many polls, at every phase of one.
    send(server, &session, 2.0 + timer as f64 * 0.037).await?;
    server.call("GET", &format!("/v1/sessions/{session}/prompts/p?wait=60"), Value::Null).await?;
    let log: Vec<Value> = server.list(&format!("/v1/sessions/{session}/log?limit=100")).await?;
    let find = |name: &str| {
        let kind = format!("session.next.{name}.1");
        log.iter().find(|event| event["type"] == kind).context(format!("no {kind} in {session}"))
    };
    let due = find("tool.suspended")?["data"]["on"]["until"].as_i64().context("no end")?;
    Ok(find("tool.success")?["time"].as_i64().context("no time")? - due)
}

/// The model sleeps for as many seconds as its prompt says.
fn reply(messages: &[Value]) -> Reply {
    match messages.last().and_then(|last| responder::text(last).parse::<f64>().ok()) {
        Some(seconds) => Reply::Call("sleep", json!({ "seconds": seconds })),
        None => Reply::Text("Awake".into()),
    }
}
