//! Tenants: ids of their own, turns for run slots, and limits.

use std::time::Duration;

use abide_testkit::last_result;

use crate::harness::*;

scenarios![
    a_tenants_tree_survives_a_crash_and_touches_no_namesake,
    queues_claims_and_keys_are_per_tenant,
    a_tenants_handle_leads_to_no_other_tenant,
    a_long_backlog_delays_another_tenant_by_one_slot,
    a_session_with_a_long_inbox_gives_way_to_another_tenant,
    a_tenant_runs_no_more_than_its_limit,
    a_tenant_that_has_spent_its_limit_begins_nothing_until_the_next_day,
];

async fn session(runtime: &Runtime, tenant: &str, id: &str) -> Session {
    runtime.tenant(tenant).unwrap().session(id).await.unwrap()
}

/// A node whose model delegates once, and whose child then asks to work.
async fn delegating_node(w: &World) -> Node {
    let model = ScriptedProvider::responding(|request| {
        let tool = if user_texts(request)[0] == "go" { "task" } else { "work" };
        last_result(request, tool).map_or_else(|| calls([(tool, "job")]), |_| "done".into())
    });
    let task = |call: Context, _: Value| async move { call.delegate(Task::new("help")) };
    let task = tool_fn("task", "", task).repeatable().delegates();
    w.node_with(|builder| builder.provider(model).tool(task).rule(Rule::ask("work"))).await
}

async fn a_tenants_tree_survives_a_crash_and_touches_no_namesake(w: &World) {
    let first = delegating_node(w).await;
    let namesake = session(&first.runtime, "zeta", "s1").await;
    session(&first.runtime, "acme", "s1")
        .await
        .prompt("go")
        .id("p")
        .await
        .unwrap()
        .settled()
        .await
        .unwrap();
    w.kill(first).await;

    let node = delegating_node(w).await;
    let (acme, zeta) = (node.runtime.tenant("acme").unwrap(), node.runtime.tenant("zeta").unwrap());
    let root = acme.find("s1").await.unwrap();
    assert_eq!(root.info().await.unwrap().reason, Some(Reason::Approval));
    let [request] = acme.requests(&RequestQuery::default()).await.unwrap().try_into().unwrap();
    assert_eq!(root.requests().await.unwrap(), std::slice::from_ref(&request));
    for other in [&zeta, &node.runtime] {
        assert_eq!(other.requests(&RequestQuery::default()).await.unwrap(), []);
        let refused = other.answer(&request.id, Answer::Allow, "eve").await.unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::NotFound);
        assert_eq!(other.find(&request.session).await.unwrap_err().kind(), ErrorKind::NotFound);
    }
    acme.answer(&request.id, Answer::Allow, "ann").await.unwrap();
    assert_eq!(root.outcome("p").await.unwrap().text, "done");
    let [child] = root.children(None, 10).await.unwrap().try_into().unwrap();
    assert_eq!(child.profile.tenant.as_ref(), root.tenant());

    let mut feed = acme.feed(&FeedQuery::default().root(root.id().clone())).await.unwrap();
    assert_eq!(feed.next().await.unwrap().unwrap().session, child.profile.id);
    root.fork().id("copy").await.unwrap();
    zeta.import(&root.events(0, 1000).await.unwrap()[..1], Vec::new(), Trust::Own).await.unwrap();
    root.delete().await.unwrap();
    let left = w.store.logs(None, 10).await.unwrap();
    assert_eq!(Vec::from_iter(left.iter().map(SessionId::as_str)), ["acme/copy", "s1", "zeta/s1"]);
    assert_eq!((w.info().await.head, namesake.id()), (0, w.session.id()));
}

async fn queues_claims_and_keys_are_per_tenant(w: &World) {
    let node = w.node().await;
    let [acme, zeta] = ["acme", "zeta"].map(|name| node.runtime.tenant(name).unwrap());
    for tenant in [&acme, &zeta] {
        w.script([calls([("pay", "")])]);
        let definition = Definition::new([RemoteTool::new("pay", "", Default::default())]);
        let session = tenant.session("s").definition(definition).await.unwrap();
        session.prompt("go").id("p").await.unwrap().settled().await.unwrap();
    }
    assert_eq!(node.runtime.claim_calls("r").limit(9).await.unwrap(), []);
    let [call] = acme.claim_calls("r").all_tenants().limit(9).await.unwrap().try_into().unwrap();
    assert_eq!(zeta.claim_calls("r").limit(0).await.unwrap(), []);
    assert_eq!(acme.claim_calls("r").await.unwrap(), std::slice::from_ref(&call));
    assert_eq!(
        zeta.find_claim(&call.id, &call.token).await.unwrap_err().kind(),
        ErrorKind::NotFound
    );

    let claim = acme.find_claim(&call.id, &call.token).await.unwrap();
    assert!(claim.heartbeat(None).await.unwrap());
    claim.finish(Ok("paid")).await.unwrap();
    claim.session().outcome("p").await.unwrap();
    claim.finish(Ok("paid")).await.unwrap();
    let [rest] =
        node.runtime.claim_calls("any").all_tenants().limit(9).await.unwrap().try_into().unwrap();
    assert_eq!(rest.tenant.unwrap().as_str(), "zeta");
}

