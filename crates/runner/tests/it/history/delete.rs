use std::time::Duration;

use super::*;

scenarios!(
    shared_blob_survives_a_delete,
    running_session_is_not_deleted,
    deleted_id_begins_afresh,
    prune_spares_the_young_and_the_unfinished,
    prune_goes_through_every_page,
    prune_judges_a_session_by_its_log_and_not_by_the_listing,
);

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

fn sorted(ids: &[SessionId]) -> Vec<&str> {
    let mut ids: Vec<&str> = ids.iter().map(SessionId::as_str).collect();
    ids.sort_unstable();
    ids
}

async fn shared_blob_survives_a_delete(w: &World) {
    let node = w.node().await;
    let shared = show(&node.session, "shared").await;
    let fork = node.session.fork().await.unwrap();
    show(&node.session, "own").await;
    let blobs = async || w.database.number("SELECT count(*) FROM blob").await;
    assert_eq!(blobs().await, 2);

    w.session.delete().await.unwrap();
    assert_eq!((fork.blob(shared.id()).await.unwrap(), blobs().await), (Some(shared), 1));
    fork.delete().await.unwrap();
    assert_eq!((blobs().await, w.database.number("SELECT count(*) FROM event").await), (0, 0));
    assert_eq!(kind(fork.delete().await), Some(ErrorKind::NotFound));
}

async fn running_session_is_not_deleted(w: &World) {
    w.script([work("a")]);
    let (node, running) = (w.node().await, w.jobs.hold("a"));
    let receipt = node.send("go").await;
    running.reached().await;
    assert_eq!(kind(w.session.delete().await), Some(ErrorKind::Conflict));
    running.open();
    assert_eq!(receipt.outcome().await.unwrap().text, "done");
}

async fn deleted_id_begins_afresh(w: &World) {
    let node = w.node().await;
    let receipt = node.send("go").await;
    receipt.outcome().await.unwrap();
    w.session.delete().await.unwrap();
    assert_eq!(kind(node.session.prompt("lost").await), Some(ErrorKind::NotFound));

    node.runtime.session("s1").await.unwrap();
    node.run("go").await;
    assert_eq!(w.heard(), [["go"], ["go"]]);
}

async fn prune_spares_the_young_and_the_unfinished(w: &World) {
    let node = w.node().await;
    let begin = async |id: &str, reply: Reply| {
        w.script([reply]);
        let session = node.runtime.session(id).token_budget(5).await.unwrap();
        session.prompt("go").await.unwrap().settled().await.unwrap();
        session
    };
    begin("done", "done".into()).await;
    begin("failed", Reply::new().fail(FailureKind::Auth, "no key")).await;
    begin("approval", calls([("risky", "a")])).await;
    begin("parked", work("b").usage(9, 9)).await;
    begin("question", "done".into()).await.ask(Question::new("Well?")).await.unwrap();
    begin("staged", "done".into()).await.stage_revert(0).await.unwrap();
    begin("admitted", "done".into()).await.prompt("later").resume(false).await.unwrap();
    node.runtime.abort().await;
    w.observer.session("due").await.unwrap().prompt("go").await.unwrap();
    w.clock.advance(2 * DAY);
    w.session.synthetic("still young").await.unwrap();
    w.clock.advance(DAY);

    assert_eq!(w.observer.prune(Duration::MAX, Prune::Delete).await.unwrap(), Pruned::default());
    let plan = w.observer.prune(DAY, Prune::DryRun).await.unwrap();
    assert_eq!(sorted(&plan.deleted), ["done", "failed"]);
    assert_eq!(sorted(&plan.kept), ["admitted", "approval", "due", "parked", "question", "staged"]);
    assert_eq!(w.observer.verify().await.unwrap().sessions, 9);
    assert_eq!(w.observer.prune(DAY, Prune::Delete).await.unwrap(), plan);
    assert_eq!(w.observer.verify().await.unwrap().sessions, 7);
    assert_eq!(kind(w.observer.find("done").await), Some(ErrorKind::NotFound));
}

async fn prune_goes_through_every_page(w: &World) {
    let (runtime, sessions) = (elsewhere(w).await, SessionQuery::default().limit * 2 + 1);
    for _ in 0..sessions {
        runtime.new_session().await.unwrap();
    }
    w.clock.advance(2 * DAY);
    assert_eq!(runtime.prune(DAY, Prune::Delete).await.unwrap().deleted.len(), sessions);
}

async fn prune_judges_a_session_by_its_log_and_not_by_the_listing(w: &World) {
    // As if the list had been read before the session was made anew.
    w.database.execute("UPDATE session SET time_updated = -99999").await;
    let pruned = w.observer.prune(Duration::from_secs(1), Prune::Delete).await.unwrap();
    assert_eq!((pruned.deleted, pruned.kept), (vec![], vec![w.session.id().clone()]));
    w.rebuild().await;
}
