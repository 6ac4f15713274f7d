//! What models get slightly wrong in their arguments.

use abide_schema::Rule;
use abide_tools::{Bash, Builtins, Edit, Glob, Grep, Read, Write};
use serde_json::json;

use crate::harness::{Host, Session, subprocess, subprocess_directory};

#[tokio::test]
async fn a_blank_option_is_absent_and_blank_text_is_text() {
    let session = Session::new();
    session.put("f", "one\ntwo\n");
    let read = json!({"path": "f", "offset": "2", "limit": 0, "column": ""});
    assert_eq!(session.text(&Read::default(), read).await.trim(), "2\ttwo");
    let grep = json!({"pattern": "two", "path": "", "glob": ""});
    assert_eq!(session.text(&Grep::default(), grep).await.trim(), "f:2:two");
    assert_eq!(
        session.text(&Glob::default(), json!({"pattern": "*", "path": ""})).await.trim(),
        "f"
    );
    let bash = json!({"command": "echo a", "timeout_ms": 0});
    assert_eq!(session.text(&Bash::default(), bash).await, "a\n");
    session
        .text(&Edit::default(), json!({"path": "f", "old": "one\n", "new": "", "all": ""}))
        .await;
    assert_eq!(session.get("f"), "two\n");
}

#[tokio::test]
async fn an_edit_that_misses_on_a_lookalike_says_so_whatever_the_line_ends() {
    let session = Session::new();
    let edit = json!({"path": "f", "old": "a\nit's on", "new": "b"});
    let expected = r#"line 2 has `’` (U+2019) where `old` has `'`. As a JSON string, the text there is "a\nit\u2019s\u00a0on""#;
    for text in ["a\nit’s\u{a0}on\n", "\u{feff}a\r\nit’s\u{a0}on\r\n", "a\rit’s\u{a0}on\r"] {
        session.put("f", text);
        session.refuses(&Edit::default(), edit.clone(), expected).await;
        assert_eq!(session.get("f"), text);
    }
}

#[tokio::test]
async fn a_name_is_found_in_either_unicode_form() {
    for (stored, written) in [("e\u{301}/한", "é/\u{1112}\u{1161}\u{11ab}"), ("é", "e\u{301}")] {
        let session = Session::new();
        session.put(stored, "old");
        assert!(session.text(&Read::default(), json!({"path": written})).await.contains("old"));
        session.text(&Write::default(), json!({"path": written, "content": "new"})).await;
        assert_eq!(session.get(stored), "new");
        assert_eq!(session.directory().read_dir().unwrap().count(), 1);
    }
}

#[tokio::test]
async fn a_similar_name_is_suggested() {
    let session = Session::new();
    session.put("Ann’s/9.41\u{202f}AM.txt", "");
    let expected = r#"but "Ann\u2019s/9.41\u202fAM.txt" does"#;
    session.refuses(&Read::default(), json!({"path": "ann's/9.41 AM.txt"}), expected).await;
}

#[tokio::test]
async fn another_spelling_does_not_get_past_a_rule() {
    let session = Session::new();
    session.put("cle\u{301}", "secret");
    let tools = Builtins::new().rules(vec![Rule::deny("read").matching("cle\u{301}")]).tools();
    let read = tools.iter().find(|tool| tool.spec().name == "read").unwrap();
    session.refuses(read, json!({"path": "clé"}), "a rule denies").await;
    session.refuses(read, json!({"path": "Clé"}), "Look for it with `glob`").await;
}

#[tokio::test]
async fn a_tilde_is_the_home_folder_and_never_a_new_one() {
    let session = Session::new();
    let mut process = subprocess("mistakes::writes_with_tildes", session.directory());
    assert!(process.env("HOME", session.path("..")).status().await.unwrap().success());
    let entries = session.directory().read_dir().unwrap();
    let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name()));
    names.sort();
    assert_eq!(names, ["inside", "~$lock.docx"]);
}

#[tokio::test]
#[ignore = "a subprocess of another test"]
async fn writes_with_tildes() {
    let Some(directory) = subprocess_directory() else { return };
    let session = Session::at(directory, Host::default());
    let write = |path| json!({"path": path, "content": ""});
    for path in ["~/work/inside", "~$lock.docx"] {
        session.text(&Write::default(), write(path)).await;
    }
    for path in ["~", "~/notes/a", "./~/a", "a/~/b", "~ann/a", r"~\a", "$HOME/a"] {
        session.refuses(&Write::default(), write(path), "Use a path inside").await;
    }
}
