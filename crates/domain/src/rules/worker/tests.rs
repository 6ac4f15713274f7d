use std::time::Duration;

use abide_schema::{
    Answer, CallStage, CallState, ClaimedCall, FailureKind, Finish, Permission, Reason, RemoteTool,
    RequestBody, Status,
};
use serde_json::json;

use super::{ClaimRequest, MAX_CLAIMS, MAX_LOST_WORKERS, Report};
use crate::{
    Action, GuardVerdict, Rejection,
    machine::testing::{Decided, HOUR, Session, call},
};

/// A session whose model has called the remote tool `pay`.
fn calling(change: impl FnOnce(&mut RemoteTool)) -> Session {
    let mut tool = RemoteTool::new("pay", "", Default::default());
    change(&mut tool);
    let mut session = Session::new();
    session.define([tool]);
    session.calling(&["pay"])
}

fn try_claim(session: &mut Session, id: &str) -> Option<ClaimedCall> {
    let keys = session.state().remote_calls().into_iter().map(|call| call.key).collect();
    let request = ClaimRequest { id: id.into(), worker: None, lease: Duration::from_secs(30) };
    session.act(Action::ClaimCalls(request, keys)).unwrap();
    session.state().calls_claimed_by(id).pop()
}

fn claim(session: &mut Session) -> ClaimedCall {
    try_claim(session, "r").unwrap()
}

fn report(session: &mut Session, call: &ClaimedCall, report: Report) -> Result<Decided, Rejection> {
    session.act(Action::Report { key: call.id.clone(), token: call.token.clone(), report })
}

fn output(text: &str) -> Report {
    Report::Result(Ok(text.into()))
}

fn verdict(permission: Permission) -> Report {
    Report::Verdict(GuardVerdict { permission, reason: Some("too much".into()) })
}

fn is_late(result: Result<Decided, Rejection>) -> bool {
    matches!(result, Err(Rejection::ResultConflict(_)))
}

#[test]
fn a_remote_call_holds_nothing_and_says_whether_a_worker_has_it() {
    let mut session = calling(|_| {});
    let no_worker = Reason::NoWorker { queue: "default".into(), tool: "pay".into() };
    assert_eq!(
        (session.status(), session.has_claim()),
        ((Status::Waiting, Some(no_worker)), false)
    );

    let call = claim(&mut session);
    assert_eq!(session.status().1, Some(Reason::Worker { tool: "pay".into() }));
    assert_eq!((try_claim(&mut session, "other"), claim(&mut session)), (None, call.clone()));

    assert!(report(&mut session, &call, output("paid")).unwrap().wakes());
    assert!(session.run().sends_request());
    assert_eq!(session.calls(), [CallState::Completed { output: "paid".into() }]);
}

#[test]
fn a_report_can_be_repeated_and_not_contradicted() {
    let mut session = calling(|_| {});
    let call = claim(&mut session);
    let forged = ClaimedCall::new(
        call.id.clone(),
        call.stage,
        call.session.clone(),
        "pay".into(),
        "x".into(),
    );
    assert!(is_late(report(&mut session, &forged, output("paid"))));
    report(&mut session, &call, output("paid")).unwrap();

    assert_eq!(report(&mut session, &call, output("paid")).unwrap().names(), [""; 0]);
    for other in [output("unpaid"), Report::Release, Report::Defer(None)] {
        assert!(is_late(report(&mut session, &call, other)));
    }
    assert!(is_late(report(&mut session, &forged, output("paid"))));
}

#[test]
fn an_unsafe_call_whose_worker_is_lost_is_never_offered_again() {
    let mut session = calling(|_| {});
    let call = claim(&mut session);

    report(&mut session, &call, Report::Lost).unwrap();

    assert_eq!(session.failure_of_call(0).kind, FailureKind::UnknownOutcome);
    assert!(is_late(report(&mut session, &call, output("paid"))));
    assert!(session.run().sends_request() && session.state().remote_calls().is_empty());
}

#[test]
fn a_repeatable_call_is_offered_again_with_its_key_a_few_times() {
    let mut session = calling(|tool| tool.repeatable = true);
    let first = claim(&mut session);
    let mut call = first.clone();
    for _ in 0..MAX_LOST_WORKERS {
        report(&mut session, &call, Report::Lost).unwrap();
        session.run();
        call = claim(&mut session);
        assert!(call.id == first.id && is_late(report(&mut session, &first, output("paid"))));
    }
    report(&mut session, &call, Report::Lost).unwrap();
    assert_eq!(session.failure_of_call(0).kind, FailureKind::UnknownOutcome);
}

#[test]
fn a_call_is_repeated_only_if_its_tool_was_and_is_repeatable() {
    for was_repeatable in [true, false] {
        let mut session = calling(|tool| tool.repeatable = was_repeatable);
        let call = claim(&mut session);
        let mut tool = RemoteTool::new("pay", "", Default::default());
        tool.repeatable = !was_repeatable;
        session.define([tool]);

        report(&mut session, &call, Report::Lost).unwrap();

        assert_eq!(session.failure_of_call(0).kind, FailureKind::UnknownOutcome);
    }
}

