use std::{sync::Arc, time::Duration};

use abide_domain::{
    ports::{
        Afterwards, Append, CommitHook, EventStore, Hint, Incarnation, Lease, Renewal, StoreError,
        Token,
    },
    projection::Change,
};
use abide_schema::{Blob, Timestamp};
use abide_store_postgres::{LeaseClock, hook};
use abide_testkit::conformance::fixtures::*;
use futures_util::{
    FutureExt, StreamExt,
    future::{join, join_all},
};
use tokio::sync::Barrier;

use crate::Schema;

fn sql(statement: &'static str) -> Option<CommitHook> {
    Some(hook(move |tx, _| Box::pin(async move { Ok(tx.batch_execute(statement).await?) })))
}

/// Starts `append`, and returns while its transaction is open. It commits at the gate's next wait.
async fn held_open(store: &dyn EventStore, append: Append) -> Arc<Barrier> {
    let gate = Arc::new(Barrier::new(2));
    let inside = Arc::clone(&gate);
    let hook = Some(hook(move |_, _| {
        let gate = Arc::clone(&inside);
        Box::pin(async move {
            gate.wait().await;
            gate.wait().await;
            Ok(())
        })
    }));
    assert!(attempt(store, amend!(append, hook)).now_or_never().is_none());
    gate.wait().await;
    gate
}

#[tokio::test]
#[ignore = "needs a server: cargo xtask test-postgres"]
async fn postgres_cursor_never_passes_a_notice_that_commits_later() {
    let schema = Schema::new();
    let (slow, quick) = (schema.connect().await, schema.connect().await);
    let gate = held_open(&slow, noticed("slow", 0, "")).await;
    commit(&quick, noticed("quick", 0, "")).await;
    let cursor = quick.notices(&notices_after(Default::default())).await.unwrap().last;

    gate.wait().await;
    commit(&slow, events("slow", 1, 1)).await;
    let later = quick.notices(&notices_after(cursor)).await.unwrap().notices;
    assert_eq!(Vec::from_iter(later.iter().map(|it| it.session.as_str())), ["slow"]);
}

/// A deferred trigger stalls the commit itself, after the notice has got its id.
#[tokio::test]
#[ignore = "needs a server: cargo xtask test-postgres"]
async fn postgres_notices_commit_in_the_order_of_their_ids() {
    let schema = Schema::new();
    let (slow, quick) = (schema.connect().await, schema.connect().await);
    let holder = schema.client().await;
    let lock = format!("hashtext('{}')", schema.0);
    let stall = format!(
        "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS
             $$ BEGIN PERFORM pg_advisory_xact_lock({lock}); RETURN NULL; END $$;
         CREATE CONSTRAINT TRIGGER stall AFTER INSERT ON notice INITIALLY DEFERRED
             FOR EACH ROW WHEN (NEW.root = 'slow') EXECUTE FUNCTION stall();
         SELECT pg_advisory_lock({lock})"
    );
    holder.batch_execute(&stall).await.unwrap();
    let waiting = format!(
        "pg_stat_activity WHERE application_name = '{}' AND wait_event = 'advisory'",
        schema.0
    );
    assert!(attempt(&slow, noticed("slow", 0, "")).now_or_never().is_none());
    while schema.count(&waiting).await < 1 {}
    assert!(attempt(&quick, noticed("quick", 0, "")).now_or_never().is_none());
    while schema.count(&waiting).await < 2 {
        assert_eq!(schema.count("notice").await, 0, "a later notice has committed first");
    }
    drop(holder);
    commit(&quick, events("quick", 1, 1)).await;
    assert_eq!(schema.count("notice").await, 2);
}

#[tokio::test]
#[ignore = "needs a server: cargo xtask test-postgres"]
async fn postgres_lets_one_of_many_nodes_win() {
    let schema = Schema::new();
    let nodes = join_all((0..8).map(|_| schema.connect())).await;
    let appends = nodes.iter().map(|node| attempt(node, events("a", 0, 1)));
    let results = join_all(appends).await;
    assert_eq!(results.iter().filter(|it| **it == Err(StoreError::Conflict)).count(), 7);
    let take = |(node, owner)| attempt(node, taking(events("a", 1, 0), owner, 0, None));
    let results =
        join_all(nodes.iter().map(|node| node as &dyn EventStore).zip(0..).map(take)).await;
    assert_eq!(results.iter().filter(|it| **it == Err(StoreError::Claimed)).count(), 7);
}

