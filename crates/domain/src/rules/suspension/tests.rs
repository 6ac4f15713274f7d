use std::time::Duration;

use abide_schema::{CallState, Delivery, FailureKind, ProviderError, Reason, Status};

use super::callback_result;
use crate::{
    Action, Admission, CallHistory, Lookup, Rejection, Signal,
    machine::testing::{Decided, HOUR, Session, admission, call},
    ports::{Suspension, ToolError},
};

const DEFER: Suspension = Suspension::Callback(None);

fn exporting() -> Session {
    Session::new().with_waits().calling(&["export"])
}

/// Sends the callback of the session's first call, as the runner would.
fn call_back(session: &mut Session, output: &str) -> Result<Decided, Rejection> {
    let from_call = session.log.iter().skip_while(|record| record.name() != "tool.called");
    let mut history = CallHistory::default();
    from_call.clone().for_each(|record| history.feed(record.decode().unwrap()));
    let called: serde_json::Value =
        serde_json::from_str(&from_call.take(1).last().unwrap().data).unwrap();
    let action =
        Action::Resolve { key: called["key"].as_str().unwrap().into(), result: Ok(output.into()) };
    session.act_with(action, &Lookup { callback: history.finish().callback, ..Lookup::default() })
}

fn is_conflict(result: Result<Decided, Rejection>) -> bool {
    matches!(result, Err(Rejection::ResultConflict(_)))
}

fn completed(text: &str) -> CallState {
    CallState::Completed { output: text.into() }
}

#[test]
fn a_deferred_call_holds_nothing_and_its_callback_is_its_result() {
    let mut session = exporting();
    session.tool_suspends(0, DEFER);
    let deadline = session.now() + HOUR;
    assert!(!session.is_running() && !session.has_claim());
    assert_eq!(session.status(), (Status::Waiting, Some(Reason::Callback { deadline })));
    assert_eq!(session.state().due_at(), Some(deadline));

    assert_eq!(call_back(&mut session, "9 rows").unwrap().names(), ["tool.success"]);

    let decided = session.run();
    assert!(decided.sends_request() && decided.started().is_empty());
    assert_eq!(session.calls(), [completed("9 rows")]);
}

#[test]
fn the_same_result_again_is_harmless_and_another_is_a_conflict() {
    let mut session = exporting();
    session.tool_suspends(0, DEFER);
    call_back(&mut session, "9 rows").unwrap();
    session.run();
    session.model_calls(&["charge"]);
    session.tool_succeeds(0);

    assert!(call_back(&mut session, "9 rows").unwrap().events.is_empty());
    assert!(is_conflict(call_back(&mut session, "done")));
}

#[test]
fn of_a_result_a_deadline_and_an_interrupt_the_first_wins() {
    type Move = fn(&mut Session);
    let result: Move = |session| drop(call_back(session, "9 rows"));
    let deadline: Move = |session| {
        session.wait(HOUR);
        session.fire_deadlines();
    };
    let interrupt: Move = |session| drop(session.act(Action::Interrupt));
    let moves = [
        (result, None),
        (deadline, Some(FailureKind::Timeout)),
        (interrupt, Some(FailureKind::Interrupted)),
    ];
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let mut session = exporting();
        session.tool_suspends(0, DEFER);

        order.iter().for_each(|index| moves[*index].0(&mut session));
        session.run();

        match moves[order[0]].1 {
            None => assert_eq!(session.calls(), [completed("9 rows")]),
            Some(kind) => {
                assert_eq!(session.failure_of_call(0).kind, kind);
                assert!(is_conflict(call_back(&mut session, "9 rows")));
            }
        }
    }
}

#[test]
fn a_callback_can_come_before_its_tool_has_returned() {
    let mut session = exporting();

    call_back(&mut session, "9 rows").unwrap();
    assert!(session.run().events.is_empty() && session.is_running());

    assert_eq!(session.tool_suspends(0, DEFER).names(), ["step.ended"]);
    assert_eq!(session.calls(), [completed("9 rows")]);
}

