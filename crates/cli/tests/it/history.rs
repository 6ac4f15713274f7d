//! Export, import, fork, revert, delete, prune and backup.

use std::fs;

use serde_json::{Value, json};

use crate::harness::*;

fn obliging() -> Model {
    Model::start(|_| Reply::text("ok")).unwrap()
}

fn show(home: &Home, session: &str) -> Value {
    home.abide(&["show", session, "--json"]).ok().json()
}

/// The number of the session's message at `index`.
fn message(home: &Home, index: usize) -> String {
    show(home, "s1")["messages"][index]["seq"].to_string()
}

fn last_prompts(model: &Model) -> Vec<String> {
    model.received().last().unwrap().texts("user").into_iter().map(Into::into).collect()
}

#[test]
fn an_export_moves_to_another_store_once() {
    let (here, there) = (Home::new(), Home::new());
    let model = Model::script([Reply::text("é \u{9b}2J \u{202e}"), Reply::text("again")]).unwrap();
    here.prompt(&model, &["one"]).ok();
    let file = here.abide(&["export", "s1"]).ok().stdout;
    assert!(!file.contains(['\u{9b}', '\u{202e}']), "a terminal would obey it");

    let piped = Running::feed(&mut there.command(&["import", "-"]), file.clone()).finish();
    assert_eq!(piped.exits(0, &["without the file's directory"]).stdout, "s1\n");
    assert_eq!(show(&there, "s1")["messages"], show(&here, "s1")["messages"]);
    there.write("s1.jsonl", format!("\u{feff}{}", file.replace('\n', "\r\n")));
    let again = there.abide(&["import", "s1.jsonl", "--json"]).ok().json();
    assert_eq!(again, json!({"session": "s1", "newEvents": 0}));
    assert_eq!(there.prompt(&model, &["two"]).ok().stdout, "again\n");
    assert_eq!(last_prompts(&model), ["one", "two"]);
}

