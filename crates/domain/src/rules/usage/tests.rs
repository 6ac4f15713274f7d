use abide_schema::{Finish, Setup, Status, Usage};

use crate::{
    Action, Signal,
    machine::testing::{Session, call, text, usage},
};

/// The response has cost 500 tokens, and its call is running.
fn in_a_call(session: Session, tool: &str) -> Session {
    let mut session = session.asking();
    let decided =
        session.model_ends([call(tool, "{}"), usage(500)].concat(), Ok(Finish::ToolCalls));
    assert_eq!(decided.names().last().unwrap(), "usage.reported");
    session
}

#[test]
fn a_response_is_counted_once_when_its_step_ends() {
    let mut session = in_a_call(Session::new(), "charge");

    session.tool_succeeds(0);

    assert_eq!(session.usage(), Usage::new(500, 0));
}

#[test]
fn a_crash_during_a_call_does_not_get_round_the_budget() {
    let mut to = Setup::default();
    to.token_budget = Some(100);
    let mut session = Session::new();
    session.act(Action::Configure { from: Setup::default(), to }).unwrap();
    let mut session = in_a_call(session, "charge");
    session.crash();

    assert!(!session.run().sends_request());
    assert_eq!((session.usage(), session.status().0), (Usage::new(500, 0), Status::Parked));
}

#[test]
fn the_usage_outlasts_a_call_that_runs_again_and_an_interrupt() {
    for interrupted in [false, true] {
        let mut session = in_a_call(Session::new(), "lookup");
        session.crash();
        if interrupted {
            session.act(Action::Interrupt).unwrap();
        }

        session.run();
        session.tool_succeeds(0);

        assert_eq!(session.usage(), Usage::new(500, 0));
    }
}

#[test]
fn a_response_that_a_shutdown_cancels_keeps_what_it_had_cost() {
    let mut session = Session::new().asking();
    session.model_streams([text("Half"), usage(500)].concat());
    session.signal([Signal::Abort]);

    session.run();

    assert_eq!(session.usage(), Usage::new(500, 0));
}

#[test]
fn a_budget_counts_an_estimate_when_the_server_reports_nothing() {
    let mut session = Session::new();
    let mut limited = abide_schema::Setup::default();
    limited.token_budget = Some(1000);
    session.act(crate::Action::Configure { from: Default::default(), to: limited }).unwrap();
    let mut session = session.asking();
    let long = crate::machine::testing::text(&"word ".repeat(1000));
    session.model_ends([long, call("lookup", "{}")].concat(), Ok(Finish::ToolCalls));
    assert!(!session.tool_succeeds(1).sends_request());

    let usage = session.usage();
    assert!((1250..1300).contains(&usage.estimated) && usage.input == 0, "{usage:?}");
    assert_eq!(session.status().0, abide_schema::Status::Parked);
}
