//! A step's response, from its first output to its one terminal event.

use std::time::Duration;

use crate::harness::*;

scenarios![
    continuation_never_precedes_hosted_reconciliation,
    step_never_ends_after_stream_failure,
    assistant_never_starts_when_step_start_fails,
    unrecorded_step_failure_stays_unknown,
    provider_error_fails_step,
    raw_stream_failure_is_returned_and_recorded,
    provider_error_after_local_call_does_not_continue,
    unresolved_hosted_tool_fails,
    hosted_results_replay_inline,
    provider_pause_keeps_the_step_open,
    reasoning_metadata_returns_to_its_model,
    interleaved_text_blocks_stay_separate,
    invalid_stream_fails_step,
    usage_is_sanitized,
    step_with_one_tool_needs_two_flushes,
    quiet_events_commit_after_the_delay,
    only_a_repeatable_result_waits_for_the_end_of_its_response,
    refused_barrier_takes_no_earlier_event_along,
    opaque_blocks_count_towards_the_size_of_a_response,
];

fn searching() -> Reply {
    Reply::new().hosted_call("srv_1", "web_search", json!({ "query": "q" }))
}

fn unavailable(reply: Reply) -> Reply {
    reply.fail(FailureKind::Unknown, "Provider unavailable")
}

async fn continuation_never_precedes_hosted_reconciliation(w: &World) {
    w.script([searching().call("work", json!({ "job": "a" }))]);
    w.database.refuse("tool.failed").await;
    let node = w.node().await;
    node.session.prompt("go").resume(false).await.unwrap();

    assert_eq!(node.session.resume().await.unwrap_err().kind(), ErrorKind::Store);
    assert_eq!(w.info().await.phase, Phase::Unknown);
    assert_eq!(w.calls().await, ["Running", "did a"]);
    assert_eq!((w.count("step.ended").await, w.requests()), (0, 1));
    assert_eq!(w.count("step.paused").await, 0);
}

async fn step_never_ends_after_stream_failure(w: &World) {
    w.script([unavailable(Reply::new().text("All of it").finish(Finish::Stop))]);
    let outcome = w.node().await.run("go").await;
    assert_eq!(outcome.status, OutcomeStatus::Failed);
    assert_eq!((w.count("step.failed").await, w.count("step.ended").await), (1, 0));
}

async fn assistant_never_starts_when_step_start_fails(w: &World) {
    w.script([Reply::new().text("Hello").call("work", json!({ "job": "a" }))]);
    w.database.refuse("step.started").await;
    let node = w.node().await;
    let mut updates = node.session.subscribe(0);
    // From here on it hears what the driver announces, and not what the store has.
    while updates.next().await.unwrap().unwrap() != Update::CaughtUp {}
    node.send("go").await.outcome().await.unwrap_err();

    assert_eq!(w.names().await.last().unwrap(), "prompted");
    assert_eq!((w.assistants().await, w.jobs.runs()), (vec![], vec![]));
    w.database.stop_refusing().await;
    node.session.resume().await.unwrap();
    assert_eq!(blocks(&w.last_request()), []);
    // An abort could come between the last commit and its announcement.
    node.runtime.shutdown(Duration::from_secs(60)).await;
    let mut announced = Vec::new();
    while let Some(update) = updates.next().await {
        match update.unwrap() {
            Update::Event(record) => announced.push(Record::clone(&record)),
            other => assert!(!matches!(other, Update::Delta(delta) if delta.text == "Hello")),
        }
    }
    assert_eq!(announced, w.log().await[1..]);
}