/// More than one scan reads, so that the other tenant's work is hidden behind it.
async fn a_long_backlog_delays_another_tenant_by_one_slot(w: &World) {
    let prompt = async |tenant, id: String| {
        session(&w.observer, tenant, &id).await.prompt(tenant).await.map(drop).unwrap();
    };
    futures_util::future::join_all((0..300).map(|number| prompt("busy", format!("s{number}"))))
        .await;
    let [first, second] = [Gate::new(), Gate::new()];
    w.script([&first, &second].map(|gate| Reply::new().wait(gate).text("done")));
    let node = w.node_with(|builder| builder.max_runs(1)).await;
    first.reached().await;

    w.clock.advance(Duration::from_millis(1));
    prompt("quiet", "s".into()).await;
    node.scan().await;
    let refusal =
        async |tenant| session(&node.runtime, tenant, "new").await.check_room(None).await.err();
    assert!(refusal("busy").await.is_some() && refusal("third").await.is_none());
    first.open();
    second.reached().await;
    assert_eq!(w.heard(), [["busy"], ["quiet"]]);
    node.runtime.abort().await;
}

async fn a_session_with_a_long_inbox_gives_way_to_another_tenant(w: &World) {
    let first = Gate::new();
    w.script([Reply::new().wait(&first).text("done")]);
    let node = w.node_with(|builder| builder.max_runs(1)).await;
    let busy = session(&node.runtime, "busy", "s").await;
    for _ in 0..3 {
        busy.prompt("busy").queue().await.unwrap();
    }
    first.reached().await;
    w.clock.advance(Duration::from_millis(1));
    let quiet = session(&node.runtime, "quiet", "s").await;
    quiet.prompt("quiet").await.unwrap();
    // A command is served only once the driver has asked for its slot.
    quiet.synthetic("").await.unwrap_err();
    first.open();
    busy.settled().await.unwrap();
    assert_eq!(
        Vec::from_iter(w.heard().into_iter().map(|texts| texts[0].clone())),
        ["busy", "quiet", "busy", "busy"]
    );
}

async fn a_tenant_runs_no_more_than_its_limit(w: &World) {
    let first = Gate::new();
    w.script([Reply::new().wait(&first).text("done")]);
    let node =
        w.node_with(|builder| builder.tenant_limits(TenantLimits::default().max_runs(1))).await;
    let [running, waiting] =
        [session(&node.runtime, "acme", "a").await, session(&node.runtime, "acme", "b").await];
    running.prompt("a").id("p").await.unwrap();
    first.reached().await;
    assert!(matches!(waiting.check_room(None).await, Err(Error::Rejected(Rejection::RunLimit(_)))));
    running.check_room(None).await.unwrap();

    let queued = waiting.prompt("b").await.unwrap();
    node.run("default").await;
    assert_eq!(waiting.info().await.unwrap().reason, Some(Reason::Queued));
    first.open();
    queued.outcome().await.unwrap();
    assert_eq!(w.heard(), [["a"], ["default"], ["b"]]);
}

async fn a_tenant_that_has_spent_its_limit_begins_nothing_until_the_next_day(w: &World) {
    w.script([Reply::new().text("done").usage(90, 10)]);
    let node = w
        .node_with(|builder| builder.tenant_limits(TenantLimits::default().daily_tokens(100)))
        .await;
    let spender = session(&node.runtime, "acme", "s").await;
    spender.prompt("go").id("p").await.unwrap().outcome().await.unwrap();
    let refused = spender.prompt("more").await.unwrap_err();
    assert!(matches!(refused, Error::Rejected(Rejection::SpendingLimit(_))), "{refused}");
    assert!(!spender.prompt("go").id("p").await.unwrap().is_new());
    session(&node.runtime, "zeta", "s").await.prompt("go").await.unwrap();

    w.clock.advance(Duration::from_hours(24));
    spender.prompt("more").await.unwrap().outcome().await.unwrap();
}

async fn a_tenants_handle_leads_to_no_other_tenant(w: &World) {
    struct Ignore;

    #[async_trait]
    impl NoticeHandler for Ignore {
        async fn handle(&self, _: &Notice) -> Result<(), BoxError> {
            Ok(())
        }
    }

    let node = w.node().await;
    session(&node.runtime, "acme", "s1").await;
    session(&node.runtime, "zeta", "s1").await;
    let acme = node.runtime.tenant("acme").unwrap();

    assert!(acme.tenant("acme").is_ok());
    assert_eq!(acme.tenant("zeta").unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(acme.default_tenant().unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(acme.verify().await.unwrap().sessions, 1);
    assert_eq!(acme.rebuild().await.unwrap().sessions, 1);
    let shared_with_acme = node.runtime.consume("acme/hook", Ignore).await;
    assert_eq!(shared_with_acme.unwrap_err().kind(), ErrorKind::Invalid);
}
