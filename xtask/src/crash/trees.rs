//! Trees of sub-agents, taken to their end by a server that keeps being killed.
//!
//! A session's prompt is its label, such as `tree0.a.b`. It delegates to two children, down to
//! [`DEPTH`], and answers with their answers. A leaf runs a command, sleeps and answers with its
//! label. So a root's answer lists all its leaves, if no answer was lost on the way.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    process::Command,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::{Duration, Instant},
};

use abide_schema::Status;
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    Database, Fault, Tally,
    model::{Model, Received, Reply},
    script::EFFECTS,
};
use crate::server::Server;

const ROOTS: [&str; 2] = ["tree0", "tree1"];
/// The levels below a root.
const DEPTH: usize = 3;
/// Leaves time for kills to land before a response and inside one.
const PAUSE: Duration = Duration::from_millis(15);
const MAX_LIFE: Duration = Duration::from_millis(150);
/// After this many kills, a round's server is left alone.
const MAX_KILLS_A_ROUND: usize = 40;
/// Trees that are left alone this long and have not ended are stuck.
const TIME_LIMIT: Duration = Duration::from_secs(120);

pub(super) fn work(
    binary: &Path,
    fault: Fault,
    kills_left: &AtomicUsize,
    mut random: fastrand::Rng,
) -> Result<Tally> {
    let mut tally = Tally::default();
    while kills_left.load(Ordering::Relaxed) > 0 {
        let model = Model::start(reply)?;
        let max_runs = format!("--max-runs={}", [2, 8, 100][random.usize(..3)]);
        let database = Database::new(fault)?;
        let options = [
            &format!("--db={}", database.path().display()),
            "--tool=task",
            "--tool=sleep",
            "--allow=bash",
            database.lease_option(),
            &max_runs,
        ];
        let mut server = Server::start(binary, &model.url, &options)?;
        let played = crate::block_on(async {
            play(&mut server, &database, kills_left, &mut random, &mut tally).await?;
            check(&server, &database, binary, &mut tally).await
        });
        if let Err(failure) = played {
            return Err(database.keep(&server.keep_folder(), failure));
        }
        let invalid = model.received().iter().find_map(Received::history_fault);
        ensure!(invalid.is_none(), "a request had an invalid history: {invalid:?}");
    }
    Ok(tally)
}

async fn play(
    server: &mut Server,
    database: &Database,
    kills_left: &AtomicUsize,
    random: &mut fastrand::Rng,
    tally: &mut Tally,
) -> Result<()> {
    for root in ROOTS {
        server.call("POST", "/v1/sessions", json!({ "id": root })).await?;
    }
    // At the limit of runs a new prompt is refused, and a resume is not.
    for root in ROOTS {
        let prompt = json!({ "id": "p", "text": root, "resume": false });
        server.call("POST", &format!("/v1/sessions/{root}/prompts"), prompt).await?;
    }
    for root in ROOTS {
        resume(server, root).await?;
    }
    let (mut kills, mut last_kill) = (0, Instant::now());
    loop {
        tokio::time::sleep(MAX_LIFE.mul_f64(random.f64())).await;
        let sessions = sessions(server).await?;
        let any_is = |status: Status| sessions.iter().any(|it| it["status"] == json!(status));
        if any_is(Status::Parked) {
            tally.add("resumes after five crashes without progress", 1);
            for root in ROOTS {
                resume(server, root).await?;
            }
        } else if !any_is(Status::Running) && !any_is(Status::Waiting) {
            return Ok(());
        }
        let take_one = |left: usize| left.checked_sub(1);
        if kills < MAX_KILLS_A_ROUND
            && kills_left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take_one).is_ok()
        {
            server.kill()?;
            database.after_kill(random, tally);
            server.restart()?;
            kills += 1;
            last_kill = Instant::now();
            tally.add("kills of a server with unfinished trees", 1);
        }
        ensure!(last_kill.elapsed() < TIME_LIMIT, "the trees are stuck");
    }
}

async fn resume(server: &Server, root: &str) -> Result<()> {
    server.call("POST", &format!("/v1/sessions/{root}/resume"), json!({})).await.map(drop)
}

