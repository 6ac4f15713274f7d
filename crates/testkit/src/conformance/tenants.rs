//! Tenants, and counts of sessions.

use abide_domain::{
    ports::{Capability, DueQuery, EventStore, SessionQuery, Tenants},
    projection::{Change, SessionRow},
};
use abide_schema::{Reason, RequestId, Status, Timestamp};

use super::fixtures::{POOL, amend, change, commit, create, due_row, id, request, row};

pub async fn tenants_share_ids_and_no_rows_if_they_are_supported(store: &dyn EventStore) {
    if !store.supports(Capability::Tenants) {
        return;
    }
    let keys = ["a", "acme/a", "zeta/a"];
    for (key, due_at) in keys.into_iter().zip([1, 2, 30]) {
        let asked = Change::Request(request(key, "r", 0).into());
        commit(store, change(key, 0, [Change::Session(due_row(key, due_at).into()), asked])).await;
    }
    let now = Timestamp(10);
    let due = DueQuery { pool: POOL.into(), now, after: None, limit: 10 };
    for key in keys {
        let tenant = id(key).tenant();
        let own = amend!(SessionQuery::default(), tenants: Tenants::Only(tenant.clone()));
        let listed = store.sessions(&own).await.unwrap();
        assert_eq!(Vec::from_iter(listed.iter().map(|row| row.details.profile.key())), [id(key)]);

        let asked = request(key, "r", 0);
        assert_eq!(store.request(&asked.key()).await.unwrap().as_ref(), Some(&asked));
        assert_eq!(
            store.tenant_requests(tenant.as_ref(), None, Some(&asked.key()), 10).await.unwrap(),
            []
        );
        assert_eq!(store.tenant_requests(tenant.as_ref(), None, None, 10).await.unwrap(), [asked]);

        let found = store.tenant_due(tenant.as_ref(), &due).await.unwrap();
        let expected = Vec::from_iter((key != "zeta/a").then(|| id(key)));
        assert_eq!(Vec::from_iter(found.into_iter().map(|it| it.session)), expected);
    }
    assert_eq!(store.request(&RequestId::from_key("other/r").unwrap()).await.unwrap(), None);
    assert_eq!(store.logs(None, 10).await.unwrap(), keys.map(id));
    assert_eq!(
        store
            .sessions(&amend!(SessionQuery::default(), tenants: Tenants::All))
            .await
            .unwrap()
            .len(),
        3
    );
    let mut tenants = store.due_tenants(POOL, now).await.unwrap();
    tenants.sort();
    assert_eq!(tenants, [None, id("acme/a").tenant()]);
}

pub async fn sessions_are_counted_if_that_is_supported(store: &dyn EventStore) {
    if !store.supports(Capability::SessionCounts) {
        return;
    }
    for name in ["a", "b"] {
        let details = amend!(row(name).details, reason: Some(Reason::Approval));
        create(store, SessionRow { status: Status::Waiting, details, ..row(name) }).await;
    }
    create(store, row("c")).await;
    let mut counts = store.count_sessions(POOL).await.unwrap();
    counts.sort_by_key(|it| it.count);
    let counts =
        Vec::from_iter(counts.iter().map(|it| (it.status, it.reason.as_deref(), it.count)));
    assert_eq!(counts, [(Status::Idle, None, 1), (Status::Waiting, Some("approval"), 2)]);
    assert_eq!(store.count_sessions("other").await.unwrap(), []);
}
