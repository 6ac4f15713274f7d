//! Which ports the runner calls, how often, and in which order.

mod mocks;

use std::{sync::Arc, time::Duration};

use abide_domain::ports::Append;
use abide_testkit::MemoryStore;
use futures_util::FutureExt;
use mockall::Sequence;

use self::mocks::{MockProvider, MockResolver, MockSource, MockStore, MockTool, from_memory};
use crate::harness::*;

/// Matches an append that holds an event of this name.
fn holding(name: &'static str) -> impl Fn(&Arc<Append>) -> bool {
    move |append| append.events.iter().any(|event| event.name() == name)
}

fn charge_tool() -> MockTool {
    let mut tool = MockTool::new();
    tool.expect_spec().return_const(ToolSpec::new("charge", "", json!({})));
    tool
}

fn charging_model() -> ScriptedProvider {
    ScriptedProvider::new([Reply::new().call("charge", json!({})), "Charged".into()])
}

/// A mock panics in the runtime's task when it is called wrongly, and no outcome then comes.
async fn outcome_of_a_prompt(builder: RuntimeBuilder) -> Result<Outcome, Error> {
    let runtime = builder.clock(ManualClock::new()).start().await.unwrap();
    let receipt = runtime.session("s1").await.unwrap().prompt("Go").await.unwrap();
    let outcome = tokio::time::timeout(Duration::from_secs(60), receipt.outcome()).await;
    runtime.abort().await;
    outcome.expect("the run has died")
}

#[tokio::test]
async fn a_call_is_appended_before_its_tool_runs_and_its_result_after() {
    let (data, mut order) = (MemoryStore::new(), Sequence::new());
    let (mut store, mut tool) = (MockStore::new(), charge_tool());
    let append = from_memory!(data.append(append));
    store
        .expect_append()
        .withf(holding("tool.called"))
        .once()
        .in_sequence(&mut order)
        .returning(append.clone());
    tool.expect_call().once().in_sequence(&mut order).returning(|_, _| Ok("paid".into()));
    store
        .expect_append()
        .withf(holding("tool.success"))
        .once()
        .in_sequence(&mut order)
        .returning(append);

    let builder = Runtime::builder(store.backed_by(&data)).provider(charging_model()).tool(tool);

    assert_eq!(outcome_of_a_prompt(builder).await.unwrap().text, "Charged");
}

#[tokio::test]
async fn a_tool_is_never_called_if_its_append_is_refused() {
    let (mut store, mut tool) = (MockStore::new(), charge_tool());
    let refusal = StoreError::Refused("no".into());
    store.expect_append().withf(holding("tool.called")).return_const(Err(refusal.clone()));
    tool.expect_call().never();
    let tool = Arc::new(tool);

    let builder = Runtime::builder(store.backed_by(&MemoryStore::new())).provider(charging_model());

    assert_eq!(outcome_of_a_prompt(builder.tool(tool.clone())).await, Err(refusal.into()));
    Arc::into_inner(tool).unwrap().checkpoint();
}

#[tokio::test]
async fn a_prompt_is_promoted_on_disk_before_the_model_is_asked() {
    let (data, mut order) = (MemoryStore::new(), Sequence::new());
    let (mut store, mut provider) = (MockStore::new(), MockProvider::new());
    let append = from_memory!(data.append(append));
    let model = ScriptedProvider::new(["Hello".into()]);
    store
        .expect_append()
        .withf(holding("prompted"))
        .once()
        .in_sequence(&mut order)
        .returning(append);
    provider.expect_origin().return_const("mock/model".into());
    provider
        .expect_stream()
        .once()
        .in_sequence(&mut order)
        .returning(move |request, blobs| model.stream(request, blobs));

    let builder = Runtime::builder(store.backed_by(&data)).provider(provider);

    assert_eq!(outcome_of_a_prompt(builder).await.unwrap().text, "Hello");
}

