//! Faults of the store and the disk.

use std::time::Duration;

use abide_domain::ports::{Append, StoreError};
use abide_store_sqlite::{SqliteStore, rusqlite::Connection};

use crate::harness::*;

scenarios![
    outage_mid_step_loses_nothing,
    outage_of_an_hour_keeps_a_finished_result,
    runtime_is_not_ready_while_its_writes_fail,
    stale_owner_adds_no_blob_to_a_new_session_of_the_same_id,
    damaged_session_hides_no_request_and_stops_no_prune,
    small_chunks_are_stored_once,
    nul_round_trips,
    undecodable_session_does_not_stop_the_others,
];

/// Moves the clock through the pauses between attempts, until `store` has had this many more.
async fn sit_through(w: &World, store: &FaultStore, attempts: usize) {
    let enough = store.appends() + attempts;
    until(async || {
        w.clock.advance(Duration::from_millis(50));
        store.appends() >= enough
    })
    .await;
}

async fn outage_mid_step_loses_nothing(w: &World) {
    w.script([work("a")]);
    let node = w.node().await;
    node.store.always(Trigger::Event("tool.success"), Fault::Unavailable);
    let receipt = node.send("go").await;
    sit_through(w, &node.store, 8).await;
    node.store.heal();
    sit_through(w, &node.store, 1).await;

    assert_eq!(receipt.outcome().await.unwrap().text, "done");
    assert_eq!((w.calls().await, w.heard().len()), (vec!["did a".into()], 2));
}

async fn outage_of_an_hour_keeps_a_finished_result(w: &World) {
    w.script([work("a")]);
    let node = w.node().await;
    node.store.always(Trigger::Event("tool.success"), Fault::Unavailable);
    let receipt = node.send("go").await;
    until(async || {
        w.clock.advance(Duration::from_secs(5));
        w.jobs.runs().len() == 1 && w.clock.now() > Timestamp::EPOCH + Duration::from_hours(1)
    })
    .await;
    node.store.heal();
    sit_through(w, &node.store, 1).await;

    assert_eq!(receipt.outcome().await.unwrap().text, "done");
    assert_eq!((w.calls().await, w.jobs.runs().len()), (vec!["did a".into()], 1));
}

async fn runtime_is_not_ready_while_its_writes_fail(w: &World) {
    w.script([work("a")]);
    let node = w.node().await;
    node.runtime.check_ready().await.unwrap();
    node.store.always(Trigger::Event("tool.success"), Fault::Unavailable);
    let receipt = node.send("go").await;
    sit_through(w, &node.store, 8).await;
    assert!(node.runtime.check_ready().await.unwrap_err().is_retryable());

    node.store.heal();
    sit_through(w, &node.store, 1).await;
    receipt.outcome().await.unwrap();
    node.runtime.check_ready().await.unwrap();
    assert_eq!(w.observer.sessions(&SessionQuery::default()).await.unwrap().len(), 1);
    node.runtime.shutdown(Duration::ZERO).await;
    assert_eq!(node.runtime.check_ready().await, Err(Error::ShutDown));
}

async fn stale_owner_adds_no_blob_to_a_new_session_of_the_same_id(w: &World) {
    let (writing, (report, mut reported)) = (Gate::new(), tokio::sync::mpsc::channel(1));
    let gate = writing.clone();
    let save = tool_fn("save", "", move |call: Context, _: Value| {
        let (gate, report) = (gate.clone(), report.clone());
        async move {
            gate.pass().await;
            report.send(call.blobs().put(Blob::new(b"old".to_vec())).await).await?;
            Ok("saved")
        }
    });
    w.script([Reply::new().call("save", json!({}))]);
    let stale = w.node_with(|builder| builder.tool(save)).await;
    stale.send("go").await;
    writing.reached().await;

    // Its renewals stand still with its clock, while others see the lease end.
    let later = ManualClock::new();
    later.advance(LEASE * 2);
    let other = RuntimeBuilder::new(w.store.clone()).clock(later).scope(Scope::Nothing);
    let other = other.start().await.unwrap();
    other.find("s1").await.unwrap().delete().await.unwrap();
    other.session("s1").await.unwrap();
    writing.open();

    assert_eq!(reported.recv().await.unwrap(), Err(StoreError::Fenced));
    assert_eq!(w.store.blob_ids(w.session.id()).await.unwrap(), []);
}

