use std::time::Duration;

use abide_schema::{FailureKind, ProviderError};

use crate::{Action, Signal, machine::testing::Session};

const HOUR: Duration = Duration::from_hours(1);

fn waiting_for(wait: Duration) -> Session {
    let mut session = Session::new().asking();
    let busy = ProviderError::new(FailureKind::Transient, "busy").retry_after(wait);
    session.model_ends(Vec::new(), Err(busy));
    session
}

#[test]
fn a_resume_or_another_model_ends_a_wait_at_once_and_needs_no_recovery() {
    for wait in [Duration::from_secs(3), 24 * HOUR] {
        for action in [Action::Resume, Action::SwitchModel(Some("other".into()))] {
            let mut session = waiting_for(wait);

            assert!(session.act(action).unwrap().wakes());

            let decided = session.run();
            assert!(decided.sends_request() && decided.names().is_empty(), "{decided:?}");
        }
    }
}

#[test]
fn a_second_resume_writes_nothing_and_a_prompt_ends_no_wait() {
    let mut session = waiting_for(HOUR);
    session.prompt("p2");
    assert!(!session.run().sends_request());

    assert_eq!(session.act(Action::Resume).unwrap().names(), ["wait.changed"]);
    assert!(session.act(Action::Resume).unwrap().names().is_empty());
}

#[test]
fn a_held_wait_ends_when_it_has_lasted_whatever_the_clock_says() {
    let mut session = waiting_for(Duration::from_secs(3));
    let at = session.state().due_at().unwrap();
    session.set_clock_back(HOUR);

    assert!(session.signal([Signal::WaitOver(at)]).sends_request());
}

#[test]
fn a_stored_wait_begins_again_if_the_clock_is_set_back() {
    let mut session = waiting_for(Duration::from_secs(30));
    session.set_clock_back(HOUR);
    assert!(session.rows.session.as_ref().unwrap().has_timer_from_the_future(session.now()));

    assert_eq!(session.run().names(), ["wait.changed"]);

    assert_eq!(session.wait_until_due(), Duration::from_secs(30));
    assert!(session.run().sends_request());
}

#[test]
fn a_slightly_slower_clock_changes_no_wait() {
    let mut session = waiting_for(HOUR);
    session.set_clock_back(Duration::from_secs(1));

    assert!(!session.state().is_due(session.now()));
}
