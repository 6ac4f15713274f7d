use std::time::Duration;

use abide_schema::{FailureKind, Finish, OutcomeStatus, ProviderError};

use crate::{
    Action,
    machine::testing::{Session, call, text},
};

const HOUR: Duration = Duration::from_hours(1);

fn outlasting_outages() -> Session {
    Session::with_policy(|policy| policy.max_outage = Some(HOUR)).asking()
}

fn reset() -> Result<Finish, ProviderError> {
    Err(ProviderError::new(FailureKind::Transient, "reset"))
}

#[test]
fn transient_errors_are_retried_with_doubling_waits_up_to_a_limit() {
    let mut session = Session::with_policy(|policy| policy.max_retries = 3).asking();
    let mut waits = Vec::new();
    for _ in 0..3 {
        assert_eq!(session.model_fails(FailureKind::Transient).names(), ["retried"]);
        waits.push(session.wait_until_due().as_millis());
        assert!(session.run().sends_request());
    }
    // These tests' random bits take the whole jitter off.
    assert_eq!(waits, [250, 500, 1000]);

    session.model_fails(FailureKind::Transient);

    assert_eq!(session.outcome("p1"), Some((OutcomeStatus::Failed, Some(FailureKind::Transient))));
}

#[test]
fn a_long_retry_after_is_obeyed_without_holding_the_claim() {
    let mut session = Session::new().asking();
    let hour = Duration::from_secs(3600);

    let busy = ProviderError::new(FailureKind::Transient, "busy").retry_after(hour);
    session.model_ends(Vec::new(), Err(busy));

    assert!(!session.has_claim() && !session.run().sends_request());
    assert_eq!(session.wait_until_due(), hour);
    assert!(session.run().sends_request());
}

#[test]
fn other_errors_are_not_retried() {
    let mut session = Session::new().asking();

    session.model_fails(FailureKind::Auth);

    assert_eq!(session.outcome("p1"), Some((OutcomeStatus::Failed, Some(FailureKind::Auth))));
}

#[test]
fn refused_reasoning_is_dropped_once() {
    let mut session = Session::new().asking();
    let refusal = ProviderError::new(FailureKind::InvalidRequest, "signature").refusing_reasoning();

    assert_eq!(session.model_ends(Vec::new(), Err(refusal.clone())).names(), ["reasoning.dropped"]);

    session.model_ends(Vec::new(), Err(refusal));
    assert_eq!(session.outcome("p1").unwrap().0, OutcomeStatus::Failed);
}

#[test]
fn an_outage_is_outlasted_for_as_long_as_the_policy_says() {
    let mut session = outlasting_outages();
    let began = session.now();
    session.model_fails(FailureKind::Transient);
    while session.outcome("p1").is_none() {
        assert!(matches!(session.status().1, Some(abide_schema::Reason::Retry { .. })));
        session.wait_until_due();
        session.run();
        session.model_fails(FailureKind::Transient);
    }

    let lasted = session.now().since(began);
    assert!((HOUR..HOUR + Duration::from_secs(30)).contains(&lasted), "{lasted:?}");
}

#[test]
fn a_retry_can_be_skipped_unless_it_is_the_first_the_last_or_asked_for() {
    let is_skippable = |session: &mut Session| {
        let skippable = session.run().request().unwrap().skippable_after.is_some();
        session.model_fails(FailureKind::Transient);
        skippable
    };
    let mut session = Session::with_policy(|policy| policy.max_outage = Some(HOUR));
    session.prompt("p1");
    assert!(!is_skippable(&mut session));
    session.wait_until_due();
    assert!(is_skippable(&mut session));
    session.act(Action::Resume).unwrap();
    assert!(!is_skippable(&mut session));
    session.wait(HOUR);
    assert!(!is_skippable(&mut session));

    let mut counted = Session::new().asking();
    counted.model_fails(FailureKind::Transient);
    counted.wait_until_due();
    assert!(!is_skippable(&mut counted));
}

#[test]
fn responses_that_break_off_are_retried_only_a_few_times_under_any_policy() {
    let mut session = outlasting_outages();
    for _ in 0..5 {
        session.model_ends(text("Half"), reset());
        session.wait_until_due();
        assert!(session.run().sends_request());
    }

    session.model_ends(text("Half"), reset());

    assert_eq!(session.outcome("p1").unwrap().0, OutcomeStatus::Failed);
}

#[test]
fn an_outage_that_begins_after_a_call_is_outlasted_too() {
    let mut session = outlasting_outages();
    session.model_ends(call("charge", "{}"), reset());

    assert_eq!(session.tool_succeeds(0).names(), ["tool.success", "step.failed", "retried"]);
}

#[test]
fn a_mistake_of_the_model_is_not_waited_out_like_an_outage() {
    let mut session = Session::with_policy(|policy| {
        policy.max_retries = 0;
        policy.max_outage = Some(Duration::from_hours(1));
    })
    .asking();
    let mut mistake = ProviderError::new(FailureKind::Transient, "The call is malformed");
    mistake.model_mistake = true;
    session.model_ends(Vec::new(), Err(mistake));
    assert_eq!(session.outcome("p1").unwrap().1, Some(FailureKind::Transient));
}

#[test]
fn a_runtime_with_a_shorter_limit_waits_out_an_outage_that_another_began_to() {
    let mut session = outlasting_outages();
    session.model_fails(FailureKind::Transient);
    session.move_to_default_runtime();

    for _ in 0..10 {
        session.wait_until_due();
        session.run();
        assert_eq!(session.model_fails(FailureKind::Transient).names(), ["retried"]);
    }
    session.wait(HOUR);
    session.run();
    session.model_fails(FailureKind::Transient);

    assert_eq!(session.outcome("p1"), Some((OutcomeStatus::Failed, Some(FailureKind::Transient))));
}
