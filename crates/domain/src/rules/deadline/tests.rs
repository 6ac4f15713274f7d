use std::{sync::Arc, time::Duration};

use abide_schema::{Answer, FailureKind, Prompt, Question, Reason, Resolution, Status, Timestamp};

use crate::{
    Action, Admission, Rejection,
    machine::testing::{HOUR, Session, admission},
    ports::{Suspension, ToolError},
};

fn expiring() -> Session {
    Session::with_policy(|policy| policy.approval_timeout = Some(HOUR))
}

fn later(id: &str, at: Timestamp, resume: bool) -> Action {
    let mut prompt = Prompt::new(id);
    prompt.at = Some(at);
    Action::Admit(Admission { prompt: Arc::new(prompt), resume, ..admission(id) })
}

#[test]
fn an_approval_and_a_question_that_expire_are_denied_and_the_model_is_told() {
    let mut session = expiring().calling(&["deploy", "charge"]);
    session.tool_fails(1, ToolError::Ask(Question::new("Which?")));

    assert_eq!(session.wait_until_due(), HOUR);
    assert_eq!(session.fire_deadlines().names(), ["request.expired"; 2]);

    assert!(session.run().started().is_empty());
    for failure in [0, 1].map(|call| session.failure_of_call(call)) {
        assert!(
            failure.kind == FailureKind::Denied && failure.message.contains("expired"),
            "{failure}"
        );
    }
    assert!(session.rows.requests.values().all(|it| it.resolution == Some(Resolution::Expired)));
}

#[test]
fn a_late_approval_is_refused_even_if_no_runtime_has_recorded_the_expiry() {
    let mut session = expiring().calling(&["deploy"]);
    let id = session.pending_requests()[0].id.clone();
    session.wait(HOUR);

    let answered =
        session.act(Action::Answer { id: id.clone(), answer: Answer::Allow, by: "ann".into() });

    assert_eq!(answered.unwrap_err(), Rejection::AnswerConflict(id));
}

#[test]
fn a_tools_own_limit_replaces_the_default_and_the_earliest_deadline_is_due() {
    let mut session = expiring();
    session.change_tool("deploy", |tool| tool.approval_timeout = Some(3 * HOUR));
    let mut session = session.calling(&["deploy", "lookup"]);
    session.tool_suspends(1, Suspension::For(2 * HOUR));

    assert_eq!(session.wait_until_due(), 2 * HOUR);
    assert_eq!(session.fire_deadlines().names(), ["tool.success"]);
    assert_eq!(session.wait_until_due(), HOUR);
}

#[test]
fn a_prompt_for_later_waits_through_other_work_a_resume_and_an_interrupt() {
    let mut session = Session::new().asking();
    let at = session.now() + HOUR;
    session.act(later("l", at, true)).unwrap();

    assert!(session.act(Action::Resume).unwrap().events.is_empty());
    session.act(Action::Interrupt).unwrap();
    session.run();
    assert_eq!(session.status(), (Status::Waiting, Some(Reason::Delayed { at })));

    assert_eq!(session.wait_until_due(), HOUR);
    session.fire_deadlines();
    assert!(session.run().sends_request());
    assert_eq!(session.state().accepted_at(), at);
}

#[test]
fn a_prompt_for_later_keeps_its_first_time_and_can_be_cancelled() {
    let mut session = Session::new();
    let at = session.now() + HOUR;
    session.act(later("l", at, false)).unwrap();
    assert_eq!(session.state().due_at(), None);

    session.act(later("l", at + HOUR, true)).unwrap();
    assert_eq!(session.state().due_at(), Some(at));

    session.act(Action::Cancel("l".parse().unwrap())).unwrap();
    assert_eq!((session.state().due_at(), session.status().0), (None, Status::Idle));
}

#[test]
fn a_time_in_the_past_means_now_and_one_past_the_calendar_is_refused() {
    let mut session = Session::new();

    assert!(session.act(later("past", Timestamp(-5), true)).unwrap().wakes());
    assert!(matches!(
        session.act(later("far", Timestamp(i64::MAX), true)),
        Err(Rejection::Invalid(_))
    ));

    session.run();
    session.model_calls(&["lookup"]);
    session.tool_suspends(0, Suspension::For(Duration::MAX));
    assert_eq!(session.state().due_at(), Some(Timestamp::LATEST));
}

#[test]
fn a_staged_revert_holds_a_prompt_for_later_back() {
    let mut session = Session::new();
    session.act(later("l", session.now() + HOUR, true)).unwrap();
    session.act(Action::StageRevert(0)).unwrap();
    session.wait(HOUR);

    assert!(session.fire_deadlines().events.is_empty());
    session.act(Action::ClearRevert).unwrap();
    assert_eq!(session.fire_deadlines().names(), ["prompt.execution.requested"]);
}
