use abide_schema::{Schedule, Status};

use super::MAX_SCHEDULES;
use crate::{
    Action, Firing, Lookup, Rejection,
    machine::testing::{Decided, HOUR, Session},
};

fn set(session: &mut Session, name: &str) -> Result<Decided, Rejection> {
    let next = session.now() + HOUR;
    let schedule =
        Schedule::new(name.into(), "0 * * * *".into(), "UTC".into(), "Report".into(), next);
    session.act(Action::SetSchedule(schedule))
}

fn hourly() -> Session {
    let mut session = Session::new();
    set(&mut session, "hourly").unwrap();
    session
}

fn fire(session: &mut Session, is_admitted: bool) -> Vec<String> {
    let firing = Firing { next: session.now() + HOUR, is_admitted };
    let lookup = Lookup { firings: [("hourly".into(), firing)].into(), ..Lookup::default() };
    session.act_with(Action::FireDeadlines, &lookup).unwrap().names().to_vec()
}

#[test]
fn missed_firings_become_one_prompt_named_after_the_first() {
    let mut session = hourly();
    assert_eq!(session.status().0, Status::Idle);
    let first = session.now() + HOUR;
    session.wait(9 * HOUR);
    assert!(set(&mut session, "hourly").unwrap().events.is_empty());

    assert_eq!(fire(&mut session, false), ["schedule.fired", "prompt.admitted"]);

    assert!(fire(&mut session, false).is_empty());
    assert!(session.input(&format!("schedule:hourly:{}", first.0)).wake_pending);
}

#[test]
fn firings_that_find_the_last_one_unfinished_become_one_after_it() {
    let mut session = hourly();
    session.wait_until_due();
    fire(&mut session, false);
    session.run();
    session.model_calls(&["deploy"]);
    session.wait(3 * HOUR);
    assert_eq!(session.state().due_at(), None);

    session.act(Action::Interrupt).unwrap();
    session.run();

    assert_eq!(fire(&mut session, false), ["schedule.fired", "prompt.admitted"]);
    assert!(fire(&mut session, false).is_empty());
}

#[test]
fn a_firing_replaces_one_that_an_interrupt_left_in_the_inbox() {
    let mut session = hourly();
    session.wait_until_due();
    fire(&mut session, false);
    session.act(Action::Interrupt).unwrap();
    session.wait_until_due();

    assert_eq!(
        fire(&mut session, false),
        ["prompt.cancelled", "schedule.fired", "prompt.admitted"]
    );
}

#[test]
fn an_id_that_is_taken_is_not_admitted_again() {
    let mut session = hourly();
    session.wait_until_due();

    assert_eq!(fire(&mut session, true), ["schedule.fired"]);
}

#[test]
fn schedules_are_bounded_named_and_removable() {
    let mut session = hourly();
    assert!(!session.state().is_dormant());
    assert!(matches!(set(&mut session, "every day"), Err(Rejection::Invalid(_))));
    session.act(Action::RemoveSchedule("hourly".into())).unwrap();
    assert_eq!(session.state().due_at(), None);
    assert!(matches!(
        session.act(Action::RemoveSchedule("hourly".into())),
        Err(Rejection::NoSchedule(_))
    ));

    (0..MAX_SCHEDULES).for_each(|number| drop(set(&mut session, &number.to_string()).unwrap()));
    assert!(matches!(set(&mut session, "more"), Err(Rejection::Conflict(_))));
}
