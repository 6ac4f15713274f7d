//! The checks can fail: each is shown a real log or request with one thing wrong.

use abide_runner::{
    Answer, Assistant, Message, MessageBody, Part, ProviderRequest, Record, Runtime, Timestamp,
    tool_fn,
};
use abide_testkit::amend;
use abide_testkit::{
    LogChecker, MemoryStore, Promise, Reply, ScriptedProvider, Violation, check_request,
};
use serde_json::{Value, json};

/// One prompt, with a call that is approved.
async fn sound_log() -> Vec<Record> {
    let model = ScriptedProvider::new([Reply::new().call("deploy", json!({})), "Done".into()]);
    let deploy = tool_fn("deploy", "", |_, _: Value| async { Ok("Deployed") }).needs_approval();
    let runtime = Runtime::builder(MemoryStore::new()).provider(model).tool(deploy);
    let runtime = runtime.start().await.unwrap();
    let session = runtime.session("s1").await.unwrap();
    let receipt = session.prompt("Deploy").await.unwrap();
    receipt.settled().await.unwrap();
    let request = session.requests().await.unwrap().remove(0);
    runtime.answer(request.id, Answer::Allow, "ann").await.unwrap();
    receipt.outcome().await.unwrap();
    session.events(0, 100).await.unwrap()
}

/// Checks `log` with each event of this name in it `times` times.
fn check(log: &[Record], name: &str, times: usize) -> Result<(), Violation> {
    let copies =
        |record| std::iter::repeat_n(record, if Record::name(record) == name { times } else { 1 });
    let mut checker = LogChecker::default();
    for (seq, record) in (0..).zip(log.iter().flat_map(copies)) {
        checker.feed(&amend!(record.decode().unwrap(), seq))?;
    }
    checker.check_finished()
}

#[tokio::test]
async fn a_missing_or_repeated_event_breaks_its_promise() {
    let log = sound_log().await;
    assert_eq!(check(&log, "created", 1), Ok(()));
    for (name, times, promise) in [
        ("created", 2, Promise::Replay),
        ("prompt.admitted", 0, Promise::Delivery),
        ("prompt.admitted", 2, Promise::Delivery),
        ("prompted", 2, Promise::Delivery),
        ("tool.called", 0, Promise::Effects),
        ("request.answered", 0, Promise::Effects),
        ("tool.started", 2, Promise::Effects),
        ("tool.success", 0, Promise::Settlement),
        ("step.ended", 0, Promise::Settlement),
        ("step.ended", 2, Promise::Settlement),
        ("turn.ended", 0, Promise::Progress),
    ] {
        assert_eq!(
            check(&log, name, times).map_err(|it| it.promise),
            Err(promise),
            "{name} {times}"
        );
    }
}

#[test]
fn a_request_must_leave_the_model_its_turn() {
    let request = |bodies: Vec<MessageBody>| {
        let messages = bodies.into_iter().map(|body| Message::new(0, Timestamp::EPOCH, body));
        check_request(&ProviderRequest::new("s1".parse().unwrap(), "model", messages))
    };
    let user = MessageBody::Synthetic { text: "Hi".into() };
    let parts = vec![Part::text("Hello")];
    let model = MessageBody::Assistant(Assistant::new("", parts));
    assert_eq!(request(vec![user.clone()]), Ok(()));
    assert_eq!(request(vec![user, model]).unwrap_err().promise, Promise::Requests);
}
