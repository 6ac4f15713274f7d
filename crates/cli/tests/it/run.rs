//! `abide run`, and the commands that read what it left.

use serde_json::json;

use crate::harness::*;

#[test]
fn a_run_streams_text_and_runs_tools_and_the_next_continues_it() {
    let (home, (hold, wait)) = (Home::new(), gate());
    let model = Model::script([
        Reply::text("Let me")
            .and_wait(wait)
            .and_text(" look.")
            .and_call("bash", json!({"command": "echo hi | tee made"})),
        Reply::text("It says hi."),
        Reply::text("Still hi."),
    ])
    .unwrap();

    let running = Running::start(&mut home.prompt_command(&model, &["--allow", "bash", "Look"]));
    eventually("text shows before its response ends", || running.stdout() == "Let me");
    drop(hold);
    let first = running.finish().exits(0, &["bash echo hi | tee made"]);
    assert_eq!(first.stdout, "Let me look.\nIt says hi.\n");
    assert_eq!(home.read("made"), "hi\n");

    assert_eq!(home.abide(&["run", "--session", "s1", "Again"]).ok().stdout, "Still hi.\n");
    let last: &Received = &model.received()[2];
    assert_eq!(last.texts("user"), ["Look", "Again"]);
    assert_eq!(last.texts("assistant"), ["Let me look.", "It says hi."]);
    assert_eq!(last.texts("tool"), ["hi\n"]);
    assert!(!last.head.contains("authorization"));
}

#[test]
fn the_same_id_gives_the_same_answer_with_no_request_and_other_text_conflicts() {
    let (home, model) =
        (Home::new(), Model::script([Reply::text("Four."), Reply::text("Six.")]).unwrap());
    assert_eq!(home.prompt(&model, &["--id", "p1", "2+2?"]).ok().stdout, "Four.\n");
    home.prompt(&model, &["--id", "p2", "3+3?"]).ok();

    assert_eq!(home.prompt(&model, &["--id", "p1", "2+2?"]).ok().stdout, "Four.\n");
    let again = home.prompt(&model, &["--id", "p1", "--json", "2+2?"]).ok();
    let expected =
        json!({"session": "s1", "status": "idle", "text": "Four.", "error": null, "id": "p1"});
    assert_eq!((again.json(), again.stderr.as_str()), (expected, ""));
    home.prompt(&model, &["--id", "p1", "2+3?"]).exits(3, &["p1", "use a new id"]);
    assert_eq!(model.received().len(), 2);
}

#[test]
fn a_prompt_that_is_only_admitted_runs_once_its_session_is_resumed() {
    let (home, model) = (Home::new(), Model::script([Reply::text("Done.")]).unwrap());
    home.prompt(&model, &["--no-resume", "Later"]).exits(0, &["abide resume s1"]);
    home.abide(&["resume"]).exits(0, &["no unfinished work"]);
    assert!(model.received().is_empty());
    assert_eq!(home.abide(&["resume", "s1", "--json"]).ok().json()["text"], "Done.");
}

#[test]
fn a_queued_prompt_follows_the_process_that_owns_the_session() {
    let (home, (hold, wait)) = (Home::new(), gate());
    let model = Model::script([Reply::text("One.").and_wait(wait), Reply::text("Two.")]).unwrap();
    let owner = Running::start(&mut home.prompt_command(&model, &["--json", "First"]));
    eventually("the owner asks the model", || model.received().len() == 1);
    let follower =
        Running::start(&mut home.prompt_command(&model, &["--queue", "--json", "Second"]));
    eventually("the second is admitted", || home.count("s1", "prompt.admitted") == 2);
    drop(hold);

    assert_eq!(owner.finish().ok().json()["text"], "One.");
    assert_eq!(follower.finish().ok().json()["text"], "Two.");
    assert_eq!(model.received()[1].texts("user"), ["First", "Second"]);
}

#[test]
fn a_transient_error_is_retried_and_a_refused_key_is_not() {
    let replies = [Reply::error(503, "busy"), Reply::text("Here."), Reply::error(401, "bad key")];
    let (home, model) = (Home::new(), Model::script(replies).unwrap());
    assert_eq!(home.prompt(&model, &["Hi"]).exits(0, &["Retry 1", "busy"]).stdout, "Here.\n");

    let failed = home.prompt(&model, &["--json", "Hi"]).exits(1, &["OPENAI_API_KEY"]).json();
    assert_eq!((&failed["status"], &failed["error"]["type"]), (&json!("failed"), &json!("auth")));
    assert_eq!(model.received().len(), 3);
}

#[test]
fn a_session_stays_in_its_directory_until_it_is_moved() {
    let (home, model) = (Home::new(), Model::start(|_| Reply::text("Ok.")).unwrap());
    home.prompt(&model, &["Hi"]).ok();
    home.write("../elsewhere/AGENTS.md", "Prefer tabs.");
    let (work, elsewhere) = (home.path("work"), home.path("elsewhere"));
    let from_elsewhere =
        |args| Running::start(home.prompt_command(&model, args).current_dir(&elsewhere)).finish();

    from_elsewhere(&["Hi"]).exits(2, &[text(&work), text(&elsewhere), "--dir"]);
    from_elsewhere(&["--dir", ".", "Hi"]).ok();
    assert_eq!(home.abide(&["show", "s1", "--json"]).json()["directory"], text(&elsewhere));
    assert!(model.received()[1].body.to_string().contains("Prefer tabs."));
}

