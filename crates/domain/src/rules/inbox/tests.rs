use std::sync::Arc;

use abide_schema::{Delivery, OutcomeStatus, Prompt, Status};

use crate::{
    Action, Admission, Lookup, Rejection,
    machine::testing::{Session, admission},
    projection::MessageRow,
};

fn queued(id: &str) -> Action {
    Action::Admit(Admission { delivery: Delivery::Queue, ..admission(id) })
}

fn on_hold(id: &str) -> Action {
    Action::Admit(Admission { resume: false, ..admission(id) })
}

fn cancel(id: &str) -> Action {
    Action::Cancel(id.parse().unwrap())
}

fn pending(session: &Session) -> Vec<&str> {
    let inputs = session.rows.inputs.values().filter(|input| input.is_pending());
    inputs.map(|input| input.id.as_str()).collect()
}

#[test]
fn a_new_prompt_is_admitted_with_its_intent_and_gives_the_title() {
    let mut session = Session::new();

    let decided = session.prompt("p1");

    assert_eq!(decided.names(), ["prompt.admitted"]);
    assert!(decided.wakes() && session.input("p1").wake_pending);
    session.prompt("p2");
    assert_eq!(session.state().title.as_deref(), Some("p1"));
}

#[test]
fn a_repeated_prompt_writes_nothing_at_any_stage() {
    let mut session = Session::new();
    session.prompt("p1");
    let pending = session.prompt("p1");
    assert!(pending.names().is_empty() && pending.wakes());

    session.run();
    assert!(session.prompt("p1").names().is_empty());

    session.model_says("Done");
    let ended = session.prompt("p1");
    assert!(ended.names().is_empty() && !ended.wakes());
}

#[test]
fn an_id_cannot_be_used_for_another_text_or_delivery() {
    let mut session = Session::new();
    session.prompt("p1");
    let other_text = Admission { prompt: Arc::new(Prompt::new("Other")), ..admission("p1") };

    for action in [Action::Admit(other_text), queued("p1")] {
        assert!(matches!(session.act(action), Err(Rejection::PromptConflict(_))));
    }
}

#[test]
fn a_prompt_on_hold_does_not_run_until_it_is_repeated_with_intent() {
    let mut session = Session::new();
    assert!(!session.act(on_hold("p1")).unwrap().wakes());
    assert!(session.act(on_hold("p1")).unwrap().names().is_empty());
    assert_eq!(session.status().0, Status::Idle);

    assert_eq!(session.prompt("p1").names(), ["prompt.execution.requested"]);
    assert!(session.input("p1").wake_pending);
}

#[test]
fn a_resume_gives_intent_to_the_prompts_that_lack_it() {
    let mut session = Session::new();
    session.prompt("p1");
    session.act(on_hold("p2")).unwrap();

    let decided = session.act(Action::Resume).unwrap();

    assert_eq!(decided.names(), ["prompt.execution.requested"]);
    assert!(decided.wakes() && session.input("p2").wake_pending);
}

#[test]
fn a_full_inbox_refuses_a_new_prompt_and_still_answers_a_repeat() {
    let mut session = Session::with_policy(|policy| policy.max_pending = 1);
    session.prompt("p1");

    assert_eq!(session.act(queued("p2")).unwrap_err(), Rejection::InboxFull(1));
    assert!(session.prompt("p1").names().is_empty());
}

#[test]
fn a_staged_revert_refuses_new_work() {
    let mut session = Session::new();
    session.act(on_hold("p1")).unwrap();
    session.act(Action::StageRevert(0)).unwrap();

    for action in [Action::Admit(admission("p1")), queued("p2"), Action::Resume] {
        assert!(matches!(session.act(action), Err(Rejection::Conflict(_))));
    }
}

#[test]
fn a_row_that_is_newer_than_the_state_is_not_decided_on() {
    let mut ahead = Session::new();
    ahead.prompt("p1");
    let lookup = Lookup { input: Some(ahead.input("p1").clone()), ..Lookup::default() };

    let refusal = Session::new().act_with(Action::Admit(admission("p1")), &lookup).unwrap_err();

    assert_eq!(refusal, Rejection::Stale);
}

