use abide_schema::{FailureKind, OutcomeStatus, ToolOutput};

use crate::{
    ToolEnd,
    machine::testing::{Decided, Session},
    ports::ToolError,
};

fn limited_to(steps: Option<u32>) -> Session {
    Session::with_policy(|policy| policy.max_failing_steps = steps).asking()
}

fn step(session: &mut Session, result: Result<ToolOutput, ToolError>) -> Decided {
    session.model_calls(&["lookup"]);
    session.tool_ends(0, ToolEnd::Returned(result))
}

fn failure() -> Result<ToolOutput, ToolError> {
    Err(ToolError::new("no such order"))
}

fn exit_code(code: usize) -> Result<ToolOutput, ToolError> {
    let mut output = ToolOutput::from(format!("[exit code {code}]"));
    output.unsuccessful = true;
    Ok(output)
}

#[test]
fn a_loop_of_failing_calls_is_pointed_out_once_and_then_stopped() {
    let mut session = limited_to(Some(8));
    let is_warned = |decided: Decided| decided.names().iter().any(|name| name == "synthetic");
    let warned = Vec::from_iter((1..8).filter(|_| is_warned(step(&mut session, failure()))));
    assert_eq!((warned, session.outcome("p1")), (vec![2], None));

    assert!(!step(&mut session, failure()).sends_request());
    assert_eq!(session.outcome("p1"), Some((OutcomeStatus::Failed, Some(FailureKind::StepLimit))));
}

#[test]
fn a_success_or_a_new_prompt_starts_the_count_again() {
    let mut session = limited_to(Some(3));
    for result in [failure(), failure(), Ok("found".into()), failure()] {
        assert!(step(&mut session, result).sends_request());
    }
    session.prompt("p2");
    for _ in 0..3 {
        assert!(step(&mut session, failure()).sends_request());
    }
}

#[test]
fn a_command_that_fails_counts_only_if_nothing_has_changed() {
    let mut session = limited_to(Some(2));
    for code in [1, 2, 3, 3] {
        assert!(step(&mut session, exit_code(code)).sends_request());
    }
    assert!(!step(&mut session, exit_code(3)).sends_request());
}

#[test]
fn without_a_limit_it_goes_on() {
    let mut session = limited_to(None);
    assert!((0..30).all(|_| step(&mut session, failure()).sends_request()));
}