#[tokio::test]
async fn an_agent_is_resolved_once_a_run_and_its_sources_are_read_once_a_request() {
    let (mut resolver, mut source, mut tool) =
        (MockResolver::new(), MockSource::new(), charge_tool());
    source.expect_key().return_const("notes".into());
    source.expect_read().times(2).returning(|_| Ok(None));
    tool.expect_call().returning(|_, _| Ok("paid".into()));
    let agent = Agent::new().provider(charging_model()).tool(tool).context(source);
    resolver.expect_resolve().return_once(|_| Ok(agent));

    let builder = Runtime::builder(MemoryStore::new()).resolver(resolver);

    assert_eq!(outcome_of_a_prompt(builder).await.unwrap().text, "Charged");
}

#[tokio::test]
async fn a_prompt_on_hold_never_wakes_a_run_and_its_repeat_is_never_appended() {
    let data = MemoryStore::new();
    let mut store = MockStore::new();
    let append = from_memory!(data.append(append));
    store.expect_append().withf(holding("created")).once().returning(append.clone());
    store.expect_append().withf(holding("prompt.admitted")).once().returning(append);
    store.expect_append().never();
    store.expect_claim().never();
    let store = Arc::new(store.backed_by(&data));
    let builder = RuntimeBuilder::new(store.clone()).resolver(MockResolver::new());
    let runtime = builder.clock(ManualClock::new()).start().await.unwrap();
    let session = runtime.session("s1").await.unwrap();

    for _ in 0..2 {
        session.prompt("Later").id("p1").resume(false).await.unwrap();
    }

    assert_eq!(runtime.scan().await, Ok(0));
    runtime.shutdown(Duration::from_secs(1)).await;
    drop((runtime, session));
    // Dropping the mock checks its expectations.
    drop(Arc::into_inner(store).unwrap());
}

#[tokio::test]
async fn a_repeat_of_a_finished_prompt_loads_no_state() {
    let data = MemoryStore::new();
    let builder = Runtime::builder(data.clone()).provider(ScriptedProvider::new(["Hello".into()]));
    let session = builder.start().await.unwrap().session("s1").await.unwrap();
    session.prompt("Go").id("p1").await.unwrap().outcome().await.unwrap();
    let mut store = MockStore::new();
    store.expect_checkpoint().never();
    store.expect_append().never();
    let builder = Runtime::builder(store.backed_by(&data)).resolver(MockResolver::new());
    let runtime = builder.clock(ManualClock::new()).start().await.unwrap();

    let receipt = runtime.find("s1").await.unwrap().prompt("Go").id("p1").await.unwrap();

    assert!(!receipt.is_new());
    assert_eq!(receipt.outcome().await.unwrap().text, "Hello");
}

#[tokio::test]
async fn a_store_that_cannot_find_calls_is_refused_for_a_tool_that_defers() {
    let export = tool_fn("export", "", |call: Context, _: Value| async move { call.defer() });
    let builder = Runtime::builder(MockStore::new().backed_by(&MemoryStore::new()));

    let builder = builder.provider(charging_model()).tool(export.defers(Duration::from_secs(1)));

    let error = builder.start().await.unwrap_err().to_string();
    assert!(error.contains("`export`") && error.contains("`CallKeys`"), "{error}");
}

#[tokio::test]
async fn a_store_that_cannot_order_by_update_is_never_asked_to() {
    let (data, clock) = (MemoryStore::new(), ManualClock::new());
    let mut store = MockStore::new();
    store.expect_sessions().withf(|query| query.order == SessionOrder::Updated).never();
    let builder = Runtime::builder(store.backed_by(&data)).provider(charging_model());
    let runtime = builder.clock(clock.clone()).start().await.unwrap();
    // They are more than the runner reads at a time.
    for number in 0..300 {
        runtime.session(format!("s{number:03}")).await.unwrap();
    }
    clock.advance(Duration::from_secs(1));
    runtime.find("s000").await.unwrap().prompt("Wake").resume(false).await.unwrap();

    let found = async |query: SessionQuery| {
        let sessions = runtime.sessions(&query.order(SessionOrder::Updated).limit(2)).await;
        Vec::from_iter(sessions.unwrap().iter().map(|info| info.profile.id.to_string()))
    };
    let all = SessionQuery::default;
    assert_eq!(found(all()).await, ["s000", "s299"]);
    assert_eq!(found(all().after("s010".parse::<SessionId>().unwrap())).await, ["s009", "s008"]);
    assert_eq!(found(all().text("wake")).await, ["s000"]);
}
