use std::time::Duration;

use abide_schema::{
    Answer, CallState, Failure, FailureKind, Finish, Question, Rule, Todo, TodoStatus, ToolOutput,
};
use serde_json::json;

use super::UNKNOWN_OUTCOME;
use crate::{
    Action, Signal, ToolEnd,
    machine::testing::{Session, call},
    ports::ToolError,
    rules::call_end::{MAX_PROGRESS_REPORTS, MAX_QUESTIONS},
};

#[test]
fn a_call_starts_with_the_event_that_accepts_it_before_its_response_ends() {
    let mut session = Session::new().asking();

    let decided = session.model_streams(call("charge", r#"{"amount": 5}"#));

    assert_eq!(decided.names().last().unwrap(), "tool.called");
    let started = decided.started()[0];
    assert_eq!((started.name.as_str(), &started.input), ("charge", &json!({ "amount": 5 })));
    assert_eq!(session.calls(), [CallState::Running]);
}

#[test]
fn calls_of_one_response_have_different_keys() {
    let decided = Session::new().asking().model_calls(&["charge", "charge"]);

    assert_ne!(decided.started()[0].key, decided.started()[1].key);
}

#[test]
fn an_invalid_call_never_starts_and_the_model_is_told_why() {
    let deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(70), "]".repeat(70));
    for (tool, arguments, cause) in [
        ("bill", "{}", "There is no tool `bill`. The tools are: charge, lookup, deploy."),
        ("charge", "[1]", "not a JSON object"),
        ("charge", &deep, "nested too deeply"),
    ] {
        let mut session = Session::new().asking();

        let decided = session.model_streams(call(tool, arguments));

        let failure = session.failure_of_call(0);
        assert!(decided.started().is_empty() && failure.message.contains(cause), "{failure}");
        assert_eq!(failure.kind, FailureKind::InvalidCall);
    }
}

#[test]
fn a_denied_call_never_starts() {
    let mut session = Session::new();
    session.agent.rules.push(Rule::deny("charge"));
    let mut session = session.asking();

    assert!(session.model_calls(&["charge"]).started().is_empty());
    assert_eq!(session.failure_of_call(0).kind, FailureKind::Denied);
}

#[test]
fn an_approved_call_does_not_start_if_a_rule_has_since_denied_it() {
    let mut session = Session::new().calling(&["deploy"]);
    session.answer(Answer::Allow);
    session.agent.rules.push(Rule::deny("deploy"));

    assert!(session.run().started().is_empty());
    assert_eq!(session.failure_of_call(0).kind, FailureKind::Denied);
}

#[test]
fn no_call_starts_in_the_last_allowed_step() {
    let mut session = Session::new();
    session.agent.max_steps = Some(1);
    let mut session = session.asking();

    assert!(session.model_calls(&["charge"]).started().is_empty());
    assert_eq!(session.failure_of_call(0).kind, FailureKind::StepLimit);
}

#[test]
fn calls_past_the_sessions_limit_wait_for_a_running_one_to_end() {
    let mut session = Session::with_policy(|policy| policy.max_parallel_tools = 2).asking();

    assert_eq!(session.model_calls(&["charge", "lookup", "charge"]).started_parts(), [0, 1]);
    assert_eq!(session.tool_succeeds(1).started_parts(), [2]);
}

#[test]
fn a_tools_own_limit_holds_back_only_its_own_calls() {
    let mut session = Session::new();
    session.change_tool("charge", |tool| tool.concurrency = Some(1));
    let mut session = session.asking();

    assert_eq!(session.model_calls(&["lookup", "charge", "charge"]).started_parts(), [0, 1]);
    assert!(session.tool_succeeds(0).started().is_empty());
    assert_eq!(session.tool_succeeds(1).started_parts(), [2]);
}

#[test]
fn a_draining_run_leaves_a_new_call_to_the_next_run() {
    let mut session = Session::new().asking();
    session.signal([Signal::Drain]);

    assert!(session.model_calls(&["charge"]).started().is_empty());
    assert!(!session.is_running());
    assert_eq!(session.run().started_parts(), [0]);
}

#[test]
fn each_way_for_a_call_to_fail_has_its_kind_and_its_text() {
    let failed = |error| ToolEnd::Returned(Err(error));
    let timeout = |said| format!("The call ran past its time limit.\n{said}");
    for (end, kind, message) in [
        (failed(ToolError::new("no card")), FailureKind::Tool, "no card".into()),
        (
            failed(ToolError::InvalidInput("no id".into())),
            FailureKind::InvalidCall,
            "The arguments are not valid: no id".into(),
        ),
        (ToolEnd::TimedOut(Some("half".into())), FailureKind::Timeout, timeout("half")),
        (ToolEnd::TimedOut(None), FailureKind::Timeout, timeout(UNKNOWN_OUTCOME)),
        (ToolEnd::Panicked("oops".into()), FailureKind::Tool, "The tool panicked: oops".into()),
        (ToolEnd::Dropped, FailureKind::UnknownOutcome, UNKNOWN_OUTCOME.into()),
    ] {
        let mut session = Session::new().calling(&["charge"]);

        session.tool_ends(0, end);

        assert_eq!(session.failure_of_call(0), Failure::new(kind, message));
    }
}

#[test]
fn a_call_that_a_shutdown_cancelled_is_left_for_recovery() {
    let mut session = Session::new().calling(&["lookup"]);
    assert!(session.signal([Signal::Abort]).cancels());

    let decided = session.tool_fails(0, ToolError::new("stopped"));

    assert_eq!(decided.names(), ["run.suspended"]);
    assert_eq!(session.run().started_parts(), [0]);
}

#[test]
fn a_call_that_succeeds_despite_its_cancellation_keeps_its_result() {
    let mut session = Session::new().calling(&["charge"]);
    session.signal([Signal::Abort]);

    session.tool_succeeds(0);

    assert_eq!(session.calls(), [CallState::Completed { output: "done".into() }]);
}

#[test]
fn an_interrupt_tells_the_model_which_calls_had_started() {
    let mut session = Session::new().calling(&["charge", "deploy"]);
    session.act(Action::Interrupt).unwrap();
    session.run();

    session.tool_fails(0, ToolError::new("stopped"));

    let told = |text| Failure::new(FailureKind::Interrupted, text);
    assert_eq!(session.failure_of_call(0), told("The user interrupted the call.\nstopped"));
    assert_eq!(session.failure_of_call(1), told("The call was not run. Interrupted by the user"));
}

#[test]
fn a_call_that_a_crash_cut_off_is_never_said_not_to_have_run() {
    let mut session = Session::new().calling(&["lookup"]);
    session.crash();
    session.agent.rules.push(Rule::deny("lookup"));

    session.run();

    assert_eq!(session.failure_of_call(0).kind, FailureKind::UnknownOutcome);
}

#[test]
fn a_to_do_list_is_stored_before_the_result() {
    let mut session = Session::new().calling(&["charge", "charge"]);
    let output = ToolOutput::from("ok").with_todos(vec![Todo::new("Ship", TodoStatus::Pending)]);

    let decided = session.tool_ends(0, ToolEnd::Returned(Ok(output)));

    assert_eq!(decided.names(), ["todo.updated", "tool.success"]);
}

#[test]
fn a_call_that_asks_runs_again_with_the_answer() {
    let mut session = Session::new().calling(&["charge"]);
    session.tool_fails(0, ToolError::Ask(Question::new("Which card?")));
    session.answer(Answer::text("Visa"));

    let decided = session.run();

    assert_eq!(decided.started()[0].answers, [(Question::new("Which card?"), "Visa".into())]);
}

#[test]
fn a_blank_question_fails_its_call() {
    let mut session = Session::new().calling(&["charge"]);

    session.tool_fails(0, ToolError::Ask(Question::new(" ")));

    assert!(session.failure_of_call(0).message.contains("cannot be asked"));
}

#[test]
fn a_call_can_ask_only_so_many_questions() {
    let mut session = Session::new().calling(&["lookup"]);
    for number in 0..MAX_QUESTIONS {
        session.tool_fails(0, ToolError::Ask(Question::new(number.to_string())));
        session.answer(Answer::text("yes"));
        session.run();
    }

    session.tool_fails(0, ToolError::Ask(Question::new("One more?")));

    assert_eq!(session.failure_of_call(0).message, "The tool asked more than 32 questions.");
}

#[test]
fn progress_is_recorded_once_a_second_up_to_a_limit() {
    let mut session = Session::new().calling(&["charge"]);
    let mut recorded_after = |millis| {
        session.wait(Duration::from_millis(millis));
        !session.signal([Signal::Progress(0, "busy".into())]).names().is_empty()
    };

    assert_eq!([0, 999, 1].map(&mut recorded_after), [true, false, true]);
    assert!((2..MAX_PROGRESS_REPORTS).all(|_| recorded_after(1000)));
    assert!(!recorded_after(1000));
}

#[test]
fn progress_and_results_of_a_call_that_is_not_running_are_ignored() {
    let mut session = Session::new().calling(&["charge", "deploy"]);

    assert!(session.signal([Signal::Progress(1, "busy".into())]).names().is_empty());
    assert!(session.tool_succeeds(1).names().is_empty());
}

#[test]
fn a_call_whose_arguments_were_cut_off_never_starts() {
    let mut session = Session::new().asking();
    let mut items = call("charge", "{}");
    items.pop();

    assert!(session.model_ends(items, Ok(Finish::Length)).started().is_empty());
    assert_eq!(session.failure_of_call(0).kind, FailureKind::InvalidCall);
}

#[test]
fn an_unknown_outcome_is_final_for_an_unsafe_call() {
    let mut session = Session::new().calling(&["charge"]);

    session.tool_fails(0, ToolError::UnknownOutcome("the server died".into()));

    let told = format!("{UNKNOWN_OUTCOME}\nthe server died");
    assert_eq!(session.failure_of_call(0), Failure::new(FailureKind::UnknownOutcome, told));
}

#[test]
fn a_repeatable_call_with_an_unknown_outcome_runs_again_with_its_key_a_few_times() {
    let mut session = Session::new().asking();
    let first = session.model_calls(&["lookup"]);
    let lost = || ToolError::UnknownOutcome("the server died".into());
    for _ in 0..2 {
        let decided = session.tool_fails(0, lost());
        assert_eq!(decided.names(), ["tool.retried", "tool.started"]);
        assert_eq!(decided.started(), first.started());
    }

    session.tool_fails(0, lost());

    assert_eq!(session.failure_of_call(0).kind, FailureKind::UnknownOutcome);
}

#[test]
fn a_grant_for_the_session_does_not_cover_a_call_that_may_be_denied() {
    let mut session = Session::new();
    session.change_tool("charge", |tool| {
        tool.subject = Some(abide_schema::Subject::Text("order".into()))
    });
    session.agent.rules = vec![Rule::deny("charge").matching("666"), Rule::allow("charge")];
    let mut session = session.calling(&["charge"]);
    session.answer(Answer::AllowSession);
    assert_eq!(session.run().started_parts(), [0]);
    session.tool_succeeds(0);

    assert!(session.model_calls(&["charge"]).started().is_empty());
    assert_eq!(session.pending_requests().len(), 1);
}
