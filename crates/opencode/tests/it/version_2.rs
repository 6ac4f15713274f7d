//! Databases that opencode 2 wrote, from the start or after opencode 1.

use abide_opencode::Database;

use crate::fixture::*;

const FRESH: &str = include_str!("../databases/fresh.sql");
const MEDIA: &str = include_str!("../databases/media.sql");
const UPGRADED: &str = include_str!("../databases/upgraded.sql");
const HELLO: &str = "model: Hello.";

fn changed(tables: &str, session: &str, sql: &str) -> Fixture {
    let db = Fixture::recorded(tables, session);
    db.sql.execute_batch(sql).unwrap();
    db
}

fn sessions(db: &Fixture) -> Vec<String> {
    Database::open(db.path()).unwrap().sessions().unwrap()
}

#[tokio::test]
async fn calls_files_commands_and_notes_are_carried_over_and_so_is_a_fork() {
    for session in ["Tools", "Tools (fork #1)"] {
        let db = Fixture::recorded(FRESH, session);
        assert_eq!(sessions(&db).len(), 6);
        assert_eq!(db.read().blobs.len(), 1);
        let it = db.import().await;
        assert_eq!(it.skipped, []);
        let step = it.steps().await.remove(0);
        assert_eq!(step.parts[0], Part::reasoning("Hm."));
        assert_eq!(call_errors(&step), [None, Some(FailureKind::Tool), None]);
        assert_eq!((step.usage.input, step.usage.cache_read, step.usage.output), (100, 40, 10));

        let heard = it.heard().await;
        let call = "shell{\"command\":\"echo hello\"} = hello\n";
        assert_eq!(heard[..3], ["user: Use the tools", "model: Looking.", call]);
        let [.., files, _, command, note, _] = &heard[..] else { panic!("{heard:?}") };
        assert_eq!(files, "user: See these\n\nContents of notes.txt:\nBuy milk.\n");
        assert!(command.ends_with("$ echo mine\nmine\n"), "{command}");
        assert_eq!(note, "user: A note.");
    }
}

#[tokio::test]
async fn files_in_the_blob_table_are_found_or_reported() {
    let db = Fixture::recorded(MEDIA, "ses_media");
    let [image] = &db.read().blobs[..] else { panic!() };
    assert!(image.bytes().starts_with(b"\x89PNG"));
    let it = db.import().await;
    assert_eq!(it.skipped, []);
    assert!(it.heard().await[0].ends_with("Buy milk.\n"));

    let it = changed(MEDIA, "ses_media", "DELETE FROM blob").import().await;
    assert_eq!(it.skipped, [("attachments that are not images in the database", 3)]);
    let it =
        changed(MEDIA, "ses_media", "UPDATE blob SET data = zeroblob(17 << 20)").import().await;
    let long = "attached texts that a prompt cannot hold";
    assert_eq!(it.skipped, [(long, 1), ("oversized images", 2)]);
    let five_mib = "UPDATE blob SET data = zeroblob(5 << 20) WHERE length(data) = 10";
    let it = changed(MEDIA, "ses_media", five_mib).import().await;
    assert_eq!(it.skipped, [(long, 1)]);
    assert_eq!(it.heard().await[0], "user: Use the tools");
}

#[tokio::test]
async fn a_summary_replaces_the_same_messages_unless_it_is_unfinished() {
    let heard = Fixture::recorded(FRESH, "ses_compacted").import().await.heard().await;
    assert!(heard[0].ends_with("The gist."), "{heard:?}");
    assert_eq!(heard[1..], ["user: Second", HELLO, "user: Third", HELLO]);

    let running = "UPDATE session_message SET data = json_set(data, '$.status', 'running')";
    let it = changed(FRESH, "ses_compacted", running).import().await;
    assert_eq!(it.skipped, [("compactions that gave no summary", 1)]);
    assert_eq!(it.heard().await[0], "user: First");
}

#[tokio::test]
async fn an_error_keeps_its_class_and_message_but_not_the_response() {
    for (tables, session, kind, message) in [
        (FRESH, "ses_refused", FailureKind::Auth, "Bad key"),
        (FRESH, "ses_interrupted", FailureKind::Interrupted, "interrupted"),
        (MEDIA, "ses_no_model", FailureKind::Unknown, "Model unavailable: none/m"),
    ] {
        let secret = "UPDATE session_message \
                      SET data = json_replace(data, '$.error.response.body', 'SECRET')";
        let db = changed(tables, session, secret);
        assert!(db.read().log.iter().all(|record| !record.data.contains("SECRET")));
        let error = db.import().await.steps().await.remove(0).error.unwrap();
        assert!(error.kind == kind && error.message.contains(message), "{error:?}");
    }
}

