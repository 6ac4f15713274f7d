use abide_schema::{Answer, FailureKind, OutcomeStatus, RequestBody, Rule};
use serde_json::json;

use crate::{
    Action, Effect, GuardVerdict, Rejection, Signal,
    machine::testing::{Decided, Session, call},
    ports::CancelReason,
};

fn guarding(pattern: &str) -> Session {
    let mut session = Session::new();
    session.agent.guarded.before.push(pattern.into());
    session
}

fn say(session: &mut Session, verdict: GuardVerdict) -> Decided {
    session.signal([Signal::Guarded(0, verdict)])
}

#[test]
fn a_guarded_call_starts_only_after_its_verdict_and_others_do_not_wait() {
    let mut session = guarding("ch*").asking();
    let called = session.model_calls(&["charge", "lookup"]);
    assert_eq!((called.guarded_parts(), called.started_parts()), (vec![0], vec![1]));
    assert_eq!(session.tool_succeeds(1).guarded_parts(), [0; 0]);

    let allowed = say(&mut session, GuardVerdict::allow());
    assert_eq!(allowed.names(), ["tool.guarded", "tool.started"]);
}

#[test]
fn a_denial_comes_before_any_person_and_tells_the_model_why() {
    let mut session = guarding("*").calling(&["deploy"]);
    assert!(session.pending_requests().is_empty());
    assert!(say(&mut session, GuardVerdict::deny("it is Friday")).sends_request());
    let failure = session.failure_of_call(0);
    assert_eq!(
        (failure.kind, &*failure.message),
        (FailureKind::Denied, "The call was not run: it is Friday")
    );
}

#[test]
fn a_guard_lifts_neither_an_approval_nor_a_denial() {
    let mut session = guarding("*").calling(&["deploy"]);
    assert!(say(&mut session, GuardVerdict::allow()).started().is_empty());
    assert_eq!(session.pending_requests().len(), 1);

    let mut session = guarding("*");
    session.agent.rules.push(Rule::deny("charge"));
    assert_eq!(session.asking().model_calls(&["charge"]).guarded_parts(), [0; 0]);
}

#[test]
fn asking_is_not_covered_by_an_answer_for_the_session() {
    let mut session = guarding("charge").calling(&["charge"]);
    say(&mut session, GuardVerdict::ask("over 20 EUR"));
    session.answer(Answer::AllowSession);
    assert_eq!(session.run().started_parts(), [0]);
    session.tool_succeeds(0);

    session.model_calls(&["charge"]);
    assert!(say(&mut session, GuardVerdict::ask("over 9,000 EUR")).started().is_empty());
    let RequestBody::Approval { reason, .. } = &session.pending_requests()[0].body else {
        panic!()
    };
    assert_eq!(reason.as_deref(), Some("over 9,000 EUR"));
}

#[test]
fn a_tool_can_refuse_to_be_allowed_for_the_session() {
    let mut session = Session::new().calling(&["deploy"]);
    session.answer(Answer::AllowSession);
    session.run();
    session.tool_succeeds(0);
    session.model_says("Done");

    session.change_tool("deploy", |tool| tool.approve_each_call = true);
    session.prompt("p2");
    session.run();
    assert!(
        session.model_calls(&["deploy"]).started().is_empty(),
        "the earlier answer counts no more"
    );
    let id = session.pending_requests()[0].id.clone();
    let refused =
        session.act(Action::Answer { id, answer: Answer::AllowSession, by: "ann".into() });
    assert!(matches!(refused, Err(Rejection::Invalid(_))));
    session.answer(Answer::Allow);
    assert_eq!(session.run().started_parts(), [0]);
}

#[test]
fn a_guard_gets_only_arguments_that_match_the_schema() {
    let mut session = guarding("charge");
    session.change_tool("charge", |tool| tool.input_schema = json!({ "required": ["cents"] }));
    let mut session = session.asking();
    assert_eq!(session.model_streams(call("charge", "{}")).guarded_parts(), [0; 0]);
    assert_eq!(session.failure_of_call(0).kind, FailureKind::InvalidCall);
}

#[test]
fn after_a_crash_only_a_call_without_a_verdict_is_guarded_again() {
    let mut session = guarding("*").calling(&["charge", "charge"]);
    say(&mut session, GuardVerdict::ask("why not"));
    session.crash();
    let recovered = session.run();
    assert_eq!((recovered.guarded_parts(), recovered.started_parts()), (vec![1], vec![]));
}

#[test]
fn a_verdict_that_comes_after_an_interrupt_starts_nothing() {
    let mut session = guarding("*").calling(&["charge"]);
    session.act(Action::Interrupt).unwrap();
    assert!(matches!(session.run().effects[..], [Effect::Cancel(CancelReason::Interrupt)]));
    assert!(say(&mut session, GuardVerdict::allow()).started().is_empty());
    assert_eq!(session.outcome("p1").unwrap().0, OutcomeStatus::Interrupted);
}

#[test]
fn the_strictest_verdict_wins_in_any_order() {
    let [allow, ask, deny] =
        [GuardVerdict::allow(), GuardVerdict::ask("a"), GuardVerdict::deny("d")];
    for (lax, strict) in [(&allow, &ask), (&allow, &deny), (&ask, &deny)] {
        assert_eq!(lax.clone().and(strict.clone()), *strict);
        assert_eq!(strict.clone().and(lax.clone()), *strict);
    }
    assert_eq!(ask.and(GuardVerdict::ask("b")), GuardVerdict::ask("a; b"));
}

#[test]
fn no_progress_is_stored_of_a_call_whose_result_is_rewritten() {
    let mut session = Session::new();
    session.agent.guarded.after.push("charge".into());
    let mut session = session.calling(&["charge", "lookup"]);
    let reported = session.signal([0, 1].map(|part| Signal::Progress(part, "4111".into())));
    assert_eq!(reported.names(), ["tool.progress"]);
}
