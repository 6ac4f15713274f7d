//! Sessions with their own definition, and the workers that run their calls.

use std::time::Duration;

use crate::harness::*;

scenarios![
    a_call_is_claimed_on_one_node_and_finished_on_another,
    a_claim_whose_response_was_lost_is_given_again,
    a_worker_gets_only_its_queue_and_its_tools,
    a_waiting_worker_gets_a_call_as_soon_as_it_is_offered,
    a_lease_ends_only_without_heartbeats,
    an_outage_of_the_servers_costs_a_claimed_call_nothing,
    a_damaged_session_does_not_keep_other_leases_from_ending,
    proof_of_a_workers_death_ends_only_its_claims,
    a_definition_gets_the_runtimes_tools_only_with_an_agent,
    a_sub_agent_of_a_definition_offers_its_calls_on_the_same_queue,
    a_fork_keeps_the_definition_and_an_import_of_data_does_not,
];

const POLL: Duration = Duration::from_millis(250);
const WORKER_LEASE: Duration = Duration::from_secs(2);

fn definition() -> Definition {
    let mut definition =
        Definition::new(["pay", "find"].map(|it| RemoteTool::new(it, "", Default::default())));
    definition.system = Some("Handle refunds.".into());
    definition
}

/// A node on which `s1` has offered a call of each of these tools.
async fn offering<const N: usize>(w: &World, tools: [&str; N]) -> Node {
    w.session.define(definition()).await.unwrap();
    w.script([calls(tools.map(|tool| (tool, "")))]);
    let node = w.node().await;
    assert_eq!(node.send("go").await.settled().await.unwrap(), None);
    node
}

async fn claim(runtime: &Runtime, id: &str) -> CallClaim {
    let calls = runtime.claim_calls(id).worker(id).lease(WORKER_LEASE).await.unwrap();
    runtime.find_claim(&calls[0].id, &calls[0].token).await.unwrap()
}

/// Lets time pass as it does for nodes that are up: one poll at a time. It waits for each timer to
/// be set again, so no session may run meanwhile.
async fn pass(w: &World, duration: Duration) {
    let waiting_for_polls = |w: &World| w.clock.deadlines().len();
    for _ in 0..duration.as_millis() / POLL.as_millis() {
        let before = waiting_for_polls(w);
        w.clock.advance(POLL);
        until(async || waiting_for_polls(w) >= before).await;
    }
}