async fn damaged_session_hides_no_request_and_stops_no_prune(w: &World) {
    let [healthy, old] = ["s2", "s3"].map(async |id| w.observer.session(id).await.unwrap());
    let (healthy, old) = (healthy.await, old.await);
    w.session.ask(Question::new("damaged")).await.unwrap();
    let asked = healthy.ask(Question::new("healthy")).await.unwrap();
    let spoil = async |from, to| {
        for table in ["event", "session_request"] {
            let sql = format!("UPDATE {table} SET data = replace(data, '{from}', '{to}')");
            w.database.execute(&sql).await;
        }
    };
    spoil("\"damaged\"", "1234567").await;
    w.clock.advance(Duration::from_hours(2));

    let requests = w.observer.requests(&RequestQuery::default().limit(1)).await.unwrap();
    assert_eq!(Vec::from_iter(requests.into_iter().map(|request| request.id)), [asked]);
    let pruned = w.observer.prune(Duration::from_hours(1), Prune::Delete).await.unwrap();
    assert_eq!((pruned.deleted, pruned.kept.len()), (vec![old.id().clone()], 2));
    spoil("1234567", "\"damaged\"").await;
}

fn chunked(chunks: usize) -> Reply {
    let delta = StreamItem::Delta { id: "t".into(), text: "0123456789".into() };
    let started = Reply::new().item(StreamItem::TextStart { id: "t".into() });
    let streamed = std::iter::repeat_n(delta, chunks).fold(started, Reply::item);
    streamed.item(StreamItem::End { id: "t".into(), opaque: None })
}

async fn small_chunks_are_stored_once(w: &World) {
    w.script([chunked(10_000)]);
    let node = w.node().await;
    let _stalled = node.session.subscribe(0);
    assert_eq!(node.run("go").await.text.len(), 100_000);
    let stored: usize =
        w.log().await.iter().map(|record| record.kind.len() + record.data.len()).sum();
    assert!((100_000..101_000).contains(&stored), "{stored}");
}

async fn nul_round_trips(w: &World) {
    w.script([work("a\0b"), Reply::new().text("c\0d").fail(FailureKind::Unknown, "e\0f")]);
    let node = w.node().await;
    let session = node.runtime.session("s2").attribute("k\0", "v\0").await.unwrap();
    let outcome = session.prompt("p\0q").await.unwrap().outcome().await.unwrap();
    assert_eq!((outcome.text.as_str(), outcome.error.unwrap().message.as_str()), ("c\0d", "e\0f"));
    w.kill(node).await;

    let session = w.node().await.runtime.find("s2").await.unwrap();
    assert_eq!(session.info().await.unwrap().title.unwrap(), "p\0q");
    session.prompt("more").await.unwrap().outcome().await.unwrap();
    assert_eq!(user_texts(&w.last_request()), ["p\0q", "more"]);
    assert_eq!(results(&w.last_request()), ["did a\0b"]);
}

async fn undecodable_session_does_not_stop_the_others(w: &World) {
    w.session.prompt("damaged").await.unwrap();
    let spoil = |from, to| format!("UPDATE event SET data = replace(data, '{from}', '{to}')");
    w.database.execute(&spoil("\"damaged\"", "1234567")).await;
    let healthy = w.observer.session("s2").await.unwrap().prompt("healthy").await.unwrap();
    let node = w.node().await;

    until(async || healthy.try_outcome().await.unwrap().is_some()).await;
    let error = node.session.resume().await.unwrap_err();
    assert!(error.to_string().starts_with("in the session s1, event 1 is malformed"), "{error}");
    assert_eq!(w.observer.verify().await.unwrap().findings.len(), 1);
    assert_eq!(w.observer.sessions(&SessionQuery::default()).await.unwrap().len(), 2);
    w.database.execute(&spoil("1234567", "\"damaged\"")).await;
}