#[test]
fn a_prompt_on_standard_input_reads_the_same_however_it_was_saved() {
    let (home, model) = (Home::new(), Model::start(|_| Reply::text("Ok.")).unwrap());
    for input in ["Café\n\nau lait", "Café\r\rau lait", "\u{feff}Café\r\n\r\nau lait\r\n"] {
        Running::feed(&mut home.prompt_command(&model, &["--id", "p", "-"]), input).finish().ok();
    }
    assert_eq!(model.received().len(), 1);
    assert_eq!(model.received()[0].texts("user"), ["Café\n\nau lait"]);
}

#[test]
fn sessions_show_and_log_read_what_a_run_left() {
    let (home, model) = (Home::new(), Model::start(|_| Reply::text("Hello there.")).unwrap());
    home.prompt(&model, &["Say hello"]).ok();

    let listed = home.abide(&["sessions", "--json"]).ok().json();
    assert_eq!((&listed[0]["id"], &listed[0]["status"]), (&json!("s1"), &json!("idle")));
    assert!(home.abide(&["sessions"]).ok().stdout.contains("110      unknown  Say hello"));
    let shown = home.abide(&["show", "s1"]).ok().stdout;
    assert!(shown.contains("\nSay hello\n") && shown.ends_with("\nHello there.\n"), "{shown}");

    let events = home.events("s1");
    assert!(events.iter().zip(0..).all(|(event, seq)| event["seq"] == seq));
    assert_eq!(
        Vec::from_iter(events[0].as_object().unwrap().keys()),
        ["seq", "type", "time", "data"]
    );
    let after = (events.len() - 2).to_string();
    assert_eq!(
        Some(&home.abide(&["log", "s1", "--json", "--after", &after]).json()),
        events.last()
    );
    assert_eq!(home.abide(&["log", "s1", "--after", &u64::MAX.to_string()]).ok().stdout, "");

    let follower = Running::start(&mut home.command(&["log", "s1", "--follow"]));
    eventually("the log is printed", || follower.stdout().lines().count() == events.len());
    home.prompt(&model, &["Once more"]).ok();
    eventually("new events follow", || follower.stdout().contains("Once more"));
}

#[test]
fn verify_finds_a_changed_table_and_rebuild_mends_it() {
    let (home, model) = (Home::new(), Model::start(|_| Reply::text("Ok.")).unwrap());
    home.prompt(&model, &["Hi"]).ok();
    home.abide(&["verify"]).ok();

    let database = abide_store_sqlite::rusqlite::Connection::open(home.database()).unwrap();
    database.execute("DELETE FROM session_message", []).unwrap();
    assert!(
        home.abide(&["verify"]).exits(1, &["abide rebuild"]).stdout.contains("session_message")
    );
    home.abide(&["rebuild"]).ok();
    assert_eq!(
        home.abide(&["verify", "--json"]).ok().json(),
        json!({"sessions": 1, "findings": []})
    );
}

#[test]
fn a_store_failure_still_prints_one_json_object() {
    let (home, model) = (Home::new(), Model::start(|_| Reply::text("Ok.")).unwrap());
    home.prompt(&model, &["Hi"]).ok();
    let database = abide_store_sqlite::rusqlite::Connection::open(home.database()).unwrap();
    let refuse = |events: &str| {
        let sql = format!(
            "DROP TRIGGER IF EXISTS refuse; CREATE TRIGGER refuse BEFORE INSERT ON event \
             WHEN new.type LIKE '{events}' BEGIN SELECT RAISE(ABORT, 'no room'); END"
        );
        database.execute_batch(&sql).unwrap();
    };
    // While the session is made, while the prompt is admitted, and in the middle of the run.
    for (events, session) in [("%", "s2"), ("%", "s1"), ("%.text.%", "s1")] {
        refuse(events);
        let args = ["--session", session, "--id", "p", "--json", "--base-url", &model.url, "Hi"];
        let run = home.abide(&[&["run", "--model", "openai-chat/m"], &args[..]].concat());
        let mut object = run.exits(1, &["no room"]).json();
        assert!(object["error"]["message"].take().as_str().unwrap().contains("no room"));
        let error = json!({"type": "store", "message": null});
        assert_eq!(
            object,
            json!({"session": session, "status": "failed", "text": "", "error": error, "id": "p"})
        );
    }
}

#[test]
#[ignore = "needs a server: run `cargo xtask test-postgres`"]
fn a_postgres_url_serves_as_the_database() {
    let url = std::env::var("ABIDE_TEST_POSTGRES").unwrap();
    let (home, model) =
        (Home::new(), Model::script([Reply::bash("true"), Reply::text("Ok.")]).unwrap());
    home.prompt(&model, &["--db", &url, "Go"]).exits(4, &[]);
    let requests = home.abide(&["requests", "s1", "--db", &url, "--json"]).ok().json();
    home.abide(&["approve", requests[0]["id"].as_str().unwrap(), "--db", &url]).ok();
    assert_eq!(home.abide(&["resume", "--db", &url]).ok().stdout, "Ok.\n");
    assert!(!home.database().exists());
}

#[test]
fn a_failed_turn_is_retried_without_repeating_the_prompt() {
    let home = Home::new();
    let model = Model::script([Reply::error(401, "Bad key"), Reply::text("Done.")]).unwrap();
    home.prompt(&model, &["Go"]).exits(1, &["abide retry s1"]);
    for _ in 0..2 {
        assert_eq!(
            home.abide(&["retry", "s1", "--id", "r", "--json"]).ok().json()["text"],
            "Done."
        );
    }
    let received = model.received();
    assert_eq!((received.len(), received[1].texts("user")), (2, vec!["Go"]));
    home.abide(&["retry", "s1"]).exits(3, &["did not fail"]);
}