async fn pass_until(w: &World, condition: impl AsyncFn() -> bool) {
    while !condition().await {
        w.clock.advance(POLL);
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

async fn pass_until_resolved(w: &World) -> Duration {
    let start = w.clock.now();
    pass_until(w, async || w.count("tool.failed").await > 0).await;
    w.clock.now().since(start)
}

fn tool_names(request: &ProviderRequest) -> Vec<&str> {
    request.tools.iter().map(|tool| tool.name.as_str()).collect()
}

async fn a_call_is_claimed_on_one_node_and_finished_on_another(w: &World) {
    let first = offering(w, ["pay"]).await;
    let claim_on_first = first.runtime.claim_calls("r1").await.unwrap().remove(0);
    assert_eq!((claim_on_first.tool.as_str(), w.claim().await), ("pay", None));
    w.kill(first).await;
    w.rebuild().await;

    let second = w.node().await;
    let claim = second.runtime.find_claim(&claim_on_first.id, &claim_on_first.token).await.unwrap();
    let length = w.log().await.len();
    assert_eq!((claim.heartbeat(None).await, w.log().await.len()), (Ok(true), length));
    claim.finish(Ok("paid")).await.unwrap();

    assert_eq!(second.session.outcome("go").await.unwrap().text, "done");
    assert_eq!(results(&w.last_request()), ["paid"]);
    assert_eq!((claim.finish(Ok("paid")).await, claim.heartbeat(None).await), (Ok(()), Ok(false)));
    let other = claim.finish(Err("paid")).await;
    assert_eq!(other, Err(Rejection::ResultConflict(claim_on_first.id).into()));
}

async fn a_claim_whose_response_was_lost_is_given_again(w: &World) {
    let node = offering(w, ["pay", "pay", "pay"]).await;
    let lost = node.runtime.claim_calls("r1").limit(2).await.unwrap();

    for limit in [2, 0] {
        assert_eq!(w.observer.claim_calls("r1").limit(limit).await.unwrap(), lost);
    }

    let rest = w.observer.claim_calls("r2").limit(9).await.unwrap();
    assert!(lost.len() == 2 && rest.len() == 1 && lost.iter().all(|call| call.id != rest[0].id));
}

async fn a_worker_gets_only_its_queue_and_its_tools(w: &World) {
    let node = offering(w, ["pay", "find"]).await;
    let other_pool = w.node_with(|builder| builder.pool("other")).await;
    let claim = || node.runtime.claim_calls("r").limit(9);

    assert_eq!(claim().queue("other").await.unwrap(), []);
    assert_eq!(claim().only_if(|_| false).await.unwrap(), []);
    assert_eq!(other_pool.runtime.claim_calls("r").await.unwrap(), []);
    let calls = claim().tools(["find", "new"]).await.unwrap();
    assert_eq!(Vec::from_iter(calls.iter().map(|call| &call.tool)), ["find"]);
}

async fn a_waiting_worker_gets_a_call_as_soon_as_it_is_offered(w: &World) {
    w.session.define(definition()).await.unwrap();
    w.script([calls([("pay", "")])]);
    let node = w.node().await;
    let waiting = node.runtime.claim_calls("r").wait(Duration::from_secs(60)).into_future();

    let (calls, _) = tokio::join!(waiting, node.send("go"));

    assert_eq!((calls.unwrap().len(), w.clock.now()), (1, Timestamp::EPOCH));
}

async fn a_lease_ends_only_without_heartbeats(w: &World) {
    let node = offering(w, ["pay"]).await;
    let claim = claim(&node.runtime, "r").await;
    for _ in 0..6 {
        pass(w, WORKER_LEASE / 2).await;
        assert_eq!(claim.heartbeat(None).await, Ok(true));
    }

    assert!(pass_until_resolved(w).await >= WORKER_LEASE);

    assert_eq!(node.session.outcome("go").await.unwrap().text, "done");
    assert_eq!(
        (w.calls().await, claim.heartbeat(None).await),
        (vec!["UnknownOutcome".into()], Ok(false))
    );
}

async fn a_damaged_session_does_not_keep_other_leases_from_ending(w: &World) {
    let long_lease = POLL * 100;
    let first = offering(w, ["pay"]).await;
    claim(&w.observer, "short").await;
    w.script([calls([("pay", "")])]);
    let healthy = first.runtime.session("s2").definition(definition()).await.unwrap();
    healthy.prompt("healthy").await.unwrap().settled().await.unwrap();
    w.observer.claim_calls("long").lease(long_lease).await.unwrap();
    w.kill(first).await;
    w.database.execute("UPDATE event SET seq = seq + 1000 WHERE data LIKE '%\"go\"%'").await;

    let second = w.node().await;

    let healthy = second.runtime.find("s2").await.unwrap();
    pass_until(w, async || healthy.info().await.unwrap().status == Status::Idle).await;
    second.runtime.abort().await;
    w.database.execute("UPDATE event SET seq = seq - 1000 WHERE seq >= 1000").await;
}

async fn an_outage_of_the_servers_costs_a_claimed_call_nothing(w: &World) {
    let first = offering(w, ["pay", "pay"]).await;
    let (alive, _dead) = (claim(&w.observer, "r1").await, claim(&w.observer, "r2").await);
    w.kill(first).await;
    let _second = w.node().await;
    let started = w.clock.now();
    pass(w, WORKER_LEASE / 4).await;
    // The new node is paused too.
    w.clock.advance(LEASE);
    pass(w, WORKER_LEASE / 4).await;

    alive.finish(Ok("paid")).await.unwrap();

    pass_until_resolved(w).await;
    assert!(w.clock.now().since(started) >= LEASE + WORKER_LEASE - 2 * POLL);
    let mut calls = w.calls().await;
    calls.sort();
    assert_eq!(calls, ["UnknownOutcome", "paid"]);
}

async fn proof_of_a_workers_death_ends_only_its_claims(w: &World) {
    let node = offering(w, ["pay", "pay"]).await;
    let (alive, dead) = (claim(&node.runtime, "alive").await, claim(&node.runtime, "dead").await);

    node.runtime.end_claims_of("dead").await.unwrap();

    assert_eq!((alive.heartbeat(None).await, dead.heartbeat(None).await), (Ok(true), Ok(false)));
    assert_eq!(w.count("tool.failed").await, 1);
}

async fn a_definition_gets_the_runtimes_tools_only_with_an_agent(w: &World) {
    let local = |name| tool_fn(name, "", |_: Context, _: Value| async { Ok("local") });
    let node = w
        .bare_node(|builder| {
            let builder = builder.tool(local("bash")).tool(local("pay")).system("Use the shell.");
            builder.context(Source::new("weather", "Sun")).agent("whole", Agent::new())
        })
        .await;
    w.session.define(definition()).await.unwrap();

    node.run("first").await;
    assert_eq!(tool_names(&w.last_request()), ["pay", "find"]);
    assert_eq!(system(&w.last_request()), ["Handle refunds."]);

    node.session.switch_agent(Some("whole")).await.unwrap();
    node.run("second").await;
    assert_eq!(tool_names(&w.last_request()), ["pay", "find", "bash"]);
}

async fn a_sub_agent_of_a_definition_offers_its_calls_on_the_same_queue(w: &World) {
    let mut researcher = SubagentDefinition::new("researcher", "");
    researcher.tools = vec!["find".into()];
    researcher.system = Some("Find things.".into());
    let mut definition = definition();
    definition.subagents.push(researcher);
    definition.queue = Some("q".into());
    let task = Reply::new().call("researcher", json!({ "prompt": "Order 7" }));
    w.script([task, calls([("find", "")]), "It has shipped".into()]);
    let node = w.node().await;
    let parent = node
        .runtime
        .session("parent")
        .attribute("user", "ann")
        .definition(definition)
        .await
        .unwrap();
    let receipt = parent.prompt("go").await.unwrap();

    let call = node.runtime.claim_calls("r").queue("q").wait(LEASE).await.unwrap().remove(0);
    let asked = w.last_request();
    node.runtime
        .find_claim(&call.id, &call.token)
        .await
        .unwrap()
        .finish(Ok("shipped"))
        .await
        .unwrap();

    assert_eq!((tool_names(&asked), system(&asked)), (vec!["find"], vec!["Find things."]));
    assert_eq!(
        (user_texts(&asked), call.attributes["user"].as_str()),
        (vec!["Order 7".into()], "ann")
    );
    receipt.outcome().await.unwrap();
    assert_eq!(results(&w.last_request()), ["It has shipped"]);
}

async fn a_fork_keeps_the_definition_and_an_import_of_data_does_not(w: &World) {
    let _node = offering(w, ["pay"]).await;
    let fork = w.session.fork().id("a-fork").await.unwrap();
    assert_eq!(fork.definition().await.unwrap().as_deref(), Some(&definition()));
    assert_eq!(w.observer.claim_calls("r").limit(9).await.unwrap().len(), 1);

    let log = fork.events(0, 1000).await.unwrap();
    for (trust, kept) in [(Trust::Own, true), (Trust::Data, false)] {
        fork.delete().await.unwrap();
        w.observer.import(&log, Vec::new(), trust).await.unwrap();
        let has_queue = fork.info().await.unwrap().profile.queue.is_some();
        assert_eq!((fork.definition().await.unwrap().is_some(), has_queue), (kept, kept));
    }
}
