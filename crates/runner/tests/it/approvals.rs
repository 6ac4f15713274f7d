//! People in the loop.

use crate::harness::*;

scenarios![
    answers_in_reverse_order_bind_to_their_own_calls,
    waiting_session_holds_no_claim_or_task,
    first_answer_wins,
    allowing_for_the_session_lasts_but_yields_to_a_denial,
    pattern_that_can_never_match_is_refused,
    approved_call_runs_at_most_once,
    question_belongs_to_its_call,
    question_without_a_call_has_no_owner,
    interrupt_withdraws_requests,
    question_of_a_tool_has_the_limits_of_any_question,
];

async fn ask(w: &World, node: &Node, reply: Reply) -> Vec<Request> {
    w.script([reply]);
    assert_eq!(node.session.prompt("go").await.unwrap().settled().await.unwrap(), None);
    w.session.requests().await.unwrap()
}

fn deny(reason: &str) -> Answer {
    Answer::Deny { reason: Some(reason.into()) }
}

async fn answers_in_reverse_order_bind_to_their_own_calls(w: &World) {
    w.script([calls([("risky", "a"), ("work", "free"), ("risky", "b")])]);
    w.crash_during("free").await;
    let node = w.recover().await;
    let requests = w.observer.requests(&RequestQuery::default()).await.unwrap();
    let asked = |job| RequestBody::approval("risky", json!({ "job": job }));
    assert_eq!([&requests[0].body, &requests[1].body], [&asked("a"), &asked("b")]);

    w.observer.answer(&requests[1].id, Answer::Allow, "second").await.unwrap();
    assert_eq!(node.session.settled().await.unwrap().status, Status::Waiting);
    w.kill(node).await;
    w.observer.answer(&requests[0].id, deny("too much"), "first").await.unwrap();
    w.recover().await;

    assert_eq!(w.jobs.runs(), ["free", "b"]);
    assert_eq!(w.calls().await, ["Denied", "UnknownOutcome", "did b"]);
    assert!(results(&w.last_request())[0].contains("too much"));
}

async fn waiting_session_holds_no_claim_or_task(w: &World) {
    let node = w.node().await;
    let requests = ask(w, &node, calls([("risky", "a")])).await;
    let info = w.info().await;
    assert_eq!(
        (info.status, info.phase, info.reason),
        (Status::Waiting, Phase::Waiting, Some(Reason::Approval))
    );
    assert_eq!((w.claim().await, node.scan().await), (None, 0));
    until(async || node.runtime.active().is_empty()).await;
    w.kill(node).await;

    w.observer.answer(&requests[0].id, Answer::Allow, "me").await.unwrap();
    w.recover().await;
    assert_eq!(
        (w.heard(), w.calls().await),
        (vec![vec!["go".to_owned()]; 2], vec!["did a".into()])
    );
}

async fn first_answer_wins(w: &World) {
    let node = w.node().await;
    let id = ask(w, &node, calls([("risky", "a")])).await.remove(0).id;
    let kind =
        async |id: &str, answer| w.observer.answer(id, answer, "late").await.unwrap_err().kind();
    assert_eq!(kind(id.as_str(), Answer::Text { text: "yes".into() }).await, ErrorKind::Invalid);

    let first = node.runtime.answer(&id, Answer::Allow, "early").await.unwrap();
    assert_eq!(first.resolution, Some(Resolution::answered(Answer::Allow, "early")));
    assert_eq!(w.observer.answer(&id, Answer::Allow, "late").await.unwrap(), first);
    assert_eq!(kind(id.as_str(), deny("no")).await, ErrorKind::Conflict);
    assert_eq!(kind("req_unknown", Answer::Allow).await, ErrorKind::NotFound);
    w.until_at_rest().await;
    assert_eq!((w.jobs.runs().len(), w.count("request.answered").await), (1, 1));
}

