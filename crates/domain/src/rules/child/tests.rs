//! Parents and children together, with the deliveries between them made by hand.

use std::sync::Arc;

use abide_schema::{CallState, FailureKind, Finish, OutcomeStatus, Reason, Rule, Setup, Status};

use crate::{
    Action, Policy, Rejection,
    machine::testing::{Decided, HOUR, Session, admission, call, text, usage},
    ports::{Due, Suspension, Task},
};

fn delegate(session: &mut Session, part: usize, task: Task) -> Decided {
    session.tool_suspends(part, Suspension::Child(Box::new(task)))
}

/// Has a session that has been asked call `task` so many times.
fn delegate_times(session: &mut Session, children: usize) {
    session.model_calls(&vec!["task"; children]);
    (0..children).for_each(|part| drop(delegate(session, part, Task::new("Do it"))));
}

fn parent() -> Session {
    let mut session = Session::new().with_waits().asking();
    delegate_times(&mut session, 1);
    session
}

/// Makes the first delivery that `from` owes.
fn deliver(from: &mut Session, to: &mut Session) -> Decided {
    let outgoing = from.state().outgoing().remove(0);
    assert_eq!(outgoing.to, to.state().profile.id);
    let decided = to.act(outgoing.action).unwrap();
    from.act(Action::RecordDelivered(vec![(outgoing.id, Ok(()))])).unwrap();
    decided
}

fn start_child(parent: &mut Session) -> Session {
    let mut child =
        Session::empty(parent.state().outgoing()[0].to.clone(), Policy::default()).with_waits();
    deliver(parent, &mut child);
    child
}

fn with_budget(tokens: u64) -> Session {
    let mut session = Session::new().with_waits();
    let mut to = Setup::default();
    to.token_budget = Some(tokens);
    session.act(Action::Configure { from: Setup::default(), to }).unwrap();
    session.asking()
}

#[test]
fn a_child_is_started_once_and_its_answer_is_the_calls_result() {
    let mut parent = parent();
    assert!(!parent.has_claim() && parent.state().due_at() == Some(Due::WITHOUT_SLOT));
    let start = parent.state().outgoing().remove(0);
    let mut child = start_child(&mut parent);
    assert_eq!(parent.state().due_at(), None);
    assert_eq!(parent.status().1, Some(Reason::Child { session: start.to, message: None }));

    child.run();
    child.model_says("It is done");
    let outcome = child.state().outgoing().remove(0);
    assert_eq!(deliver(&mut child, &mut parent).names(), ["child.ended", "tool.success"]);

    assert_eq!(parent.calls(), [CallState::Completed { output: "It is done".into() }]);
    assert!(child.act(start.action).unwrap().events.is_empty());
    assert!(parent.act(outcome.action).unwrap().events.is_empty());
    assert_eq!((child.state().due_at(), child.status().0), (None, Status::Idle));
}

#[test]
fn an_interrupt_ends_only_after_the_children_have() {
    let mut parent = parent();
    let mut child = start_child(&mut parent);
    child.run();

    parent.act(Action::Interrupt).unwrap();
    deliver(&mut parent, &mut child);
    assert!(parent.run().events.is_empty() && parent.state().due_at().is_none());

    child.run();
    deliver(&mut child, &mut parent);
    parent.run();
    assert_eq!(parent.outcome("p1"), Some((OutcomeStatus::Interrupted, None)));
}

#[test]
fn a_child_that_is_interrupted_before_it_exists_never_runs() {
    let mut parent = parent();
    parent.act(Action::Interrupt).unwrap();

    let mut child = start_child(&mut parent);

    assert!(!child.run().sends_request());
    deliver(&mut child, &mut parent);
    assert_eq!(parent.failure_of_call(0).kind, FailureKind::Interrupted);
}

#[test]
fn a_deadline_is_inherited_and_each_child_keeps_it_itself() {
    let mut parent = Session::new().with_waits().calling(&["task"]);
    delegate(&mut parent, 0, Task::new("Hurry").timeout(HOUR));
    let mut child = start_child(&mut parent);
    child.run();
    child.model_calls(&["task"]);
    delegate(&mut child, 0, Task::new("Take your time").timeout(9 * HOUR));
    let mut grandchild = start_child(&mut child);
    grandchild.run();
    grandchild.model_calls(&["deploy"]);

    for session in [&mut grandchild, &mut child] {
        assert_eq!(session.wait_until_due(), HOUR);
        session.fire_deadlines();
    }
    grandchild.run();
    deliver(&mut grandchild, &mut child);
    child.run();
    deliver(&mut child, &mut parent);

    assert_eq!(parent.failure_of_call(0).kind, FailureKind::Timeout);
}

