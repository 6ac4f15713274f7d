use abide_schema::{Answer, FailureKind, Question, Reason, RequestId, Resolution, Status};

use crate::{Action, Rejection, machine::testing::Session};

fn answer(id: &RequestId, answer: Answer) -> Action {
    Action::Answer { id: id.clone(), answer, by: "bob".into() }
}

#[test]
fn an_approval_starts_only_its_own_call() {
    let mut session = Session::new().calling(&["deploy", "deploy"]);
    assert_eq!(session.status(), (Status::Waiting, Some(Reason::Approval)));
    let second = session.pending_requests()[1].id.clone();

    assert!(session.act(answer(&second, Answer::Allow)).unwrap().wakes());

    assert_eq!(session.run().started_parts(), [1]);
}

#[test]
fn a_denial_reaches_the_model_with_its_reason() {
    let mut session = Session::new().calling(&["deploy"]);
    session.answer(Answer::deny("Not on Friday"));

    assert!(session.run().started().is_empty());

    let failure = session.failure_of_call(0);
    assert_eq!(failure.kind, FailureKind::Denied);
    assert!(failure.message.ends_with("Their reason: Not on Friday"));
}

#[test]
fn allowing_a_tool_for_the_session_covers_its_later_calls() {
    let mut session = Session::new().calling(&["deploy"]);
    session.answer(Answer::AllowSession);
    session.run();
    session.tool_succeeds(0);

    assert_eq!(session.model_calls(&["deploy"]).started_parts(), [0]);
}

#[test]
fn the_first_answer_wins_and_repeating_it_is_harmless() {
    let mut session = Session::new().calling(&["deploy"]);
    let id = session.pending_requests()[0].id.clone();
    session.answer(Answer::Allow);

    assert!(session.act(answer(&id, Answer::Allow)).unwrap().names().is_empty());
    for other in [Answer::deny("No"), Answer::AllowSession] {
        assert!(matches!(session.act(answer(&id, other)), Err(Rejection::AnswerConflict(_))));
    }
}

#[test]
fn an_answer_of_the_wrong_kind_is_refused() {
    let mut session = Session::new().calling(&["deploy"]);
    let approval = session.pending_requests()[0].id.clone();
    let question = RequestId::from_bits(1);
    session.act(Action::Ask(question.clone(), Question::new("Why?"))).unwrap();

    for action in [answer(&approval, Answer::text("Yes")), answer(&question, Answer::Allow)] {
        assert!(matches!(session.act(action), Err(Rejection::Invalid(_))));
    }
}

#[test]
fn a_request_is_withdrawn_when_its_call_ends() {
    let mut session = Session::new().calling(&["deploy"]);

    session.act(Action::Interrupt).unwrap();
    session.run();

    let request = session.rows.requests.values().next().unwrap();
    assert_eq!(request.resolution, Some(Resolution::Withdrawn));
}

#[test]
fn a_tool_can_have_a_person_approve_its_call_whatever_was_allowed_before() {
    let escalate = |reason: &str| crate::ports::ToolError::NeedsApproval(reason.into());
    let mut session = Session::new().calling(&["deploy"]);
    session.answer(Answer::AllowSession);
    assert_eq!(session.run().started()[0].approved_reason, None);

    assert!(session.tool_fails(0, escalate("It is Friday")).started().is_empty());
    let abide_schema::RequestBody::Approval { reason, once, .. } =
        &session.pending_requests()[0].body
    else {
        panic!("it is no approval")
    };
    assert_eq!((reason.as_deref(), *once), (Some("It is Friday"), true));

    session.answer(Answer::Allow);
    assert_eq!(session.run().started()[0].approved_reason.as_deref(), Some("It is Friday"));
    session.tool_fails(0, escalate("It is late"));
    assert!(session.failure_of_call(0).message.contains("another reason"));
}
