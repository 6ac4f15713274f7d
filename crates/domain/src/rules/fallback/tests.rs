use std::time::Duration;

use abide_schema::{FailureKind, MessageBody, OutcomeStatus, ProviderError};

use FailureKind::{Auth, Quota, Transient};

use crate::{
    Action, ModelSpec,
    machine::testing::{HOUR, Session, call, text},
};

const FIRST: Option<&str> = Some("test/model");
const SECOND: Option<&str> = Some("test/second");
const THIRD: Option<&str> = Some("test/third");

fn with_fallbacks(count: usize) -> Session {
    let mut session = Session::new();
    session.agent.fallbacks = ["test/second", "test/third"].map(ModelSpec::new)[..count].into();
    session.asking()
}

fn origins(session: &Session) -> Vec<&str> {
    let steps = session.state().context.history.iter().filter_map(|message| match &message.body {
        MessageBody::Assistant(step) => Some(step.origin.as_str()),
        _ => None,
    });
    steps.collect()
}

#[test]
fn the_next_model_answers_at_once_and_the_first_is_tried_again_later() {
    let mut session = with_fallbacks(2);
    assert_eq!(session.model_fails(Transient).asks(), SECOND);
    assert_eq!(session.model_fails(Quota).asks(), THIRD);
    session.model_calls(&["lookup"]);
    assert_eq!(session.tool_succeeds(0).asks(), THIRD);

    session.model_calls(&["lookup"]);
    session.wait(Duration::from_mins(5));
    let later = session.tool_succeeds(0);
    assert_eq!((later.asks(), later.names().last().unwrap().as_str()), (FIRST, "model.restored"));
    session.model_says("Done");
    assert_eq!(origins(&session), ["test/third", "test/third", "test/model"]);
}

#[test]
fn the_first_model_is_left_alone_for_as_long_as_it_has_asked() {
    let mut session = with_fallbacks(1);
    session.model_ends(Vec::new(), Err(ProviderError::new(Transient, "no").retry_after(HOUR)));
    for (wait, expected) in [(HOUR / 2, SECOND), (HOUR / 2, FIRST)] {
        session.model_calls(&["lookup"]);
        session.wait(wait);
        assert_eq!(session.tool_succeeds(0).asks(), expected);
    }
}

#[test]
fn a_round_in_which_all_fail_is_retried_from_the_first_a_few_times() {
    let mut session = with_fallbacks(1);
    for _ in 0..5 {
        assert_eq!(session.model_fails(Transient).asks(), SECOND);
        assert_eq!(session.model_fails(Quota).names(), ["retried"]);
        session.wait_until_due();
        assert_eq!(session.run().asks(), FIRST);
    }
    session.model_fails(Transient);
    session.model_fails(Quota);
    assert_eq!(session.outcome("p1"), Some((OutcomeStatus::Failed, Some(Quota))));
}

#[test]
fn if_all_are_out_of_quota_the_prompt_fails_without_a_retry() {
    let mut session = with_fallbacks(1);
    session.model_fails(Quota);
    session.model_fails(Quota);
    assert_eq!(session.outcome("p1"), Some((OutcomeStatus::Failed, Some(Quota))));
    session.prompt("p2");
    assert_eq!(session.run().asks(), FIRST);
}

#[test]
fn a_fallback_that_fails_later_hands_back_to_the_first() {
    let mut session = with_fallbacks(1);
    session.model_fails(Quota);
    session.model_calls(&["lookup"]);
    session.tool_succeeds(0);
    assert_eq!(session.model_fails(Transient).asks(), FIRST);
}

#[test]
fn a_bad_key_fails_the_first_model_and_only_skips_a_fallback() {
    let mut session = with_fallbacks(1);
    session.model_fails(Auth);
    assert_eq!(session.outcome("p1"), Some((OutcomeStatus::Failed, Some(Auth))));

    let mut session = with_fallbacks(1);
    session.model_fails(Transient);
    assert_eq!(session.model_fails(Auth).names(), ["retried"]);
}

#[test]
fn output_that_was_cut_off_stays_under_the_model_that_wrote_it() {
    let mut session = with_fallbacks(1);
    let items = [text("I will"), call("charge", "{}")].concat();
    session.model_ends(items, Err(ProviderError::new(Transient, "no")));
    assert_eq!(session.tool_succeeds(1).asks(), SECOND);
    session.model_says("Done");
    assert_eq!(origins(&session), ["test/model", "test/second"]);
}

#[test]
fn a_fallback_survives_a_crash_but_not_a_deploy_that_replaces_it() {
    let mut session = with_fallbacks(1);
    session.model_fails(Transient);
    session.crash();
    assert_eq!(session.run().asks(), SECOND);

    session.crash();
    session.agent.fallbacks = vec![ModelSpec::new("test/other")];
    assert_eq!(session.run().asks(), FIRST);
}

#[test]
fn a_switch_during_a_request_neither_mislabels_it_nor_skips_the_new_model() {
    let mut session = with_fallbacks(1);
    session.model_fails(Transient);
    session.act(Action::SwitchModel(Some("new".into()))).unwrap();
    session.model_calls(&["lookup"]);
    assert_eq!(session.tool_succeeds(0).asks(), FIRST);
    assert_eq!(origins(&session), ["test/second"]);

    session.act(Action::SwitchModel(Some("newer".into()))).unwrap();
    assert_eq!(session.model_fails(Transient).names(), ["retried"]);
}

#[test]
fn a_summary_falls_back_too() {
    let mut session = with_fallbacks(1);
    session.model_says("Done");
    session.act(Action::Compact).unwrap();
    assert_eq!(session.run().asks(), FIRST);
    assert_eq!(session.model_fails(Quota).asks(), SECOND);
    assert_eq!(session.model_says("A summary").names(), ["compaction.ended"]);
}
