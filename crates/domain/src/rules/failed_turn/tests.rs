use std::sync::Arc;

use abide_schema::{FailureKind, OutcomeStatus, Prompt};
use serde_json::json;

use crate::{
    Action, Admission, Rejection,
    machine::testing::{Session, admission},
};

fn retry(id: &str) -> Action {
    Action::Retry(id.parse().unwrap())
}

fn failed() -> Session {
    let mut session = Session::new().asking();
    session.model_fails(FailureKind::Auth);
    session
}

#[test]
fn a_retry_sends_the_same_conversation_and_has_its_own_outcome() {
    let mut session = Session::new();
    session.prompt("p1");
    let first = session.run();
    session.model_fails(FailureKind::Auth);

    assert!(session.act(retry("r1")).unwrap().wakes());

    let second = session.run();
    assert!(second.request().unwrap().items().eq(first.request().unwrap().items()));
    session.model_says("Done");
    assert_eq!(session.outcome("p1").unwrap().0, OutcomeStatus::Failed);
    assert_eq!(session.outcome("r1"), Some((OutcomeStatus::Completed, None)));
}

#[test]
fn the_same_id_is_admitted_once_at_any_stage() {
    let mut session = failed();
    session.act(retry("r1")).unwrap();
    assert!(session.act(retry("r1")).unwrap().names().is_empty());

    session.run();
    session.model_fails(FailureKind::Auth);

    assert!(session.act(retry("r1")).unwrap().names().is_empty());
    assert_eq!(session.act(retry("r2")).unwrap().names(), ["retry.admitted"]);
}

#[test]
fn a_retry_and_a_prompt_cannot_share_an_id() {
    let mut session = failed();
    assert!(matches!(session.act(retry("p1")), Err(Rejection::PromptConflict(_))));

    session.act(retry("r1")).unwrap();
    let reused = session.act(Action::Admit(admission("r1")));
    assert!(matches!(reused, Err(Rejection::PromptConflict(_))));
}

#[test]
fn only_an_idle_session_whose_last_turn_failed_can_be_retried() {
    let mut session = failed();
    session.prompt("p2");
    assert!(matches!(session.act(retry("r1")), Err(Rejection::Conflict(_))));

    session.run();
    session.model_says("Done");
    assert!(matches!(session.act(retry("r1")), Err(Rejection::Conflict(_))));
}

#[test]
fn a_retry_keeps_the_output_schema() {
    let mut prompt = Prompt::new("How many?");
    prompt.output_schema = Some(json!({ "type": "integer" }));
    let mut session = Session::new();
    session.act(Action::Admit(Admission { prompt: Arc::new(prompt), ..admission("p1") })).unwrap();
    session.run();
    session.model_fails(FailureKind::Quota);
    session.act(retry("r1")).unwrap();
    session.run();

    assert_eq!(session.model_says("Three").names().last().unwrap(), "output.rejected");
}