#[tokio::test]
async fn write_lock_held_for_ten_seconds_loses_nothing() {
    play(Database::sqlite().await, async |w: &World| {
        let impatient = SqliteStore::options().busy_timeout(Duration::ZERO);
        let store = FaultStore::new(impatient.open(w.database.file()).await.unwrap());
        let builder = Runtime::builder(store.clone()).clock(w.clock.clone()).tools(w.jobs.tools());
        let runtime = builder.provider(w.model.clone()).start().await.unwrap();
        w.script([work("a")]);
        let running = w.jobs.hold("a");
        let receipt = runtime.find("s1").await.unwrap().prompt("go").await.unwrap();
        running.reached().await;

        let other_process = Connection::open(w.database.file()).unwrap();
        other_process.execute_batch("BEGIN IMMEDIATE").unwrap();
        running.open();
        while w.clock.now() < Timestamp(10_000) {
            sit_through(w, &store, 1).await;
        }
        assert_eq!(w.count("tool.success").await, 0);
        drop(other_process);
        sit_through(w, &store, 1).await;
        receipt.outcome().await.unwrap();
        assert_eq!((w.calls().await, w.count("recovery.planned").await), (vec!["did a".into()], 0));
    })
    .await;
}

#[tokio::test]
async fn disk_that_fills_mid_step_and_is_freed_loses_nothing() {
    play(Database::sqlite().await, async |w: &World| {
        let job = "x".repeat(20_000);
        w.script([work(&job)]);
        let (node, running) = (w.node().await, w.jobs.hold(&job));
        let receipt = node.send("go").await;
        running.reached().await;
        // A hook runs on the writer's connection, where a page limit gives SQLite's own "disk full".
        let other = node.runtime.session("s2").await.unwrap();
        let on_writer = async |sql| {
            let mut append = Append::new(other.id().clone(), 1);
            append.hook = Some(w.database.hook(sql));
            until(async || node.store.append(append.clone().into()).await.is_ok()).await;
        };
        on_writer("PRAGMA max_page_count = 1").await;

        running.open();
        sit_through(w, &node.store, 4).await;
        assert_eq!(w.count("tool.success").await, 0);
        on_writer("PRAGMA max_page_count = 1000000").await;
        until(async || {
            w.clock.advance(Duration::from_millis(50));
            receipt.try_outcome().await.unwrap().is_some()
        })
        .await;
        assert_eq!(w.calls().await, [format!("did {job}")]);
    })
    .await;
}

#[tokio::test]
async fn stalled_subscriber_leaves_the_wal_bounded() {
    play(Database::sqlite().await, async |w: &World| {
        let node = w.node().await;
        let mut stalled = node.session.subscribe(0);
        stalled.next().await.unwrap().unwrap();
        for n in 0..300_u16 {
            node.session.synthetic("more").await.unwrap();
            let blob = Blob::new(n.to_le_bytes().repeat(50_000));
            node.store.put_blob(node.session.id(), blob).await.unwrap();
        }
        let wal = std::fs::metadata(w.database.file().with_extension("db-wal")).unwrap().len();
        assert!(wal < 10_000_000, "the WAL has {wal} bytes after 30 MB were written");

        let mut seen = Vec::new();
        while seen.len() < 300 {
            if let Update::Event(record) = stalled.next().await.unwrap().unwrap() {
                seen.push(record.seq);
            }
        }
        assert_eq!(seen, (1..=300).collect::<Vec<_>>());
    })
    .await;
}
