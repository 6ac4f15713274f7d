use abide_testkit::{MemoryStore, conformance, store_conformance};

store_conformance!(async { (MemoryStore::new(), ()) });

#[tokio::test]
async fn proves_death() {
    conformance::proves_death(&MemoryStore::new()).await;
}
