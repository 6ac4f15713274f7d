//! What counts as an answer, and what a session may spend on one.

use crate::harness::*;

scenarios![
    cut_off_or_refused_answer_is_never_complete,
    blank_replies_and_results_leave_a_valid_history,
    structured_answer_is_validated_and_typed,
    answer_that_never_fits_its_schema_fails,
    spent_budget_parks_until_it_is_raised,
];

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Refund {
    cents: u32,
}

async fn cut_off_or_refused_answer_is_never_complete(w: &World) {
    let (node, partial) = (w.node().await, || Reply::new().text("Partial"));
    let ends = [
        (partial().eof(), FailureKind::InvalidStream),
        (partial().finish(Finish::Length), FailureKind::OutputLimit),
        (partial().finish(Finish::Refusal), FailureKind::Refusal),
    ];
    for (reply, kind) in ends {
        w.script([reply]);
        let outcome = node.session.prompt("go").await.unwrap().outcome().await.unwrap();
        assert_eq!((outcome.status, failure_kind(&outcome)), (OutcomeStatus::Failed, Some(kind)));
        assert_eq!(outcome.text, "Partial");
    }
}

async fn blank_replies_and_results_leave_a_valid_history(w: &World) {
    let silent = tool_fn("silent", "", |_, _: serde_json::Value| async { Ok("") });
    let dangling = Reply::new().reasoning("Hmm", json!("sig"));
    w.script([
        calls([("silent", "")]),
        calls([("silent", "")]),
        " \n".into(),
        Reply::new(),
        Reply::new(),
        dangling.clone(),
        dangling,
    ]);
    let node = w.node_with(|builder| builder.tool(silent)).await;
    let unfinished = Some(FailureKind::InvalidOutput);
    for (prompt, failure) in
        [("blank", unfinished), ("empty", None), ("dangling", unfinished), ("last", None)]
    {
        assert_eq!(failure_kind(&node.run(prompt).await), failure, "{prompt}");
    }
    let sent = blocks(&w.last_request());
    let [Block::Call { id: first, .. }, Block::Call { id: second, .. }] = &sent[..] else {
        panic!("{sent:?}")
    };
    assert_ne!(first, second);
    assert_eq!(results(&w.last_request()), ["(no output)"; 2]);
}

async fn structured_answer_is_validated_and_typed(w: &World) {
    w.script([r#"{"cents": "many"}"#.into(), "```json\n{\"cents\": 250}\n```".into()]);
    let node = w.node().await;
    let receipt = node.session.prompt("How much?").output::<Refund>().await.unwrap();

    assert_eq!(receipt.outcome().await.unwrap().parse::<Refund>().unwrap(), Refund { cents: 250 });
    let heard = user_texts(&w.last_request());
    assert!(heard[0].contains(r#""cents""#) && heard[1].contains("/cents"), "{heard:?}");
}

async fn answer_that_never_fits_its_schema_fails(w: &World) {
    let node = w.node().await;
    let outcome =
        node.session.prompt("How much?").output::<Refund>().await.unwrap().outcome().await.unwrap();
    assert_eq!((failure_kind(&outcome), outcome.value), (Some(FailureKind::InvalidOutput), None));
    assert_eq!(w.requests(), 3);
}

async fn spent_budget_parks_until_it_is_raised(w: &World) {
    w.script([work("a").usage(50, 10), work("b").usage(50, 10)]);
    let node = w.node().await;
    let set_budget =
        async |tokens| node.session.configure(|setup| setup.token_budget = Some(tokens)).await;
    set_budget(100).await.unwrap();
    let receipt = node.send("go").await;
    assert_eq!(receipt.settled().await.unwrap(), None);
    assert_eq!(w.info().await.reason, Some(Reason::TokenBudget { budget: 100 }));
    assert_eq!(node.session.resume().await.unwrap().status, Status::Parked);
    assert_eq!((w.requests(), w.claim().await), (2, None));

    set_budget(1000).await.unwrap();
    assert_eq!(receipt.outcome().await.unwrap().text, "done");
}