async fn sessions(server: &Server) -> Result<Vec<Value>> {
    server.list("/v1/sessions?limit=1000").await
}

async fn check(
    server: &Server,
    database: &Database,
    binary: &Path,
    tally: &mut Tally,
) -> Result<()> {
    let sessions = sessions(server).await?;
    let mut labels = BTreeMap::new();
    for session in &sessions {
        let id = session["id"].as_str().context("a session has no id")?;
        ensure!(session["status"] == json!(Status::Idle), "a session is left as {session}");
        let prompts: Vec<Value> =
            server.list(&format!("/v1/sessions/{id}/messages?type=user")).await?;
        ensure!(prompts.len() == 1, "{id} has the prompts {prompts:?}");
        labels.insert(id, prompts[0]["prompt"]["text"].as_str().context("no text")?.to_owned());
    }
    let mut found = Vec::from_iter(labels.values().cloned());
    found.sort();
    let expected = Vec::from_iter(ROOTS.into_iter().flat_map(tree));
    ensure!(found == expected, "a child is missing or was started twice: {found:?}");
    for session in &sessions {
        let label_of = |id: &Value| id.as_str().and_then(|id| labels.get(id)).map(String::as_str);
        let parent = label_of(&session["id"]).and_then(|it| Some(it.rsplit_once('.')?.0));
        ensure!(
            label_of(&session["caller"]["session"]) == parent,
            "a child has the wrong parent: {session}"
        );
    }
    for root in ROOTS {
        let path = format!("/v1/sessions/{root}/prompts/p");
        let outcome = &server.call("GET", &path, Value::Null).await?["outcome"];
        let leaves = Vec::from_iter(tree(root).into_iter().filter(|label| is_leaf(label)));
        ensure!(outcome["text"] == leaves.join(" "), "an answer was lost: {outcome}");
    }
    let effects = fs::read_to_string(server.path(EFFECTS)).unwrap_or_default();
    let distinct = BTreeSet::from_iter(effects.lines()).len();
    ensure!(distinct == effects.lines().count(), "a command ran twice: {effects}");
    let verified = Command::new(binary)
        .arg("verify")
        .arg("--db")
        .arg(server.path(database.path()))
        .output()?;
    ensure!(verified.status.success(), "verify failed: {verified:?}");

    tally.add("trees with every answer", ROOTS.len());
    tally.add("children started once, and ended", sessions.len() - ROOTS.len());
    tally.add("effects, none repeated", distinct);
    Ok(())
}

fn is_leaf(label: &str) -> bool {
    label.matches('.').count() == DEPTH
}

fn children(label: &str) -> [String; 2] {
    ["a", "b"].map(|branch| format!("{label}.{branch}"))
}

/// The labels of a session and its descendants, in order.
fn tree(label: &str) -> Vec<String> {
    let mut labels = vec![label.to_owned()];
    if !is_leaf(label) {
        labels.extend(children(label).iter().flat_map(|child| tree(child)));
    }
    labels
}

/// It delegates again whatever has no answer, as a real model would after an error. A crash may
/// fail only a call that has started no child, so no label may come twice.
fn reply(request: &Received) -> Reply {
    let label = request.texts("user").first().copied().unwrap_or_default();
    let results = request.texts("tool");
    let reply = Reply::default().and_wait(|| thread::sleep(PAUSE));
    if is_leaf(label) {
        if !results.is_empty() {
            return reply.and_text(label);
        }
        let command = json!({ "command": format!("echo {label} >> {EFFECTS}; sleep 0.02") });
        return reply.and_call("bash", command).and_call("sleep", json!({ "seconds": 0.05 }));
    }
    let answer_of = |child: &String| results.iter().copied().find(|it| it.starts_with(child));
    let children = children(label);
    match children.iter().map(answer_of).collect::<Option<Vec<_>>>() {
        Some(answers) => reply.and_text(&answers.join(" ")),
        None => children.iter().filter(|child| answer_of(child).is_none()).fold(
            reply,
            |reply, child| {
                reply.and_call("task", json!({ "prompt": child })).and_wait(|| thread::sleep(PAUSE))
            },
        ),
    }
}
