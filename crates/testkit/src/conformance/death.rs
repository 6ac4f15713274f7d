//! Proof of death, which only some stores can give.

use abide_domain::ports::{EventStore, OwnerId};
use abide_schema::Timestamp;

use super::fixtures::*;

/// Checks, on an empty store, that an enlisted owner's claims end with its presence, and that an
/// owner who never enlisted is judged by its lease alone.
///
/// # Panics
///
/// If that is not so.
pub async fn proves_death(store: &dyn EventStore) {
    let presence = store.enlist(&OwnerId(1)).await.unwrap();
    let token = create_claimed(store, "recovered", 1).await;
    create_claimed(store, "deleted", 1).await;
    create_claimed(store, "stranger", 2).await;
    assert_eq!(due_at(store, 0).await, []);

    drop(presence);
    // The proof must outlast any tidying that a newcomer does.
    let _successor = store.enlist(&OwnerId(3)).await.unwrap();
    assert!(!store.claim(&id("recovered"), Timestamp(0)).await.unwrap().unwrap().live);
    assert_eq!(due_at(store, 0).await, ["deleted", "recovered"].map(id));
    commit(store, taking(events("recovered", 1, 1), 3, 0, Some(token))).await;
    store.delete(&id("deleted"), 1.into(), Timestamp(0)).await.unwrap();
    assert_eq!(due_at(store, 0).await, []);
}
