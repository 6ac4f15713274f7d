use abide_schema::{FailureKind, Finish, ProviderError, Reason, Status};

use crate::{
    Action, EventBody as E, ModelSpec,
    machine::testing::{Decided, Session, call, priced_model, text, usage},
    ports::{Suspension, Task},
};

/// Each token costs two millionths of a dollar.
fn priced() -> Session {
    let mut session = Session::new().with_waits();
    session.agent.model = priced_model("test/model", 2);
    session
}

fn set_budget(session: &mut Session, micros: u64) -> Decided {
    let from = session.state().profile.setup.clone();
    let mut to = from.clone();
    to.cost_budget_micros = Some(micros);
    session.act(Action::Configure { from, to }).unwrap()
}

#[test]
fn failed_attempts_and_summaries_are_priced_as_steps_are() {
    let mut session = priced();
    session.agent.fallbacks = vec![priced_model("test/cheap", 1)];
    let mut session = session.asking();
    session.model_ends(usage(100), Err(ProviderError::new(FailureKind::Transient, "no")));
    assert_eq!(session.usage().cost_micros, Some(200));
    session.model_ends([text("Done"), usage(30)].concat(), Ok(Finish::Stop));
    assert_eq!(session.usage().cost_micros, Some(230));

    session.act(Action::Compact).unwrap();
    session.run();
    session.model_ends([text("A summary"), usage(4)].concat(), Ok(Finish::Stop));
    assert_eq!((session.usage().total(), session.usage().cost_micros), (134, Some(234)));
}

#[test]
fn an_unknown_price_is_never_zero() {
    let mut session = Session::new().asking();
    session.model_ends([text("Done"), usage(30)].concat(), Ok(Finish::Stop));
    assert_eq!(session.usage().cost_micros, None);

    let mut session = priced().asking();
    session.model_says("The server reports no usage");
    assert!(session.usage().estimated > 0);
    assert_eq!(session.usage().cost_micros, Some(2 * session.usage().estimated));
}

#[test]
fn a_spent_budget_parks_the_session_until_it_is_raised() {
    let mut session = priced();
    set_budget(&mut session, 100);
    let mut session = session.asking();
    session.model_ends([call("lookup", "{}"), usage(50)].concat(), Ok(Finish::ToolCalls));
    assert!(!session.tool_succeeds(0).sends_request());
    assert_eq!(session.status(), (Status::Parked, Some(Reason::CostBudget { micros: 100 })));
    assert_eq!(session.act(Action::Resume).unwrap().names(), [""; 0]);

    assert!(set_budget(&mut session, 101).wakes());
    let resumed = session.run();
    assert!(resumed.sends_request() && resumed.names().is_empty());
}

#[test]
fn a_budget_of_money_refuses_a_model_without_a_price() {
    let mut session = Session::new();
    set_budget(&mut session, 100);
    session.prompt("p1");
    assert!(!session.run().sends_request());
    assert_eq!(session.status().1, Some(Reason::UnpricedModel { model: "test/model".into() }));

    session.agent.model = priced_model("test/priced", 1);
    session.agent.fallbacks = vec![ModelSpec::new("test/model"), priced_model("test/last", 1)];
    session.act(Action::SwitchModel(Some("priced".into()))).unwrap();
    assert_eq!(session.run().asks(), Some("test/priced"));
    assert_eq!(session.model_fails(FailureKind::Quota).asks(), Some("test/last"));
}

#[test]
fn children_share_the_money_that_is_left() {
    let mut session = priced();
    set_budget(&mut session, 1000);
    let mut session = session.asking();
    let calls = [call("task", "{}"), call("task", "{}"), usage(100)].concat();
    session.model_ends(calls, Ok(Finish::ToolCalls));
    let shares = [0, 1].map(|part| {
        let delegated = session.tool_suspends(part, Suspension::Child(Task::new("Go").into()));
        let E::ChildRequested { child, .. } = &delegated.events[0].body else { panic!() };
        child.cost_budget_micros
    });
    assert_eq!(shares, [Some(400), Some(400)]);
}
