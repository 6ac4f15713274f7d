//! The crash explorer on the store in memory, and its reports.

use std::time::Duration;

use abide_runner::{MessageKind, Session};
use abide_testkit::{CrashExplorer, MemoryStore, Promise, Reply, ScriptedProvider};

abide_testkit::crash_conformance!(async { (MemoryStore::new(), ()) });

fn greeter() -> CrashExplorer {
    CrashExplorer::new(ScriptedProvider::responding(|_| "Hello".into())).prompt("Hi")
}

#[tokio::test]
async fn each_commit_is_crashed_on_both_sides() {
    let explored = greeter().crashes(1).explore().await.unwrap();
    assert_eq!((explored.commits, explored.runs), (4, 1 + 2 * 4));
    assert!(greeter().explore().await.unwrap().runs > explored.runs);
}

#[tokio::test]
async fn a_failure_names_its_boundary_and_shows_the_log() {
    let never_continued = |_, session: Session| async move {
        let mut kinds = session.transcript().await?.into_iter().map(|it| it.body.kind());
        if kinds.any(|kind| kind == MessageKind::Synthetic) {
            Err("continued".into())
        } else {
            Ok(())
        }
    };
    let report = greeter().crashes(1).act(never_continued).explore().await.unwrap_err().to_string();
    assert!(report.contains("action 2 failed: continued"), "{report}");
    assert!(report.contains("process 0 crashed after its commit 2"), "{report}");
    assert!(report.contains("recovery.planned"), "{report}");
}

#[tokio::test]
async fn work_that_never_ends_is_reported() {
    let explorer = CrashExplorer::new(ScriptedProvider::responding(|_| Reply::new().stall()));
    let failure = explorer.prompt("Hi").patience(Duration::from_millis(20)).explore().await;
    assert_eq!(failure.unwrap_err().violation.promise, Promise::Progress);
}
