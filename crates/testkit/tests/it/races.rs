//! Races in the runner that take rare timing, each staged in its shortest form.

use abide_runner::{ErrorKind, Runtime};
use abide_testkit::{Fault, FaultStore, ManualClock, MemoryStore, ScriptedProvider, Trigger};

async fn start(store: &FaultStore, model: ScriptedProvider) -> Runtime {
    let builder = Runtime::builder(store.clone()).provider(model);
    builder.clock(ManualClock::new()).start().await.unwrap()
}

#[tokio::test]
async fn a_refusal_after_an_uncertain_attempt_is_not_taken_for_nothing_written() {
    let store = FaultStore::new(MemoryStore::new());
    store.once(Trigger::Event("step.started"), Fault::Unavailable);
    store.once(Trigger::Event("step.started"), Fault::Refuse);
    let runtime = start(&store, ScriptedProvider::new(["Hello".into()])).await;
    let session = runtime.session("s1").await.unwrap();

    let error = session.prompt("Hi").await.unwrap().outcome().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert_eq!(session.events(0, 100).await.unwrap().last().unwrap().name(), "prompted");
}
