//! `write` and `edit`.

use std::{
    fs::{self, File, Permissions},
    io::Read,
    os::unix::fs::{PermissionsExt, symlink},
    sync::Arc,
};

use abide_tools::{Edit, Write};
use serde_json::json;
use tokio::task::JoinSet;

use crate::harness::Session;

#[tokio::test]
async fn write_creates_folders_and_leaves_no_draft() {
    let (session, write) = (Session::new(), Write::default());
    let input = |content| json!({"path": "a/b/é f", "content": content});
    assert_eq!(session.text(&write, input("one\r\n")).await, "Created a/b/é f (5 bytes).");
    assert_eq!(session.get("a/b/é f"), "one\r\n");
    assert_eq!(session.text(&write, input("")).await, "Replaced a/b/é f (0 bytes).");
    assert_eq!(fs::read_dir(session.path("a/b")).unwrap().count(), 1);
}

#[tokio::test]
async fn a_reader_never_sees_half_a_write() {
    let session = Session::new();
    session.put("f", "before");
    let mut reader = File::open(session.path("f")).unwrap();
    session.text(&Write::default(), json!({"path": "f", "content": "after"})).await;
    let mut seen = String::new();
    reader.read_to_string(&mut seen).unwrap();
    assert_eq!((seen, session.get("f")), ("before".into(), "after".into()));
}

#[tokio::test]
async fn an_edit_keeps_line_ends_bom_permissions_and_links() {
    let session = Session::new();
    session.put("real", "\u{feff}one\r\ntwo\r\n");
    fs::set_permissions(session.path("real"), Permissions::from_mode(0o751)).unwrap();
    symlink(session.path("real"), session.path("link")).unwrap();
    let input = json!({"path": "link", "old": "two\n", "new": "2\n3\n"});
    assert_eq!(session.text(&Edit::default(), input).await, "Edited link at line 2.");
    assert_eq!(session.get("real"), "\u{feff}one\r\n2\r\n3\r\n");
    assert!(session.path("link").is_symlink());
    assert_eq!(session.path("real").metadata().unwrap().permissions().mode() & 0o777, 0o751);
}

#[tokio::test]
async fn a_refused_change_leaves_the_file_alone() {
    let (session, edit, write) = (Session::new(), Edit::default(), Write::default());
    session.put("f", "a a");
    session.refuses(&edit, json!({"path": "f", "old": "a", "new": "b"}), "more than one").await;
    session.refuses(&edit, json!({"path": "f", "old": "x", "new": "b"}), "not found").await;
    session.refuses(&edit, json!({"path": "x/f", "old": "a", "new": "b"}), "does not exist").await;
    session.refuses(&write, json!({"path": "f/", "content": ""}), "folder").await;
    session.refuses(&write, json!({"path": ".", "content": ""}), "folder").await;
    fs::set_permissions(session.path("f"), Permissions::from_mode(0o444)).unwrap();
    session.refuses(&write, json!({"path": "f", "content": ""}), "read-only").await;
    assert_eq!(session.get("f"), "a a");
    assert_eq!(fs::read_dir(session.directory()).unwrap().count(), 1);
}

#[tokio::test]
async fn parallel_edits_lose_no_update() {
    let session = Arc::new(Session::new());
    let lines = |word: &str| (0..24).map(|n| format!("<{word}{n}>\n")).collect::<String>();
    session.put("f", lines("old"));
    symlink("f", session.path("link")).unwrap();
    let mut edits = JoinSet::new();
    for (n, path) in ["f", "./f", "link"].into_iter().cycle().take(24).enumerate() {
        let input = json!({"path": path, "old": format!("<old{n}>"), "new": format!("<new{n}>")});
        let session = session.clone();
        edits.spawn(async move { session.text(&Edit::default(), input).await });
    }
    edits.join_all().await;
    assert_eq!(session.get("f"), lines("new"));
}

#[tokio::test]
async fn a_write_that_waits_its_turn_can_be_interrupted() {
    let session = Session::new();
    let other_writer = File::open(session.directory()).unwrap();
    other_writer.lock().unwrap();
    session.host.cancel.cancel();
    session.refuses(&Write::default(), json!({"path": "f", "content": ""}), "stopped").await;
    assert!(!session.path("f").exists());
}