#[tokio::test]
#[ignore = "needs a server: cargo xtask test-postgres"]
async fn postgres_locked_session_holds_up_only_its_own_writes() {
    let schema = Schema::new();
    let (slow, node) = (schema.connect().await, schema.options().pool_size(1));
    let node = node.connect(&schema.url()).await.unwrap();
    let gate = held_open(&slow, events("a", 0, 1)).await;
    let mut waiting = join_all([1, 2].map(|next| attempt(&node, events("a", next, 1))));
    assert!((&mut waiting).now_or_never().is_none());
    commit(&node, events("b", 0, 1)).await;
    assert!((&mut waiting).now_or_never().is_none());
    gate.wait().await;
    assert_eq!(waiting.await, [Ok(None), Ok(None)]);
}

#[tokio::test]
#[ignore = "needs a server: cargo xtask test-postgres"]
async fn postgres_keeps_a_blob_that_is_gained_during_a_delete() {
    let (schema, blob) = (Schema::new(), Blob::new(*b"bytes"));
    let (one, other) = (schema.connect().await, schema.connect().await);
    let with_blob = |name| amend!(events(name, 0, 1), blobs: vec![blob.clone()]);
    commit(&one, with_blob("a")).await;
    let gate = held_open(&one, with_blob("b")).await;
    let release = async {
        let waiters =
            "pg_stat_activity WHERE application_name = current_schema AND wait_event = 'advisory'";
        while schema.count(waiters).await
            + schema.count("(SELECT) _ WHERE NOT EXISTS (TABLE blob)").await
            == 0
        {}
        gate.wait().await
    };
    join(other.delete(&id("a"), 1.into(), Timestamp(0)), release).await.0.unwrap();
    assert_eq!(one.blob(&id("b"), blob.id()).await, Ok(Some(blob.clone())));
    one.delete(&id("b"), 1.into(), Timestamp(0)).await.unwrap();
    assert_eq!(schema.count("blob").await, 0);
}

#[tokio::test]
#[ignore = "needs a server: cargo xtask test-postgres"]
async fn postgres_group_commit_isolates_a_failure() {
    let schema = Schema::new();
    let store = schema.options().pool_size(1).connect(&schema.url()).await.unwrap();
    let plain = [events("a", 0, 1), events("b", 0, 1), events("a", 1, 1)];
    join_all(plain.map(|append| commit(&store, append))).await;
    assert_eq!(schema.count("(SELECT DISTINCT xmin::text FROM event) transactions").await, 1);

    schema.execute("ALTER TABLE event ADD CONSTRAINT injected CHECK (seq < 5)").await;
    let appends = [events("a", 2, 1), events("b", 1, 5), events("a", 3, 1)];
    let results = join_all(appends.map(|append| attempt(&store, append))).await;
    assert!(matches!(results[..], [Ok(_), Err(StoreError::Refused(_)), Ok(_)]), "{results:?}");
    assert_eq!(schema.count("event").await, 5);
}

#[tokio::test]
#[ignore = "needs a server: cargo xtask test-postgres"]
async fn postgres_hook_sees_the_projections_and_shares_their_fate() {
    let schema = Schema::new();
    let store = schema.connect().await;
    schema.execute("CREATE TABLE outbox (seq int8, session text UNIQUE)").await;
    let insert = format!("INSERT INTO {0}.outbox SELECT $1, id FROM {0}.session", schema.0);
    let note = Some(hook(move |tx, seq| {
        let insert = insert.clone();
        Box::pin(async move { Ok(tx.execute(&insert, &[&i64::try_from(seq)?]).await.map(drop)?) })
    }));
    let changes = vec![Change::Session(row("a").into())];
    commit(&store, amend!(events("a", 0, 3), hook: note.clone(), changes)).await;
    assert_eq!(schema.count("outbox WHERE seq = 2 AND session = 'a'").await, 1);

    let swallows = Some(hook(|tx, _| Box::pin(tx.batch_execute("SELECT 1/0").map(|_| Ok(())))));
    for hook in [note, swallows, Some(hook(|_, _| panic!("on purpose")))] {
        let result = attempt(&store, amend!(events("a", 3, 1), hook)).await;
        assert!(matches!(result, Err(StoreError::Hook(_))), "{result:?}");
    }
    let ended = attempt(&store, amend!(events("a", 3, 1), hook: sql("ROLLBACK"))).await;
    assert!(matches!(ended, Err(StoreError::Unavailable(_))), "{ended:?}");
    assert_eq!(log(&store, "a").await.len(), 3);
}

