//! History in `session_message`, and the inbox in `session_input`.

use crate::fixture::*;

fn tool(state: Value) -> Value {
    json!({"type": "tool", "id": "c", "name": "sh", "state": state})
}

fn step(content: Value, finish: Value) -> Value {
    let tokens = json!({"input": 4, "output": 2});
    let model = json!({"providerID": "local", "id": "m"});
    json!({"model": model, "content": content, "finish": finish, "tokens": tokens})
}

#[tokio::test]
async fn every_kind_of_message_is_carried_over_in_sequence() {
    let db = Fixture::new();
    db.projected("agent-switched", json!({"agent": "build"}));
    db.projected("user", json!({"text": "go"}));
    let content = json!([
        {"type": "reasoning", "text": "Hm."},
        tool(json!({"status": "completed", "input": {}, "content": [text("a"), text("b")]})),
        tool(json!({"status": "completed", "input": {}, "content": [], "structured": {"n": 1}})),
        tool(json!({"status": "error", "input": {}, "error": {"type": "unknown", "message": "no"}})),
    ]);
    db.projected("assistant", step(content, "tool-calls".into()));
    db.projected("assistant", step(json!([text("Done.")]), "stop".into()));
    db.projected("system", json!({"text": "The date has changed."}));
    db.projected("synthetic", json!({"text": "A note."}));
    db.projected("shell", json!({"command": "ls", "output": "a.txt"}));
    db.sql.execute_batch("UPDATE session_message SET time_created = 5000 - seq").unwrap();
    let it = db.import().await;

    let step = it.steps().await.remove(0);
    assert_eq!(step.parts[0], Part::reasoning("Hm."));
    assert_eq!((&*step.origin, step.usage.total()), ("opencode:local/m", 6));
    assert_eq!(it.skipped, [("opencode's own system messages", 1)]);
    let mut heard = it.heard().await;
    assert!(heard.pop().unwrap().ends_with("$ ls\na.txt"));
    let calls = ["sh{} = a\nb", r#"sh{} = {"n":1}"#, "sh{} = no"];
    assert_eq!(heard, ["user: go", calls[0], calls[1], calls[2], "model: Done.", "user: A note."]);
}

#[tokio::test]
async fn open_calls_fail_and_a_summary_keeps_the_recent_text() {
    let db = Fixture::new();
    db.projected("user", json!({"text": "go"}));
    let running = tool(json!({"status": "running", "input": {}}));
    let cut_off = tool(json!({"status": "pending", "input": "{\"comm"}));
    db.projected("assistant", step(json!([running, cut_off]), Value::Null));
    db.projected("compaction", json!({"summary": "the gist", "recent": "the latest"}));
    let it = db.import().await;

    let errors = [Some(FailureKind::UnknownOutcome), Some(FailureKind::Interrupted)];
    assert_eq!(call_errors(&it.steps().await[0]), errors);
    let [summary] = &it.heard().await[..] else { panic!() };
    assert!(summary.contains("the gist") && summary.ends_with("the latest"));
}

#[tokio::test]
async fn pending_input_is_admitted_in_order_and_does_not_run() {
    for layout in ["", "ALTER TABLE session_input RENAME admitted_seq TO seq"] {
        let db = Fixture::with(&format!(
            r#"INSERT INTO session_input VALUES
                ('msg_a', 'ses_1', '{{"text": "second"}}', 'steer', 3, NULL, 1),
                ('msg_b', 'ses_1', '{{"text": "first"}}', 'queue', 2, NULL, 2),
                ('msg_c', 'ses_1', '{{"text": "promoted"}}', 'steer', 0, 1, 3);
               {layout}"#
        ));
        let it = db.import().await;
        let inbox = it.session.inbox().await.unwrap();
        let inbox: Vec<_> =
            inbox.iter().map(|it| (&*it.prompt.text, it.delivery, it.wake_pending)).collect();
        assert_eq!(inbox, [("first", Delivery::Queue, false), ("second", Delivery::Steer, false)]);
        assert_eq!(it.heard().await, [""; 0]);
    }
}

#[tokio::test]
async fn a_message_in_both_layouts_arrives_once() {
    let db = Fixture::new();
    db.user("both");
    db.projected("user", json!({"text": "both"}));
    db.answer("ok");
    db.projected("user", json!({"text": "only here"}));
    db.sql.execute_batch("ALTER TABLE session_message DROP seq").unwrap();
    let it = db.import().await;

    assert_eq!(it.skipped, [("rows of `session_message` from before `message` ends", 1)]);
    assert_eq!(it.heard().await, ["user: both", "model: ok", "user: only here"]);
}
