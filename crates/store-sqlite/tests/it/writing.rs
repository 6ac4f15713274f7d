use std::{
    sync::{Arc, Barrier},
    time::Duration,
};

use abide_domain::{
    Record,
    ports::{Append, CommitHook, EventStore, Hint, StoreError, Token},
    projection::Change,
};
use abide_store_sqlite::{SqliteStore, hook, rusqlite::Connection};
use abide_testkit::conformance::fixtures::*;
use futures_util::{FutureExt, StreamExt, future::join_all};

use crate::File;

fn sql(statement: &'static str) -> Option<CommitHook> {
    Some(hook(move |tx, _| Ok(tx.execute_batch(statement)?)))
}

/// Queues the appends while the writer is held up, so that they share its next transaction.
async fn in_one_batch(
    store: &SqliteStore,
    appends: impl IntoIterator<Item = Append>,
) -> Vec<Result<Option<Token>, StoreError>> {
    let gate = Arc::new(Barrier::new(2));
    let hold = Some(hook({
        let gate = Arc::clone(&gate);
        move |_, _| {
            gate.wait();
            gate.wait();
            Ok(())
        }
    }));
    assert!(attempt(store, amend!(events("gate", 0, 1), hook: hold)).now_or_never().is_none());
    gate.wait();
    let mut batch = join_all(appends.into_iter().map(|append| attempt(store, append)));
    assert!((&mut batch).now_or_never().is_none());
    gate.wait();
    batch.await
}

fn refuse_events(file: &File, how: &str) {
    file.execute(&format!(
        "CREATE TRIGGER fault BEFORE INSERT ON event WHEN NEW.seq = 2
         BEGIN SELECT RAISE({how}, 'injected'); END"
    ));
}

#[tokio::test]
async fn group_commit_isolates_each_failure() {
    let file = File::new();
    let store = file.open().await;
    refuse_events(&file, "ABORT");
    let path = file.path.clone();
    let nothing_committed_yet = Some(hook(move |_, _| {
        let sessions = "SELECT group_concat(name) FROM aggregate";
        let seen: String = Connection::open(&path)?.query_row(sessions, [], |row| row.get(0))?;
        if seen == "gate" { Ok(()) } else { Err(seen.into()) }
    }));
    let appends = [
        events("a", 0, 1),
        events("trigger", 0, 3),
        events("a", 0, 1),
        amend!(events("hook", 0, 1), hook: Some(hook(|_, _| Err("no".into())))),
        amend!(events("panic", 0, 1), hook: Some(hook(|_, _| panic!("on purpose")))),
        amend!(events("a", 1, 1), hook: nothing_committed_yet),
    ];
    let expected = [
        Ok(None),
        Err(StoreError::Refused("injected".into())),
        Err(StoreError::Conflict),
        Err(StoreError::Hook("no".into())),
        Err(StoreError::Hook("it panicked".into())),
        Ok(None),
    ];
    assert_eq!(in_one_batch(&store, appends).await, expected);
    assert_eq!(store.logs(None, 9).await.unwrap(), ["a", "gate"].map(id));
    assert_eq!(file.select::<i64>("SELECT count(*) FROM event"), 3);
}

#[tokio::test]
async fn a_lost_transaction_fails_its_whole_batch() {
    let rolls_back = amend!(events("b", 0, 1), hook: sql("ROLLBACK"));
    for culprit in [events("b", 0, 3), rolls_back] {
        let file = File::new();
        let store = file.open().await;
        refuse_events(&file, "ROLLBACK");
        let results = in_one_batch(&store, [events("a", 0, 1), culprit, events("c", 0, 1)]).await;
        assert!(
            results.iter().all(|it| matches!(it, Err(StoreError::Unavailable(_)))),
            "{results:?}"
        );
        assert_eq!(store.logs(None, 9).await.unwrap(), [id("gate")]);
        commit(&store, events("a", 0, 1)).await;
    }
}

#[tokio::test]
async fn a_hook_sees_the_projections_and_shares_their_fate() {
    let file = File::new();
    let store = file.open().await;
    file.execute("CREATE TABLE outbox (seq, session UNIQUE)");
    let note = Some(hook(|tx, seq| {
        tx.execute("INSERT INTO outbox SELECT ?1, id FROM session", [i64::try_from(seq)?])?;
        Ok(())
    }));
    let changes = vec![Change::Session(row("a").into())];
    commit(&store, amend!(events("a", 0, 3), hook: note.clone(), changes)).await;
    let duplicate = attempt(&store, amend!(events("a", 3, 1), hook: note)).await;
    assert!(matches!(duplicate, Err(StoreError::Hook(_))));
    assert_eq!(file.select::<String>("SELECT group_concat(session || seq) FROM outbox"), "a2");
    assert_eq!(log(&store, "a").await.len(), 3);
}

#[tokio::test]
async fn another_writers_lock_makes_writes_unavailable_but_not_reads() {
    let file = File::new();
    commit(&file.open().await, events("a", 0, 1)).await;
    let other = file.connect();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let store = SqliteStore::options().busy_timeout(Duration::ZERO).open(&file.path).await.unwrap();
    assert!(matches!(attempt(&store, events("a", 1, 1)).await, Err(StoreError::Unavailable(_))));
    assert_eq!(log(&store, "a").await, [event(0)]);
    drop(other);
    commit(&store, events("a", 1, 1)).await;
}

#[tokio::test]
async fn a_full_disk_is_unavailable_until_it_is_freed() {
    let file = File::new();
    let store = file.open().await;
    commit(&store, amend!(events("a", 0, 1), hook: sql("PRAGMA max_page_count = 50"))).await;
    let data = format!(r#"{{"text":"{}"}}"#, "x".repeat(1 << 20));
    let large = amend!(events("a", 1, 0), events: vec![Record { data, ..event(1) }]);
    assert!(matches!(attempt(&store, large.clone()).await, Err(StoreError::Unavailable(_))));
    commit(&store, amend!(events("a", 1, 0), hook: sql("PRAGMA max_page_count = 5000"))).await;
    commit(&store, large).await;
}

#[tokio::test]
async fn another_handles_commit_is_hinted_at_and_seen() {
    let file = File::new();
    let (store, other) = (file.open().await, file.open().await);
    let mut hints = store.hints();
    for seq in 0..2 {
        commit(&other, events("a", seq, 1)).await;
        assert_eq!(hints.next().await, Some(Hint::Anything));
        assert_eq!(store.heads(&[id("a")]).await.unwrap(), [(id("a"), seq)]);
    }
}
