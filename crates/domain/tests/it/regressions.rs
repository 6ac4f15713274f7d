//! Corners that random games seldom reach, each in its shortest form.

use abide_domain::{Action, EventBody as E, Trust};
use abide_schema::{Delivery, FailureKind, Prompt, StreamItem};
use abide_testkit::amend;
use serde_json::Value;

use crate::{
    moves::{Move, admit, part},
    properties::assert_replays,
    world::World,
};

/// A session whose first request has had these items so far.
fn streamed(items: Vec<StreamItem>) -> World {
    let prompt = Move::Act(admit("p1", Prompt::new("Hi"), Delivery::Steer, true));
    World::after(&vec![(prompt, true), (Move::Stream(items, None), true)])
}

#[test]
fn opaque_null_is_the_same_before_and_after_a_restart() {
    let start = StreamItem::TextStart { id: "t".into() };
    assert_replays(&streamed(part("t", start, "Hello", Some(Value::Null))));
}

#[test]
fn a_continuation_that_is_detached_is_no_longer_pending() {
    let mut world = streamed(Vec::new());
    world.play(Move::Crash);
    world.advance();
    let mut log = world.log;
    log.pop_if(|event| matches!(event.body, E::RecoveryContinued { .. })).unwrap();
    let body = serde_json::from_str(r#"{"session.next.detached.1": {"pool": "other"}}"#).unwrap();
    log.push(amend!(log[0].clone(), seq: log.len() as u64, body));

    let mut copy = World::empty("s1".parse().unwrap());
    copy.decide(|decision, now| decision.import(log, Trust::Data, now));
    copy.assert_owes_nothing();
}

#[test]
fn a_call_that_waits_to_run_again_is_never_said_not_to_have_run() {
    let start = StreamItem::CallStart { id: "c".into(), name: "lookup".into(), hosted: false };
    let mut world = streamed(part("c", start, "{}", None));
    world.play(Move::Crash);
    world.advance();
    world.log.pop_if(|event| matches!(event.body, E::ToolStarted { part: 0, .. })).unwrap();

    let mut world = World::replaying(&world.state().profile().id, &world.log, false);
    world.act(&Action::Interrupt);
    world.finish();
    let told = world.log.iter().find_map(|event| match &event.body {
        E::ToolFailed { error, .. } => Some(error.kind),
        _ => None,
    });
    assert_eq!(told, Some(FailureKind::UnknownOutcome));
}
