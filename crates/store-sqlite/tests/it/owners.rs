use std::fs;

use abide_domain::ports::{EventStore, OwnerId};
use abide_schema::Timestamp;
use abide_store_sqlite::SqliteStore;
use abide_testkit::conformance::{self, fixtures::*};

use crate::File;

/// Runs the calling test in a process of its own, and returns whether this is that process.
///
/// A child that another test forks would hold this one's lock files until it executes.
fn alone() -> bool {
    const ALONE: &str = "ABIDE_TEST_ALONE";
    if std::env::var_os(ALONE).is_some() {
        return true;
    }
    let output = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env(ALONE, "1")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
    false
}

#[tokio::test]
async fn proves_death() {
    if alone() {
        let file = File::new();
        conformance::proves_death(&file.open().await).await;
        conformance::proves_death(&SqliteStore::in_memory().await.unwrap()).await;
    }
}

#[cfg(unix)]
#[tokio::test]
async fn an_owner_lives_while_a_child_holds_its_lock_by_whatever_path() {
    use std::process::{Command, Stdio};
    if !alone() {
        return;
    }
    let (file, link) = (File::new(), File::new());
    let store = file.open().await;
    std::os::unix::fs::symlink(&file.path, &link.path).unwrap();
    std::env::set_current_dir(link.path.parent().unwrap()).unwrap();
    let other = SqliteStore::open(link.path.file_name().unwrap()).await.unwrap();
    std::env::set_current_dir("/").unwrap();

    let presence = store.enlist(&OwnerId(1)).await.unwrap();
    create_claimed(&store, "a", 1).await;
    let lock = presence.lock().unwrap().try_clone().unwrap();
    let mut child = Command::new("cat").stdin(Stdio::piped()).stdout(lock).spawn().unwrap();
    drop(presence);
    assert_eq!(due_at(&other, 0).await, []);
    child.wait().unwrap();
    assert_eq!(due_at(&other, 0).await, [id("a")]);
}

#[tokio::test]
async fn lock_files_last_only_as_long_as_their_owners_or_claims() {
    if !alone() {
        return;
    }
    let file = File::new();
    let store = file.open().await;
    let lock_files = || fs::read_dir(file.beside("-owners")).unwrap().count();
    let crashed = store.enlist(&OwnerId(0)).await.unwrap();
    create_claimed(&store, "a", 0).await;
    drop(crashed);
    for owner in 1..10 {
        let _presence = store.enlist(&OwnerId(owner)).await.unwrap();
        assert_eq!(lock_files(), 2);
    }
    store.delete(&id("a"), 1.into(), Timestamp(0)).await.unwrap();
    drop(store);
    assert_eq!(lock_files(), 0);
}