#[test]
fn a_deferring_call_that_was_cut_off_waits_for_its_callback() {
    let cut_offs: [fn(&mut Session); 2] = [
        |session| {
            session.crash();
            assert!(session.run().started().is_empty());
        },
        |session| drop(session.tool_fails(0, ToolError::UnknownOutcome("reset".into()))),
    ];
    for cut_off in cut_offs {
        let (mut answered, mut forgotten) = (exporting(), exporting());
        cut_off(&mut answered);
        cut_off(&mut forgotten);

        call_back(&mut answered, "9 rows").unwrap();
        assert_eq!(forgotten.wait_until_due(), HOUR);
        forgotten.fire_deadlines();

        assert_eq!(answered.calls(), [completed("9 rows")]);
        assert_eq!(forgotten.failure_of_call(0).kind, FailureKind::UnknownOutcome);
    }
}

#[test]
fn a_key_gives_no_result_to_a_call_that_is_not_approved_or_does_not_defer() {
    let mut unapproved = Session::new().with_waits();
    unapproved.change_tool("export", |tool| tool.needs_approval = true);
    let mut unapproved = unapproved.calling(&["export"]);
    let mut plain = Session::new().calling(&["charge"]);

    assert!(matches!(call_back(&mut unapproved, "x"), Err(Rejection::Conflict(_))));
    assert!(matches!(call_back(&mut plain, "x"), Err(Rejection::NoCall(_))));
    plain.tool_suspends(0, Suspension::Callback(Some(HOUR)));
    assert!(plain.failure_of_call(0).message.contains("without having declared"));
}

#[test]
fn a_wait_outlasts_a_broken_response_a_shutdown_and_a_crash() {
    let mishaps: [fn(&mut Session); 3] = [
        |session| {
            session.tool_suspends(0, DEFER);
            session
                .model_ends(Vec::new(), Err(ProviderError::new(FailureKind::Transient, "reset")));
        },
        |session| {
            session.signal([Signal::Abort]);
            session.tool_suspends(0, DEFER);
            session.run();
        },
        |session| {
            session.tool_suspends(0, DEFER);
            session.crash();
            session.run();
        },
    ];
    for mishap in mishaps {
        let mut session = Session::new().with_waits().asking();
        session.model_streams(call("export", "{}"));

        mishap(&mut session);

        assert_eq!(session.status().0, Status::Waiting);
        call_back(&mut session, "9 rows").unwrap();
        assert!(session.run().sends_request());
    }
}

#[test]
fn a_sleep_ends_at_its_time_or_at_a_steering_prompt() {
    let sleeping = || {
        let mut session = Session::new().calling(&["lookup"]);
        session.tool_suspends(0, Suspension::For(HOUR));
        session
            .act(Action::Admit(Admission { delivery: Delivery::Queue, ..admission("q") }))
            .unwrap();
        assert!(session.fire_deadlines().events.is_empty());
        session
    };
    let (mut whole, mut steered) = (sleeping(), sleeping());

    assert_eq!(whole.wait_until_due(), HOUR);
    whole.fire_deadlines();
    steered.wait(Duration::from_secs(600));
    steered.prompt("urgent");
    steered.fire_deadlines();

    assert_eq!(whole.calls(), [completed("The wait is over.")]);
    assert_eq!(
        steered.calls(),
        [completed("A message from the user ended the wait 3000 seconds early.")]
    );
}

#[test]
fn a_long_result_goes_to_a_blob_and_an_oversized_one_is_refused() {
    let (result, blob) = callback_result(Err("x".repeat(100_000))).unwrap();

    assert!(result.unwrap_err().message.contains(blob.unwrap().id().as_str()));
    assert!(matches!(callback_result(Ok("x".repeat(5 << 20))), Err(Rejection::TooLarge { .. })));
}

#[test]
fn a_late_result_is_refused_even_if_no_runtime_has_recorded_the_timeout() {
    let mut session = exporting();
    session.tool_suspends(0, DEFER);

    session.wait(HOUR);

    assert!(is_conflict(call_back(&mut session, "9 rows")));
}
