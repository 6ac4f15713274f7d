use abide_schema::{FailureKind, OutcomeStatus};

use crate::machine::testing::Session;

const COMPLETED: Option<(OutcomeStatus, Option<FailureKind>)> =
    Some((OutcomeStatus::Completed, None));

fn after_a_result() -> Session {
    let mut session = Session::new().calling(&["lookup"]);
    session.tool_succeeds(0);
    session
}

#[test]
fn a_reply_that_is_no_answer_is_asked_for_once_more() {
    for reply in [
        "",
        " \n",
        "<function=lookup>\n<parameter=n>\n1\n</parameter>\n</function>\n</tool_call>",
        r#"<tool_call>{"name": "lookup", "arguments": {}}</tool_call>"#,
        r#"[TOOL_CALLS]lookup{"n": 1}"#,
        "```json\n{\"name\": \"lookup\", \"parameters\": {}}\n```",
    ] {
        let mut mended = after_a_result();
        assert!(mended.model_says(reply).sends_request(), "{reply}");
        mended.model_says("Done");
        assert_eq!(mended.outcome("p1"), COMPLETED);

        let mut stubborn = after_a_result();
        stubborn.model_says(reply);
        assert!(!stubborn.model_says(reply).sends_request());
        let failed = Some((OutcomeStatus::Failed, Some(FailureKind::InvalidOutput)));
        assert_eq!(stubborn.outcome("p1"), failed);
    }
}

#[test]
fn a_model_that_went_on_is_asked_again_at_its_next_lapse() {
    let mut session = after_a_result();
    session.model_says("");
    session.model_calls(&["lookup"]);
    session.tool_succeeds(0);
    assert!(session.model_says("").sends_request());
}

#[test]
fn an_answer_that_only_speaks_of_calls_is_an_answer() {
    for reply in [
        "Qwen writes <tool_call>{}</tool_call>",
        "<tool_call> is the tag that Qwen uses.",
        r#"{"name": "Ann", "arguments": {}}"#,
    ] {
        let mut session = after_a_result();
        session.model_says(reply);
        assert_eq!(session.outcome("p1"), COMPLETED, "{reply}");
    }
}

#[test]
fn an_empty_reply_straight_after_the_prompt_is_an_answer() {
    let mut session = Session::new().asking();
    session.model_says("");
    assert_eq!(session.outcome("p1"), COMPLETED);
}
