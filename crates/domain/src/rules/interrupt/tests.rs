use abide_schema::{OutcomeStatus, Phase, Status, Usage};

use crate::{
    Action,
    machine::testing::{Session, text, usage},
};

#[test]
fn interrupting_an_idle_session_writes_nothing() {
    assert!(Session::new().act(Action::Interrupt).unwrap().names().is_empty());
}

#[test]
fn an_interrupt_puts_waiting_prompts_on_hold() {
    let mut session = Session::new();
    session.prompt("p1");

    session.act(Action::Interrupt).unwrap();

    assert_eq!((session.status().0, session.outcome("p1")), (Status::Idle, None));
    assert!(!session.input("p1").wake_pending);
}

#[test]
fn an_interrupt_cancels_once_and_settles_after_the_calls_have_returned() {
    let mut session = Session::new().calling(&["charge", "charge"]);
    session.act(Action::Interrupt).unwrap();

    assert!(session.run().cancels());
    assert!(!session.tool_succeeds(0).cancels());
    assert_eq!(session.state().phase(), Phase::Stopping);

    assert!(!session.tool_succeeds(1).sends_request());
    assert_eq!(session.outcome("p1"), Some((OutcomeStatus::Interrupted, None)));
}

#[test]
fn an_interrupted_response_keeps_its_usage() {
    let mut session = Session::new().asking();
    session.model_streams([text("Half"), usage(7)].concat());
    session.act(Action::Interrupt).unwrap();

    session.run();

    assert_eq!(session.usage(), Usage::new(7, 0));
}

#[test]
fn a_prompt_sent_during_an_interrupt_runs_after_it() {
    let mut session = Session::new().calling(&["charge"]);
    session.act(Action::Interrupt).unwrap();
    session.run();
    session.prompt("p2");

    assert!(session.tool_succeeds(0).sends_request());

    session.model_says("Done");
    assert_eq!(session.outcome("p2"), Some((OutcomeStatus::Completed, None)));
}
