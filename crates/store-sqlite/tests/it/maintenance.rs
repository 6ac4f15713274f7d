use abide_domain::{
    Record,
    ports::{Afterwards, Append, EventStore, StoreError},
    projection::{Change, Progress},
};
use abide_schema::{Blob, MessageKind, Seq, Timestamp};
use abide_store_sqlite::{SqliteStore, Synchronous};
use abide_testkit::conformance::fixtures::*;

use crate::File;

#[tokio::test]
async fn emptied_projections_are_rebuilt_and_claims_survive() {
    let file = File::new();
    let store = file.open().await;
    let token = create_claimed(&store, "a", 1).await;
    for table in ["", "_input", "_message", "_request", "_recovery", "_context_epoch"] {
        file.execute(&format!("DELETE FROM session{table}"));
    }
    assert_eq!(store.logs(None, 9).await.unwrap(), [id("a")]);
    store.rebuild(&id("a"), 1.into(), vec![Change::Session(row("a").into())]).await.unwrap();
    assert_eq!(store.session(&id("a")).await, Ok(Some(row("a"))));
    commit(&store, holding(events("a", 1, 1), token, Afterwards::Keep)).await;
}

#[tokio::test]
async fn a_backup_is_a_whole_database_and_replaces_nothing() {
    let file = File::new();
    for store in [file.open().await, SqliteStore::in_memory().await.unwrap()] {
        let copy = File::new();
        commit(&store, events("a", 0, 2)).await;
        store.backup(&copy.path).await.unwrap();
        commit(&store, events("a", 2, 1)).await;
        for bad in [copy.path.clone(), copy.beside("-folder").join("copy.db")] {
            assert!(matches!(store.backup(bad).await, Err(StoreError::Refused(_))));
        }
        assert!(!copy.beside(".partial").exists());
        assert_eq!(log(&copy.open().await, "a").await, [event(0), event(1)]);
    }
}

#[tokio::test]
async fn vacuum_gives_back_the_space_of_a_deleted_session() {
    let file = File::new();
    let store = file.open().await;
    let [shared, own] = [vec![1; 10], vec![2; 8 << 20]].map(Blob::new);
    commit(&store, amend!(events("a", 0, 1), blobs: vec![shared.clone(), own])).await;
    commit(&store, amend!(events("b", 0, 1), blobs: vec![shared.clone()])).await;
    store.delete(&id("a"), 1.into(), Timestamp(0)).await.unwrap();
    assert!(file.size() > 8 << 20);
    store.vacuum().await.unwrap();
    assert!(file.size() + file.beside("-wal").metadata().unwrap().len() < 400_000);
    assert_eq!(store.blob(&id("b"), shared.id()).await, Ok(Some(shared)));
}

/// The two appends of a step with 200 bytes of text and a result of 1,024.
fn step(next: Seq) -> [Append; 2] {
    let (text, result) = ("t".repeat(200), "r".repeat(1024));
    let data = [
        ("step.started", r#"{"model":"scripted"}"#.to_owned()),
        ("text.started", r#"{"part":0}"#.to_owned()),
        ("text.ended", format!(r#"{{"part":0,"text":"{text}"}}"#)),
        ("tool.input.started", format!(r#"{{"part":1,"id":"call_{next}","name":"echo"}}"#)),
        ("tool.input.ended", format!(r#"{{"part":1,"input":"{{\"n\":{next}}}"}}"#)),
        ("tool.called", r#"{"part":1,"effect":"unsafe"}"#.to_owned()),
        ("tool.success", format!(r#"{{"part":1,"text":"{result}"}}"#)),
        ("step.ended", r#"{"finish":"tool-calls","usage":{"input":12345,"output":67}}"#.to_owned()),
    ];
    let mut records = Vec::from_iter(data.into_iter().zip(next..).map(|((name, data), seq)| {
        let time = Timestamp(1_800_000_000_000);
        Record { seq, kind: format!("session.next.{name}.1").into(), time, data }
    }));
    let progress = |head| Change::Progress(Progress { head, ..row("a").progress });
    let second = amend!(change("a", next + 6, [progress(next + 7)]), events: records.split_off(6));
    let changes = [Change::Message(message(next, MessageKind::Assistant)), progress(next + 5)];
    [amend!(change("a", next, changes), events: records), second]
}

#[tokio::test]
async fn a_step_is_lean_on_disk() {
    const STEPS: u64 = 1000;
    let file = File::new();
    drop(SqliteStore::open(&file.path).await.unwrap());
    let empty = file.size();
    let store =
        SqliteStore::options().synchronous(Synchronous::Normal).open(&file.path).await.unwrap();
    let token = create_claimed(&store, "a", 1).await;
    let wal = || file.beside("-wal").metadata().unwrap().len();
    let before = wal();
    for n in 0..STEPS {
        for append in step(1 + 8 * n) {
            commit(&store, holding(append, token, Afterwards::Keep)).await;
        }
        if n == 49 {
            let pages = (wal() - before) as f64 / (4096.0 + 24.0) / 50.0;
            println!("{pages:.1} pages written a step");
            assert!(pages <= 11.0, "{pages}");
        }
    }
    drop(store);
    let bytes = (file.size() - empty) / STEPS;
    println!("{bytes} bytes a step");
    assert!(bytes <= 2250, "{bytes}");
}
