//! What a request begins with, and how changes reach the model without disturbing that.

use std::{sync::Arc, time::Duration};

use crate::harness::*;

scenarios![
    baseline_outlives_source_change,
    agent_system_precedes_baseline,
    unavailable_source_keeps_its_value,
    switch_applies_at_next_step,
    resolver_picks_the_agent_from_attributes,
    notes_reach_the_model_but_never_split_a_turn,
];

async fn baseline_outlives_source_change(w: &World) {
    let (date, rules) = (Source::new("date", "Monday"), Source::new("rules", "Be brief"));
    let node = w.node_with(|builder| builder.context(date.clone()).context(rules)).await;
    node.run("one").await;
    date.set(Ok(Some("Tuesday")));
    node.run("two").await;
    w.kill(node).await;
    w.node_with(|builder| builder.context(date)).await.run("three").await;

    let requests = w.model.requests();
    assert!(requests.iter().all(|request| system(request) == ["Monday\n\nBe brief"]));
    let items: Vec<Vec<Item>> = requests.iter().map(|request| request.items().collect()).collect();
    assert!(items[1].starts_with(&items[0]) && items[2].starts_with(&items[1]));
    assert_eq!(items[2][3], Item::System("The context `date` is now:\nTuesday".into()));
    assert_eq!(items[2][6], Item::System("The context `rules` no longer applies.".into()));
    assert_eq!(w.count("context.established").await, 1);
}

async fn agent_system_precedes_baseline(w: &World) {
    let set_up = |builder: RuntimeBuilder| {
        let expert = Agent::new().system("You are an expert");
        builder
            .system("You are helpful")
            .agent("expert", expert)
            .context(Source::new("date", "Monday"))
    };
    let node = w.node_with(set_up).await;
    node.run("default").await;
    assert_eq!(system(&w.last_request()), ["You are helpful", "Monday"]);

    let chosen = node.runtime.session("s2").agent("expert").await.unwrap();
    chosen.prompt("go").await.unwrap().outcome().await.unwrap();
    assert_eq!(system(&w.last_request()), ["You are an expert", "Monday"]);
}

async fn unavailable_source_keeps_its_value(w: &World) {
    let rules = Source::new("rules", "");
    rules.set(Err("the disk is away"));
    let node = w.node_with(|builder| builder.context(rules.clone())).await;
    let receipt = node.send("one").await;
    for (times, seconds) in [(1, 1), (2, 2), (3, 4), (4, 8)] {
        w.until_logged("context.unavailable", times).await;
        assert!(w.info().await.reason.unwrap().to_string().contains("the disk is away"));
        assert!(w.input("one").await.is_pending());
        if times == 4 {
            rules.set(Ok(Some("Be brief")));
        }
        assert_eq!(w.reach_retry().await, Duration::from_secs(seconds));
    }
    until(async || node.scan().await == 0 && w.requests() == 1).await;
    receipt.outcome().await.unwrap();

    rules.set(Err("away again"));
    node.run("two").await;
    assert_eq!(
        (system(&w.last_request()), w.count("context.updated").await),
        (vec!["Be brief"], 0)
    );
}

async fn switch_applies_at_next_step(w: &World) {
    w.script([work("a"), work("b")]);
    let (a, b) = (w.jobs.hold("a"), w.jobs.hold("b"));
    let set_up = |builder: RuntimeBuilder| {
        let builder = builder.agent("expert", Agent::new().system("Expert"));
        builder
            .model("big", w.model.clone().with_origin("scripted/big"))
            .context(Source::new("date", "Monday"))
    };
    let receipt = w.node_with(set_up).await.send("go").await;
    a.reached().await;
    w.session.switch_agent(Some("expert")).await.unwrap();
    a.open();
    b.reached().await;
    w.session.switch_model(Some("big")).await.unwrap();
    b.open();
    receipt.outcome().await.unwrap();

    let requests = w.model.requests();
    let systems: Vec<_> = requests.iter().map(system).collect();
    assert_eq!(systems, [vec!["Monday"], vec!["Expert", "Monday"], vec!["Expert", "Monday"]]);
    let origins: Vec<_> = w.assistants().await.into_iter().map(|step| step.origin).collect();
    assert_eq!(origins, ["scripted/model", "scripted/model", "scripted/big"]);
}

async fn resolver_picks_the_agent_from_attributes(w: &World) {
    let by_tenant = |session: Arc<Profile>| async move {
        let tenant = session.attributes.get("tenant").ok_or("the session has no tenant")?;
        Ok(Agent::new().system(format!("You serve {tenant}")).tools([]))
    };
    let node = w.node_with(|builder| builder.resolver(by_tenant)).await;
    let error = node.send("go").await.outcome().await.unwrap_err();
    assert_eq!(error.to_string(), "the session has no tenant");

    let session = node.runtime.session("s2").attribute("tenant", "acme").await.unwrap();
    session.prompt("go").await.unwrap().outcome().await.unwrap();
    assert_eq!(
        (system(&w.last_request()), w.last_request().tools.len()),
        (vec!["You serve acme"], 0)
    );
}

async fn notes_reach_the_model_but_never_split_a_turn(w: &World) {
    w.script([work("a")]);
    let (node, running) = (w.node().await, w.jobs.hold("a"));
    node.session.synthetic("The build is red").await.unwrap();
    node.session.record_shell("ls", "a.rs").await.unwrap();
    assert_eq!(node.scan().await, 0);
    let receipt = node.send("go").await;
    running.reached().await;
    assert_eq!(node.session.synthetic("Now?").await.unwrap_err().kind(), ErrorKind::Conflict);
    running.open();
    receipt.outcome().await.unwrap();

    let heard = ["The build is red", "I ran this shell command:\n$ ls\na.rs", "go"];
    assert_eq!(user_texts(&w.last_request()), heard);
}
