//! The rows that outlive their sessions.

use std::path::Path;

use abide_domain::ports::{
    Capability, ConsumerRow, EventStore, Location, LocationFilter, NoticeQuery, Spending,
    SpendingQuery, Tenants,
};
use abide_schema::{NoticeId, Timestamp, Usage, UsageBy};
use futures_util::future::join_all;

use super::fixtures::{amend, attempt, commit, events, id, noticed, notices_after};

fn acme() -> Tenants {
    Tenants::Only(id("acme/a").tenant())
}

pub async fn notices_are_ordered_filtered_and_forgotten_if_they_are_supported(
    store: &dyn EventStore,
) {
    if !store.supports(Capability::Feed) {
        return;
    }
    for (session, directory) in [("a", "/é/in/"), ("acme/a", ""), ("acme/b", "/éa/")] {
        commit(store, noticed(session, 0, directory)).await;
    }
    attempt(store, noticed("a", 0, "")).await.unwrap_err();
    store.delete(&id("a"), 1.into(), Timestamp(0)).await.unwrap();
    store.rebuild(&id("acme/a"), 1.into(), Vec::new()).await.unwrap();

    let all = notices_after(NoticeId::default());
    let page = store.notices(&all).await.unwrap();
    let [first, second, third] =
        Vec::from_iter(page.notices.iter().map(|it| it.id)).try_into().unwrap();
    assert!(first < second && second < third && page.last == third);
    assert_eq!(
        page.notices[1],
        amend!(noticed("acme/a", 0, "").notices.remove(0).notice, id: second)
    );

    let ids = async |query| {
        Vec::from_iter(store.notices(&query).await.unwrap().notices.iter().map(|it| it.id))
    };
    let of_acme = NoticeQuery { locations: LocationFilter::new(acme(), None), ..all.clone() };
    let inside = LocationFilter::new(Tenants::All, Some(Path::new("/é")));
    assert_eq!(ids(NoticeQuery { limit: 1, ..notices_after(first) }).await, [second]);
    assert_eq!(ids(of_acme.clone()).await, [second, third]);
    assert_eq!(ids(NoticeQuery { root: Some(id("a")), ..of_acme.clone() }).await, [second]);
    assert_eq!(ids(NoticeQuery { locations: inside, ..all.clone() }).await, [first, second]);

    store.forget_notices(first).await.unwrap();
    assert_eq!(store.notices(&all).await.unwrap().forgotten_through, first);
    assert_eq!(store.notices(&of_acme).await.unwrap().forgotten_through, NoticeId::default());
    store.forget_notices(third).await.unwrap();
    let page = store.notices(&of_acme).await.unwrap();
    assert_eq!((page.notices.len(), page.forgotten_through, page.last), (0, third, third));
    commit(store, noticed("c", 0, "")).await;
    assert_eq!(ids(notices_after(third)).await.len(), 1);
}

pub async fn a_consumer_is_replaced_only_by_its_next_version_if_that_is_supported(
    store: &dyn EventStore,
) {
    if !store.supports(Capability::Feed) {
        return;
    }
    let row = |version, state: &str| ConsumerRow {
        name: "billing".into(),
        version,
        done_through: NoticeId(version),
        seen_at: Timestamp(5),
        state: state.into(),
    };
    for (version, state) in [(1, "first"), (1, "late"), (2, "second"), (2, "late"), (4, "early")] {
        store.put_consumer(&row(version, state)).await.unwrap();
    }
    assert_eq!(store.consumers().await.unwrap(), [row(2, "second")]);
}

pub async fn spending_adds_up_if_it_is_supported(store: &dyn EventStore) {
    if !store.supports(Capability::Feed) {
        return;
    }
    let usage = |tokens, cost_micros| amend!(Usage::new(tokens, 2 * tokens), cache_read: tokens, cost_micros);
    let spend = |session: &str, model: &str, day, cost| {
        let location = Location { tenant: id(session).tenant(), directory: String::new() };
        let spending =
            Spending { location, model: model.into(), day: Timestamp(day), usage: usage(10, cost) };
        commit(store, amend!(events(session, 0, 1), spending: vec![spending.clone(), spending]))
    };
    join_all([
        spend("acme/a", "m", 0, Some(3)),
        spend("acme/b", "m", 0, Some(4)),
        spend("c", "free", 7, None),
    ])
    .await;
    store.delete(&id("acme/a"), 1.into(), Timestamp(0)).await.unwrap();

    let sums = async |tenants, first_day, by| {
        let days = Timestamp(first_day)..Timestamp(8);
        let query = SpendingQuery { locations: LocationFilter::new(tenants, None), days, by };
        let mut sums = store.spending(&query).await.unwrap();
        sums.sort_by(|one, other| one.0.cmp(&other.0));
        sums
    };
    let priced = |key: &str| (key.to_owned(), usage(40, Some(14)));
    let unpriced = |key: &str| (key.to_owned(), usage(20, None));
    assert_eq!(sums(Tenants::All, 0, UsageBy::Model).await, [unpriced("free"), priced("m")]);
    assert_eq!(sums(Tenants::All, 0, UsageBy::Tenant).await, [unpriced(""), priced("acme")]);
    assert_eq!(sums(Tenants::All, 1, UsageBy::Day).await, [unpriced("7")]);
    assert_eq!(sums(acme(), 0, UsageBy::Day).await, [priced("0")]);
}
