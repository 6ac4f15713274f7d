use super::*;

scenarios!(
    revert_drops_messages_and_keeps_the_log,
    staged_revert_takes_no_work_until_it_is_cleared,
    revert_cannot_race_a_run,
    revert_begins_a_context_epoch,
    reverted_prompt_does_not_run_again,
    revert_keeps_a_summary_or_drops_everything,
    revert_reaches_a_message_that_a_summary_has_replaced,
);

async fn revert(session: &Session, to: Seq) {
    session.stage_revert(to).await.unwrap();
    session.commit_revert().await.unwrap();
}

async fn revert_drops_messages_and_keeps_the_log(w: &World) {
    let node = w.node().await;
    node.run("one").await;
    node.run("two").await;
    let (messages, log) = (seqs(&w.session).await, w.log().await);

    revert(&w.session, messages[1]).await;
    assert_eq!(seqs(&w.session).await, messages[..2]);
    assert_eq!(w.log().await[..log.len()], log);
    node.run("three").await;
    assert_eq!(user_texts(&w.last_request()), ["one", "three"]);
}

async fn staged_revert_takes_no_work_until_it_is_cleared(w: &World) {
    let node = w.node().await;
    node.run("one").await;
    node.session.prompt("held").id("held").resume(false).await.unwrap();
    let messages = seqs(&w.session).await;
    assert_eq!(kind(w.session.commit_revert().await), Some(ErrorKind::Conflict));
    assert_eq!(kind(w.session.stage_revert(messages[1] + 1).await), Some(ErrorKind::Invalid));

    w.session.stage_revert(messages[0]).await.unwrap();
    assert_eq!((w.info().await.revert, seqs(&w.session).await), (Some(messages[0]), messages));
    let refusals = [
        kind(node.session.prompt("two").await),
        kind(node.session.prompt("held").id("held").await),
        kind(node.session.wake().await),
        kind(node.session.request_compaction().await),
        kind(node.session.synthetic("note").await),
    ];
    assert_eq!(refusals, [Some(ErrorKind::Conflict); 5]);

    w.session.clear_revert().await.unwrap();
    node.run("two").await;
    assert_eq!((w.requests(), blocks(&w.last_request()).len()), (2, 1));
}

async fn revert_cannot_race_a_run(w: &World) {
    w.session.prompt("go").id("go").await.unwrap();
    assert_eq!(kind(w.session.stage_revert(0).await), Some(ErrorKind::Conflict), "it is due");

    w.script([work("a"), calls([("risky", "b")])]);
    let running = w.jobs.hold("a");
    let node = w.node().await;
    running.reached().await;
    assert_eq!(kind(w.session.stage_revert(0).await), Some(ErrorKind::Conflict), "a tool runs");

    running.open();
    node.session.settled().await.unwrap();
    assert_eq!(kind(w.session.stage_revert(0).await), Some(ErrorKind::Conflict), "a call waits");

    node.session.interrupt().await.unwrap();
    revert(&w.session, 0).await;
    assert_eq!(w.session.transcript().await.unwrap(), []);
}

async fn revert_begins_a_context_epoch(w: &World) {
    let weather = Weather::new("sun");
    let node = w.node_with(|builder| builder.context(weather.clone())).await;
    node.run("one").await;
    weather.turn("rain");
    node.run("two").await;
    assert_eq!(system(&w.last_request()), "sun");

    revert(&w.session, seqs(&w.session).await[1]).await;
    node.run("three").await;
    assert_eq!(system(&w.last_request()), "rain");
    assert!(w.last_request().items().all(|item| !matches!(item, Item::System(_))));
}

async fn reverted_prompt_does_not_run_again(w: &World) {
    w.script([work("a"), "did it".into()]);
    let node = w.node().await;
    let outcome = node.run("go").await;
    revert(&w.session, 0).await;
    w.rebuild().await;

    let retry = node.send("go").await;
    assert_eq!((retry.is_new(), retry.outcome().await.unwrap()), (false, outcome));
    assert_eq!(node.session.resume().await.unwrap().status, Status::Idle);
    assert_eq!((w.requests(), w.jobs.runs().len(), seqs(&w.session).await.len()), (2, 1, 0));
}

async fn revert_keeps_a_summary_or_drops_everything(w: &World) {
    let node = w.node().await;
    compacted(w, &node).await;
    let [one, answer, two, _, summary] = seqs(&w.session).await[..] else { panic!() };

    revert(&w.session, two).await;
    assert_eq!(seqs(&w.session).await, [one, answer, two, summary]);
    node.run("three").await;
    let heard = user_texts(&w.last_request());
    assert!(heard[0].ends_with("the gist") && heard[1..] == ["two", "three"], "{heard:?}");
    assert_eq!(blocks(&w.last_request()), []);

    revert(&w.session, 0).await;
    assert_eq!(w.session.transcript().await.unwrap(), []);
    node.run("four").await;
    assert_eq!(user_texts(&w.last_request()), ["four"]);
}

async fn revert_reaches_a_message_that_a_summary_has_replaced(w: &World) {
    let node = w.node().await;
    compacted(w, &node).await;
    let [one, answer, two, ..] = seqs(&w.session).await[..] else { panic!() };

    revert(&w.session, answer).await;
    assert_eq!(seqs(&w.session).await, [one, answer]);
    assert_eq!(kind(w.session.stage_revert(two).await), Some(ErrorKind::Invalid));
    assert_eq!(w.session.verify().await.unwrap(), None);

    w.rebuild().await;
    node.run("three").await;
    assert_eq!(user_texts(&w.last_request()), ["one", "three"]);
    assert_eq!(blocks(&w.last_request()).len(), 1);
}