#[tokio::test]
#[ignore = "needs a server: cargo xtask test-postgres"]
async fn postgres_lost_connection_is_unavailable_once() {
    let store = Schema::new().connect().await;
    let hook = sql("SELECT pg_terminate_backend(pg_backend_pid())");
    let lost = attempt(&store, amend!(events("a", 0, 1), hook)).await;
    assert!(matches!(lost, Err(StoreError::Unavailable(_))), "{lost:?}");
    commit(&store, events("a", 0, 1)).await;
}

#[tokio::test]
#[ignore = "needs a server: cargo xtask test-postgres"]
async fn postgres_hints_at_other_nodes_commits_and_listens_again() {
    let schema = Schema::new();
    let (store, other) = (schema.connect().await, schema.connect().await);
    let mut hints = store.hints();
    let mut next = async || hints.next().await.unwrap();
    assert_eq!(next().await, Hint::Anything);
    commit(&store, events("own", 0, 1)).await;
    create(&other, due_row("a", 0)).await;
    assert_eq!(next().await, Hint::Appended { session: id("a"), head: 0 });
    assert_eq!(next().await, Hint::Due);

    let listener = "application_name = current_schema AND query LIKE 'LISTEN%'";
    schema
        .execute(&format!(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {listener}"
        ))
        .await;
    assert_eq!(next().await, Hint::Anything);
    let token = commit(&other, taking(events("a", 1, 2), 1, 0, None)).await.unwrap();
    assert_eq!(next().await, Hint::Appended { session: id("a"), head: 2 });
    commit(&other, holding(events("a", 3, 0), token, Afterwards::Abandon)).await;
    assert_eq!(next().await, Hint::Due);

    let names = Vec::from_iter((0..200).map(|n| format!("{n:0>128}")));
    join_all(names.iter().map(|name| commit(&other, events(name, 0, 1)))).await;
    for _ in &names {
        assert!(matches!(next().await, Hint::Appended { head: 0, .. }));
    }
}

#[tokio::test]
#[ignore = "needs a server: cargo xtask test-postgres"]
async fn postgres_judges_leases_by_its_own_clock() {
    let (schema, a, far_ahead) = (Schema::new(), &id("a"), i64::MAX / 2);
    let options = schema.options().lease_clock(LeaseClock::Database);
    let store = options.connect(&schema.url()).await.unwrap();
    let token = create_claimed(&store, "a", 1).await;
    let mut long = lease(far_ahead);
    long.duration = Duration::from_secs(3600);
    assert_eq!(store.renew(a, token, long).await, Ok(Renewal::Renewed));
    let minutes = "(expires_at / 1000 - extract(epoch FROM now())) / 60";
    assert_eq!(
        schema.count(&format!("session_execution WHERE {minutes} BETWEEN 50 AND 61")).await,
        1
    );
    assert_eq!(due_at(&store, far_ahead).await, []);
    let take = |now| attempt(&store, taking(events("a", 1, 0), 2, now, Some(token)));
    assert_eq!(take(far_ahead).await, Err(StoreError::Claimed));

    schema.execute("UPDATE session_execution SET expires_at = expires_at - 3600001").await;
    assert_eq!(store.renew(a, token, lease(0)).await, Ok(Renewal::Expired));
    assert_eq!(due_at(&store, 0).await, [id("a")]);
    assert!(take(0).await.unwrap() > Some(token));
}

fn for_a_second(from: i64) -> Lease {
    Lease { now: Timestamp(from), duration: Duration::from_secs(1) }
}

#[tokio::test]
#[ignore = "needs a server: cargo xtask test-postgres"]
async fn postgres_nodes_share_due_work_out_up_to_their_limits() {
    let schema = Schema::new();
    let nodes = join_all((0..4).map(|_| schema.connect())).await;
    let names = Vec::from_iter(('a'..='j').map(String::from));
    join_all(names.iter().map(|name| create(&nodes[0], due_row(name, 0)))).await;
    let due = Vec::from_iter(names.iter().map(|name| id(name)));

    let shares = join_all(nodes.iter().map(|node| node.reserve(due.clone(), 3, for_a_second(0))));
    let shares = Vec::from_iter(shares.await.into_iter().map(Result::unwrap));
    assert!(shares.iter().all(|share| share.len() <= 3), "{shares:?}");
    let mut all = shares.concat();
    all.extend(nodes[0].reserve(due.clone(), 10, for_a_second(0)).await.unwrap());
    all.sort();
    assert_eq!(all, due);
}

