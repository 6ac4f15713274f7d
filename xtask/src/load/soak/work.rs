//! The soak's mixed work. A prompt's text names its job, and the model acts on that name.

use std::{cell::Cell, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::time::{MissedTickBehavior, interval, sleep};

use crate::{
    load::responder::{self, Reply},
    server::Server,
};

/// The small context window makes the long sessions compact again and again.
pub(super) const OPTIONS: &[&str] =
    &["--db=abide.db", "--allow=bash", "--tool=task", "--tool=sleep", "--context-window=16000"];
const JOBS: [&str; 8] =
    ["chat", "command", "approval", "nap", "child", "remote", "interrupted", "long"];
/// Each client starts a job at most this often, so that the load does not depend on the machine.
const PACE: Duration = Duration::from_millis(400);
const TENANTS: usize = 5;

pub(super) fn reply(messages: &[Value]) -> Reply {
    let last = messages.last().filter(|message| message["role"] == "user");
    match last.map(responder::text) {
        Some("command") => Reply::Call("bash", json!({ "command": "seq 200" })),
        Some("approval") => Reply::Call("write", json!({ "path": "note", "content": "Done" })),
        Some("nap") => Reply::Call("sleep", json!({ "seconds": 0.2 })),
        Some("interrupted") => Reply::Call("sleep", json!({ "seconds": 3600 })),
        Some("child") => Reply::Call("task", json!({ "prompt": "command" })),
        Some("remote") => Reply::Call("refund", json!({})),
        _ => Reply::Text("A long answer. ".repeat(100)),
    }
}

/// Does one job after another, for ever.
pub(super) async fn client(server: &Server, client: usize, jobs: &Cell<usize>) -> Result<()> {
    let mut ticks = interval(PACE);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for (number, job) in JOBS.into_iter().cycle().enumerate().skip(client) {
        ticks.tick().await;
        let session = match job {
            "long" => format!("long-{client}"),
            _ => format!("{job}-{client}-{number}"),
        };
        let done = run_job(server, job, &session, number).await;
        done.with_context(|| format!("the job in {session} failed"))?;
        jobs.update(|count| count + 1);
    }
    Ok(())
}

async fn run_job(server: &Server, job: &str, session: &str, number: usize) -> Result<()> {
    // A tenant's sessions have none of the server's tools, so only this job needs none.
    let tenant =
        if job == "chat" { format!("tenant=t{}", number % TENANTS) } else { String::new() };
    let path = |rest: &str| format!("/v1/sessions/{session}{rest}?{tenant}");
    let mut new_session = json!({ "id": session });
    if job == "remote" {
        let schema = json!({ "type": "object" });
        new_session["tools"] =
            json!([{ "name": "refund", "description": "", "inputSchema": schema }]);
    }
    server.call("POST", &format!("/v1/sessions?{tenant}"), new_session).await?;
    // This subscriber never reads, and goes away without a word.
    let _subscriber =
        if job == "child" { Some(server.follow(session, false).await?) } else { None };
    let id = format!("p{number}");
    server.call("POST", &path("/prompts"), json!({ "id": id, "text": job })).await?;

    if matches!(job, "approval" | "interrupted") {
        while server.call("GET", &path(""), Value::Null).await?["status"] == "running" {
            sleep(Duration::from_millis(20)).await;
        }
    }
    if job == "approval" {
        let requests: Vec<Value> = server.list(&format!("/v1/requests?session={session}")).await?;
        let request = requests.first().and_then(|it| it["id"].as_str()).context("no request")?;
        server.call("POST", &format!("/v1/requests/{request}"), json!({ "type": "allow" })).await?;
    } else if job == "interrupted" {
        server.call("POST", &path("/interrupt"), json!({})).await?;
    }

    let wait = format!("{}&wait=60", path(&format!("/prompts/{id}")));
    let outcome = &server.call("GET", &wait, Value::Null).await?["outcome"];
    let expected = if job == "interrupted" { "interrupted" } else { "completed" };
    ensure!(outcome["status"] == expected, "the outcome is {outcome}");
    if job == "command" {
        server.call("DELETE", &path(""), json!({})).await?;
    }
    Ok(())
}

/// Runs the remote calls, for ever.
pub(super) async fn worker(server: &Server) -> Result<()> {
    for number in 0_u64.. {
        let claim = json!({ "id": format!("claim-{number}"), "waitMs": 5000 });
        let claimed = server.call("POST", "/v1/calls/claim", claim).await?;
        for call in claimed["items"].as_array().into_iter().flatten() {
            let path = format!("/v1/calls/{}/result", call["id"].as_str().context("no id")?);
            server.call("POST", &path, json!({ "token": call["token"], "output": "Done" })).await?;
        }
    }
    Ok(())
}