#[test]
fn the_model_hears_whether_a_call_that_timed_out_or_was_interrupted_had_started() {
    for (is_claimed, interrupts) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut session = calling(|tool| tool.timeout_ms = Some(1000));
        session.wait(Duration::from_millis(999));
        let call = is_claimed.then(|| claim(&mut session));
        if interrupts {
            session.act(Action::Interrupt).unwrap();
        } else {
            assert_eq!(session.wait_until_due().as_millis(), if is_claimed { 1000 } else { 1 });
        }
        assert_eq!(try_claim(&mut session, "late"), None);
        assert!(call.is_none_or(|call| is_late(report(&mut session, &call, output("paid")))));

        session.fire_deadlines();
        session.run();

        let told = session.failure_of_call(0).message;
        assert_eq!(told.contains("was not run"), !is_claimed, "{told}");
        assert_eq!(told.contains("may or may not"), is_claimed, "{told}");
    }
}

#[test]
fn a_released_call_is_offered_again_but_not_for_ever() {
    let mut session = calling(|_| {});
    for _ in 0..MAX_CLAIMS {
        let call = claim(&mut session);
        report(&mut session, &call, Report::Release).unwrap();
    }
    assert!(session.failure_of_call(0).message.contains("none started it"));
}

#[test]
fn a_callback_is_taken_only_once_a_deferring_call_has_started() {
    let resolve = |session: &mut Session, key: &str| {
        session.act(Action::Resolve { key: key.into(), result: Ok("done".into()) })
    };
    let mut plain = calling(|_| {});
    let call = claim(&mut plain);
    assert!(matches!(resolve(&mut plain, &call.id), Err(Rejection::Conflict(_))));
    assert!(matches!(report(&mut plain, &call, Report::Defer(None)), Err(Rejection::Conflict(_))));

    let mut session = calling(|tool| tool.defers = true);
    let key = session.state().remote_calls()[0].key.clone();
    assert!(matches!(resolve(&mut session, &key), Err(Rejection::Conflict(_))));
    let call = claim(&mut session);
    resolve(&mut session, &key).unwrap();
    assert_eq!(report(&mut session, &call, Report::Defer(None)).unwrap().names(), [""; 0]);
}

#[test]
fn a_deferring_call_waits_for_its_callback_also_if_its_worker_is_lost() {
    for (end, wait, kind) in [
        (Report::Defer(Some(HOUR)), HOUR, FailureKind::Timeout),
        (Report::Lost, 24 * HOUR, FailureKind::UnknownOutcome),
    ] {
        let mut session = calling(|tool| tool.defers = true);
        let call = claim(&mut session);
        report(&mut session, &call, end).unwrap();
        assert_eq!((session.state().remote_calls(), session.wait_until_due()), (Vec::new(), wait));
        session.fire_deadlines();
        assert_eq!(session.failure_of_call(0).kind, kind);
    }
}

#[test]
fn a_guard_decides_before_any_person_and_cannot_lift_an_approval() {
    let guarded = |permission, needs_approval| {
        let mut session = calling(|tool| {
            tool.guarded = true;
            tool.needs_approval = needs_approval;
        });
        let call = claim(&mut session);
        assert!(call.stage == CallStage::Guard && session.pending_requests().is_empty());
        assert!(report(&mut session, &call, output("paid")).is_err());
        for _ in 0..2 {
            report(&mut session, &call, verdict(permission)).unwrap();
        }
        session.run();
        session
    };
    assert_eq!(claim(&mut guarded(Permission::Allow, false)).stage, CallStage::Run);
    assert_eq!(guarded(Permission::Allow, true).pending_requests().len(), 1);
    let denial = guarded(Permission::Deny, true).failure_of_call(0);
    assert_eq!(denial.message, "The call was not run: too much");

    let mut asking = guarded(Permission::Ask, false);
    let RequestBody::Approval { reason, .. } = &asking.pending_requests()[0].body else { panic!() };
    assert_eq!(reason.as_deref(), Some("too much"));
    asking.answer(Answer::AllowSession);
    asking.run();
    let call = claim(&mut asking);
    report(&mut asking, &call, output("paid")).unwrap();
    asking.run();
    asking.model_calls(&["pay"]);
    let call = claim(&mut asking);
    report(&mut asking, &call, verdict(Permission::Ask)).unwrap();
    asking.run();
    assert_eq!(
        asking.pending_requests().len(),
        1,
        "a grant must not cover what a guard asks about"
    );
}

#[test]
fn a_guard_that_is_lost_or_late_lets_nothing_run() {
    let mut session = calling(|tool| {
        tool.guarded = true;
        tool.timeout_ms = Some(1000);
    });
    let call = claim(&mut session);
    report(&mut session, &call, Report::Lost).unwrap();
    assert_eq!(claim(&mut session).stage, CallStage::Guard);
    session.wait_until_due();
    session.fire_deadlines();
    assert!(session.failure_of_call(0).message.contains("was not run"));
}

#[test]
fn a_worker_gets_only_arguments_that_match_the_schema() {
    let schema = json!({ "properties": { "order": { "type": "integer" } }, "required": ["order"] });
    let mut session = Session::new();
    session.define([RemoteTool::new("pay", "", schema.as_object().unwrap().clone())]);
    let mut session = session.asking();

    session.model_ends(
        [call("pay", "{}"), call("pay", r#"{"order": "7"}"#)].concat(),
        Ok(Finish::ToolCalls),
    );

    assert_eq!(session.failure_of_call(0).kind, FailureKind::InvalidCall);
    assert_eq!(json!(claim(&mut session).input), json!({ "order": 7 }));
}