async fn allowing_for_the_session_lasts_but_yields_to_a_denial(w: &World) {
    let tool = || w.jobs.tool("risky").needs_approval().subject(Subject::Text("job".into()));
    let set_up = |builder: RuntimeBuilder| {
        builder.tool(tool()).rule(Rule::deny("risky").matching("forbidden *"))
    };
    let node = w.bare_node(set_up).await;
    let id = ask(w, &node, calls([("risky", "a")])).await.remove(0).id;
    node.runtime.answer(id, Answer::AllowSession, "me").await.unwrap();
    w.until_at_rest().await;
    w.kill(node).await;

    w.script([calls([("risky", "b"), ("risky", "forbidden c")])]);
    w.bare_node(set_up).await.run("more").await;
    assert_eq!(w.calls().await, ["did a", "did b", "Denied"]);
}

async fn pattern_that_can_never_match_is_refused(w: &World) {
    let rule = Rule::deny("work").matching("*");
    let builder = RuntimeBuilder::new(w.store.clone()).provider(w.model.clone());
    let error = builder.tools(w.jobs.tools()).rule(rule.clone()).start().await.unwrap_err();
    assert!(error.to_string().contains("`work` has a pattern"), "{error}");

    let resolver = move |_| std::future::ready(Ok(Agent::new().rule(rule.clone())));
    let node = w.node_with(|builder| builder.resolver(resolver)).await;
    let error = node.send("go").await.outcome().await.unwrap_err();
    assert!(error.to_string().contains("`work` has a pattern"), "{error}");
    assert_eq!(w.requests(), 0);
}

async fn approved_call_runs_at_most_once(w: &World) {
    let (node, running) = (w.node().await, w.jobs.hold("a"));
    let id = ask(w, &node, calls([("risky", "a")])).await.remove(0).id;
    node.runtime.answer(id, Answer::Allow, "me").await.unwrap();
    running.reached().await;
    w.kill(node).await;
    w.recover().await;
    assert_eq!((w.jobs.runs().len(), w.calls().await), (1, vec!["UnknownOutcome".into()]));
}

async fn question_belongs_to_its_call(w: &World) {
    let node = w.node().await;
    let mut requests = ask(w, &node, calls([("ask", "Colour?"), ("ask", "Size?")])).await;
    requests.sort_by_key(|request| request.part);
    let step = w.session.transcript().await.unwrap().pop().unwrap().seq;
    assert_eq!((requests[1].message, requests[1].part), (Some(step), Some(1)));
    assert_eq!(w.info().await.reason, Some(Reason::Question));
    w.kill(node).await;

    w.observer.answer(&requests[1].id, Answer::Text { text: "L".into() }, "me").await.unwrap();
    w.observer.answer(&requests[0].id, Answer::Deny { reason: None }, "me").await.unwrap();
    w.recover().await;
    assert_eq!(results(&w.last_request()), ["The user declined to answer.", "heard L"]);
}

async fn question_without_a_call_has_no_owner(w: &World) {
    w.script([work("a")]);
    let (node, running) = (w.node().await, w.jobs.hold("a"));
    let receipt = node.send("go").await;
    running.reached().await;
    let id = node.session.ask(Question::new("Rate us?")).await.unwrap();
    running.open();
    receipt.outcome().await.unwrap();

    let request = w.observer.request(&id).await.unwrap();
    assert_eq!((request.message, request.part, request.resolution), (None, None, None));
}

async fn interrupt_withdraws_requests(w: &World) {
    let node = w.node().await;
    let id = ask(w, &node, calls([("risky", "a")])).await.remove(0).id;
    node.session.interrupt().await.unwrap();

    assert_eq!(w.observer.request(&id).await.unwrap().resolution, Some(Resolution::Withdrawn));
    assert_eq!(
        w.observer.answer(id, Answer::Allow, "me").await.unwrap_err().kind(),
        ErrorKind::Conflict
    );
    assert_eq!((w.jobs.runs(), w.info().await.status), (vec![], Status::Idle));
}

async fn question_of_a_tool_has_the_limits_of_any_question(w: &World) {
    w.script([calls([("ask", &"x".repeat(65 << 10))])]);
    w.node().await.run("go").await;
    assert!(results(&w.last_request())[0].contains("question is larger than the limit"));
    assert_eq!(w.count("question.asked").await, 0);
}
