//! Appending to the log, and reading it.

use abide_domain::{
    LOOKUP_TYPES, Record,
    ports::{Append, CommitHook, EventStore, Extent, MessageQuery, StoreError},
    projection::{Change, Projections},
};
use abide_schema::{Blob, Seq, Timestamp};
use futures_util::{FutureExt, future::join_all};

use super::fixtures::*;

pub async fn events_come_back_as_they_were_written(store: &dyn EventStore) {
    let data = r#"{"z": 1.0,  "a":"\u0000 é 🦀 '; --", "z":18446744073709551616}"#.into();
    let odd = Record { kind: "a.future.type.7".into(), time: Timestamp(-1), data, ..event(1) };
    let large = Record { data: format!(r#"{{"text":"{}"}}"#, "x".repeat(5 << 20)), ..event(2) };
    let written = vec![event(0), odd, large];
    let append = amend!(Append::new(id("a"), 0), events: written.clone());
    assert_eq!(commit(store, append).await, None);
    assert!(log(store, "a").await == written);
}

pub async fn events_are_paged_by_sequence(store: &dyn EventStore) {
    commit(store, events("a", 0, 3)).await;
    commit(store, events("b", 0, 9)).await;
    commit(store, events("a", 3, 2)).await;
    let page = async |from, limit| store.events(&id("a"), from, limit).await.unwrap();
    assert_eq!(page(2, 2).await, [event(2), event(3)]);
    assert_eq!(page(4, 2).await, [event(4)]);
    assert_eq!(page(5, 2).await, []);
    assert_eq!(page(0, 0).await, []);
    assert_eq!(page(Seq::MAX, usize::MAX).await, []);
}

pub async fn an_unknown_session_reads_as_nothing(store: &dyn EventStore) {
    create_claimed(store, "other", 1).await;
    let a = &id("a");
    let blob = Blob::new(*b"bytes");
    assert_eq!(store.events(a, 0, 9).await, Ok(vec![]));
    assert_eq!(store.latest(a, LOOKUP_TYPES[0]).await, Ok(None));
    assert_eq!(store.claim(a, Timestamp(0)).await, Ok(None));
    assert_eq!(store.session(a).await, Ok(None));
    assert_eq!(store.checkpoint(a).await, Ok(None));
    assert_eq!(store.input(a, &"p".parse().unwrap()).await, Ok(None));
    assert_eq!(store.pending_inputs(a).await, Ok(vec![]));
    assert_eq!(store.messages(a, &MessageQuery::default()).await, Ok(vec![]));
    assert_eq!(store.pending_requests(Some(a), None, 9).await, Ok(vec![]));
    assert_eq!(store.blob(a, blob.id()).await, Ok(None));
    assert_eq!(store.blob_ids(a).await, Ok(vec![]));
    assert_eq!(store.projections(a).await, Ok((0, Projections::default())));
}

pub async fn a_wrong_length_is_a_conflict(store: &dyn EventStore) {
    assert_eq!(attempt(store, events("a", 1, 1)).await, Err(StoreError::Conflict));
    commit(store, events("a", 0, 2)).await;
    for (next, count) in [(0, 1), (1, 2), (3, 1), (1, 0), (3, 0)] {
        assert_eq!(attempt(store, events("a", next, count)).await, Err(StoreError::Conflict));
    }
    assert_eq!(attempt(store, events("a", 2, 0)).await, Ok(None));
    assert_eq!(log(store, "a").await, [event(0), event(1)]);
}

pub async fn misnumbered_events_are_refused(store: &dyn EventStore) {
    let gap = amend!(Append::new(id("a"), 0), events: vec![event(0), event(2)]);
    assert!(matches!(attempt(store, gap).await, Err(StoreError::Refused(_))));
    assert_eq!(log(store, "a").await, []);
}

pub async fn a_session_begins_only_with_its_first_event(store: &dyn EventStore) {
    assert_eq!(attempt(store, events("a", 0, 0)).await, Ok(None));
    let refusal = StoreError::no_log(&id("a"));
    let claim = taking(events("a", 0, 0), 1, 0, None);
    assert_eq!(attempt(store, claim).await, Err(refusal.clone()));
    assert_eq!(store.put_blob(&id("a"), Blob::new(*b"bytes")).await, Err(refusal.clone()));
    let rows = vec![Change::Session(row("a").into())];
    assert_eq!(store.rebuild(&id("a"), 0.into(), rows).await, Err(refusal));
    assert_eq!(store.logs(None, 9).await, Ok(vec![]));
}

pub async fn one_of_many_racing_appends_wins(store: &dyn EventStore) {
    for next in [0, 2] {
        let results = join_all((0..20).map(|_| attempt(store, events("a", next, 2)))).await;
        let conflicts = results.iter().filter(|it| **it == Err(StoreError::Conflict)).count();
        assert!(conflicts == 19 && results.contains(&Ok(None)), "{results:?}");
    }
    assert_eq!(log(store, "a").await, [0, 1, 2, 3].map(event));
}

pub async fn a_refused_append_leaves_nothing_and_spares_its_neighbours(store: &dyn EventStore) {
    let asking = |session: &str, name: &str| {
        let request = Change::Request(request(session, name, 0).into());
        let append = change(session, 0, [Change::Session(row(session).into()), request]);
        taking(amend!(append, blobs: vec![Blob::new(*b"bytes")]), 1, 0, None)
    };
    commit(store, asking("first", "taken")).await;
    let appends = [("a", "r1"), ("b", "r2"), ("refused", "taken"), ("c", "r3")];
    let results = join_all(appends.map(|(session, name)| attempt(store, asking(session, name))));
    let results = results.await;
    assert!(
        matches!(results[..], [Ok(_), Ok(_), Err(StoreError::Refused(_)), Ok(_)]),
        "{results:?}"
    );
    assert_eq!(store.logs(None, 9).await.unwrap(), ["a", "b", "c", "first"].map(id));
    let refused = &id("refused");
    assert_eq!(store.projections(refused).await, Ok((0, Projections::default())));
    assert_eq!(store.claim(refused, Timestamp(0)).await, Ok(None));
    assert_eq!(store.blob_ids(refused).await, Ok(vec![]));
}

pub async fn the_hook_of_another_store_is_refused(store: &dyn EventStore) {
    let append = amend!(events("a", 0, 1), hook: Some(CommitHook::new("foreign")));
    assert!(matches!(attempt(store, append).await, Err(StoreError::Refused(_))));
    assert_eq!(log(store, "a").await, []);
}

pub async fn a_dropped_append_lands_whole_or_not_at_all(store: &dyn EventStore) {
    let first = || amend!(change("a", 0, [Change::Session(row("a").into())]), events: [0, 1, 2].map(event).into());
    let _ = attempt(store, first()).now_or_never();
    let again = attempt(store, first()).await;
    assert!(matches!(again, Ok(None) | Err(StoreError::Conflict)), "{again:?}");
    let (length, rows) = store.projections(&id("a")).await.unwrap();
    assert_eq!((length, rows.session), (3, Some(row("a"))));
}

pub async fn latest_finds_the_last_event_of_a_type(store: &dyn EventStore) {
    for (kind, start) in LOOKUP_TYPES.iter().copied().zip((0..).step_by(3)) {
        assert_eq!(store.latest(&id("a"), kind).await, Ok(None));
        let typed = |seq| Record { kind: kind.into(), ..event(seq) };
        let written = vec![typed(start), typed(start + 1), event(start + 2)];
        commit(store, amend!(Append::new(id("a"), start), events: written)).await;
        assert_eq!(store.latest(&id("a"), kind).await, Ok(Some(typed(start + 1))));
    }
}

pub async fn heads_are_those_of_the_sessions_that_exist(store: &dyn EventStore) {
    let mut ids: Vec<_> = (0..150).map(|n| id(&format!("s{n:03}"))).collect();
    let heads: Vec<_> = ids.iter().cloned().zip([0, 1, 2].into_iter().cycle()).collect();
    join_all(heads.iter().map(|(id, head)| commit(store, events(id.as_str(), 0, head + 1)))).await;
    assert_eq!(store.heads(&ids[1..2]).await.unwrap(), heads[1..2]);
    assert_eq!(store.heads(&[]).await, Ok(vec![]));
    ids.push(id("unknown"));
    let mut found = store.heads(&ids).await.unwrap();
    found.sort();
    assert_eq!(found, heads);
}

pub async fn logs_are_listed_in_byte_order_without_projections(store: &dyn EventStore) {
    for session in ["b", "a_1", "B", "a-2", "a"] {
        commit(store, events(session, 0, 1)).await;
    }
    assert_eq!(store.logs(None, 3).await.unwrap(), ["B", "a", "a-2"].map(id));
    assert_eq!(store.logs(Some(&id("a-2")), 3).await.unwrap(), ["a_1", "b"].map(id));
    assert_eq!(store.logs(Some(&id("aa")), 3).await.unwrap(), [id("b")]);
}

pub async fn a_write_for_a_deleted_log_is_a_conflict_in_its_namesake(store: &dyn EventStore) {
    let a = &id("a");
    assert_eq!(store.extent(a).await, Ok(Extent::default()));
    commit(store, events("a", 0, 2)).await;
    let old = store.extent(a).await.unwrap();
    store.delete(a, old, Timestamp(0)).await.unwrap();
    commit(store, events("a", 0, 2)).await;
    let new = store.extent(a).await.unwrap();
    assert_eq!((old.length, new.length), (2, 2));

    let third = |log: Extent| amend!(events("a", 2, 1), incarnation: log.incarnation);
    assert_eq!(attempt(store, third(old)).await, Err(StoreError::Conflict));
    assert_eq!(store.rebuild(a, old, Vec::new()).await, Err(StoreError::Conflict));
    assert_eq!(store.delete(a, old, Timestamp(0)).await, Err(StoreError::Conflict));
    commit(store, third(new)).await;
    assert_eq!(store.extent(a).await, Ok(Extent { length: 3, ..new }));
}

pub async fn event_sizes_are_in_bytes_if_they_are_supported(store: &dyn EventStore) {
    if !store.supports(abide_domain::ports::Capability::EventSizes) {
        return;
    }
    let mut append = events("a", 0, 4);
    append.events[1].data = format!(r#"{{"text":"{}"}}"#, "é".repeat(100_000));
    append.events[2].data = "{}".into();
    commit(store, append).await;
    assert_eq!(store.event_sizes(&id("a"), 1, 2).await, Ok(vec![200_011, 2]));
    assert_eq!(store.event_sizes(&id("b"), 0, 2).await, Ok(vec![]));
}

pub async fn call_keys_lead_to_their_session_if_they_are_supported(store: &dyn EventStore) {
    if !store.supports(abide_domain::ports::Capability::CallKeys) {
        return;
    }
    let a = &id("a");
    let mut append = events("a", 0, 3);
    append.call_keys = vec![("0a".into(), 1), ("0b".into(), 2)];
    commit(store, append).await;
    commit(store, events("b", 0, 1)).await;
    assert_eq!(store.rebuild(a, 3.into(), Vec::new()).await, Ok(()));
    assert_eq!(store.find_call("0b").await, Ok(Some((a.clone(), 2))));
    assert_eq!(store.find_call("0").await, Ok(None));

    assert_eq!(store.delete(a, 3.into(), Timestamp(0)).await, Ok(()));
    commit(store, events("a", 0, 3)).await;
    assert_eq!(store.find_call("0b").await, Ok(None));
}
