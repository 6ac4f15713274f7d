use abide_schema::{
    CallState, FailureKind, Finish, OutcomeStatus, Phase, ProviderError, StreamItem, Usage,
};
use serde_json::json;

use super::MAX_PAUSES;
use crate::{
    Signal,
    machine::testing::{Session, call, text, usage},
};

fn hosted_call() -> Vec<StreamItem> {
    vec![
        StreamItem::CallStart { id: "h".into(), name: "search".into(), hosted: true },
        StreamItem::CallEnd { id: "h".into(), name: "search".into(), opaque: None },
    ]
}

#[test]
fn a_response_without_calls_ends_its_step_and_its_turn() {
    let mut session = Session::new().asking();

    let decided = session.model_ends([text("Hi"), usage(7)].concat(), Ok(Finish::Stop));

    assert_eq!(
        decided.names(),
        ["step.started", "text.started", "text.ended", "step.ended", "turn.ended"]
    );
    assert_eq!(session.usage(), Usage::new(7, 0));
    assert!(!session.has_claim());
}

#[test]
fn a_step_ends_only_after_its_last_call() {
    let mut session = Session::new().calling(&["charge", "lookup"]);

    assert_eq!(session.tool_succeeds(1).names(), ["tool.success"]);

    let decided = session.tool_succeeds(0);
    assert_eq!(decided.names(), ["tool.success", "step.ended"]);
    assert!(decided.sends_request());
}

#[test]
fn a_step_ends_only_after_its_response() {
    let mut session = Session::new().asking();
    session.model_streams(call("charge", "{}"));

    assert_eq!(session.tool_succeeds(0).names(), ["tool.success"]);
    assert_eq!(session.state().phase(), Phase::Unknown);
    assert_eq!(session.model_ends(Vec::new(), Ok(Finish::ToolCalls)).names(), ["step.ended"]);
}

#[test]
fn a_step_that_waits_for_a_person_records_its_usage_once_and_frees_the_claim() {
    let mut session = Session::new().asking();

    let decided =
        session.model_ends([call("deploy", "{}"), usage(7)].concat(), Ok(Finish::ToolCalls));

    assert_eq!(decided.names().last().unwrap(), "step.paused");
    assert_eq!((session.state().phase(), session.has_claim()), (Phase::Waiting, false));
    session.answer(abide_schema::Answer::Allow);
    session.run();
    assert_eq!(session.tool_succeeds(0).names(), ["tool.success", "step.ended"]);
    assert_eq!(session.usage(), Usage::new(7, 0));
}

#[test]
fn a_failed_response_waits_for_its_running_call_and_starts_no_other() {
    let mut session = Session::with_policy(|policy| policy.max_parallel_tools = 1).asking();
    let calls = [call("charge", "{}"), call("charge", "{}")].concat();
    session.model_ends(calls, Err(ProviderError::new(FailureKind::Transient, "reset")));

    let decided = session.tool_succeeds(0);

    assert_eq!(decided.names(), ["tool.success", "tool.failed", "step.failed", "turn.ended"]);
    assert_eq!(session.outcome("p1"), Some((OutcomeStatus::Failed, Some(FailureKind::Transient))));
}

#[test]
fn a_lost_response_fails_its_step_only_after_its_calls_have_run_again() {
    let mut session = Session::new().asking();
    session.model_streams([call("lookup", "{}"), call("deploy", "{}")].concat());
    session.crash();
    session.run();

    assert_eq!(session.tool_succeeds(0).names(), ["tool.success"]);

    session.answer(abide_schema::Answer::Allow);
    session.run();
    assert_eq!(session.tool_succeeds(1).names()[..2], ["tool.success", "step.failed"]);
}

#[test]
fn a_paused_response_is_continued_in_the_same_step() {
    let mut session = Session::new().asking();
    let paused = session.model_ends([hosted_call(), usage(3)].concat(), Ok(Finish::Pause));
    assert!(paused.sends_request());
    assert_eq!(session.calls(), [CallState::Running]);

    let result = StreamItem::HostedResult {
        id: "h".into(),
        name: None,
        result: Ok("found".into()),
        opaque: json!({}),
    };
    let decided = session.model_ends([vec![result], usage(4)].concat(), Ok(Finish::Stop));

    assert_eq!(decided.names(), ["tool.success", "step.ended", "turn.ended"]);
    assert_eq!(session.usage(), Usage::new(7, 0));
}

#[test]
fn a_draining_run_does_not_continue_a_paused_response() {
    let mut session = Session::new().asking();
    session.signal([Signal::Drain]);

    assert!(!session.model_ends(text("So far"), Ok(Finish::Pause)).sends_request());
    assert!(!session.is_running());
}

#[test]
fn a_pause_after_a_local_call_ends_the_response() {
    let mut session = Session::new().asking();
    session.model_ends(call("charge", "{}"), Ok(Finish::Pause));

    assert_eq!(session.tool_succeeds(0).names(), ["tool.success", "step.ended"]);
}

#[test]
fn a_provider_cannot_pause_for_ever() {
    let mut session = Session::new().asking();
    for _ in 0..MAX_PAUSES {
        assert!(session.model_ends(Vec::new(), Ok(Finish::Pause)).sends_request());
    }

    session.model_ends(Vec::new(), Ok(Finish::Pause));

    let failed = (OutcomeStatus::Failed, Some(FailureKind::InvalidStream));
    assert_eq!(session.outcome("p1"), Some(failed));
}

#[test]
fn a_hosted_call_without_a_result_fails_when_its_response_ends() {
    let mut session = Session::new().asking();

    session.model_ends(hosted_call(), Ok(Finish::Stop));

    let failure = session.failure_of_call(0);
    assert_eq!((failure.kind, &*failure.message), (FailureKind::InvalidStream, super::UNSETTLED));
}
