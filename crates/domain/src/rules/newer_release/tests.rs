use abide_schema::{CallState, Setup};
use serde_json::json;

use crate::{
    Action, EventBody as E, Rejection,
    machine::testing::{Session, admission},
};

#[test]
fn a_session_with_an_unknown_event_takes_no_action_and_no_run() {
    let mut session = Session::new();
    session.prompt("p1");
    session.foreign_event("future.1", json!({}));

    assert!(matches!(session.act(Action::Admit(admission("p2"))), Err(Rejection::Unreadable(_))));
    assert!(matches!(session.try_run(), Err(Rejection::Unreadable(_))));
}

#[test]
fn a_run_that_meets_an_unknown_event_records_its_calls_and_hands_over() {
    let mut session =
        Session::with_policy(|policy| policy.max_parallel_tools = 1).calling(&["charge", "charge"]);
    let row = session.rows.session.clone().unwrap();
    session.foreign_event("future.1", json!({}));
    assert!(!session.run().cancels());

    let decided = session.tool_succeeds(0);

    assert_eq!(decided.names(), ["tool.success", "run.suspended"]);
    assert!(decided.effects.is_empty() && !session.is_running());
    assert_eq!(session.calls()[1], CallState::Deferred);
    let stored = session.rows.session.as_ref().unwrap();
    assert_eq!((stored.due_at, &stored.details), (row.due_at, &row.details));
}

#[test]
fn an_unknown_setting_is_kept_and_keeps_the_session_from_running() {
    let mut session = Session::new();
    session.prompt("p1");
    session.foreign_event("configured.1", json!({ "setup": { "confined": true } }));
    let from = session.state().profile.setup.clone();
    let mut to: Setup = from.clone();
    to.token_budget = Some(5);

    let decided = session.act(Action::Configure { from, to }).unwrap();

    let E::Configured { setup } = &decided.events[0].body else { panic!("{decided:?}") };
    assert_eq!(json!(setup), json!({ "tokenBudget": 5, "confined": true }));
    assert!(
        matches!(session.try_run(), Err(Rejection::Unrunnable(why)) if why.contains("confined"))
    );
}

#[test]
fn a_run_that_meets_an_unknown_setting_starts_nothing_more() {
    let mut session = Session::new().calling(&["charge"]);
    session.foreign_event("configured.1", json!({ "setup": { "confined": true } }));

    let decided = session.tool_succeeds(0);

    assert_eq!(decided.names(), ["tool.success", "step.ended", "run.suspended"]);
}