async fn unrecorded_step_failure_stays_unknown(w: &World) {
    w.script([unavailable(Reply::new().text("Partial"))]);
    w.database.refuse("step.failed").await;
    let node = w.node().await;
    node.send("go").await.outcome().await.unwrap_err();
    assert_eq!(w.info().await.phase, Phase::Unknown);
    assert!(w.claim().await.is_some());

    w.database.stop_refusing().await;
    w.clock.advance(LEASE);
    w.until_at_rest().await;
    assert_eq!(w.assistants().await[0].error.as_ref().unwrap().kind, FailureKind::Restart);
    assert_eq!((w.claim().await, w.info().await.status), (None, Status::Idle));
}

async fn provider_error_fails_step(w: &World) {
    w.script([unavailable(Reply::new()), unavailable(Reply::new().text("Partial"))]);
    let node = w.node().await;
    for (requests, prompt) in [(1, "before"), (2, "after")] {
        assert_eq!(node.run(prompt).await.status, OutcomeStatus::Failed);
        let step = serde_json::to_value(w.assistants().await.pop()).unwrap();
        assert_eq!(step["finish"], "error");
        assert_eq!(step["error"], json!({ "type": "unknown", "message": "Provider unavailable" }));
        assert_eq!((w.requests(), w.info().await.status), (requests, Status::Failed));
    }
}

async fn raw_stream_failure_is_returned_and_recorded(w: &World) {
    let broken = ScriptedProvider::responding(|_| panic!("the socket is on fire"));
    let node = w.node_with(|builder| builder.provider(broken)).await;
    node.session.prompt("go").resume(false).await.unwrap();

    let error = node.session.resume().await.unwrap().error.unwrap();
    assert!(error.message.contains("the socket is on fire"));
    w.rebuild().await;
    assert_eq!(w.assistants().await[0].error, Some(error));
}

async fn provider_error_after_local_call_does_not_continue(w: &World) {
    w.script([work("a").fail(FailureKind::Transient, "Overloaded")]);
    w.crash_after("step.failed").await;
    let node = w.recover().await;

    assert_eq!(node.session.outcome("go").await.unwrap().status, OutcomeStatus::Failed);
    assert_eq!((w.jobs.runs(), w.calls().await), (vec!["a".into()], vec!["did a".into()]));
    assert_eq!(w.requests(), 1);
}

async fn unresolved_hosted_tool_fails(w: &World) {
    let raw = searching().item(StreamItem::End { id: "never-started".into(), opaque: None });
    w.script([unavailable(searching()), raw, searching().eof(), searching()]);
    let node = w.node().await;
    for prompt in ["error", "raw", "eof", "finish"] {
        node.run(prompt).await;
        assert_eq!(w.claim().await, None);
    }
    let steps = w.assistants().await;
    let errors: Vec<_> = steps
        .iter()
        .flat_map(Assistant::calls)
        .map(|call| match &call.state {
            CallState::Failed { error } => error.message.as_str(),
            other => panic!("{other:?}"),
        })
        .collect();
    assert_eq!(errors[0], "Provider unavailable");
    assert_eq!(errors[2..], ["Provider Step ended without settlement"; 2]);
    assert_eq!(blocks(&w.last_request()), []);
}

fn hosted(result: Value) -> Value {
    json!(["hosted", "srv_1", "web_search", { "query": "q" }, null, result])
}

async fn hosted_results_replay_inline(w: &World) {
    let result = json!({ "hits": [{ "encrypted": "abc" }] });
    w.script([searching().hosted_result("srv_1", result.clone()).text("Found")]);
    let node = w.node().await;
    assert_eq!(node.run("go").await.text, "Found");
    node.run("more").await;

    assert_eq!(said(&w.last_request()), [hosted(result), json!(["text", "Found", null])]);
    let items: Vec<Item> = w.last_request().items().collect();
    assert_eq!((items.len(), w.requests()), (3, 2));
}