#[test]
fn children_share_what_is_left_of_the_budget_and_return_the_rest() {
    let mut parent = with_budget(1000);
    let calls = [call("task", "{}"), call("task", "{}"), usage(200)].concat();
    assert!(parent.model_streams(calls).started().is_empty());
    assert_eq!(parent.model_ends(Vec::new(), Ok(Finish::ToolCalls)).started_parts(), [0, 1]);
    (0..2).for_each(|part| drop(delegate(&mut parent, part, Task::new("Do it"))));
    let [mut thrifty, mut lavish] = [(); 2].map(|()| start_child(&mut parent));
    assert_eq!([&thrifty, &lavish].map(|it| it.state().profile.setup.token_budget), [Some(400); 2]);

    thrifty.run();
    thrifty.model_ends([text("Done"), usage(50)].concat(), Ok(Finish::Stop));
    lavish.run();
    lavish.model_ends([call("charge", "{}"), usage(400)].concat(), Ok(Finish::ToolCalls));
    lavish.tool_succeeds(0);
    deliver(&mut thrifty, &mut parent);
    deliver(&mut lavish, &mut parent);

    assert!(parent.failure_of_call(1).message.contains("share of the token budget, 400 tokens"));
    parent.run();
    parent.model_ends([call("task", "{}"), usage(50)].concat(), Ok(Finish::ToolCalls));
    delegate(&mut parent, 0, Task::new("Go on"));
    let mut third = start_child(&mut parent);
    assert_eq!(third.state().profile.setup.token_budget, Some(300));

    third.run();
    third.model_ends([text("Done"), usage(300)].concat(), Ok(Finish::Stop));
    deliver(&mut third, &mut parent);
    parent.run();
    assert_eq!(parent.status(), (Status::Parked, Some(Reason::TokenBudget { budget: 1000 })));
}

#[test]
fn a_call_past_a_limit_of_the_tree_is_told_which() {
    type Change = fn(&mut Policy);
    let limits: [(Change, &str); 3] = [
        (|policy| policy.max_depth = 0, "nested 0 deep"),
        (|policy| policy.max_children = 2, "at most 2 may work for you at once"),
        (|policy| policy.max_descendants = 2, "may use 2 sub-agents"),
    ];
    for (limit, cause) in limits {
        let mut session = Session::with_policy(limit).with_waits().asking();

        delegate_times(&mut session, 3);

        assert!(session.failure_of_call(2).message.contains(cause), "{cause}");
    }
}

#[test]
fn finished_children_count_towards_the_size_of_the_tree_until_the_turn_ends() {
    let mut parent =
        Session::with_policy(|policy| policy.max_descendants = 1).with_waits().asking();
    delegate_times(&mut parent, 1);
    let mut child = start_child(&mut parent);
    child.run();
    delegate_times(&mut child, 1);
    assert!(child.failure_of_call(0).message.contains("may use 0 sub-agents"));
    child.model_says("Done");
    deliver(&mut child, &mut parent);
    parent.run();

    delegate_times(&mut parent, 1);
    assert!(!parent.state().has_outgoing());

    parent.model_says("Done");
    parent.prompt("p2");
    parent.run();
    delegate_times(&mut parent, 1);
    assert!(parent.state().has_outgoing());
}

#[test]
fn a_child_has_no_tool_or_permission_that_its_parent_lacks() {
    let mut parent = parent();
    let mut child = start_child(&mut parent);
    parent.agent.tools =
        parent.agent.tools.iter().filter(|it| it.name != "export").cloned().collect();
    parent.agent.rules.push(Rule::deny("charge"));
    child.agent.rules.push(Rule::allow("*"));
    child.change_tool("deploy", |tool| tool.needs_approval = false);
    child.agent = child.agent.clone().within(Arc::new(parent.agent.clone()), &[]);
    child.run();

    assert_eq!(child.model_calls(&["export", "charge", "deploy", "lookup"]).started_parts(), [3]);

    assert_eq!(
        [0, 1].map(|call| child.failure_of_call(call).kind),
        [FailureKind::InvalidCall, FailureKind::Denied]
    );
    assert_eq!(child.pending_requests().len(), 1);
}

#[test]
fn a_child_cannot_be_set_up_anew_or_be_given_work_after_its_task() {
    let mut child = start_child(&mut parent());
    let mut to = Setup::default();
    to.directory = Some("/".into());
    assert!(matches!(
        child.act(Action::Configure { from: Setup::default(), to }),
        Err(Rejection::Conflict(_))
    ));
    child.run();
    child.model_says("Done");

    for action in [Action::Admit(admission("more")), Action::Compact, Action::StageRevert(0)] {
        assert!(
            matches!(child.act(action), Err(Rejection::Conflict(why)) if why.contains("fork it"))
        );
    }
}

#[test]
fn a_start_that_is_refused_fails_the_call() {
    let mut parent = parent();
    let start = parent.state().outgoing().remove(0);
    let refusal = Session::new().act(start.action).unwrap_err().to_string();

    parent.act(Action::RecordDelivered(vec![(start.id, Err(refusal))])).unwrap();

    assert!(parent.failure_of_call(0).message.contains("another session has the id"));
}

#[test]
fn a_working_child_can_be_steered_and_takes_no_queued_prompt() {
    let mut child = start_child(&mut parent());
    let queued = crate::Admission { delivery: abide_schema::Delivery::Queue, ..admission("later") };

    assert!(matches!(child.act(Action::Admit(queued)), Err(Rejection::Conflict(_))));
    assert_eq!(child.act(Action::Admit(admission("hint"))).unwrap().names(), ["prompt.admitted"]);
}

#[test]
fn a_prompt_that_a_child_has_not_reached_is_cancelled_with_its_task() {
    let mut child = start_child(&mut parent());
    child.run();
    child.act(Action::Admit(admission("hint"))).unwrap();

    child.act(Action::Interrupt).unwrap();
    child.model_says("Too late");

    assert_eq!(child.outcome("hint"), Some((abide_schema::OutcomeStatus::Cancelled, None)));
}

#[test]
fn a_parent_keeps_its_agent_while_a_child_works() {
    let mut parent = parent();

    let switched = parent.act(Action::SwitchAgent(Some("other".into())));

    assert!(matches!(switched, Err(Rejection::Conflict(why)) if why.contains("sub-agents")));
    assert!(parent.act(Action::SwitchAgent(None)).is_ok());
}
