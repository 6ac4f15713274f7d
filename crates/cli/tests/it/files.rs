//! `abide revert --files`, `abide diff`, `/undo`, and skills.

use std::{fs, os::unix::fs::symlink, process::Command};

use serde_json::json;

use crate::harness::*;

fn write(path: &str, content: &str) -> Reply {
    Reply::call("write", json!({ "path": path, "content": content }))
}

/// A session that has replaced `old`, made `dir/new` and run a command.
fn changed(home: &Home) -> Model {
    home.write("old", "PRIVATE\r\nsecond\rline");
    let replies = [
        write("old", "x\n"),
        write("dir/new file", "y\n"),
        Reply::bash("touch kept"),
        Reply::text("Done."),
    ];
    let model = Model::script(replies).unwrap();
    home.prompt(&model, &["--allow", "*", "Go"]).ok();
    model
}

const REVERT: [&str; 5] = ["revert", "s1", "--to", "0", "--files"];

#[test]
fn a_revert_restores_files_and_lists_what_it_cannot_undo() {
    let home = Home::new();
    changed(&home);

    let report = home
        .abide(&[&REVERT[..], &["--json"]].concat())
        .exits(0, &["Restored 2 files", "bash touch kept"]);

    assert_eq!(report.json()["files"], json!(["dir/new file", "old"]));
    assert_eq!(
        report.json()["notUndone"],
        json!([{"tool": "bash", "input": {"command": "touch kept"}}])
    );
    assert_eq!(home.read("old"), "PRIVATE\r\nsecond\rline");
    assert!(!home.path("work/dir").exists() && home.path("work/kept").exists());

    home.write("old", "the user's own");
    home.abide(&REVERT).exits(0, &["No file was restored"]);
    assert_eq!(home.read("old"), "the user's own");
    home.abide(&["verify"]).ok();
}

#[test]
fn a_revert_changes_nothing_if_one_file_cannot_be_restored() {
    type Change = fn(&Home);
    let cases: [(Change, &str); 3] = [
        (|home| home.write("old", "edited by hand"), "old has been changed"),
        (
            |home| home.configure("rules = [{tool = 'write', pattern = 'old', action = 'deny'}]"),
            "a rule denies",
        ),
        (
            |home| {
                fs::rename(home.path("work/old"), home.path("outside")).unwrap();
                symlink("../outside", home.path("work/old")).unwrap();
            },
            "symbolic link",
        ),
    ];
    for (change, cause) in cases {
        let home = Home::new();
        changed(&home);
        change(&home);
        let (log, old) = (home.events("s1"), home.read("old"));

        home.abide(&REVERT).exits(3, &["nothing was reverted", cause]);

        assert_eq!((home.events("s1"), home.read("old")), (log, old));
        assert_eq!(home.read("dir/new file"), "y\n");
    }
}

#[test]
fn a_file_that_is_too_large_to_keep_is_named_and_the_rest_is_restored() {
    let home = Home::new();
    home.write("large", vec![b'a'; (8 << 20) + 1]);
    let model =
        Model::script([write("large", "x"), write("small", "x"), Reply::text("Done.")]).unwrap();
    home.prompt(&model, &["--allow", "write", "Go"]).ok();

    home.abide(&REVERT).exits(1, &["Restored 1 file", "large: it was over 8 MiB"]);

    assert_eq!((home.read("large"), home.path("work/small").exists()), ("x".into(), false));
}

#[test]
fn a_diff_is_a_patch_that_git_can_take_back() {
    let home = Home::new();
    changed(&home);

    home.write("../patch", home.abide(&["diff", "s1"]).ok().stdout);

    let git = Command::new("git")
        .args(["apply", "-R", "../patch"])
        .current_dir(home.path("work"))
        .output();
    assert!(git.as_ref().unwrap().status.success(), "{git:?} {}", home.read("../patch"));
    assert_eq!(home.read("old"), "PRIVATE\r\nsecond\rline");
    assert!(!home.path("work/dir/new file").exists());
}

#[test]
fn saved_contents_reach_no_model_export_or_copy() {
    let home = Home::new();
    changed(&home);
    let saved = home
        .events("s1")
        .into_iter()
        .find(|event| event["type"] == "session.next.file.saved.1")
        .unwrap();
    let blob = format!("blob:{}", saved["data"]["change"]["before"]["blob"].as_str().unwrap());

    let model =
        Model::script([Reply::call("read", json!({ "path": blob })), Reply::text("No.")]).unwrap();
    home.prompt(&model, &["Look"]).ok();
    assert!(model.received()[1].texts("tool").pop().unwrap().contains("has no blob"));

    let export = home.abide(&["export", "s1"]).ok().stdout;
    assert!(!export.contains("base64"), "{export}");
    home.write("../export", export);
    home.abide(&["fork", "s1", "--as", "copy"]).ok();
    home.abide(&["delete", "s1"]).ok();
    home.abide(&["import", "../export"]).ok();
    for session in ["s1", "copy"] {
        home.abide(&["revert", session, "--to", "0", "--files"])
            .exits(0, &["No file was restored"]);
    }
    assert_eq!(home.read("old"), "x\n");
}

#[test]
fn the_chat_attaches_a_file_and_undoes_one_prompt_at_a_time() {
    let home = Home::new();
    home.write("notes.txt", "the notes");
    let model = Model::script([
        write("a", "1"),
        Reply::text("First."),
        write("a", "2"),
        Reply::text("Second."),
    ])
    .unwrap();
    let args = [
        "chat",
        "--allow=write",
        "--context-window=100000",
        "--model=openai-chat/m",
        "--base-url",
        &model.url,
    ];
    let mut chat = Terminal::start(home.command(&args));

    chat.expect("/help lists").press("Read @notes.txt, @nobody\r").expect("Attached notes.txt");
    chat.expect("Context: 110 of 100000 tokens (0%). Spent so far: 220 tokens");
    assert!(model.received()[0].texts("user")[0].contains("the notes"));
    chat.press("Again\r").expect("Second.").expect("Spent so far");

    chat.press("/undo\r").expect("Undone: Again").expect("Restored 1 file");
    assert_eq!(home.read("a"), "1");
    chat.press("/undo\r").expect("Restored 1 file");
    assert!(!home.path("work/a").exists());
    chat.press("/undo\r").expect("no prompt to undo");
}

#[test]
fn a_skill_is_listed_and_read_on_demand_and_grants_nothing() {
    let home = Home::new();
    let skill = home.path(".config/abide/skills/release/SKILL.md");
    home.write(
        text(&skill),
        "---\nname: release\ndescription: Cut a release\nallowed-tools: bash\n---\nTag it first",
    );
    let read = Reply::call("read", json!({ "path": skill }));
    let model = Model::script([
        read.and_call("read", json!({"path": "../.config/abide/config.toml"})),
        Reply::bash("git tag"),
    ])
    .unwrap();

    home.prompt(&model, &["Release"]).exits(4, &["needs approval"]);

    let [first, second] = model.received().try_into().unwrap();
    let system = first.texts("system").concat();
    assert!(
        system.contains("- release: Cut a release") && !system.contains("Tag it first"),
        "{system}"
    );
    let results = second.texts("tool");
    assert!(
        results[0].contains("Tag it first") && results[1].contains("leads outside"),
        "{results:?}"
    );
}