async fn provider_pause_keeps_the_step_open(w: &World) {
    let resumed = Reply::new().hosted_result("srv_1", json!("hit")).text("Found").usage(20, 2);
    w.script([searching().usage(10, 1).finish(Finish::Pause), resumed]);
    assert_eq!(w.node().await.run("go").await.text, "Found");

    let request = w.last_request();
    assert!(request.resumes_pause);
    assert!(matches!(request.items().last(), Some(Item::Assistant(_))));
    assert_eq!(said(&request), [hosted(Value::Null)]);
    assert_eq!((w.count("step.started").await, w.info().await.usage.total()), (1, 33));
}

async fn reasoning_metadata_returns_to_its_model(w: &World) {
    w.script([Reply::new().reasoning("Hmm", json!({ "signature": "sig" })).text("one")]);
    let node = w.node().await;
    node.run("first").await;
    w.kill(node).await;

    let other = w.model.clone().with_origin("other/model");
    let node = w.node_with(|builder| builder.model("other", other)).await;
    let signed = json!(["reasoning", "Hmm", { "signature": "sig" }]);
    for (model, gets_it) in [(None, true), (Some("other"), false), (None, true)] {
        node.session.switch_model(model).await.unwrap();
        node.session.prompt("more").await.unwrap().outcome().await.unwrap();
        let reasoning = said(&w.last_request()).into_iter().find(|block| block[0] == "reasoning");
        assert_eq!(reasoning, gets_it.then(|| signed.clone()));
    }
}

fn start(id: &str) -> StreamItem {
    StreamItem::TextStart { id: id.into() }
}

fn delta(id: &str, text: &str) -> StreamItem {
    StreamItem::Delta { id: id.into(), text: text.into() }
}

fn streaming(items: impl IntoIterator<Item = StreamItem>) -> Reply {
    items.into_iter().fold(Reply::new(), Reply::item)
}

