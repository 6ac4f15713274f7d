//! The log alone says everything, pending work included.

use crate::harness::*;

scenarios![
    rebuild_keeps_intent_after_lost_wake,
    rebuild_keeps_admit_only,
    rebuild_keeps_upgraded_intent,
    rebuild_ignores_conflicting_retry,
    admission_without_intent_replays_as_admit_only,
    replay_is_idempotent,
    order_follows_sequence,
    commit_hook_is_atomic_and_not_replayed,
    tail_has_no_gap_or_repeat,
    verify_names_a_table_that_differs,
];

async fn assert_nothing_is_scheduled(w: &World) {
    w.rebuild().await;
    assert!(!w.input("go").await.wake_pending);
    assert_eq!(w.rows().await.session.unwrap().due_at, None);
    assert_eq!(w.node().await.scan().await, 0);
}

async fn assert_recovery_runs_it(w: &World) {
    w.rebuild().await;
    assert!(w.input("go").await.wake_pending);
    w.recover().await;
    assert_eq!(w.heard(), [["go"]]);
}

async fn rebuild_keeps_intent_after_lost_wake(w: &World) {
    w.crash_after("prompt.admitted").await;
    assert_recovery_runs_it(w).await;
}

async fn rebuild_keeps_admit_only(w: &World) {
    w.session.prompt("go").id("go").resume(false).await.unwrap();
    assert_nothing_is_scheduled(w).await;
}

async fn rebuild_keeps_upgraded_intent(w: &World) {
    w.session.prompt("go").id("go").resume(false).await.unwrap();
    w.session.prompt("go").id("go").await.unwrap();
    assert_recovery_runs_it(w).await;
}

async fn rebuild_ignores_conflicting_retry(w: &World) {
    w.session.prompt("go").id("go").resume(false).await.unwrap();
    w.session.prompt("other").id("go").await.unwrap_err();
    assert!(!w.input("go").await.wake_pending);
    assert_nothing_is_scheduled(w).await;
}

async fn admission_without_intent_replays_as_admit_only(w: &World) {
    let mut log = w.log().await;
    let data = json!({ "id": "go", "prompt": { "text": "go" }, "delivery": "steer" });
    let line =
        json!({ "seq": 1, "type": "session.next.prompt.admitted.1", "time": 0, "data": data });
    log.push(serde_json::from_value(line).unwrap());
    w.observer.replay(&log).await.unwrap();
    assert_nothing_is_scheduled(w).await;
}

async fn replay_is_idempotent(w: &World) {
    w.script([work("a")]);
    w.node().await.run("go").await;
    let (stored, rows) = (w.log().await, w.rows().await);
    let serialized = serde_json::to_string(&stored).unwrap();
    let log: Vec<Record> = serde_json::from_str(&serialized).unwrap();
    w.session.delete().await.unwrap();

    assert_eq!(w.observer.replay(&log[..5]).await.unwrap().new_events, 5);
    let mut different = log.clone();
    different[3].time = Timestamp(77);
    let mut gap = log.clone();
    gap.remove(7);
    for (refused, at) in [(different, 3), (gap, 7)] {
        let error = w.observer.replay(&refused).await.unwrap_err();
        assert!(matches!(error, Error::InvalidLog { index, .. } if index == at), "{error:?}");
        assert_eq!(w.log().await, stored[..5]);
    }
    for new_events in [log.len() - 5, 0] {
        assert_eq!(w.observer.replay(&log).await.unwrap().new_events, new_events);
        assert_eq!((w.log().await, w.rows().await), (stored.clone(), rows.clone()));
    }
}

async fn order_follows_sequence(w: &World) {
    let node = w.node().await;
    for (text, time) in [("z", 9000), ("m", 9000), ("a", 1000)] {
        w.clock.set(Timestamp(time));
        node.run(text).await;
    }
    w.rebuild().await;
    let transcript = w.session.transcript().await.unwrap();
    let times: Vec<i64> = transcript.iter().map(|message| message.time.0).collect();
    assert_eq!(times, [9000, 9000, 9000, 9000, 1000, 1000]);
    assert!(transcript.is_sorted_by_key(|message| message.seq));
    w.node().await.run("last").await;
    assert_eq!(user_texts(&w.last_request()), ["z", "m", "a", "last"]);
}

async fn commit_hook_is_atomic_and_not_replayed(w: &World) {
    let database = &w.database;
    database.execute("CREATE TABLE outbox (seq BIGINT)").await;
    let copies_its_row = database.hook("INSERT INTO outbox SELECT :seq FROM session_input");
    let fails_late =
        database.hook("INSERT INTO outbox VALUES (:seq); INSERT INTO missing VALUES (1)");

    let error = w.session.prompt("lost").hook(fails_late).await.unwrap_err();
    assert!(matches!(error, Error::Store(StoreError::Hook(_))), "{error:?}");
    assert_eq!(w.names().await, ["created"]);

    // The first retry writes an event, for it gives the prompt its intent.
    for resume in [false, true, true] {
        w.session.prompt("go").id("go").resume(resume).hook(copies_its_row.clone()).await.unwrap();
    }
    w.rebuild().await;
    assert_eq!(database.number("SELECT count(*) FROM outbox").await, 1);
    assert_eq!(database.number("SELECT seq FROM outbox").await, 1);
}

async fn tail_has_no_gap_or_repeat(w: &World) {
    let node = w.node().await;
    for n in 0..300 {
        w.session.synthetic(format!("old {n}")).await.unwrap();
    }
    let (mut updates, mut seen, mut caught_up) = (node.session.subscribe(2), Vec::new(), 0);
    while seen.len() < 700 {
        match updates.next().await.unwrap().unwrap() {
            Update::Event(record) => seen.push(record.seq),
            _ => caught_up += 1,
        }
        // Commits from this process and from another, during the catch-up and after it.
        let unread = w.info().await.head - seen.last().unwrap();
        if unread == 0 || seen.len() % 3 == 0 {
            let writer = if seen.len() % 2 == 0 { &w.session } else { &node.session };
            writer.synthetic("new").await.unwrap();
            node.scan().await;
        }
    }
    assert_eq!((seen, caught_up), ((2..702).collect(), 1));
}

async fn verify_names_a_table_that_differs(w: &World) {
    w.node().await.run("go").await;
    w.database.execute("UPDATE session_input SET promoted_seq = NULL").await;
    let findings = w.observer.verify().await.unwrap().findings;
    let [(id, Finding::Differs { tables, .. })] = &findings[..] else { panic!("{findings:?}") };
    assert_eq!((id.clone(), &tables[..]), (w.session.id().clone(), &["session_input"][..]));
    w.session.rebuild().await.unwrap();
}
