use super::*;

scenarios!(
    first_request_shares_the_parents_prefix,
    fork_inherits_no_pending_input_or_running_tool,
    fork_has_the_set_up_and_no_permission,
    fork_reaches_what_a_summary_replaced_and_not_what_was_reverted,
    fork_has_only_its_own_blobs,
    fork_needs_a_message_and_a_free_id,
);

async fn first_request_shares_the_parents_prefix(w: &World) {
    let weather = Weather::new("sun");
    let node = w.node_with(|builder| builder.context(weather.clone())).await;
    let signed = Reply::new().reasoning("Hm.", json!("signature"));
    w.script([signed.call("work", json!({"job": "a"})), work("b")]);
    let answer = node.run("one").await.message;
    weather.turn("rain");
    node.run("two").await;
    let (parents, log) = (w.last_request(), w.log().await);

    let fork = node.session.fork().at(answer).id("s2").await.unwrap();
    run(&fork, "two").await;
    let forks = w.last_request();
    assert_eq!((&forks.system, &forks.tools), (&parents.system, &parents.tools));
    assert_eq!(Vec::from_iter(forks.items()), Vec::from_iter(parents.items()));
    assert!(matches!(&blocks(&forks)[0], Block::Reasoning { opaque: Some(_), .. }));
    assert_eq!(fork.info().await.unwrap().profile.parent.as_ref().unwrap().session.as_str(), "s1");
    assert_eq!((w.log().await, w.jobs.runs().len()), (log, 2));
}

async fn fork_inherits_no_pending_input_or_running_tool(w: &World) {
    w.script([calls([("look", "a"), ("risky", "b")])]);
    let (node, running) = (w.node().await, w.jobs.hold("a"));
    node.send("go").await;
    running.reached().await;
    w.until_logged("permission.requested", 1).await;
    node.queue("later").await;

    let fork = node.session.fork().await.unwrap();
    assert_eq!((fork.inbox().await.unwrap(), fork.requests().await.unwrap()), (vec![], vec![]));
    assert_eq!(fork.resume().await.unwrap().status, Status::Idle);
    run(&fork, "mine").await;
    assert_eq!(user_texts(&w.last_request()), ["go", "mine"]);
    let results = results(&w.last_request());
    assert!(results[0].contains("may or may not") && results[1].contains("not run"), "{results:?}");
    assert_eq!(w.jobs.runs(), ["a"]);

    assert_eq!(w.calls().await, ["Running", "Deferred"]);
    assert_eq!(
        (w.session.requests().await.unwrap().len(), w.session.inbox().await.unwrap().len()),
        (1, 1)
    );
}

async fn fork_has_the_set_up_and_no_permission(w: &World) {
    let node = w.node().await;
    grant(w, &node).await;
    assert!(asks_first(w, &node.session.fork().await.unwrap()).await);
    assert!(!asks_first(w, &node.session).await);

    let parent = w.observer.session("s2").attribute("tenant", "acme").agent("a").model("m");
    let parent = parent.directory("/old").await.unwrap();
    parent.synthetic("a message").await.unwrap();
    parent.configure(|setup| setup.directory = Some("/new".into())).await.unwrap();
    let other_pool = w.node_with(|builder| builder.pool("other")).await;
    let fork = other_pool.runtime.find("s2").await.unwrap().fork().at(1).await.unwrap();
    let mut expected = Profile::clone(&parent.info().await.unwrap().profile);
    expected.id = fork.id().clone();
    expected.parent = Some(Lineage::new(parent.id().clone(), 1));
    assert_eq!(*fork.info().await.unwrap().profile, expected);
}

async fn fork_reaches_what_a_summary_replaced_and_not_what_was_reverted(w: &World) {
    let node = w.node().await;
    compacted(w, &node).await;
    let [one, answer, two, reverted, summary] = seqs(&w.session).await[..] else { panic!() };
    w.session.stage_revert(two).await.unwrap();
    w.session.commit_revert().await.unwrap();

    run(&node.session.fork().at(answer).await.unwrap(), "again").await;
    assert_eq!(user_texts(&w.last_request()), ["one", "again"]);
    let at_summary = node.session.fork().at(summary).await.unwrap();
    assert_eq!(seqs(&at_summary).await, [one, answer, two, summary]);
    assert_eq!(kind(node.session.fork().at(reverted).await), Some(ErrorKind::Invalid));
}

async fn fork_has_only_its_own_blobs(w: &World) {
    let node = w.node().await;
    let (early, job) = (show(&node.session, "early").await, "x".repeat(ToolOutput::INLINE_BYTES));
    w.script([work(&job)]);
    let answer = node.run("long").await.message;
    show(&node.session, "late").await;

    let fork = node.session.fork().at(answer).await.unwrap();
    let mut expected =
        [early, Blob::new(format!("did {job}").into_bytes())].map(|it| it.id().clone());
    expected.sort();
    assert_eq!(w.store.blob_ids(fork.id()).await.unwrap(), expected);
}

async fn fork_needs_a_message_and_a_free_id(w: &World) {
    let answer = w.node().await.run("one").await.message.unwrap();
    for at in [0, answer + 1, Seq::MAX] {
        assert_eq!(kind(w.session.fork().at(at).await), Some(ErrorKind::Invalid), "{at}");
    }
    assert_eq!(kind(w.session.fork().id("s1").await), Some(ErrorKind::Conflict));
    assert_eq!(kind(w.session.fork().id("a/b").await), Some(ErrorKind::Invalid));
    assert_eq!(w.observer.verify().await.unwrap().sessions, 1);
}
