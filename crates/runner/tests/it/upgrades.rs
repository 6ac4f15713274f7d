//! Sharing a database with older and newer releases.

use crate::harness::*;

scenarios! {
    an_old_checkpoint_is_replaced_once_it_has_been_replayed,
    a_newer_releases_session_is_read_and_exported_and_not_run,
    a_newer_releases_event_does_not_cancel_a_running_call,
    a_list_skips_the_rows_that_it_cannot_read,
    no_write_lands_once_a_newer_release_has_shut_this_one_out,
}

/// Appends an event that this release does not know, as a newer one would.
async fn write_future_event(w: &World, data: &str) {
    w.database
        .execute(&format!(
            "INSERT INTO event SELECT session_id, head + 1, 'session.next.future.1', 0, '{data}'
             FROM session WHERE id = 's1';
             UPDATE session SET head = head + 1 WHERE id = 's1'"
        ))
        .await;
}

/// Makes that event an ordinary one, as an upgrade would.
async fn learn_future_event(w: &World) {
    let known = "type = 'session.next.todo.updated.1', data = '{\"todos\":[]}'";
    w.database.execute(&format!("UPDATE event SET {known} WHERE type LIKE '%future%'")).await;
    w.rebuild().await;
}

async fn an_old_checkpoint_is_replaced_once_it_has_been_replayed(w: &World) {
    let node = w.node().await;
    node.run("one").await;
    assert_eq!(node.session.compact().await.unwrap(), Compacted::Summarized);
    let current = w.rows().await.checkpoint;
    w.database.execute("UPDATE session_context_epoch SET version = 0, state = '{}'").await;

    w.node().await.run("two").await;

    assert_eq!(w.rows().await.checkpoint, current);
}

async fn a_newer_releases_session_is_read_and_exported_and_not_run(w: &World) {
    w.node_with(|it| it.scope(Scope::Requested)).await.run("one").await;
    let transcript = w.session.transcript().await.unwrap();
    w.session.prompt("two").await.unwrap();
    write_future_event(w, r#"{"setup":{"settings":{"url":"http://me:secret@host/"}}}"#).await;
    let node = w.node().await;

    let error = node.session.settled().await.unwrap_err();

    assert_eq!((error.kind(), w.requests()), (ErrorKind::Unrunnable, 1));
    let reason = node.session.info().await.unwrap().reason.unwrap();
    assert!(reason.to_string().ends_with("needs a newer version of Abide"), "{reason}");
    assert_eq!(node.session.prompt("three").await.unwrap_err(), error);
    assert_eq!(w.session.transcript().await.unwrap(), transcript);
    let export: String =
        futures_util::TryStreamExt::try_collect(w.session.export().await.unwrap()).await.unwrap();
    assert!(export.contains("session.next.future.1") && !export.contains("secret"), "{export}");
    node.runtime.abort().await;
    learn_future_event(w).await;
}

async fn a_newer_releases_event_does_not_cancel_a_running_call(w: &World) {
    w.script([work("a")]);
    let (node, running) = (w.node().await, w.jobs.hold("a"));
    let receipt = node.send("go").await;
    running.reached().await;
    write_future_event(w, "{}").await;
    node.scan().await;

    running.open();

    assert_eq!(receipt.outcome().await.unwrap_err().kind(), ErrorKind::Unrunnable);
    assert_eq!((w.calls().await, w.requests()), (vec!["did a".into()], 1));
    node.runtime.abort().await;
    learn_future_event(w).await;
    w.recover().await;
    assert_eq!(
        (w.jobs.runs(), results(&w.last_request())),
        (vec!["a".into()], vec!["did a".into()])
    );
}

async fn a_list_skips_the_rows_that_it_cannot_read(w: &World) {
    for number in 0..4 {
        w.session.ask(Question::new(format!("q{number}"))).await.unwrap();
        w.session.prompt("Hi").id(format!("p{number}")).resume(false).await.unwrap();
        w.session.synthetic(format!("m{number}")).await.unwrap();
    }
    w.database
        .execute(
            "UPDATE session_request SET data = replace(data, 'question', 'future') WHERE seq < 5;
             UPDATE session_input SET delivery = 'future' WHERE id = 'p1';
             UPDATE session_message SET type = 'future' WHERE seq < 7",
        )
        .await;

    let requests = w.observer.requests(&RequestQuery::default().limit(2)).await.unwrap();
    let messages = w.session.messages(&MessageQuery::default().limit(2)).await.unwrap();

    assert_eq!(Vec::from_iter(requests.iter().map(|request| request.seq)), [7, 10]);
    assert_eq!(Vec::from_iter(messages.iter().map(|message| message.seq)), [9, 12]);
    assert_eq!(w.session.inbox().await.unwrap().len(), 3);
    w.rebuild().await;
}

async fn no_write_lands_once_a_newer_release_has_shut_this_one_out(w: &World) {
    w.database.execute("INSERT INTO abide_migration VALUES (99, 'newer', 'sum', 99)").await;

    let refusals =
        [w.session.prompt("Hi").await.unwrap_err(), w.session.delete().await.unwrap_err()];

    assert!(refusals.iter().all(|it| it.to_string().ends_with("upgrade Abide")), "{refusals:?}");
    assert_eq!(w.names().await, ["created"]);
    w.database.execute("DELETE FROM abide_migration WHERE format = 99").await;
}
