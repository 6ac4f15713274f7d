//! What the file tools must not reach.

use std::{os::unix::fs::symlink, sync::Arc};

use abide_domain::ports::Tool;
use abide_schema::Rule;
use abide_tools::{Builtins, Glob, Grep, Read, Write};
use serde_json::{Value, json};

use crate::harness::Session;

/// A call of `read`, `write`, `edit`, `grep` and `glob` on `path`.
fn calls(builtins: &Builtins, path: &str) -> Vec<(Arc<dyn Tool>, Value)> {
    let inputs = [
        json!({"path": path}),
        json!({"path": path, "content": "changed"}),
        json!({"path": path, "old": "text", "new": "changed"}),
        json!({"path": path, "pattern": "text"}),
        json!({"path": path, "pattern": "*"}),
    ];
    builtins.tools().into_iter().skip(1).zip(inputs).collect()
}

#[tokio::test]
async fn no_path_leads_outside() {
    let session = Session::new();
    session.put("../work-other/f", "text");
    symlink("../work-other", session.path("folder")).unwrap();
    symlink(session.path("../work-other/f"), session.path("file")).unwrap();
    let absolute = session.path("../work-other/f").canonicalize().unwrap();
    for path in
        ["../work-other/f", "..", "folder/f", "folder/new", "file", absolute.to_str().unwrap()]
    {
        for (tool, input) in calls(&Builtins::new(), path) {
            session.refuses(&tool, input, "outside the session's directory").await;
        }
    }
    let write = |path| json!({"path": path, "content": ""});
    session.refuses(&Write::default(), write("new/../../work-other/f"), "`..`").await;
    symlink("../work-other/new", session.path("broken")).unwrap();
    session.refuses(&Write::default(), write("broken"), "broken link").await;
    session.refuses(&Write::default(), write("broken/f"), "broken/f").await;

    let everything = json!({"pattern": "*"});
    assert!(session.text(&Glob::default(), everything).await.starts_with("[no matches"));
    assert_eq!(session.get("../work-other/f"), "text");
    assert!(!session.path("../work-other/new").exists());
}

#[tokio::test]
async fn any_spelling_of_an_inside_path_works() {
    let session = Session::new();
    session.put("a/f", "text");
    symlink(session.path("a"), session.path("link")).unwrap();
    for path in
        ["./a//f", "a/../a/f", "../work/a/f", "link/f", session.path("a/f").to_str().unwrap()]
    {
        assert_eq!(session.text(&Read::default(), json!({"path": path})).await, "1\ttext\n");
    }
}

#[tokio::test]
async fn a_read_only_root_is_read_and_never_changed() {
    for folder in ["../reference", "inside"] {
        let (session, file) = (Session::new(), format!("{folder}/f"));
        let builtins = Builtins::new().read_only(session.path(folder));
        session.put(&file, "text");
        let path = session.path(&file).canonicalize().unwrap().display().to_string();
        let [read, write, edit, grep, glob] = &calls(&builtins, &path)[..] else { panic!() };
        assert_eq!(session.text(&read.0, read.1.clone()).await, "1\ttext\n");
        assert_eq!(session.text(&grep.0, grep.1.clone()).await, format!("{path}:1:text\n"));
        assert_eq!(session.text(&glob.0, glob.1.clone()).await, format!("{path}\n"));
        session.refuses(&write.0, write.1.clone(), "read-only").await;
        session.refuses(&edit.0, edit.1.clone(), "read-only").await;
        assert_eq!(session.get(&file), "text");
    }
}

#[tokio::test]
async fn a_fifo_or_device_hangs_no_tool() {
    let session = Session::new();
    session.fifo("pipe");
    session.fifo(".gitignore");
    session.put("f", "text");
    for (tool, input) in calls(&Builtins::new(), "pipe").into_iter().take(4) {
        session.refuses(&tool, input, "Name a regular file").await;
    }
    let found = session.text(&Grep::default(), json!({"pattern": "text"})).await;
    assert!(found.starts_with("f:1:text\n[skipped .gitignore: "), "{found}");

    let (read, input) = calls(&Builtins::new().read_only("/dev"), "/dev/zero").swap_remove(0);
    session.refuses(&read, input, "device").await;
}

#[tokio::test]
async fn what_read_is_denied_no_link_or_search_shows() {
    let session = Session::new();
    for file in [".env", "keys/a", "open"] {
        session.put(file, "text");
    }
    symlink(".env", session.path("file")).unwrap();
    symlink("keys", session.path("folder")).unwrap();
    let builtins = Builtins::new().rules([
        Rule::deny("read").matching(".env"),
        Rule::deny("r*").matching("keys/*"),
        Rule::ask("read").matching("open"),
    ]);
    for path in ["file", "folder/a", ".env"] {
        let [read, _, _, grep, glob] = &calls(&builtins, path)[..] else { panic!() };
        for (tool, input) in [read, grep, glob] {
            session.refuses(tool, input.clone(), "a rule denies").await;
        }
    }
    let [.., grep, glob] = &calls(&builtins, ".")[..] else { panic!() };
    assert_eq!(session.text(&grep.0, grep.1.clone()).await, "open:1:text\n");
    assert_eq!(session.text(&glob.0, glob.1.clone()).await, "open\n");
    let (grep, input) = calls(&builtins, "folder").swap_remove(3);
    assert!(session.text(&grep, input).await.starts_with("[no matches"));
}

#[tokio::test]
async fn no_link_changes_a_file_that_is_denied() {
    let session = Session::new();
    session.put("locked", "text");
    symlink("locked", session.path("link")).unwrap();
    let rules = ["write", "edit"].map(|tool| Rule::deny(tool).matching("locked"));
    let [read, write, edit, ..] = &calls(&Builtins::new().rules(rules), "link")[..] else {
        panic!()
    };
    for (tool, input) in [write, edit] {
        session.refuses(tool, input.clone(), "a rule denies").await;
    }
    assert_eq!(session.text(&read.0, read.1.clone()).await, "1\ttext\n");
}

#[tokio::test]
async fn a_link_does_not_carry_an_allowance_to_a_path_with_stricter_rules() {
    let session = Session::new();
    session.put("Makefile", "text");
    session.put("src/a.rs", "text");
    session.host.guarded.lock().unwrap().extend(["Makefile", "new"]);
    symlink("../Makefile", session.path("src/file")).unwrap();
    symlink("..", session.path("src/folder")).unwrap();
    symlink("a.rs", session.path("src/inner")).unwrap();
    for path in ["src/file", "src/folder/Makefile", "src/folder/new"] {
        for (tool, input) in calls(&Builtins::new(), path) {
            session.refuses(&tool, input, "which has stricter rules").await;
        }
    }
    assert_eq!((session.get("Makefile"), session.path("new").exists()), ("text".into(), false));
    session.text(&Write::default(), json!({"path": "src/inner", "content": "changed"})).await;
    assert_eq!(session.get("src/a.rs"), "changed");
}
