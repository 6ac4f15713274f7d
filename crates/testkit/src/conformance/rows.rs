//! The projections.

use std::sync::Arc;

use abide_domain::{
    ports::{EventStore, MessageQuery, SessionQuery, StoreError},
    projection::{Change, Checkpoint, MessageRow, Progress, Projections, RecoveryRow, SessionRow},
};
use abide_schema::{
    Answer, Blob, Delivery, Failure, FailureKind,
    MessageKind::{self, Assistant, Summary, User},
    OutcomeStatus, Phase, Prompt, Reason, Request, RequestBody, Resolution, Seq, Status, Timestamp,
    Usage, Verdict,
};

use super::fixtures::*;

const ODD: &str = "NUL \0, é, 🦀, \"'; --\r\n";

/// Every kind of change, in two rounds of which the second replaces rows of the first.
fn rounds() -> [Vec<Change>; 2] {
    let failure = Failure::new(FailureKind::Tool, ODD);
    let mut parked = SessionRow { status: Status::Parked, ..due_row("a", 5) };
    Arc::make_mut(&mut parked.details.profile).attributes.insert(ODD.into(), ODD.into());
    parked.details.title = Some(ODD.into());
    parked.details.reason = Some(Reason::CrashLoop { attempts: 5 });
    parked.details.error = Some(failure.clone());
    parked.details.revert = Some(3);
    let usage = amend!(Usage::new(u64::MAX, 2), reasoning: 3, cache_read: 4, cache_write: 5);
    let progress = Progress { head: 9, phase: Phase::Unknown, usage, time_updated: Timestamp(7) };
    let admitted =
        amend!(input("p", 1), prompt: Prompt::new(ODD).into(), delivery: Delivery::Queue);
    let verdict = Some(Verdict::new(OutcomeStatus::Failed, Some(3), Some(failure)));
    let ended = amend!(admitted.clone(), promoted_seq: Some(2), wake_pending: false, verdict);
    let body = RequestBody::approval(ODD, serde_json::json!([ODD, 0.1]));
    let asked = amend!(request("a", "r", 4), body, message: Some(3), part: Some(1));
    let resolution = Some(Resolution::answered(Answer::Allow, ODD));
    let planned = RecoveryRow {
        seq: 6,
        attempt: 2,
        phase: Phase::Continue,
        wake_pending: true,
        recovery_error: None,
    };
    let checkpoint =
        |seq, version| Checkpoint { seq, version, state: format!(r#"{{"at": {seq}}}"#) };
    let first = vec![
        Change::Session(row("a").into()),
        Change::Input(admitted.into()),
        Change::Input(amend!(input("q", 7), cancelled_seq: Some(8)).into()),
        Change::Message(MessageRow { source_seq: Some(1), ..message(2, User) }),
        Change::Message(message(3, Assistant)),
        Change::Message(message(5, Assistant)),
        Change::Request(asked.clone().into()),
        Change::Recovery(planned.clone()),
        Change::Checkpoint(checkpoint(0, 1)),
    ];
    let second = vec![
        Change::Session(parked.into()),
        Change::Progress(progress),
        Change::Input(ended.into()),
        Change::Message(message(3, Summary)),
        Change::MessagesReverted(3),
        Change::Message(message(9, User)),
        Change::Request(amend!(asked, resolution).into()),
        Change::Recovery(RecoveryRow {
            wake_pending: false,
            recovery_error: Some(ODD.into()),
            ..planned
        }),
        Change::Checkpoint(checkpoint(9, 2)),
    ];
    [first, second]
}

fn fold(changes: &[Change]) -> Projections {
    let mut rows = Projections::default();
    changes.iter().for_each(|change| rows.apply(change.clone()));
    rows
}

pub async fn every_change_does_what_it_does_in_memory(store: &dyn EventStore) {
    let a = &id("a");
    let rounds = rounds();
    let neighbour = [Change::Session(row("b").into()), Change::Message(message(5, User))];
    commit(store, change("b", 0, neighbour.clone())).await;
    for (index, round) in rounds.iter().enumerate() {
        commit(store, change("a", index as Seq, round.clone())).await;
        let rows = fold(&rounds[..=index].concat());
        assert_eq!(store.projections(a).await, Ok((index as Seq + 1, rows.clone())));
        assert_eq!(store.session(a).await, Ok(rows.session));
        assert_eq!(store.checkpoint(a).await, Ok(rows.checkpoint));
        assert_eq!(store.input(a, &rows.inputs[&1].id).await.unwrap().unwrap(), rows.inputs[&1]);
        assert_eq!(store.request(&rows.requests[&4].id).await.unwrap().unwrap(), rows.requests[&4]);
    }
    assert_eq!(store.projections(&id("b")).await, Ok((1, fold(&neighbour))));
}

pub async fn sessions_are_listed_newest_first_and_filtered(store: &dyn EventStore) {
    for (name, status, updated) in
        [("m", Status::Idle, 9), ("z", Status::Parked, 1), ("a", Status::Idle, 5)]
    {
        let mut row = SessionRow { status, ..row(name) };
        row.progress.time_updated = Timestamp(updated);
        create(store, row).await;
    }
    let list = async |query: SessionQuery| {
        let rows = store.sessions(&query).await.unwrap();
        rows.iter().map(|row| row.details.profile.id.as_str()).collect::<String>()
    };
    let all = SessionQuery::default;
    let status = Some(Status::Idle);
    let updated_before = Some(Timestamp(9));
    assert_eq!(list(all()).await, "azm");
    assert_eq!(list(all().limit(2)).await, "az");
    assert_eq!(list(all().after(id("a"))).await, "zm");
    assert_eq!(list(all().after(id("unknown"))).await, "");
    assert_eq!(list(all().status(status).limit(2)).await, "am");
    assert_eq!(list(all().status(status).after(id("z"))).await, "m");
    assert_eq!(list(all().updated_before(updated_before)).await, "az");
    assert_eq!(list(all().status(status).updated_before(updated_before)).await, "a");
}

pub async fn the_inbox_is_in_order_of_admission(store: &dyn EventStore) {
    let queued = amend!(input("y", 2), delivery: Delivery::Queue, wake_pending: false);
    let pending = [input("z", 1), queued, input("x", 5)];
    let promoted = amend!(input("promoted", 3), promoted_seq: Some(6));
    let cancelled = amend!(input("cancelled", 4), cancelled_seq: Some(7));
    let inputs = pending.iter().cloned().chain([promoted, cancelled]);
    create(store, row("a")).await;
    create(store, row("b")).await;
    commit(store, change("a", 1, inputs.map(|input| Change::Input(input.into())))).await;
    // A prompt's id is unique only within its session.
    commit(store, change("b", 1, [Change::Input(input("z", 9).into())])).await;
    assert_eq!(store.pending_inputs(&id("a")).await.unwrap(), pending);
    assert_eq!(store.input(&id("b"), &pending[0].id).await, Ok(Some(input("z", 9))));
    assert_eq!(store.input(&id("b"), &pending[1].id).await, Ok(None));
}

pub async fn messages_are_paged_both_ways_and_by_kind(store: &dyn EventStore) {
    let rows = [(0, User), (2, Assistant), (4, User), (6, Assistant), (8, Summary)];
    create(store, row("a")).await;
    commit(store, change("a", 1, rows.map(|(seq, kind)| Change::Message(message(seq, kind)))))
        .await;
    let page = async |kind: Option<MessageKind>, after, newest_first, limit| {
        let query =
            MessageQuery::default().kind(kind).after(after).newest_first(newest_first).limit(limit);
        Vec::from_iter(store.messages(&id("a"), &query).await.unwrap().iter().map(|row| row.seq))
    };
    assert_eq!(page(None, None, false, 3).await, [0, 2, 4]);
    assert_eq!(page(None, Some(4), false, 3).await, [6, 8]);
    assert_eq!(page(None, None, true, 2).await, [8, 6]);
    assert_eq!(page(None, Some(4), true, 9).await, [2, 0]);
    assert_eq!(page(Some(User), None, false, 2).await, [0, 4]);
    assert_eq!(page(Some(User), Some(3), true, 9).await, [0]);
    assert_eq!(page(Some(Assistant), Some(2), false, 9).await, [6]);
    assert_eq!(page(Some(Assistant), None, true, 1).await, [6]);
}

pub async fn pending_requests_are_paged_by_session_and_sequence(store: &dyn EventStore) {
    create(store, row("z")).await;
    create(store, row("a")).await;
    let closed = amend!(request("z", "closed", 3), resolution: Some(Resolution::Withdrawn));
    let changes =
        |requests: Vec<Request>| requests.into_iter().map(|it| Change::Request(it.into()));
    commit(store, change("a", 1, changes(vec![request("a", "2", 1), request("a", "1", 2)]))).await;
    let requests = vec![request("z", "4", 2), closed, request("z", "3", 4)];
    commit(store, change("z", 1, changes(requests))).await;
    let page = async |session: Option<&str>, after: Option<&str>, limit| {
        let session = session.map(id);
        let after = after.map(|id| id.parse().unwrap());
        let page = store.pending_requests(session.as_ref(), after.as_ref(), limit).await.unwrap();
        page.iter().map(|request| request.id.as_str()).collect::<String>()
    };
    assert_eq!(page(None, None, 3).await, "432");
    assert_eq!(page(None, Some("3"), 9).await, "21");
    assert_eq!(page(None, Some("closed"), 2).await, "32");
    assert_eq!(page(None, Some("unknown"), 9).await, "");
    assert_eq!(page(Some("z"), None, 9).await, "43");
    assert_eq!(page(Some("a"), Some("2"), 9).await, "1");
    assert_eq!(store.request(&"unknown".parse().unwrap()).await, Ok(None));
}

pub async fn rebuild_replaces_the_projections_and_nothing_else(store: &dyn EventStore) {
    let a = &id("a");
    let blob = Blob::new(*b"bytes");
    let [first, second] = rounds();
    let both = [first.clone(), second].concat();
    let token = create_claimed(store, "a", 1).await;
    create(store, row("b")).await;
    commit(store, change("a", 1, both.clone())).await;
    store.put_blob(a, blob.clone()).await.unwrap();

    assert_eq!(store.rebuild(a, 1.into(), vec![]).await, Err(StoreError::Conflict));
    assert_eq!(store.projections(a).await, Ok((2, fold(&both))));
    for changes in [vec![], both, first] {
        store.rebuild(a, 2.into(), changes.clone()).await.unwrap();
        assert_eq!(store.projections(a).await, Ok((2, fold(&changes))));
    }
    assert_eq!(log(store, "a").await, [event(0), event(1)]);
    assert_eq!(store.claim(a, Timestamp(0)).await.unwrap().unwrap().token, token);
    assert_eq!(store.blob(a, blob.id()).await, Ok(Some(blob)));
    assert_eq!(store.sessions(&SessionQuery::default()).await.unwrap(), [row("b"), row("a")]);
}

pub async fn delete_needs_the_length_and_no_live_claim(store: &dyn EventStore) {
    let a = &id("a");
    let changes = rounds().concat();
    create_claimed(store, "a", 1).await;
    create(store, row("b")).await;
    commit(store, change("a", 1, changes.clone())).await;
    assert_eq!(store.delete(a, 2.into(), Timestamp(29_999)).await, Err(StoreError::Claimed));
    assert_eq!(store.delete(a, 1.into(), Timestamp(30_000)).await, Err(StoreError::Conflict));
    assert_eq!(store.projections(a).await, Ok((2, fold(&changes))));

    store.delete(a, 2.into(), Timestamp(30_000)).await.unwrap();
    assert_eq!(store.logs(None, 9).await.unwrap(), [id("b")]);
    assert_eq!(store.request(&"r".parse().unwrap()).await, Ok(None));
    assert_eq!(store.delete(a, 2.into(), Timestamp(30_000)).await, Err(StoreError::Conflict));
    assert_eq!(store.delete(a, 0.into(), Timestamp(30_000)).await, Ok(()));

    create(store, row("a")).await;
    assert_eq!(store.projections(a).await, Ok((1, fold(&[Change::Session(row("a").into())]))));
    assert_eq!(store.claim(a, Timestamp(0)).await, Ok(None));
    assert_eq!(store.sessions(&SessionQuery::default()).await.unwrap(), [row("a"), row("b")]);
}
