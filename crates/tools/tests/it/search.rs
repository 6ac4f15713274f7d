//! `grep` and `glob`.

use abide_tools::{Glob, Grep};
use serde_json::json;

use crate::harness::Session;

fn project() -> Session {
    let session = Session::new();
    session.put(".gitignore", "\u{feff}/target\r\n*.log\r\n");
    session.put("src/.gitignore", "!keep.log\n");
    for file in ["b.rs", "a.rs", "x.log", "src/c.rs", "src/keep.log", "src/y.log"] {
        session.put(file, "one\nneedle\n");
    }
    for file in ["target/d.rs", "target/z.log", ".git/e.rs"] {
        session.put(file, "needle\n");
    }
    session
}

#[tokio::test]
async fn glob_is_sorted_and_honours_gitignore() {
    let session = project();
    for (input, expected) in [
        (json!({"pattern": "*.rs"}), "a.rs\nb.rs\nsrc/c.rs\n"),
        (json!({"pattern": "./*.rs"}), "a.rs\nb.rs\n"),
        (json!({"pattern": "src/**/*.{rs,log}"}), "src/c.rs\nsrc/keep.log\n"),
        (json!({"pattern": "*", "path": "src"}), "src/.gitignore\nsrc/c.rs\nsrc/keep.log\n"),
        (json!({"pattern": "*", "path": "target"}), "target/d.rs\ntarget/z.log\n"),
    ] {
        assert_eq!(session.text(&Glob::default(), input).await, expected);
    }
}

#[tokio::test]
async fn grep_names_file_and_line() {
    let session = project();
    for (input, expected) in [
        (
            json!({"pattern": "ne+dle", "glob": "*.rs"}),
            "a.rs:2:needle\nb.rs:2:needle\nsrc/c.rs:2:needle\n",
        ),
        (json!({"pattern": "(?i)ONE", "path": "x.log"}), "x.log:1:one\n"),
    ] {
        assert_eq!(session.text(&Grep::default(), input).await, expected);
    }
}

#[tokio::test]
async fn grep_treats_an_ordinary_file_like_a_clean_one() {
    let session = Session::new();
    session.put("f", "\u{feff}café\r\nx\r\ncafé");
    session.put("binary", "\0\ncafé\n");
    let found = session.text(&Grep::default(), json!({"pattern": "^café$"})).await;
    assert_eq!(found, "f:1:café\nf:3:café\n");
}

#[tokio::test]
async fn results_are_bounded_and_say_so() {
    let (session, grep) = (Session::new(), Grep::default());
    session.put("many", "a\n".repeat(201));
    let found = session.text(&grep, json!({"pattern": "a"})).await;
    assert!(found.ends_with("many:200:a\n[only the first 200: narrow the search]\n"));

    session.put("long", format!("{0}needle{0}", "€".repeat(10_000)));
    let found = session.text(&grep, json!({"pattern": "needle"})).await;
    assert_eq!(found, format!("long:1:…{}needle{}…\n", "€".repeat(34), "€".repeat(64)));
}

#[tokio::test]
async fn a_bad_pattern_says_how_to_mend_it() {
    let (session, glob, grep) = (Session::new(), Glob::default(), Grep::default());
    session.refuses(&grep, json!({"pattern": "f("}), "put `\\` before").await;
    session.refuses(&grep, json!({"pattern": "a", "path": "gone"}), "gone does not exist").await;
    session.refuses(&glob, json!({"pattern": "[a"}), "unclosed").await;
    session.refuses(&glob, json!({"pattern": "/src/*"}), "Put the folder in `path`").await;
}
