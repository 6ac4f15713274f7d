//! A session in each state: how the released program gets it there, and how today's carries it on.

use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{program::Program, wait_until};
use crate::crash::model::{Model, Received, Reply};

/// Each session, and the status that it is stored in.
pub(super) const ALL: [(&str, &str); 12] = [
    ("finished", "idle"),
    ("admitted", "idle"),
    ("approval", "waiting"),
    ("question", "waiting"),
    ("crashed-in-tool", "running"),
    ("crashed-in-response", "running"),
    ("interrupted", "idle"),
    ("failed", "failed"),
    ("parked", "parked"),
    ("compacted", "idle"),
    ("forked", "idle"),
    ("reverting", "idle"),
];

const WAITING: i32 = 4;
const PARKED: i32 = 5;

/// A model that acts on a session's first prompt, which is the session's name. It answers `Done`
/// to all else.
pub(super) fn start_model() -> Result<Model> {
    let is_first_response = AtomicBool::new(true);
    let reply = move |request: &Received| {
        let name = request.texts("user").first().copied().unwrap_or_default();
        let is_first_step =
            request.messages().iter().filter(|it| it["role"] != "system").count() == 1;
        let effect = format!("echo ran >> {name}.effects");
        match name {
            _ if !is_first_step => Reply::text("Done"),
            "finished" | "approval" | "parked" | "admitted" => Reply::bash(&effect),
            "crashed-in-tool" | "interrupted" => Reply::bash(&format!("{effect}; sleep 600")),
            "question" => Reply::call("question", json!({ "question": "Which one?" })),
            "failed" => Reply::error(400, "Refused"),
            "crashed-in-response" if is_first_response.swap(false, Ordering::Relaxed) => {
                Reply::text("Half an ").and_wait(|| thread::sleep(Duration::from_secs(600)))
            }
            _ => Reply::text("Done"),
        }
    };
    Ok(Model::start(reply)?)
}

pub(super) fn store(old: Program, model: &Model) -> Result<()> {
    let first_prompt = |session| {
        let options = ["--model=openai-chat/m", "--base-url", &model.url, "--lease=1s"];
        [&["run", session, "--session", session][..], &options].concat()
    };
    let begin = |expected, session, options: &[&'static str]| {
        old.run(expected, &[&first_prompt(session), options].concat())
    };
    let start = |session| old.command(&first_prompt(session)).arg("--allow=bash").spawn();

    begin(0, "finished", &["--allow=bash"])?;
    begin(0, "admitted", &["--allow=bash", "--no-resume"])?;
    begin(WAITING, "approval", &[])?;
    old.run(0, &["run", "Then this", "--session=approval", "--queue", "--no-resume"])?;
    begin(WAITING, "question", &[])?;
    begin(1, "failed", &[])?;
    begin(PARKED, "parked", &["--allow=bash", "--token-budget=1"])?;
    for session in ["compacted", "reverting"] {
        begin(0, session, &[])?;
        old.run(0, &["run", "Grüße, again", "--session", session])?;
    }
    old.run(0, &["compact", "compacted"])?;
    old.run(0, &["fork", "compacted", "--as=forked"])?;
    let answer =
        messages(old, "reverting", "assistant")?.first().context("no answer")?["seq"].to_string();
    old.run(0, &["revert", "reverting", "--to", &answer])?;

    let mut process = start("interrupted")?;
    wait_until("a command runs", || Ok(effects(old, "interrupted") > 0))?;
    old.run(0, &["interrupt", "interrupted"])?;
    process.wait()?;

    let mut process = start("crashed-in-tool")?;
    wait_until("a command runs", || Ok(effects(old, "crashed-in-tool") > 0))?;
    process.kill().and_then(|()| process.wait())?;

    let mut process = start("crashed-in-response")?;
    wait_until("a response streams", || {
        let log = old.command(&["log", "crashed-in-response"]).output()?.stdout;
        Ok(String::from_utf8(log)?.contains("text.started"))
    })?;
    process.kill().and_then(|()| process.wait())?;
    Ok(())
}

/// Finishes the work of each session, with what it remembers of its options.
pub(super) fn carry_on(new: Program) -> Result<()> {
    let request = |session| -> Result<String> {
        let requests = new.json(&["requests", session])?;
        Ok(requests[0]["id"].as_str().context("the request is gone")?.to_owned())
    };
    new.run(0, &["approve", &request("approval")?])?;
    new.run(0, &["answer", &request("question")?, "This one"])?;
    for session in ["admitted", "approval", "question", "crashed-in-tool", "crashed-in-response"] {
        ensure_done(new, &["resume", session])?;
    }
    ensure_done(new, &["resume", "parked", "--token-budget=1000000"])?;
    new.run(0, &["revert", "reverting", "--commit"])?;

    for session in ["finished", "admitted", "approval", "parked", "crashed-in-tool", "interrupted"]
    {
        let runs = effects(new, session);
        ensure!(runs == 1, "the command of {session} has run {runs} times");
    }
    let cut_off = &messages(new, "crashed-in-tool", "assistant")?[0]["parts"][0]["state"];
    ensure!(cut_off["error"]["type"] == "unknown-outcome", "the cut-off call is {cut_off}");
    ensure!(messages(new, "approval", "user")?.len() == 2, "the queued prompt is lost");
    ensure!(messages(new, "reverting", "user")?.len() == 1, "the staged revert is lost");
    Ok(())
}

pub(super) fn ensure_done(program: Program, args: &[&str]) -> Result<()> {
    let report = program.json(args)?;
    ensure!(report["status"] == "idle" && report["text"] == "Done", "{args:?} gave {report}");
    Ok(())
}

/// How often the session's command has run.
pub(super) fn effects(program: Program, session: &str) -> usize {
    let file = program.folder.join(format!("{session}.effects"));
    fs::read_to_string(file).map_or(0, |text| text.lines().count())
}

fn messages(program: Program, session: &str, kind: &str) -> Result<Vec<Value>> {
    let all: Vec<Value> =
        serde_json::from_value(program.json(&["show", session])?["messages"].take())?;
    Ok(all.into_iter().filter(|message| message["type"] == kind).collect())
}
