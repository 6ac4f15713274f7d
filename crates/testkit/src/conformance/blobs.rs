//! Blobs.

use abide_domain::ports::EventStore;
use abide_schema::{Blob, Timestamp};

use super::fixtures::*;

pub async fn a_blob_is_read_only_through_a_session_that_has_it(store: &dyn EventStore) {
    let mut blobs = [vec![], vec![0, 255, 0], vec![7; 1 << 20]].map(Blob::new);
    commit(store, amend!(events("a", 0, 1), blobs: blobs[..2].to_vec())).await;
    commit(store, events("b", 0, 1)).await;
    for blob in &blobs[1..] {
        store.put_blob(&id("a"), blob.clone()).await.unwrap();
    }
    for blob in &blobs {
        assert_eq!(store.blob(&id("a"), blob.id()).await, Ok(Some(blob.clone())));
        assert_eq!(store.blob(&id("b"), blob.id()).await, Ok(None));
    }
    blobs.sort_by_key(|blob| blob.id().clone());
    assert_eq!(store.blob_ids(&id("a")).await.unwrap(), blobs.map(|blob| blob.id().clone()));
}

pub async fn a_shared_blob_outlives_one_of_its_sessions(store: &dyn EventStore) {
    let [shared, own] = [*b"both", *b"mine"].map(Blob::new);
    commit(store, amend!(events("a", 0, 1), blobs: vec![shared.clone(), own])).await;
    commit(store, amend!(events("b", 0, 1), blobs: vec![shared.clone()])).await;
    store.delete(&id("a"), 1.into(), Timestamp(0)).await.unwrap();
    commit(store, events("a", 0, 1)).await;
    assert_eq!(store.blob_ids(&id("a")).await, Ok(vec![]));
    assert_eq!(store.blob(&id("b"), shared.id()).await, Ok(Some(shared)));
}