#[tokio::test]
async fn a_kill_leaves_an_unknown_outcome_and_the_inbox() {
    let compaction = "INSERT INTO session_inbox VALUES ('msg_c', 'ses_killed', 'compaction', '{}', 'queue', 99, 1);";
    let earlier_table = "ALTER TABLE session_inbox RENAME payload TO data;
        ALTER TABLE session_inbox RENAME enqueued_seq TO admitted_seq;
        ALTER TABLE session_inbox RENAME TO session_pending";
    for layout in ["", earlier_table] {
        let it = changed(FRESH, "ses_killed", &format!("{compaction} {layout}")).import().await;
        assert_eq!(it.skipped, [("pending input that is not a message", 1)]);
        assert_eq!(call_errors(&it.steps().await[0]), [Some(FailureKind::UnknownOutcome)]);
        let inbox = it.session.inbox().await.unwrap();
        let inbox = inbox.iter().map(|it| (&*it.prompt.text, it.prompt.images.len(), it.delivery));
        let expected = [("Later", 1, Delivery::Queue), ("Sooner", 0, Delivery::Steer)];
        assert_eq!(Vec::from_iter(inbox), expected);
        let transcript = it.session.transcript().await.unwrap();
        assert!(format!("{:?}", transcript.last()).contains("A late note."));
    }
}

#[tokio::test]
async fn parts_in_their_own_table_take_the_place_of_the_content() {
    let expected = Fixture::recorded(FRESH, "Tools").import().await.heard().await;
    let split = r#"
        INSERT INTO session_part SELECT m.id, part.key, m.time_created, part.value
            FROM session_message AS m, json_each(m.data, '$.content') AS part ORDER BY key DESC;
        UPDATE session_message
            SET data = json_replace(data, '$.content', json('[{"type": "text", "text": "old"}]'))"#;
    assert_eq!(changed(FRESH, "Tools", split).import().await.heard().await, expected);
}

#[tokio::test]
async fn skills_moves_and_the_output_of_a_failed_call_reach_the_model() {
    let db = Fixture::with("ALTER TABLE session RENAME TO session_v2");
    db.projected("user", json!({"text": "go", "skills": [{"text": "Be brief."}, {}]}));
    let error = json!({"type": "tool.execution", "message": "Timed out"});
    let state = json!({"status": "error", "input": {}, "error": error, "content": [text("half")]});
    let call = json!({"type": "tool", "id": "c", "name": "sh", "state": state});
    db.projected("assistant", json!({"content": [call], "finish": "tool-calls"}));
    db.projected("skill", json!({"text": "Be kind."}));
    db.projected("location-switched", json!({"location": {"directory": "/srv/new"}}));
    db.projected("shell", json!({"command": "sleep 9", "status": "running"}));
    let it = db.import().await;

    assert_eq!(it.skipped, [("shell commands of the user that had not ended", 1)]);
    let moved = "user: The session moved to /srv/new.";
    let expected = ["user: go\n\nBe brief.", "sh{} = Timed out\nhalf", "user: Be kind.", moved];
    assert_eq!(it.heard().await, expected);
}

#[test]
fn the_upgrade_alone_changes_no_log() {
    let after = Fixture::recorded(UPGRADED, "untouched");
    for not_copied in ["DROP TABLE session_v2", "DELETE FROM session_v2"] {
        let sql = format!("DELETE FROM session_message; {not_copied}");
        let before = changed(UPGRADED, "untouched", &sql);
        assert_eq!(sessions(&after), sessions(&before));
        assert_eq!(after.read(), before.read());
    }
    assert_eq!(sessions(&after).len(), 3);
}

#[tokio::test]
async fn a_session_that_went_on_has_each_message_once() {
    let it = Fixture::recorded(UPGRADED, "continued").import().await;
    assert_eq!(it.skipped, []);
    assert_eq!(it.heard().await, ["user: First", HELLO, "user: In 2", HELLO]);

    // The last copy is then a message that was split off its original, under an id of its own.
    let split = "DELETE FROM session_message WHERE type = 'assistant'";
    let heard = changed(UPGRADED, "untouched", split).import().await.heard().await;
    assert_eq!(heard.concat().matches("Buy milk").count(), 1);
}

#[tokio::test]
async fn turns_that_only_opencode_1_has_count_unless_opencode_2_went_on() {
    let it = Fixture::recorded(UPGRADED, "undone").import().await;
    assert_eq!(it.skipped, [("messages that opencode 2 undid or never copied", 2)]);
    assert_eq!(it.heard().await, ["user: First", HELLO, "user: Instead", HELLO]);

    let it =
        changed(UPGRADED, "undone", "DELETE FROM session_message WHERE seq > 1").import().await;
    assert_eq!(it.heard().await, ["user: First", HELLO, "user: Second", HELLO]);
}
