//! Sessions that begin with a history, and finding sessions by their attributes.

use crate::harness::*;

scenarios![
    a_history_starts_no_work_and_the_next_request_carries_it,
    a_broken_history_is_refused_with_its_position,
    sessions_are_found_by_attribute,
];

fn calling(ids: &[&str]) -> PastMessage {
    PastMessage::assistant("", ids.iter().map(|id| PastCall::new(*id, "old", "{}")))
}

async fn a_history_starts_no_work_and_the_next_request_carries_it(w: &World) {
    let node = w.node().await;
    let history = [
        PastMessage::user("first"),
        calling(&["a", "b"]),
        PastMessage::tool("b", Err("no")),
        PastMessage::tool("a", Ok("yes")),
        PastMessage::assistant("So it is", []),
        PastMessage::user("unanswered"),
    ];
    let open = || node.runtime.session("s2").history(history.clone()).into_future();
    let (session, _) = tokio::try_join!(open(), open()).unwrap();
    assert_eq!(session.settled().await.unwrap().status, Status::Idle);
    assert_eq!((session.transcript().await.unwrap().len(), w.requests()), (4, 0));

    session.prompt("next").await.unwrap().outcome().await.unwrap();
    assert_eq!(w.heard(), [["first", "unanswered", "next"]]);
    assert_eq!(results(&w.last_request()), ["yes", "no"]);
}

async fn a_broken_history_is_refused_with_its_position(w: &World) {
    let result = || PastMessage::tool("a", Ok("yes"));
    let with_arguments = |name, text| PastMessage::assistant("", [PastCall::new("a", name, text)]);
    for (rest, cause) in [
        (vec![result()], "messages[1], no call \"a\""),
        (vec![calling(&["a", "b"]), result()], "messages[1], the call \"b\" has no tool message"),
        (vec![calling(&["a"]), PastMessage::user("So?"), result()], "messages[1], the call \"a\""),
        (vec![calling(&["a"]), result(), result()], "messages[3], no call \"a\""),
        (vec![calling(&[])], "messages[1], the assistant has neither"),
        (vec![PastMessage::user(" ")], "messages[1], the prompt is empty"),
        (vec![with_arguments("old", "{"), result()], "messages[1], the arguments"),
        (vec![with_arguments("a b", "{}"), result()], "messages[1], the name"),
    ] {
        let history = [vec![PastMessage::user("Hi")], rest].concat();
        let refusal = w.observer.session("s2").history(history).await.unwrap_err();
        assert!(
            refusal.kind() == ErrorKind::Invalid && refusal.to_string().contains(cause),
            "{refusal}"
        );
    }
    assert_eq!(w.observer.find("s2").await.unwrap_err().kind(), ErrorKind::NotFound);
}

async fn sessions_are_found_by_attribute(w: &World) {
    let long = "é".repeat(4000);
    let teams =
        ["red", "blue", "red", "a\0b", "a\u{fffd}b", &format!("{long}1"), &format!("{long}2")];
    for (number, team) in teams.iter().enumerate() {
        let open = w.observer.session(format!("n{number}")).attribute("team", *team);
        open.attribute("even", (number % 2 == 0).to_string()).await.unwrap();
    }
    w.observer.find("n0").await.unwrap().fork().id("fork").await.unwrap();
    let found = async |query: SessionQuery| {
        let sessions = w.observer.sessions(&query).await.unwrap();
        Vec::from_iter(sessions.iter().map(|info| info.profile.id.to_string()))
    };
    let of = |team: &str| SessionQuery::default().attribute("team", team);
    for _ in 0..2 {
        assert_eq!(found(of("red")).await, ["fork", "n2", "n0"]);
        assert_eq!(
            found(of("red").after("fork".parse::<SessionId>().unwrap()).limit(1)).await,
            ["n2"]
        );
        assert_eq!(found(of("blue").attribute("even", "true")).await, [""; 0]);
        assert_eq!(found(of(teams[3]).limit(1)).await, ["n3"]);
        assert_eq!(found(of(teams[5]).limit(1)).await, ["n5"]);
        assert_eq!(w.store.sessions(&of("blue")).await.unwrap().len(), 1, "the store has an index");
        w.database.execute("DELETE FROM session_attribute").await;
        w.rebuild().await;
    }
}