#[tokio::test]
#[ignore = "needs a server: cargo xtask test-postgres"]
async fn postgres_reservation_skips_locked_rows_and_ends_with_time_or_progress() {
    let schema = Schema::new();
    let store = schema.connect().await;
    join_all(["a", "b", "c"].map(|name| create(&store, due_row(name, 0)))).await;
    commit(&store, taking(events("c", 1, 0), 1, 0, None)).await;
    let reserve = async |now| {
        store.reserve(["a", "b", "c"].map(id).into(), 10, for_a_second(now)).await.unwrap()
    };

    let other = schema.client().await;
    other.batch_execute("BEGIN; SELECT FROM session WHERE id = 'a' FOR UPDATE").await.unwrap();
    assert_eq!(reserve(0).await, [id("b")]);
    other.batch_execute("UPDATE session SET head = 1 WHERE id = 'b'; COMMIT").await.unwrap();
    assert_eq!(reserve(0).await, [id("a"), id("b")]);
    assert_eq!(reserve(999).await, []);
    assert_eq!(reserve(1000).await[..2], [id("a"), id("b")]);
}

#[tokio::test]
#[ignore = "needs a server: cargo xtask test-postgres"]
async fn postgres_leaves_attended_work_to_its_writer() {
    let schema = Schema::new();
    let (store, other) = (schema.connect().await, schema.connect().await);
    let mut hints = store.hints();
    assert_eq!(hints.next().await, Some(Hint::Anything));
    let changes = vec![Change::Session(due_row("a", 0).into())];
    commit(&other, amend!(events("a", 0, 1), changes, attended: true)).await;
    commit(&other, events("a", 1, 1)).await;
    let appended = [0, 1].map(|head| Hint::Appended { session: id("a"), head });
    assert_eq!(hints.take(2).collect::<Vec<_>>().await, appended);
}

#[tokio::test]
#[ignore = "needs a server: cargo xtask test-postgres"]
async fn postgres_compiles_no_statement_of_an_append() {
    let schema = Schema::new();
    let store = schema.connect().await;
    schema.execute("ALTER TABLE event ADD jit text DEFAULT current_setting('jit')").await;

    commit(&store, events("a", 0, 1)).await;

    assert_eq!(schema.count("event WHERE jit = 'off'").await, 1);
}

#[tokio::test]
#[ignore = "needs a server: cargo xtask test-postgres"]
async fn postgres_takes_an_owners_append_without_first_reading_its_head() {
    let schema = Schema::new();
    let store = schema.connect().await;
    let token = create_claimed(&store, "a", 1).await;
    let incarnation = store.extent(&id("a")).await.unwrap().incarnation;
    let owners = |next, token| amend!(holding(events("a", next, 1), token, Afterwards::Keep), incarnation: incarnation);
    // With each event it notes how often the connection has run the statement that reads heads.
    let watch = format!(
        "CREATE TABLE seen (reads bigint);
         CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             INSERT INTO {}.seen SELECT generic_plans + custom_plans FROM pg_prepared_statements
             WHERE statement LIKE '%WHEN numbered%';
             RETURN NEW;
         END $$;
         CREATE TRIGGER note BEFORE INSERT ON event FOR EACH ROW EXECUTE FUNCTION note()",
        schema.0
    );
    schema.execute(&watch).await;

    for next in 1..4 {
        commit(&store, owners(next, token)).await;
    }
    assert_eq!(schema.count("seen").await, 3);
    assert_eq!(schema.count("(SELECT DISTINCT reads FROM seen) AS counts").await, 1);

    assert_eq!(attempt(&store, owners(9, token)).await, Err(StoreError::Conflict));
    assert_eq!(attempt(&store, owners(4, Token(token.0 + 1))).await, Err(StoreError::Fenced));
    let of_another_log = amend!(owners(4, token), incarnation: Some(Incarnation(999)));
    assert_eq!(attempt(&store, of_another_log).await, Err(StoreError::Conflict));
    assert_eq!(log(&store, "a").await.len(), 4);
}

#[tokio::test]
#[ignore = "needs a server: cargo xtask test-postgres"]
async fn postgres_does_not_compile_a_poll() {
    let schema = Schema::new();
    let url = format!("{}&options=-c%20jit%3Don", schema.url());
    let store = schema.options().connect(&url).await.unwrap();
    create(&store, due_row("a", 0)).await;
    let hide_rows_from_jit = "ALTER TABLE session RENAME TO stored;
        CREATE VIEW session AS SELECT * FROM stored WHERE current_setting('jit') = 'off'";
    schema.execute(hide_rows_from_jit).await;

    assert_eq!(due_at(&store, 1).await, [id("a")]);
}
