//! Races that take rare timing, each staged in its shortest form on the store in memory.

use std::time::Duration;

use abide_runner::{ErrorKind, FailureKind, Runtime, Scope, Status};
use abide_testkit::{
    Fault, FaultStore, Gate, ManualClock, MemoryStore, Reply, ScriptedProvider, Trigger,
};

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

#[tokio::test]
async fn an_owner_that_came_to_settle_an_interrupt_runs_the_prompt_that_followed_it() {
    let (disk, asked, claiming) = (MemoryStore::new(), Gate::new(), Gate::new());
    let model = ScriptedProvider::new([Reply::new().wait(&asked), "Hello".into()]);
    let first = start(&FaultStore::new(disk.clone()), model.clone()).await;
    first.session("s1").await.unwrap().prompt("Hi").await.unwrap();
    asked.reached().await;
    let log = first.find("s1").await.unwrap().events(0, 100).await.unwrap();

    // The same work with no claim on it, interrupted through a runtime that runs nothing.
    let disk = MemoryStore::new();
    let client = Runtime::builder(disk.clone()).scope(Scope::Nothing).start().await.unwrap();
    let session = client.replay(&log).await.unwrap().session;
    session.interrupt().await.unwrap();

    let slow = FaultStore::new(disk.clone());
    slow.once(Trigger::Event("turn.ended"), Fault::Stall(claiming.clone()));
    let slow = start(&slow, model.clone()).await;
    claiming.reached().await;
    let quick = start(&FaultStore::new(disk), model).await;
    quick.find("s1").await.unwrap().settled().await.unwrap();
    quick.abort().await;
    session.prompt("Again").id("p2").await.unwrap();

    let receipt = slow.find("s1").await.unwrap().receipt("p2").await.unwrap();
    claiming.open();
    assert_eq!(receipt.outcome().await.unwrap().text, "Hello");
}

#[tokio::test]
async fn a_wake_at_the_moment_of_a_retry_does_not_end_the_run() {
    let clock = ManualClock::new();
    let model =
        ScriptedProvider::new([Reply::new().fail(FailureKind::Transient, "Busy"), "Hello".into()]);
    let builder = Runtime::builder(MemoryStore::new()).provider(model).clock(clock.clone());
    let session = builder.start().await.unwrap().session("s1").await.unwrap();
    session.prompt("Hi").await.unwrap();
    while session.info().await.unwrap().status != Status::Waiting {
        tokio::task::yield_now().await;
    }

    clock.advance(Duration::from_secs(1));
    let settled = tokio::time::timeout(Duration::from_secs(30), session.settled()).await;
    assert_eq!(settled.expect("the run has died").unwrap().status, Status::Idle);
}

#[tokio::test]
async fn a_write_for_a_deleted_session_never_lands_in_its_namesake() {
    let (disk, writing) = (MemoryStore::new(), Gate::new());
    let client = async |store: FaultStore| {
        Runtime::builder(store).scope(Scope::Nothing).start().await.unwrap()
    };
    let store = FaultStore::new(disk.clone());
    store.once(Trigger::Event("prompt.admitted"), Fault::Stall(writing.clone()));
    let (slow, quick) = (client(store).await, client(FaultStore::new(disk)).await);
    let old = slow.session("s1").attribute("tenant", "old").await.unwrap();
    let prompt = tokio::spawn(async move { old.prompt("Hi").await.map(drop) });
    writing.reached().await;

    quick.find("s1").await.unwrap().delete().await.unwrap();
    let new = quick.session("s1").attribute("tenant", "new").await.unwrap();
    writing.open();
    assert_eq!(prompt.await.unwrap().unwrap_err().kind(), ErrorKind::NotFound);

    assert_eq!(new.info().await.unwrap().profile.attributes["tenant"], "new");
    assert_eq!(quick.verify().await.unwrap().findings, []);
}

#[tokio::test]
async fn two_changes_of_the_set_up_at_once_both_hold() {
    let (disk, writing) = (MemoryStore::new(), Gate::new());
    let store = FaultStore::new(disk.clone());
    store.once(Trigger::Event("configured"), Fault::Stall(writing.clone()));
    let model = || ScriptedProvider::new([]);
    let (slow, quick) =
        (start(&store, model()).await, start(&FaultStore::new(disk), model()).await);
    let (slow, quick) = (slow.session("s1").await.unwrap(), quick.find("s1").await.unwrap());
    let second = async {
        writing.reached().await;
        quick.configure(|setup| setup.directory = Some("/srv".into())).await.unwrap();
        writing.open();
    };
    tokio::join!(slow.configure(|setup| setup.token_budget = Some(9)), second).0.unwrap();
    let setup = quick.info().await.unwrap().profile.setup.clone();
    assert_eq!((setup.directory, setup.token_budget), (Some("/srv".into()), Some(9)));
}
