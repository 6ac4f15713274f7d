//! The calls that wait for workers.

use abide_domain::{
    WorkerClaim,
    ports::{
        Append, Capability, EventStore, RemoteCall, RemoteCallChange, RemoteCallFilter as Filter,
        RemoteCallQuery, WorkerLease,
    },
};
use abide_schema::{Seq, Timestamp};

use super::fixtures::{POOL, amend, commit, events, id};

fn offered(session: &str, key: &str, tool: &str, at: i64) -> RemoteCall {
    RemoteCall {
        session: id(session),
        key: key.into(),
        pool: POOL.into(),
        queue: "q".into(),
        tool: tool.into(),
        offered_at: Timestamp(at),
        lease: None,
    }
}

/// With a lease of 100 ms from time 0.
fn claimed(call: RemoteCall, request: &str, token: &str) -> RemoteCall {
    let claim = WorkerClaim::new(request.into(), token.into(), 100);
    let claim = amend!(claim, worker: Some(format!("worker of {request}")));
    RemoteCall { lease: Some(WorkerLease { claim, renewed_at: Timestamp(0) }), ..call }
}

fn putting(session: &str, next: Seq, calls: &[RemoteCall]) -> Append {
    let changes = calls.iter().map(|call| RemoteCallChange::Put(Box::new(call.clone())));
    amend!(events(session, next, 1), remote_calls: changes.collect())
}

fn query(filter: Filter) -> RemoteCallQuery {
    RemoteCallQuery {
        pool: POOL.into(),
        tenants: Default::default(),
        filter,
        after: None,
        limit: 100,
    }
}

fn on_offer(tools: Option<&[&str]>) -> RemoteCallQuery {
    let tools = tools.map(|names| names.iter().map(ToString::to_string).collect());
    query(Filter::Offered { queue: "q".into(), tools })
}

async fn keys(store: &dyn EventStore, query: RemoteCallQuery) -> Vec<String> {
    store.remote_calls(&query).await.unwrap().into_iter().map(|call| call.key).collect()
}

pub async fn offers_are_paged_by_queue_and_tool_if_they_are_supported(store: &dyn EventStore) {
    if !store.supports(Capability::RemoteCalls) {
        return;
    }
    let elsewhere = [
        RemoteCall { queue: "other".into(), ..offered("a", "04", "get_a", 0) },
        RemoteCall { pool: "other".into(), ..offered("a", "05", "get_a", 0) },
    ];
    let first = [offered("a", "03", "get_a", 1), offered("a", "02", "get-a", 2)];
    commit(store, putting("a", 0, &[first.clone(), elsewhere].concat())).await;
    commit(store, putting("b", 0, &[offered("b", "01", "GET_A", 2)])).await;

    assert_eq!(keys(store, on_offer(None)).await, ["03", "01", "02"]);
    let page =
        RemoteCallQuery { after: Some((Timestamp(1), "03".into())), limit: 1, ..on_offer(None) };
    assert_eq!(keys(store, page).await, ["01"]);
    assert_eq!(store.remote_calls(&on_offer(Some(&["get", "get_a"]))).await.unwrap(), first[..1]);
    assert_eq!(keys(store, on_offer(Some(&[]))).await, [""; 0]);

    let removal = vec![RemoteCallChange::Remove("03".into())];
    commit(store, amend!(events("a", 1, 1), remote_calls: removal)).await;
    store.rebuild(&id("a"), 2.into(), Vec::new()).await.unwrap();
    store.delete(&id("b"), 1.into(), Timestamp(0)).await.unwrap();
    assert_eq!(keys(store, on_offer(None)).await, ["02"]);
}

pub async fn workers_claims_are_found_and_renewed_if_they_are_supported(store: &dyn EventStore) {
    if !store.supports(Capability::RemoteCalls) {
        return;
    }
    let offers = ["01", "02", "03"].map(|key| offered("a", key, "get", 0));
    commit(store, putting("a", 0, &offers)).await;
    let claims = [claimed(offers[0].clone(), "r1", "t1"), claimed(offers[1].clone(), "r2", "t2")];
    commit(store, putting("a", 1, &claims)).await;

    assert_eq!(keys(store, on_offer(None)).await, ["03"]);
    assert_eq!(
        store.remote_calls(&query(Filter::Request("r1".into()))).await.unwrap(),
        claims[..1]
    );
    assert_eq!(keys(store, query(Filter::Worker("worker of r2".into()))).await, ["02"]);
    assert_eq!(keys(store, query(Filter::Session(id("a")))).await, ["01", "02", "03"]);
    assert_eq!(keys(store, query(Filter::Expired(Timestamp(99)))).await, [""; 0]);
    assert_eq!(keys(store, query(Filter::Expired(Timestamp(100)))).await, ["01", "02"]);

    for (session, token) in [("a", "t1"), ("a", "stale"), ("unknown", "t2")] {
        store.renew_remote_call(&id(session), token, Timestamp(500)).await.unwrap();
    }
    assert_eq!(keys(store, query(Filter::Expired(Timestamp(599)))).await, ["02"]);
    assert_eq!(keys(store, query(Filter::Expired(Timestamp(600)))).await, ["01", "02"]);

    commit(store, putting("a", 2, &offers[..1])).await;
    assert_eq!(keys(store, on_offer(None)).await, ["01", "03"]);
}
