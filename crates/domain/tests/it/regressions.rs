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
