use std::sync::Arc;

use abide_schema::{FailureKind, Finish, OutcomeStatus, Prompt, Status};
use serde_json::json;

use super::{MAX_CORRECTIONS, MAX_TRUNCATIONS};
use crate::{
    Action, Admission,
    machine::testing::{Session, admission, call, text},
};

fn failed(kind: FailureKind) -> Option<(OutcomeStatus, Option<FailureKind>)> {
    Some((OutcomeStatus::Failed, Some(kind)))
}

fn asking_for_a_number() -> Session {
    let mut prompt = Prompt::new("How many?");
    prompt.output_schema = Some(json!({ "type": "integer" }));
    let mut session = Session::new();
    session.act(Action::Admit(Admission { prompt: Arc::new(prompt), ..admission("p1") })).unwrap();
    session.run();
    session
}

#[test]
fn a_steer_shares_the_outcome_of_the_turn_that_it_joined() {
    let mut session = Session::new().calling(&["charge"]);
    session.prompt("p2");
    session.tool_succeeds(0);

    session.model_says("Done");

    assert_eq!(session.outcome("p1"), Some((OutcomeStatus::Completed, None)));
    assert_eq!(session.input("p1").verdict, session.input("p2").verdict);
}

#[test]
fn a_cut_off_or_refused_answer_fails_the_turn() {
    for (finish, kind) in
        [(Finish::Length, FailureKind::OutputLimit), (Finish::Refusal, FailureKind::Refusal)]
    {
        let mut session = Session::new().asking();

        session.model_ends(text("Half"), Ok(finish));

        assert_eq!((session.outcome("p1"), session.status().0), (failed(kind), Status::Failed));
    }
}

#[test]
fn responses_that_are_cut_off_among_their_calls_go_on_only_so_often() {
    let mut session = Session::new().asking();
    for _ in 0..MAX_TRUNCATIONS {
        assert_eq!(session.outcome("p1"), None);
        session.model_ends(call("charge", "{}"), Ok(Finish::Length));
        session.tool_succeeds(0);
    }

    assert_eq!(session.outcome("p1"), failed(FailureKind::OutputLimit));
}

#[test]
fn a_steer_starts_the_step_allowance_again() {
    let mut session = Session::new();
    session.agent.max_steps = Some(2);
    let mut session = session.calling(&["charge"]);
    session.prompt("p2");
    session.tool_succeeds(0);

    assert_eq!(session.model_calls(&["charge"]).started_parts(), [0]);
    session.tool_succeeds(0);
    session.model_calls(&["charge"]);
    assert_eq!(session.outcome("p2"), failed(FailureKind::StepLimit));
}

#[test]
fn an_answer_that_misses_its_schema_is_asked_for_again() {
    let mut session = asking_for_a_number();

    assert!(session.model_says("Three").sends_request());

    session.model_says("3");
    assert_eq!(session.outcome("p1"), Some((OutcomeStatus::Completed, None)));
}

#[test]
fn corrections_are_bounded() {
    let mut session = asking_for_a_number();
    for _ in 0..=MAX_CORRECTIONS {
        session.model_says("Three");
    }

    assert_eq!(session.outcome("p1"), failed(FailureKind::InvalidOutput));
}
