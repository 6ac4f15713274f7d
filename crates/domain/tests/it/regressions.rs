//! Corners that random games seldom reach, each in its shortest form.

use abide_domain::{Event, EventBody as E, Trust};
use abide_schema::{Delivery, Prompt, StreamItem};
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
    log.pop_if(|event| event.body == E::RecoveryContinued {}).unwrap();
    let body = E::Detached { pool: "other".into(), attributes: [].into(), untrusted: false };
    log.push(Event { seq: log.len() as u64, time: log[0].time, body });

    let mut copy = World::empty("s1".parse().unwrap());
    copy.decide(|decision, now| decision.import(log, Trust::Data, now));
    copy.assert_owes_nothing();
}
