use abide_schema::{
    CallState, EffectClass, FailureKind, MessageBody, OutcomeStatus, Phase, Reason, Setup, Status,
};
use serde_json::json;

use crate::{
    Action, Rejection, Signal,
    machine::testing::{Session, call, text, usage},
};

fn last_texts(session: &Session) -> Vec<&str> {
    let texts = session.state().context.history.iter().filter_map(|message| match &message.body {
        MessageBody::Synthetic { text } => Some(text.as_str()),
        _ => None,
    });
    texts.collect()
}

fn attempts(session: &Session) -> Vec<u32> {
    session.rows.recoveries.values().map(|row| row.attempt).collect()
}

#[test]
fn an_unsafe_call_that_was_cut_off_is_not_run_again() {
    let mut session = Session::new().calling(&["charge"]);
    session.crash();

    let recovered = session.run();

    assert_eq!(recovered.started_parts(), [0; 0]);
    assert_eq!(session.failure_of_call(0).kind, FailureKind::UnknownOutcome);
    assert_eq!(last_texts(&session), [super::RESTART_NOTICE, "continue"]);
    assert!(recovered.sends_request());
}

#[test]
fn a_repeatable_call_that_was_cut_off_runs_again_with_its_key() {
    let mut session = Session::new().asking();
    let first = session.model_calls(&["lookup", "charge"]);
    session.crash();

    let recovered = session.run();

    assert_eq!(recovered.started(), [first.started()[0]]);
    assert!(!recovered.sends_request());
}

#[test]
fn a_call_is_not_run_again_if_its_tool_has_become_unsafe() {
    let mut session = Session::new().calling(&["lookup"]);
    session.crash();
    session.change_tool("lookup", |tool| tool.effect = EffectClass::Unsafe);

    let recovered = session.run();

    assert_eq!(recovered.started_parts(), [0; 0]);
    assert_eq!(session.failure_of_call(0).kind, FailureKind::UnknownOutcome);
}

#[test]
fn a_call_is_not_run_again_if_its_tool_was_unsafe_when_it_was_called() {
    let mut session = Session::new().calling(&["charge"]);
    session.crash();
    session.change_tool("charge", |tool| tool.effect = EffectClass::Repeatable);

    let recovered = session.run();

    assert_eq!(recovered.started_parts(), [0; 0]);
    assert_eq!(session.failure_of_call(0).kind, FailureKind::UnknownOutcome);
}

#[test]
fn a_runtime_that_lacks_the_tool_of_an_open_call_does_not_recover() {
    let mut session = Session::new().calling(&["charge"]);
    session.crash();
    session.change_tool("charge", |tool| tool.name = "bill".into());

    assert!(matches!(session.try_run(), Err(Rejection::Unrunnable(_))));
}

#[test]
fn a_call_that_waits_for_approval_keeps_waiting() {
    let mut session = Session::new().calling(&["charge", "deploy"]);
    session.crash();

    session.run();

    assert_eq!(session.calls()[1], CallState::Deferred);
    assert_eq!(session.status(), (Status::Waiting, Some(Reason::Approval)));
}

#[test]
fn a_request_that_gave_no_output_is_sent_again_without_a_notice() {
    let mut session = Session::new().asking();
    session.crash();
    session.lose_claim();

    let recovered = session.run();

    assert_eq!(recovered.names(), ["recovery.planned", "recovery.continued"]);
    assert_eq!(last_texts(&session), ["continue"]);
    assert!(recovered.sends_request());
    assert!(session.rows.recoveries.values().all(|row| !row.wake_pending));
}

#[test]
fn a_response_that_was_cut_off_fails_its_step_and_the_turn_goes_on() {
    let mut session = Session::new().asking();
    session.model_streams(text("Half"));
    session.crash();
    session.lose_claim();

    let recovered = session.run();

    assert_eq!(
        recovered.names(),
        ["recovery.planned", "step.failed", "synthetic", "recovery.continued"]
    );
    session.model_says("Whole");
    assert_eq!(session.outcome("p1"), Some((OutcomeStatus::Completed, None)));
}

#[test]
fn a_blank_continuation_adds_no_text() {
    let mut session =
        Session::with_policy(|policy| policy.continuation = Some(" ".into())).asking();
    session.crash();

    assert!(session.run().sends_request());
    assert_eq!(last_texts(&session), [""; 0]);
}

#[test]
fn recoveries_without_progress_end_in_parking_until_a_resume() {
    let mut session = Session::with_policy(|policy| policy.max_recoveries = 2).asking();
    for _ in 0..3 {
        session.crash();
        session.run();
    }
    assert_eq!(attempts(&session), [1, 2]);
    assert_eq!(session.status(), (Status::Parked, Some(Reason::CrashLoop { attempts: 2 })));

    session.act(Action::Resume).unwrap();

    assert!(session.run().sends_request());
    assert_eq!(attempts(&session), [1, 2, 0]);
}

#[test]
fn a_step_that_one_owner_completes_resets_the_count() {
    let mut session = Session::new().asking();
    session.crash();
    session.run();
    session.model_calls(&["charge"]);
    session.tool_succeeds(0);

    session.crash();
    session.run();

    assert_eq!(attempts(&session), [1, 1]);
}

#[test]
fn a_step_that_a_recovery_completes_does_not_reset_the_count() {
    let mut session = Session::new().calling(&["charge"]);
    session.crash();
    session.run();

    session.crash();
    session.run();

    assert_eq!(attempts(&session), [1, 2]);
}

