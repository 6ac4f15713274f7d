//! Sessions by their last event, and by their text.

use abide_domain::{
    ports::{Capability, EventStore, SessionOrder, SessionQuery, Tenants},
    projection::{Change, Progress, SessionRow},
};
use abide_schema::{Status, Timestamp};

use super::fixtures::{amend, change, commit, create, id, row};

async fn list(store: &dyn EventStore, query: SessionQuery) -> String {
    let rows = store.sessions(&query).await.unwrap();
    rows.iter().map(|row| row.details.profile.id.as_str()).collect()
}

pub async fn sessions_are_listed_by_update_if_that_is_supported(store: &dyn EventStore) {
    if !store.supports(Capability::UpdatedOrder) {
        return;
    }
    let at = |time| Progress { time_updated: Timestamp(time), ..row("a").progress };
    for (name, status, time) in [
        ("a", Status::Idle, 5),
        ("b", Status::Running, 7),
        ("c", Status::Parked, 5),
        ("d", Status::Idle, 9),
        ("e", Status::Waiting, -1),
        ("f", Status::Failed, 6),
        ("g", Status::Running, 2),
    ] {
        create(store, SessionRow { status, progress: at(time), ..row(name) }).await;
    }
    let latest = |tenants: &Tenants| amend!(SessionQuery::default().order(SessionOrder::Updated), tenants: tenants.clone());
    for tenants in [Tenants::Only(None), Tenants::All] {
        let all = || latest(&tenants);
        assert_eq!(list(store, all()).await, "dbfcage");
        assert_eq!(list(store, all().limit(2)).await, "db");
        assert_eq!(list(store, all().status(Status::Idle)).await, "da");
        assert_eq!(list(store, all().status(Status::Running).limit(1)).await, "b");
        assert_eq!(list(store, all().updated_before(Timestamp(6))).await, "cage");
        assert_eq!(list(store, all().after_updated(id("c"), Timestamp(5))).await, "age");
        assert_eq!(list(store, all().after_updated(id("gone"), Timestamp(6))).await, "fcage");
    }
    for (name, time) in [("e", 10), ("g", 11)] {
        commit(store, change(name, 1, [Change::Progress(at(time))])).await;
    }
    assert_eq!(list(store, latest(&Tenants::default()).limit(3)).await, "ged");
    if store.supports(Capability::Tenants) {
        commit(store, change("acme/z", 0, [Change::Session(row("acme/z").into())])).await;
        assert_eq!(list(store, latest(&Tenants::default()).limit(1)).await, "g");
        assert_eq!(list(store, latest(&Tenants::Only(id("acme/z").tenant()))).await, "z");
    }
}

pub async fn a_search_leaves_out_no_session_that_matches(store: &dyn EventStore) {
    create(store, row("Z")).await;
    let details = amend!(row("Z").details, title: Some("Über 100% \\ a\0b".into()));
    let titled = Change::Session(SessionRow { details, ..row("Z") }.into());
    commit(store, change("Z", 1, [titled])).await;
    for text in ["z", "üBER", "0% \\", "a\0b"] {
        let query = SessionQuery::default().text(text);
        assert_eq!(list(store, query.clone()).await, "Z", "{text:?}");
        if store.supports(Capability::UpdatedOrder) {
            assert_eq!(list(store, query.order(SessionOrder::Updated)).await, "Z", "{text:?}");
        }
    }
}
