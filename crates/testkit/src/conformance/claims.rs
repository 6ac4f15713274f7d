//! Claims, fences and the scan for work.

use abide_domain::{
    ports::{
        Afterwards::{Abandon, Keep, Release},
        Capability, Claim, Due, DueQuery, EventStore, OwnerId, Renewal, StoreError, Token,
    },
    projection::Change,
};
use abide_schema::{Profile, Timestamp};
use futures_util::future::join_all;

use super::fixtures::*;

async fn claim_at(store: &dyn EventStore, now: i64) -> Option<Claim> {
    store.claim(&id("a"), Timestamp(now)).await.unwrap()
}

fn claim(owner: u128, token: Token, expires_at: i64, live: bool) -> Option<Claim> {
    Some(Claim { owner: OwnerId(owner), token, expires_at: Timestamp(expires_at), live })
}

pub async fn a_claim_is_live_until_its_lease_ends(store: &dyn EventStore) {
    let token = create_claimed(store, "a", u128::MAX).await;
    assert_eq!(claim_at(store, 29_999).await, claim(u128::MAX, token, 30_000, true));
    assert_eq!(claim_at(store, 30_000).await, claim(u128::MAX, token, 30_000, false));
}

pub async fn an_owner_whose_presence_lasts_is_alive(store: &dyn EventStore) {
    let presence = store.enlist(&OwnerId(1)).await.unwrap();
    let token = create_claimed(store, "a", 1).await;
    let _clone = presence.clone();
    drop(presence);
    assert_eq!(claim_at(store, 0).await, claim(1, token, 30_000, true));
    assert_eq!(claim_at(store, 30_000).await, claim(1, token, 30_000, false));
}

pub async fn a_live_claim_is_taken_by_its_owner_alone(store: &dyn EventStore) {
    let token = create_claimed(store, "a", 1).await;
    for (owner, replacing) in [(2, None), (2, Some(token)), (1, None)] {
        let take = taking(events("a", 1, 1), owner, 29_999, replacing);
        assert_eq!(attempt(store, take).await, Err(StoreError::Claimed));
    }
    assert!(commit(store, taking(events("a", 1, 1), 1, 0, Some(token))).await > Some(token));
}

pub async fn an_expired_claim_is_replaced_only_by_name(store: &dyn EventStore) {
    let old = create_claimed(store, "a", 1).await;
    let take = |replacing| attempt(store, taking(events("a", 1, 1), 2, 30_000, replacing));
    assert_eq!(take(None).await, Err(StoreError::Claimed));
    assert_eq!(take(Some(Token(old.0 + 1))).await, Err(StoreError::Claimed));
    let new = take(Some(old)).await.unwrap().unwrap();
    assert_eq!(claim_at(store, 30_000).await, claim(2, new, 60_000, true));
}

pub async fn one_of_many_racing_owners_gets_the_claim(store: &dyn EventStore) {
    create(store, row("a")).await;
    let take = |owner| attempt(store, taking(events("a", 1, 0), owner, 0, None));
    let results = join_all((0..20).map(take)).await;
    let refused = results.iter().filter(|it| **it == Err(StoreError::Claimed)).count();
    let held = claim_at(store, 0).await.unwrap();
    assert_eq!((refused, &results[held.owner.0 as usize]), (19, &Ok(Some(held.token))));
}

pub async fn a_stale_token_cannot_write(store: &dyn EventStore) {
    let old = create_claimed(store, "a", 1).await;
    let new = commit(store, taking(events("a", 1, 1), 2, 30_000, Some(old))).await.unwrap();
    // The fence is checked before the length, and also without events.
    for append in [events("a", 2, 1), events("a", 1, 1), events("a", 2, 0), events("b", 0, 1)] {
        assert_eq!(attempt(store, holding(append, old, Release)).await, Err(StoreError::Fenced));
    }
    assert_eq!(log(store, "a").await.len(), 2);
    assert_eq!(claim_at(store, 30_000).await, claim(2, new, 60_000, true));
}

pub async fn a_conflict_leaves_the_claim_as_it_was(store: &dyn EventStore) {
    let token = create_claimed(store, "a", 1).await;
    commit(store, events("a", 1, 1)).await;
    let stale = || events("a", 1, 1);
    for append in [holding(stale(), token, Release), taking(stale(), 2, 30_000, Some(token))] {
        assert_eq!(attempt(store, append).await, Err(StoreError::Conflict));
    }
    assert_eq!(claim_at(store, 0).await, claim(1, token, 30_000, true));
}

pub async fn a_claim_is_kept_abandoned_or_released(store: &dyn EventStore) {
    let token = create_claimed(store, "a", 1).await;
    assert_eq!(commit(store, holding(events("a", 1, 1), token, Keep)).await, None);
    assert_eq!(claim_at(store, 0).await, claim(1, token, 30_000, true));
    commit(store, holding(events("a", 2, 0), token, Abandon)).await;
    assert_eq!(claim_at(store, 0).await, claim(1, token, 0, false));
    // Its token stands although it has expired.
    commit(store, holding(events("a", 2, 1), token, Release)).await;
    assert_eq!(claim_at(store, 0).await, None);
    let late = holding(events("a", 3, 1), token, Keep);
    assert_eq!(attempt(store, late).await, Err(StoreError::Fenced));
    let recovery = taking(events("a", 3, 1), 2, 0, Some(token));
    assert_eq!(attempt(store, recovery).await, Err(StoreError::Claimed));
}

