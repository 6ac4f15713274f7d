use std::time::Duration;

use abide_schema::{FailureKind, OutcomeStatus, ProviderError};

use crate::machine::testing::Session;

fn wait_until_due(session: &mut Session) -> Duration {
    let wait = session.state().due_at().unwrap().since(session.now());
    session.wait(wait);
    wait
}

#[test]
fn transient_errors_are_retried_with_doubling_waits_up_to_a_limit() {
    let mut session = Session::with_policy(|policy| policy.max_retries = 3).asking();
    let mut waits = Vec::new();
    for _ in 0..3 {
        assert_eq!(session.model_fails(FailureKind::Transient).names(), ["retried"]);
        waits.push(wait_until_due(&mut session).as_millis());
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
    assert_eq!(wait_until_due(&mut session), hour);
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