#[test]
fn a_hand_over_is_not_counted_and_a_crash_after_it_is() {
    let mut session = Session::with_policy(|policy| policy.max_recoveries = 0).asking();
    assert_eq!(session.signal([Signal::Abort]).names(), ["run.suspended"]);

    assert!(session.run().sends_request());
    assert_eq!(attempts(&session), [0]);

    session.crash();
    session.run();
    assert_eq!(session.status().0, Status::Parked);
}

#[test]
fn settling_an_interrupt_after_a_crash_is_not_counted_and_sends_nothing() {
    let mut session = Session::with_policy(|policy| policy.max_recoveries = 0).calling(&["lookup"]);
    session.crash();
    session.act(Action::Interrupt).unwrap();

    let recovered = session.run();

    assert!(recovered.effects.is_empty());
    assert_eq!(attempts(&session), [0]);
    assert_eq!(session.failure_of_call(0).kind, FailureKind::UnknownOutcome);
    assert_eq!(session.outcome("p1"), Some((OutcomeStatus::Interrupted, None)));
}

#[test]
fn raising_a_spent_budget_needs_no_recovery_and_a_later_crash_does() {
    let budget = |tokens| {
        let mut setup = Setup::default();
        setup.token_budget = tokens;
        setup
    };
    let mut session = Session::new();
    session.act(Action::Configure { from: budget(None), to: budget(Some(5)) }).unwrap();
    let mut session = session.asking();
    session
        .model_ends([call("charge", "{}"), usage(9)].concat(), Ok(abide_schema::Finish::ToolCalls));
    session.tool_succeeds(0);
    session.act(Action::Configure { from: budget(Some(5)), to: budget(None) }).unwrap();

    let resumed = session.run();
    assert!(resumed.names().is_empty() && resumed.sends_request());

    session.model_calls(&["charge"]);
    session.tool_succeeds(0);
    session.crash();
    session.lose_claim();
    session.run();
    assert_eq!(attempts(&session), [1]);
}

#[test]
fn a_second_crash_keeps_the_one_planned_continuation() {
    let mut session = Session::new().calling(&["lookup"]);
    session.crash();
    session.run();
    session.crash();
    session.run();

    session.tool_succeeds(0);

    assert_eq!(last_texts(&session), [super::RESTART_NOTICE, "continue"]);
    assert!(session.rows.recoveries.values().all(|row| row.recovery_error.is_none()));
}

#[test]
fn a_continuation_that_does_not_fit_the_session_is_quarantined() {
    for (continuation, error) in [
        (json!({ "session": "other", "after": null, "text": "go" }), super::INVALID),
        (json!({ "session": "s1", "after": null, "text": " " }), super::INVALID),
        (json!({ "session": "s1", "after": 99, "text": "go" }), super::SUPERSEDED),
    ] {
        let mut session = Session::new();
        let planned = json!({ "attempt": 1, "phase": Phase::Safe, "continuation": continuation });
        session.foreign_event("recovery.planned.1", planned);

        assert_eq!(session.run().names(), ["recovery.quarantined"]);

        let row = session.rows.recoveries.values().next().unwrap();
        assert_eq!((row.wake_pending, row.recovery_error.as_deref()), (false, Some(error)));
    }
}

#[test]
fn a_compaction_that_was_cut_off_starts_again_and_adds_no_continuation() {
    let mut session = Session::new().asking();
    session.model_says("An answer");
    session.act(Action::Compact).unwrap();
    session.run();
    session.crash();

    let recovered = session.run();

    assert_eq!(recovered.names(), ["recovery.planned", "compaction.failed", "compaction.started"]);
}

/// For how many minutes each of the recoveries after these many crashes in a row is isolated.
fn isolations(max_recoveries: u32, crashes: usize) -> Vec<Option<u64>> {
    let policy = crate::Policy { max_recoveries, ..Default::default() };
    let mut session = Session::with_policy(|it| *it = policy.clone()).asking();
    let crash = |_| {
        session.crash();
        let isolation = session.state().isolation(&policy, true);
        session.run();
        isolation.map(|it| it.limit.as_secs() / 60)
    };
    (0..crashes).map(crash).collect()
}

#[test]
fn only_the_recoveries_after_a_third_crash_are_isolated_and_the_last_for_longest() {
    assert_eq!(isolations(5, 6), [None, None, Some(1), Some(1), Some(60), None]);
}

#[test]
fn a_policy_with_few_recoveries_still_isolates_its_last_unless_that_is_the_first() {
    assert_eq!(isolations(2, 2), [None, Some(60)]);
    assert_eq!(isolations(1, 1), [None]);
}

#[test]
fn a_run_after_a_wait_or_a_hand_over_is_never_isolated() {
    let policy = crate::Policy::default();
    let twice_crashed = || {
        let mut session = Session::new().asking();
        for _ in 0..2 {
            session.crash();
            session.run();
        }
        assert!(!session.state().has_progressed());
        session
    };
    let mut approved = twice_crashed();
    approved.model_calls(&["deploy"]);
    approved.answer(abide_schema::Answer::Allow);
    assert_eq!(approved.state().isolation(&policy, false), None);

    let mut deployed = twice_crashed();
    deployed.signal([Signal::Abort]);
    assert_eq!(deployed.state().isolation(&policy, true), None);

    let mut answered = twice_crashed();
    assert!(answered.state().isolation(&policy, false).is_some());
    answered.model_says("Done");
    assert!(answered.state().has_progressed());
}

#[test]
fn a_run_whose_response_is_still_open_ends_when_another_owner_recovers() {
    let mut session = Session::new().asking();
    let planned = serde_json::json!({ "attempt": 1, "phase": "continue" });
    session.foreign_event("recovery.planned.1", planned);
    assert!(!session.is_running());
}