pub async fn one_append_can_take_and_give_up_a_claim(store: &dyn EventStore) {
    for (next, afterwards) in [(0, Release), (1, Abandon)] {
        let mut append = taking(events("a", next, 1), 1, 0, None);
        append.fence.as_mut().unwrap().afterwards = afterwards;
        let token = commit(store, append).await.unwrap();
        let left = claim(1, token, 0, false).filter(|_| afterwards == Abandon);
        assert_eq!(claim_at(store, 0).await, left);
    }
}

pub async fn renewal_never_revives_a_claim(store: &dyn EventStore) {
    let token = create_claimed(store, "a", 1).await;
    let renew = async |name, token, now| store.renew(&id(name), token, lease(now)).await.unwrap();
    assert_eq!(renew("a", token, 29_999).await, Renewal::Renewed);
    assert_eq!(renew("a", token, 59_999).await, Renewal::Expired);
    assert_eq!(renew("a", Token(token.0 + 1), 40_000).await, Renewal::Lost);
    assert_eq!(renew("unknown", token, 0).await, Renewal::Lost);
    assert_eq!(claim_at(store, 59_999).await, claim(1, token, 59_999, false));
    commit(store, holding(events("a", 1, 0), token, Abandon)).await;
    assert_eq!(renew("a", token, 0).await, Renewal::Expired);
    commit(store, holding(events("a", 1, 0), token, Release)).await;
    assert_eq!(renew("a", token, 0).await, Renewal::Lost);
}

pub async fn tokens_only_grow(store: &dyn EventStore) {
    let first = create_claimed(store, "a", 1).await;
    commit(store, holding(events("a", 1, 0), first, Release)).await;
    let second = commit(store, taking(events("a", 1, 0), 1, 0, None)).await.unwrap();
    store.delete(&id("a"), 1.into(), Timestamp(30_000)).await.unwrap();
    let third = create_claimed(store, "a", 1).await;
    let fourth = create_claimed(store, "b", 1).await;
    assert!(first < second && second < third && third < fourth);
}

pub async fn due_sessions_are_paged_by_time_and_id(store: &dyn EventStore) {
    let mut elsewhere = due_row("elsewhere", 0);
    elsewhere.details.profile = Profile::new(id("elsewhere"), "other pool").into();
    let rows = [("a", 7), ("b", 5), ("B", 5), ("z", -1), ("later", 8)];
    for row in rows.map(|(name, at)| due_row(name, at)).into_iter().chain([row("idle"), elsewhere])
    {
        create(store, row).await;
    }
    let due = |at, name| Due { at: Timestamp(at), session: id(name) };
    let mut query = DueQuery { pool: POOL.into(), now: Timestamp(7), after: None, limit: 2 };
    assert_eq!(store.due(&query).await.unwrap(), [due(-1, "z"), due(5, "B")]);
    query.after = Some(due(5, "B"));
    assert_eq!(store.due(&query).await.unwrap(), [due(5, "b"), due(7, "a")]);
    query.after = Some(due(7, "a"));
    assert_eq!(store.due(&query).await.unwrap(), []);
    commit(store, change("z", 1, [Change::Session(row("z").into())])).await;
    assert_eq!(due_at(store, 8).await, ["B", "b", "a", "later"].map(id));
}

pub async fn a_live_claim_hides_a_due_session(store: &dyn EventStore) {
    create_claimed(store, "a", 1).await;
    create_claimed(store, "b", 1).await;
    create(store, due_row("c", 0)).await;
    let query = DueQuery { pool: POOL.into(), now: Timestamp(29_999), after: None, limit: 1 };
    assert_eq!(store.due(&query).await.unwrap(), [Due { at: Timestamp(0), session: id("c") }]);
    assert_eq!(due_at(store, 30_000).await, ["a", "b", "c"].map(id));
}

pub async fn a_session_is_due_once_through_every_change_of_its_claim(store: &dyn EventStore) {
    const EXPIRED: i64 = 30_000;
    let token = create_claimed(store, "a", 1).await;
    let rebuild = async || {
        let extent = store.extent(&id("a")).await.unwrap();
        let row = vec![Change::Session(due_row("a", 0).into())];
        store.rebuild(&id("a"), extent, row).await.unwrap();
    };
    rebuild().await;
    assert_eq!(due_at(store, 0).await, []);
    assert_eq!(due_at(store, EXPIRED).await, [id("a")]);

    let token = commit(store, taking(events("a", 1, 1), 2, EXPIRED, Some(token))).await.unwrap();
    assert_eq!(due_at(store, EXPIRED).await, []);

    commit(store, holding(events("a", 2, 1), token, Release)).await;
    assert_eq!(due_at(store, 0).await, [id("a")]);
    rebuild().await;
    assert_eq!(due_at(store, 0).await, [id("a")]);
}

pub async fn foreign_heads_show_unfenced_appends_if_they_are_supported(store: &dyn EventStore) {
    if !store.supports(Capability::ForeignHeads) {
        return;
    }
    let token = create_claimed(store, "a", 1).await;
    commit(store, events("a", 1, 2)).await;
    assert_eq!(store.foreign_heads(&OwnerId(1)).await.unwrap(), [(id("a"), 2)]);

    commit(store, holding(events("a", 3, 1), token, Keep)).await;
    commit(store, events("a", 4, 1)).await;
    assert_eq!(store.foreign_heads(&OwnerId(1)).await.unwrap(), [(id("a"), 4)]);
}