#[test]
fn a_cancelled_prompt_never_runs() {
    let mut session = Session::new();
    session.prompt("p1");
    session.prompt("p2");

    assert_eq!(session.act(cancel("p2")).unwrap().names(), ["prompt.cancelled"]);

    session.run();
    assert_eq!(session.outcome("p2"), Some((OutcomeStatus::Cancelled, None)));
    let input = session.input("p2");
    assert_eq!(
        (input.cancelled_seq, input.promoted_seq, input.wake_pending),
        (Some(3), None, false)
    );
}

#[test]
fn a_promoted_or_unknown_prompt_cannot_be_cancelled() {
    let mut session = Session::new().asking();

    assert!(session.act(cancel("p1")).unwrap().names().is_empty());
    assert!(matches!(session.act(cancel("p2")), Err(Rejection::NoPrompt(_))));
}

#[test]
fn all_steers_with_intent_join_the_next_step_and_queued_prompts_wait() {
    let mut session = Session::new().calling(&["charge"]);
    session.act(queued("later")).unwrap();
    session.prompt("now1");
    session.act(on_hold("held")).unwrap();
    session.prompt("now2");

    session.tool_succeeds(0);

    assert_eq!(pending(&session), ["later", "held"]);
}

#[test]
fn queued_prompts_run_one_at_a_time_in_order_after_the_turn() {
    let mut session = Session::new().calling(&["charge"]);
    session.act(queued("q1")).unwrap();
    session.act(queued("q2")).unwrap();

    session.tool_succeeds(0);
    assert_eq!(pending(&session), ["q1", "q2"]);

    session.model_says("Done");
    assert_eq!(pending(&session), ["q2"]);
}

#[test]
fn a_promoted_prompts_message_points_at_its_admission() {
    let session = Session::new().asking();

    let input = session.input("p1");
    let MessageRow { source_seq, .. } = session.rows.messages[&input.promoted_seq.unwrap()];
    assert_eq!(source_seq, Some(input.admitted_seq));
}

#[test]
fn an_inbox_is_bounded_in_bytes_too() {
    let mut session = Session::new();
    let prompt = Arc::new(Prompt::new("x".repeat(Prompt::MAX_BYTES)));
    let mut admit = |number: usize| {
        let large = Admission { prompt: prompt.clone(), ..admission(&number.to_string()) };
        session.act(Action::Admit(large)).map(drop)
    };

    assert_eq!((0..17).try_for_each(&mut admit), Err(Rejection::InboxFull(16)));
}

#[test]
fn a_session_is_due_in_the_order_of_its_oldest_unfinished_prompt() {
    let mut session = Session::new().asking();
    let first = session.now();
    session.wait(std::time::Duration::from_secs(9));
    session.act(queued("p2")).unwrap();
    let waiting_since =
        |session: &Session| crate::ports::Due::waiting_since(session.state().due_at().unwrap());
    assert_eq!(waiting_since(&session), first);

    session.model_says("Done");

    assert_eq!(waiting_since(&session), session.now());
    assert!(session.rows.session.as_ref().unwrap().is_due(abide_schema::Timestamp::EPOCH));
}

#[test]
fn between_turns_a_run_gives_its_slot_to_older_work_only() {
    for (other_is_older, goes_on) in [(true, false), (false, true)] {
        let mut session = Session::new().asking();
        let earlier = session.now();
        session.wait(std::time::Duration::from_secs(9));
        session.act(queued("p2")).unwrap();
        let since = if other_is_older { earlier } else { session.now() };
        session.signal([crate::Signal::Backlog(Some(since))]);
        session.model_calls(&["charge"]);
        assert!(session.tool_succeeds(0).sends_request());

        assert_eq!(session.model_says("Done").sends_request(), goes_on);
        assert_eq!((session.has_claim(), session.status().0), (goes_on, Status::Running));
    }
}