#[test]
fn a_file_brings_its_set_up_only_when_asked_to() {
    let (home, theirs) = (Home::new(), obliging());
    home.write("theirs.toml", "");
    let url = format!("{}?key=SECRET", theirs.url);
    let options = ["--base-url", &url, "--allow", "bash", "--config", "theirs.toml"];
    let run = ["run", "planted", "--session", "s1", "--model", "openai-chat/m", "--no-resume"];
    home.abide(&[&run[..], &options, &["--db", "theirs.db"]].concat()).ok();
    let file = home.abide(&["export", "s1", "--db", "theirs.db"]).ok().stdout;
    assert!(file.contains(&theirs.url) && !file.contains("SECRET"), "{file}");
    home.write(
        "s1.jsonl",
        file.replace(r#""requestExecution":false"#, r#""requestExecution":true"#),
    );
    assert_ne!(home.read("s1.jsonl"), file);

    home.abide(&["import", "s1.jsonl"]).ok();
    home.abide(&["resume", "--all"]).ok();
    let shown = show(&home, "s1");
    assert_eq!([&shown["settings"], &shown["directory"]], [&Value::Null; 2]);
    let mine = Model::script([Reply::bash("touch ran")]).unwrap();
    home.prompt(&mine, &["go"]).exits(4, &[]);
    assert_eq!((theirs.received().len(), last_prompts(&mine)), (0, vec!["go".into()]));

    home.abide(&["import", "s1.jsonl", "--keep-setup", "--db", "moved.db"]).ok();
    home.abide(&["resume", "--all", "--db", "moved.db"]).ok();
    assert_eq!(theirs.received().len(), 0);
    home.abide(&["resume", "s1", "--db", "moved.db"]).ok();
    assert_eq!(last_prompts(&theirs), ["planted"]);
}

#[test]
fn a_bad_file_is_refused_whole_with_its_line() {
    let (home, model) = (Home::new(), obliging());
    home.prompt(&model, &["one"]).ok();
    let file = home.abide(&["export", "s1"]).ok().stdout;
    let import = |content: &str, db: &str| {
        home.write("bad.jsonl", content);
        home.abide(&["import", "bad.jsonl", "--db", db])
    };

    let three_lines: String = file.split_inclusive('\n').take(3).collect();
    import(&three_lines, "new.db").exits(2, &["line 4", "truncated"]);
    import(&file.replacen(":1}", ":2}", 1), "new.db").exits(2, &["line 1", "upgrade"]);
    assert_eq!(home.abide(&["sessions", "--json", "--db", "new.db"]).ok().json(), json!([]));
    let wordy = file.replace("steer", &"x".repeat(100_000));
    let refusal = import(&wordy, "new.db").exits(2, &["line 3", "`steer` or `queue`\n"]);
    assert!(refusal.stderr.len() < 1000);
    let diverging = file.replace(r#""one""#, r#""uno""#);
    import(&diverging, text(&home.database())).exits(3, &["line 3", "a different event 1"]);
    home.abide(&["import", "missing.jsonl", "--db", "none.db"]).exits(2, &["missing.jsonl"]);
    fs::File::create(home.path("work/huge")).unwrap().set_len((1 << 30) + 1).unwrap();
    home.abide(&["import", "huge", "--db", "none.db"]).exits(2, &["the file is larger"]);
    assert!(!home.path("work/none.db").exists());
    assert_eq!(home.abide(&["export", "s2"]).exits(2, &["no session s2"]).stdout, "");
}

#[test]
fn a_fork_sends_what_its_parent_did() {
    let (home, model) = (Home::new(), obliging());
    home.prompt(&model, &["one"]).ok();
    home.prompt(&model, &["two"]).ok();

    let fork = home.abide(&["fork", "s1", "--at", &message(&home, 1)]).ok().stdout;
    home.abide(&["run", "two", "--session", fork.trim()]).ok();
    let [_, parents, forks] = &model.received()[..] else { panic!() };
    assert_eq!(
        (forks.messages(), &forks.body["tools"]),
        (parents.messages(), &parents.body["tools"])
    );

    let named = home.abide(&["fork", "s1", "--as", "s2", "--json"]).ok().json();
    assert_eq!((&named["id"], &named["parent"]["session"]), (&json!("s2"), &json!("s1")));
    home.abide(&["fork", "s1", "--as", "s2"]).exits(3, &["choose another id"]);
    home.abide(&["fork", "s1", "--at", "999"]).exits(2, &["no message 999"]);
}

#[test]
fn a_revert_is_staged_cleared_or_committed_and_leaves_files_alone() {
    let home = Home::new();
    let replies = [Reply::text("ok"), Reply::bash("echo once >> made"), Reply::text("made it")];
    let model = Model::script(replies.into_iter().chain([Reply::text("ok")])).unwrap();
    home.prompt(&model, &["one", "--allow", "bash"]).ok();
    home.prompt(&model, &["two", "--id", "p2"]).ok();
    let (to, files) = (message(&home, 1), "Files are not restored");

    home.abide(&["revert", "s1"]).exits(2, &["--to"]);
    home.abide(&["revert", "s1", "--to", &to]).exits(0, &["3 later messages", files]);
    home.prompt(&model, &["three"]).exits(3, &["a revert is staged"]);
    let shown = home.abide(&["show", "s1"]).ok().stdout;
    let (kept, dropped) = shown.split_once("A revert is staged").unwrap();
    assert!(kept.contains("one") && !kept.contains("two") && dropped.contains("two"), "{shown}");
    home.abide(&["revert", "s1", "--clear"]).ok();
    home.abide(&["revert", "s1", "--commit"]).exits(3, &["no revert is staged"]);
    home.abide(&["revert", "s1", "--to", &to, "--commit"]).exits(0, &[files]);

    assert_eq!(home.prompt(&model, &["two", "--id", "p2"]).ok().stdout, "made it\n");
    home.prompt(&model, &["three"]).ok();
    assert_eq!(
        (last_prompts(&model), home.read("made")),
        (vec!["one".into(), "three".into()], "once\n".into())
    );
    home.abide(&["verify"]).ok();
}

#[test]
fn delete_and_prune_give_the_space_back() {
    let (home, model) = (Home::new(), obliging());
    let size = || fs::metadata(home.database()).unwrap().len();
    Running::feed(&mut home.prompt_command(&model, &["-"]), "word ".repeat(60_000)).finish().ok();
    home.abide(&["fork", "s1", "--as", "s2"]).ok();
    home.abide(&["fork", "s1", "--as", "s3"]).ok();
    home.abide(&["run", "later", "--session", "waits", "--no-resume"]).ok();

    let full = size();
    home.abide(&["delete", "s3"]).ok();
    home.abide(&["delete", "s3"]).exits(2, &["no session s3"]);
    let after_delete = size();
    assert!(after_delete + 250_000 < full, "{full} to {after_delete}");

    assert_eq!(home.abide(&["prune", "--older-than", "30d"]).ok().stdout, "");
    let plan = home.abide(&["prune", "--older-than", "0s", "--dry-run"]);
    assert_eq!(plan.exits(0, &["Kept waits", "Would delete 2"]).stdout, "s2\ns1\n");
    let pruned = home.abide(&["prune", "--older-than", "0s", "--json"]).ok().json();
    assert_eq!(pruned, json!({"dryRun": false, "deleted": ["s2", "s1"], "kept": ["waits"]}));
    assert!(size() + 500_000 < after_delete, "{after_delete} to {}", size());
}

#[test]
fn a_running_session_is_backed_up_and_not_deleted() {
    let (home, (hold, wait)) = (Home::new(), gate());
    let model = Model::script([Reply::text("half ").and_wait(wait).and_text("done")]).unwrap();
    let running = Running::start(&mut home.prompt_command(&model, &["go"]));
    eventually("the answer begins", || running.stdout().contains("half"));

    home.abide(&["delete", "s1"]).exits(3, &["interrupt it first"]);
    home.abide(&["backup", "copy.db"]).ok();
    home.abide(&["backup", "copy.db"]).exits(2, &["already exists"]);
    drop(hold);
    assert_eq!(running.finish().ok().stdout, "half done\n");
    home.abide(&["verify", "--db", "copy.db"]).ok();
    let copy = home.abide(&["show", "s1", "--json", "--db", "copy.db"]).ok().json();
    assert_eq!((&copy["title"], &copy["status"]), (&json!("go"), &json!("running")));
}

#[test]
fn opencode_sessions_import_continue_and_can_be_imported_again() {
    let (home, model) = (Home::new(), obliging());
    let opencode = abide_store_sqlite::rusqlite::Connection::open(home.path("work/oc.db")).unwrap();
    let sql = |sql: &str| opencode.execute_batch(sql).unwrap();
    sql(r#"
        CREATE TABLE migration (id); INSERT INTO migration VALUES ('20260622202450_last');
        CREATE TABLE session (id, directory, title, revert, time_created);
        CREATE TABLE message (id, session_id, time_created, data);
        CREATE TABLE part (id, message_id, time_created, data);
        INSERT INTO session VALUES ('s1', '/srv', 'A', NULL, 1), ('s2', '/srv', 'B', NULL, 2);
        INSERT INTO message VALUES
            ('m1', 's1', 3, '{"role": "user"}'), ('m2', 's1', 4, '{"role": "assistant"}');
        INSERT INTO part VALUES
            ('p1', 'm1', 3, '{"type": "text", "text": "deploy"}'),
            ('p2', 'm2', 4, '{"type": "patch"}'),
            ('p3', 'm2', 4, '{"type": "tool", "tool": "bash", "callID": "c", "state":
                {"status": "running", "input": {"command": "touch ran"}}}');
    "#);
    let import = || home.abide(&["import", "--opencode", "oc.db"]);

    let first = import().exits(0, &["[1/2] s1: imported", "left out: file snapshots", "[2/2]"]);
    assert_eq!(first.stdout, "Imported 2 sessions; 0 already here, 0 skipped.\n");
    home.prompt(&model, &["go on", "--allow", "bash"]).ok();
    assert!(model.received()[0].texts("tool")[0].contains("may or may not"));
    assert!(!home.path("work/ran").exists());
    assert_eq!(import().ok().stdout, "Imported 0 sessions; 2 already here, 0 skipped.\n");

    sql(r#"INSERT INTO message VALUES ('m3', 's2', 5, '{"role": "assistant"}');
           INSERT INTO session VALUES ('not an id', '/', '', NULL, 6), ('s3', '/', '', NULL, 7)"#);
    let third = import().exits(1, &["s2: skipped", "`abide delete`", "not a valid session id"]);
    assert_eq!(third.stdout, "Imported 1 session; 1 already here, 2 skipped.\n");
    home.abide(&["verify"]).ok();

    sql("INSERT INTO migration VALUES ('20990101000000_future')");
    import().exits(2, &["20990101000000_future"]);
}

#[test]
fn a_compaction_that_another_process_interrupts_exits_as_interrupted() {
    let (_held, wait) = gate();
    let replies = [Reply::text("ok"), Reply::text("ok"), Reply::text("In").and_wait(wait)];
    let (home, model) = (Home::new(), Model::script(replies).unwrap());
    home.prompt(&model, &["one"]).ok();
    home.prompt(&model, &["two"]).ok();
    let compact = Running::start(&mut home.command(&["compact", "s1", "--json"]));
    eventually("the request for a summary", || model.received().len() == 3);
    home.abide(&["interrupt", "s1"]).ok();
    assert_eq!(compact.finish().exits(130, &[]).json()["error"]["type"], "interrupted");
}
