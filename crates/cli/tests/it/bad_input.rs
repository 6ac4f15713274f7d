//! Each mistake gets its cause, its next step and its exit code, and leaves nothing behind.

use std::net::TcpListener;

use serde_json::json;

use crate::harness::*;

#[test]
fn a_run_that_cannot_work_creates_no_database() {
    let (home, model) = (Home::new(), Model::script([]).unwrap());
    home.abide(&["run", "Hi"]).exits(2, &["no model", "--model"]);
    home.abide(&["run", "--model", "gpt", "Hi"]).exits(2, &["`gpt`", "openai-chat/NAME"]);
    home.abide(&["run", "--model", "anthropic/m", "Hi"]).exits(2, &["set ANTHROPIC_API_KEY"]);
    home.abide(&["run", "--session", "a b", "Hi"]).exits(2, &["not a valid session id"]);
    let with_password = model.url.replace("//", "//me:hunter2@");
    let refused = home.abide(&["run", "--no-resume", "--base-url", &with_password, "Hi"]);
    assert!(!refused.exits(2, &["password"]).stderr.contains("hunter2"));

    let cases: &[(&[&str], &str)] = &[
        (&[" \n"], "the prompt is empty"),
        (&["-"], "the prompt is empty"),
        (&["--allow", "bsh", "Hi"], "no tool `bsh`"),
        (&["--agent", "nobody", "Hi"], "no agent `nobody`"),
        (&["--dir", "nowhere", "Hi"], "cannot work in nowhere"),
        (&["--config", "none.toml", "Hi"], "none.toml"),
        (&["--image", "none.png", "Hi"], "none.png"),
        (&["--max-steps", "0", "Hi"], "--max-steps"),
    ];
    for (args, cause) in cases {
        home.prompt(&model, args).exits(2, &[cause]);
    }
    for (input, cause) in [(vec![b'x'; 5 << 20], "larger than the limit"), (vec![0xff], "UTF-8")] {
        Running::feed(&mut home.prompt_command(&model, &["-"]), input).finish().exits(2, &[cause]);
    }
    assert!(!home.database().exists());

    home.prompt(&model, &["--lease", "1ms", "Hi"]).exits(2, &["the lease must be at least"]);
    assert_eq!(home.abide(&["sessions", "--json"]).ok().json(), json!([]));
}

#[test]
fn an_unknown_session_is_named_and_reading_creates_no_database() {
    let home = Home::new();
    for command in ["show", "log", "resume", "interrupt", "compact", "requests"] {
        home.abide(&[command, "nope"]).exits(2, &["no session nope", "abide sessions"]);
    }
    home.abide(&["approve", "nope"]).exits(2, &["nope", "abide requests"]);
    home.abide(&["verify"]).exits(2, &["no database at", "--db"]);
    home.abide(&["sessions", "--db", "typo.db"]).exits(0, &["no database at typo.db"]);
    assert!(!home.path(".local").exists() && !home.path("work/typo.db").exists());
}

#[test]
fn a_file_that_is_no_database_is_left_untouched() {
    let (home, model) = (Home::new(), Model::script([]).unwrap());
    let notes = "Some notes.\n".repeat(100);
    home.write("notes.txt", &notes);
    home.prompt(&model, &["--db", "notes.txt", "Hi"]).exits(2, &["not an Abide database"]);
    home.abide(&["sessions", "--db", "notes.txt"]).exits(2, &["not an Abide database"]);
    assert_eq!(home.read("notes.txt"), notes);
    assert_eq!(home.path("work").read_dir().unwrap().count(), 1);
}

#[test]
fn a_folder_that_cannot_be_written_is_named() {
    let (home, model) = (Home::new(), Model::script([]).unwrap());
    home.prompt(&model, &["--db", "missing/a.db", "Hi"])
        .exits(2, &["missing/a.db", "create the folder"]);
    // Permissions do not stop root, and a file in the folder's place stops everyone.
    home.write("../.local", "");
    home.prompt(&model, &["Hi"]).exits(2, &[".local/share/abide", "folder"]);
}

#[test]
fn an_unreachable_server_fails_the_prompt_with_its_address() {
    let home = Home::new();
    home.configure("retry = { max_retries = 1, base = '1ms' }");
    let url =
        format!("http://{}/v1", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let run = home.abide(&["run", "--model", "openai-chat/m", "--base-url", &url, "Hi"]);
    let run = run.exits(
        1,
        &[url.trim_end_matches("/v1"), "cannot be reached", "server is running", "Retry 1"],
    );
    assert!(!run.stderr.contains("Retry 2"));
}
