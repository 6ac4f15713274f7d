use super::{CHECKPOINT_VERSION, Loader};
use crate::{Action, State, machine::testing::Session, projection::Checkpoint};

fn compact(session: &mut Session) -> Checkpoint {
    session.act(Action::Compact).unwrap();
    session.run();
    session.model_says("A summary");
    session.rows.checkpoint.clone().unwrap()
}

/// A session that has been compacted and has gone on since, and its checkpoint.
fn compacted() -> (Session, Checkpoint) {
    let mut session = Session::new().asking();
    session.model_says("An answer");
    let checkpoint = compact(&mut session);
    session.prompt("p2");
    session.run();
    session.model_says("Another answer");
    (session, checkpoint)
}

/// Returns how many events had to be read, too.
fn load(session: &Session, stored: &Checkpoint) -> (usize, State, Option<Checkpoint>) {
    let mut loader = Loader::new(session.state().profile.id.clone(), Some(stored));
    let rest = &session.log[loader.next() as usize..];
    rest.iter().for_each(|record| loader.feed(record).unwrap());
    let (state, replacement) = loader.finish();
    (rest.len(), state, replacement)
}

#[test]
fn a_current_checkpoint_spares_the_events_before_it() {
    let (session, checkpoint) = compacted();
    let later = session.log.len() - checkpoint.seq as usize - 1;

    assert_eq!(load(&session, &checkpoint), (later, session.state().clone(), None));
}

#[test]
fn an_older_or_damaged_checkpoint_is_replaced_after_a_replay() {
    let (session, current) = compacted();
    let older = Checkpoint { version: CHECKPOINT_VERSION - 1, ..current.clone() };
    let damaged = Checkpoint { state: "{}".into(), ..current.clone() };

    for stored in [older, damaged] {
        let replayed = (session.log.len(), session.state().clone(), Some(current.clone()));
        assert_eq!(load(&session, &stored), replayed);
    }
}

#[test]
fn a_newer_releases_checkpoint_is_left_alone() {
    let (session, current) = compacted();
    let newer = Checkpoint { version: CHECKPOINT_VERSION + 1, ..current };

    assert_eq!(load(&session, &newer), (session.log.len(), session.state().clone(), None));
}

#[test]
fn a_replacement_never_overwrites_a_later_checkpoint() {
    let (mut session, first) = compacted();
    compact(&mut session);

    assert_eq!(load(&session, &Checkpoint { version: 0, ..first }).2, None);
}
