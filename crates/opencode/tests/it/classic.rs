//! History in `message` and `part`.

use crate::fixture::*;
use abide_testkit::amend;

fn tool(state: Value) -> Value {
    json!({"type": "tool", "tool": "sh", "callID": "c", "state": state})
}

fn step_finish(reason: &str, input: u32) -> Value {
    json!({"type": "step-finish", "reason": reason, "tokens": {"input": input, "output": 1}})
}

#[tokio::test]
async fn a_turn_keeps_its_text_reasoning_calls_times_and_usage() {
    let db = Fixture::new();
    let prompt = db.user("Grüße");
    let tokens =
        json!({"input": 5, "output": 3, "reasoning": 2, "cache": {"read": 40, "write": 7}});
    let time = json!({"created": 2000, "completed": 2900});
    db.message(
        assistant(json!({"finish": "tool-calls", "tokens": tokens, "time": time})),
        [
            json!({"type": "step-start"}),
            json!({"type": "reasoning", "text": "Hm."}),
            text("Looking."),
            tool(json!({
                "status": "completed", "input": {"n": 1}, "output": "one",
                "time": {"start": 2100, "end": 2800},
            })),
            tool(json!({"status": "error", "input": {"n": 2}, "error": "no two"})),
        ],
    );
    db.answer("Done.");
    let it = db.import().await;

    let step = it.steps().await.remove(0);
    assert_eq!(step.parts[0], Part::reasoning("Hm."));
    assert_eq!(step.finish, Some(Finish::ToolCalls));
    assert_eq!(call_errors(&step), [None, Some(FailureKind::Tool)]);
    let usage = amend!(Usage::new(52, 5), reasoning: 2, cache_read: 40, cache_write: 7);
    assert_eq!((step.usage, it.session.info().await.unwrap().usage), (usage, usage));
    let log = db.read().log;
    let time = |name: &str| log.iter().find(|it| it.kind.contains(name)).unwrap().time.0;
    let names =
        ["created", "prompted", "step.started", "tool.called", "tool.success", "step.ended"];
    assert_eq!(names.map(time), [500, 1000, 2000, 2100, 2800, 2900]);
    let outcome = it.outcome(&prompt).await;
    assert_eq!((outcome.status, &*outcome.text), (OutcomeStatus::Completed, "Done."));
    assert_eq!(it.skipped, []);
    // The model has the same name, and still gets no reasoning without its signature.
    let calls = [r#"sh{"n":1} = one"#, r#"sh{"n":2} = no two"#];
    let heard = ["user: Grüße", "model: Looking.", calls[0], calls[1], "model: Done."];
    assert_eq!(it.heard().await, heard);
}

#[tokio::test]
async fn a_call_left_running_has_an_unknown_outcome_wherever_it_stands() {
    let db = Fixture::new();
    let running = tool(json!({"status": "running", "input": {}}));
    let pending = tool(json!({"status": "pending", "input": {}}));
    let first = db.user("deploy");
    db.message(assistant(json!({})), [running.clone(), pending]);
    db.user("again");
    db.message(assistant(json!({"finish": "tool-calls"})), [running]);
    let it = db.import().await;

    let (unknown, not_run) = (Some(FailureKind::UnknownOutcome), Some(FailureKind::Interrupted));
    let errors: Vec<_> = it.steps().await.iter().map(call_errors).collect();
    assert_eq!(errors, [vec![unknown, not_run], vec![unknown]]);
    assert_eq!(it.outcome(&first).await.status, OutcomeStatus::Interrupted);
    assert_eq!(it.heard().await.len(), 5);
}

#[tokio::test]
async fn an_error_keeps_its_message_and_class_and_nothing_else_of_the_response() {
    let secret = json!({"set-cookie": "SECRET"});
    let api = |status: u16, retryable: bool| {
        let data = json!({
            "message": "no", "statusCode": status, "isRetryable": retryable,
            "responseHeaders": secret, "metadata": {"url": "https://host/?key=SECRET"},
        });
        json!({"name": "APIError", "data": data})
    };
    for (error, kind, message) in [
        (api(400, false), FailureKind::InvalidRequest, "no"),
        (api(401, false), FailureKind::Auth, "no"),
        (api(429, true), FailureKind::Transient, "no"),
        (json!({"name": "NewError", "data": {}}), FailureKind::Unknown, "NewError"),
    ] {
        let db = Fixture::new();
        let prompt = db.user("go");
        db.message(assistant(json!({"error": error})), []);
        let it = db.import().await;
        assert_eq!(it.outcome(&prompt).await.error, Some(Failure::new(kind, message)));
        assert!(db.read().log.iter().all(|record| !record.data.contains("SECRET")));
        assert_eq!(it.heard().await, ["user: go"]);
    }
}

#[tokio::test]
async fn a_message_of_several_steps_is_split() {
    let db = Fixture::new();
    db.user("go");
    let (start, call) =
        (json!({"type": "step-start"}), json!({"status": "completed", "output": ""}));
    let (first, second) = (step_finish("tool-calls", 10), step_finish("stop", 20));
    db.message(assistant(json!({})), [start.clone(), tool(call), first, start, text("ok"), second]);

    let steps = db.import().await.steps().await;
    let shape: Vec<_> =
        steps.iter().map(|it| (it.parts.len(), it.finish, it.usage.input)).collect();
    assert_eq!(shape, [(1, Some(Finish::ToolCalls), 10), (1, Some(Finish::Stop), 20)]);
}

#[tokio::test]
async fn a_summary_replaces_what_it_did_in_opencode() {
    let db = Fixture::new();
    let compact = |tail: &str, fields: Value| {
        db.message(json!({"role": "user"}), [json!({"type": "compaction", "tail_start_id": tail})]);
        db.message(assistant(fields), [text("the gist")]);
    };
    db.user("old");
    db.answer("old answer");
    let tail = db.user("recent");
    db.answer("recent answer");
    compact(&tail, json!({"summary": true, "finish": "stop"}));
    let nudge = json!({"type": "text", "text": "Go on.", "synthetic": true});
    db.message(json!({"role": "user", "summary": {"diffs": []}}), [nudge]);
    compact("none", json!({"summary": true, "error": {"name": "MessageAbortedError"}}));
    let it = db.import().await;

    let kinds: Vec<_> = it.session.transcript().await.unwrap();
    let kinds: Vec<_> = kinds.iter().map(|message| message.body.kind()).skip(4).collect();
    assert_eq!(kinds, [MessageKind::Summary, MessageKind::Synthetic]);
    assert_eq!(it.skipped, [("compactions that gave no summary", 1)]);
    let heard = it.heard().await;
    assert!(heard[0].ends_with("the gist"));
    assert_eq!(heard[1..], ["user: recent", "model: recent answer", "user: Go on."]);
}

#[tokio::test]
async fn images_and_long_output_become_blobs() {
    let db = Fixture::new();
    let file = |mime: &str, url: &str| json!({"type": "file", "mime": mime, "url": url});
    let png = file("image/png", "data:image/png;base64,cG5n");
    let svg = file("image/svg+xml", "data:image/svg+xml;base64,c3Zn");
    let on_disk = file("image/png", &format!("file://{}", db.path().display()));
    db.message(json!({"role": "user"}), [png.clone(), svg, on_disk]);
    let long = "x".repeat(ToolOutput::INLINE_BYTES + 1);
    let state = json!({"status": "completed", "input": {}, "output": long, "attachments": [png]});
    db.message(assistant(json!({"finish": "tool-calls"})), [tool(state)]);
    let it = db.import().await;

    let (png, long) = (Blob::new(&b"png"[..]), Blob::new(long.into_bytes()));
    let images = [Image::new(&png, "image/png")];
    let transcript = it.session.transcript().await.unwrap();
    let MessageBody::User { prompt, .. } = &transcript[0].body else { panic!() };
    assert_eq!(prompt.images, images);
    let steps = it.steps().await;
    let CallState::Completed { output } = &steps[0].calls().next().unwrap().state else { panic!() };
    assert!(output.images == images && output.text.contains(long.id().as_str()));
    for blob in [png, long] {
        assert_eq!(it.session.blob(blob.id()).await.unwrap(), Some(blob));
    }
    let skipped =
        ["images that a prompt cannot hold", "attachments that are not images in the database"];
    assert_eq!(it.skipped, skipped.map(|what| (what, 1)));
}

#[tokio::test]
async fn what_is_skipped_is_reported_and_the_rest_is_kept() {
    let db = Fixture::with("UPDATE session SET revert = '{}'");
    db.user("go");
    let answer = db.message(
        assistant(json!({"finish": "stop"})),
        [json!({"type": "patch"}), json!({"type": "snapshot"}), json!({"type": "hologram"})],
    );
    db.part(&answer, r#"{"type": "text", "te"#);
    db.part(&answer, r#"{"type": "text", "text": "half \ud83d"}"#);
    db.message(json!({"role": "narrator"}), []);
    db.user(&"x".repeat(Prompt::MAX_BYTES + 1));
    let it = db.import().await;

    let skipped = [
        ("an undo that was still staged, whose messages are kept", 1),
        ("file snapshots", 2),
        ("parts of an unknown type", 1),
        ("rows that cannot be read", 1),
        ("messages of an unknown type", 1),
        ("prompts that are too long, or whose id is invalid or taken", 1),
    ];
    assert_eq!(it.skipped, skipped);
    assert_eq!(db.read().skipped[1].to_string(), r#"file snapshots (2, the first in "prt_1003")"#);
    assert_eq!(it.heard().await, ["user: go", "model: half \u{fffd}"]);
}

#[tokio::test]
async fn the_to_do_list_keeps_its_order() {
    let rows = "('ses_1', 'b', 'odd', 2, 7), ('ses_1', 'a', 'in_progress', 1, 7)";
    let it = Fixture::with(&format!("INSERT INTO todo VALUES {rows}")).import().await;
    let todos = [("a", TodoStatus::InProgress), ("b", TodoStatus::Pending)];
    let todos = todos.map(|(text, status)| Todo::new(text, status));
    assert_eq!(it.session.todos().await.unwrap(), todos);
}