async fn interleaved_text_blocks_stay_separate(w: &World) {
    let end = |id: &str| StreamItem::End { id: id.into(), opaque: None };
    let pieces = [delta("a", "A1"), delta("b", "B1"), delta("a", "A2"), delta("b", "B2")];
    w.script([streaming(
        [start("a"), start("b")].into_iter().chain(pieces).chain([end("b"), end("a")]),
    )]);
    let node = w.node().await;
    let mut updates = node.session.subscribe(0);
    while updates.next().await.unwrap().unwrap() != Update::CaughtUp {}
    node.run("go").await;

    let texts = ["A1A2", "B1B2"].map(Part::text);
    assert_eq!(w.assistants().await[0].parts, texts);
    assert!(w.log().await.iter().all(|record| !record.data.contains(r#""A1""#)));
    let (mut shown, mut step) = ([String::new(), String::new()], None);
    loop {
        match updates.next().await.unwrap().unwrap() {
            Update::Delta(delta) => {
                assert_eq!((Some(delta.message), delta.offset), (step, shown[delta.part].len()));
                shown[delta.part] += &delta.text;
            }
            Update::Event(event) if event.name() == "step.started" => step = Some(event.seq),
            Update::Event(event) if event.name() == "text.ended" => break,
            _ => {}
        }
    }
    assert_eq!(shown, ["A1A2", "B1B2"]);
}

async fn invalid_stream_fails_step(w: &World) {
    let call = |hosted| StreamItem::CallStart { id: "x7".into(), name: "work".into(), hosted };
    let called =
        |name: &str| StreamItem::CallEnd { id: "x7".into(), name: name.into(), opaque: None };
    let (name, result) = (Some("other".into()), Err("failed".into()));
    let renamed_error =
        StreamItem::HostedResult { id: "x7".into(), name, result, opaque: json!({}) };
    let too_deep = (0..100).fold(json!(1), |inner, _| json!([inner]));
    let streams = [
        vec![delta("x7", "early")],
        vec![start("x7"), start("x7")],
        vec![call(false), delta("x7", r#"{"job":"a"}"#), called("look")],
        vec![call(true), called("work"), renamed_error],
        vec![start("x7"), StreamItem::End { id: "x7".into(), opaque: Some(too_deep) }],
    ];
    let node = w.node().await;
    for items in streams {
        w.script([streaming(items)]);
        let error =
            node.session.prompt("go").await.unwrap().outcome().await.unwrap().error.unwrap();
        assert_eq!(error.kind, FailureKind::InvalidStream);
        assert!(error.message.contains("`x7`"), "{error}");
        assert_eq!(w.info().await.phase, Phase::Safe);
    }
    assert_eq!((w.count("step.failed").await, w.jobs.runs()), (5, vec![]));
}

async fn usage_is_sanitized(w: &World) {
    let absurd = ReportedUsage::new(Some(-3.0), Some(7.0))
        .with_reasoning(Some(f64::NAN))
        .with_cache(Some(f64::INFINITY), None);
    w.script([
        work("a").item(StreamItem::Usage(absurd)),
        Reply::new().usage(1, 1).text("done").usage(10, 5),
    ]);
    w.node().await.run("go").await;
    assert_eq!(w.assistants().await[0].usage, Usage::new(0, 7));
    assert_eq!(w.info().await.usage, Usage::new(10, 12));
}

async fn step_with_one_tool_needs_two_flushes(w: &World) {
    let node = w.node_with(|builder| builder.commit_delay(Duration::from_millis(20))).await;
    node.run("warm-up").await;
    let mut appends = Vec::new();
    for steps in [1, 11] {
        let before = node.store.appends();
        (0..steps).for_each(|_| {
            w.model.push(Reply::new().text("On it").call("work", json!({ "job": "a" })))
        });
        node.run(&format!("take-{steps}")).await;
        appends.push(node.store.appends() - before);
    }
    assert_eq!(appends[1] - appends[0], 2 * 10);
}

async fn quiet_events_commit_after_the_delay(w: &World) {
    let (delay, thinking) = (Duration::from_millis(20), Gate::new());
    w.script([Reply::new().text("So far").wait(&thinking)]);
    let node = w.node_with(|builder| builder.commit_delay(delay)).await;
    node.send("go").await;
    thinking.reached().await;
    assert_eq!(w.count("step.started").await, 0);
    w.clock.advance(delay);
    w.until_logged("text.ended", 1).await;
}

async fn only_a_repeatable_result_waits_for_the_end_of_its_response(w: &World) {
    let (unsafe_end, repeatable_end) = (Gate::new(), Gate::new());
    w.script([
        Reply::new().call("work", json!({ "job": "a" })).wait(&unsafe_end),
        Reply::new().call("look", json!({ "job": "b" })).wait(&repeatable_end),
    ]);
    let node = w.node_with(|builder| builder.commit_delay(Duration::from_millis(500))).await;
    let receipt = node.send("go").await;
    w.until_logged("tool.success", 1).await;
    unsafe_end.open();

    until(async || w.jobs.runs().len() == 2).await;
    node.runtime.scan().await.unwrap();
    assert_eq!(w.count("tool.success").await, 1);
    repeatable_end.open();
    receipt.outcome().await.unwrap();
    assert_eq!(w.count("tool.success").await, 2);
}

async fn refused_barrier_takes_no_earlier_event_along(w: &World) {
    w.script([Reply::new().text("On it").call("work", json!({ "job": "a" }))]);
    w.database.refuse("tool.called").await;
    w.node().await.send("go").await.outcome().await.unwrap_err();
    assert_eq!((w.assistants().await[0].text(), w.jobs.runs()), ("On it".into(), vec![]));
}

async fn opaque_blocks_count_towards_the_size_of_a_response(w: &World) {
    let block = || StreamItem::Opaque { opaque: json!("x".repeat(17 << 20)) };
    w.script([Reply::new().item(block())]);
    let node = w.node_with(|builder| builder.policy(|policy| policy.max_retries = 0)).await;
    let error = node.run("go").await.error.unwrap();
    assert!(error.message.contains("more than 16777216 bytes"), "{error}");
}
