//! What holds whatever happens. [`World`] checks the invariants of each decision on the way.

use abide_testkit::amend;
use std::{cell::RefCell, collections::BTreeSet};

use abide_domain::{
    Event, EventBody as E, LogCheck, MessageReader, Rebuild, State, Trust, evolve,
    projection::Projections,
};
use abide_schema::{Delivery, Prompt};
use proptest::{
    collection::vec,
    prelude::*,
    sample::Index,
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::Value;

use crate::{
    moves::{admit, game},
    world::World,
};

/// `PROPTEST_CASES` asks for more than `cases`, and `PROPTEST_RNG_SEED` for others.
fn for_all<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let mut config = Config { failure_persistence: None, ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = cases;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(3);
    }
    let result = TestRunner::new(config).run(&strategy, |value| {
        test(value);
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

fn fold(mut state: State, log: &[Event]) -> State {
    log.iter().skip(state.length() as usize).for_each(|event| evolve(&mut state, event));
    state
}

pub(crate) fn assert_replays(world: &World) {
    let id = &world.state().profile().id;
    assert_eq!(&fold(State::new(id.clone()), &world.log), world.state());
    if let Some(checkpoint) = &world.rows.checkpoint {
        assert_eq!(&fold(State::restore(checkpoint).unwrap(), &world.log), world.state());
    }
    let (mut rebuild, mut rows) = (Rebuild::new(id.clone()), Projections::default());
    world.log.iter().for_each(|event| rebuild.feed(event));
    rebuild.finish().into_iter().for_each(|change| rows.apply(change));
    assert_eq!(rows, world.rows);
    for row in rows.messages.values() {
        let event = |seq| &world.log[seq as usize];
        let reader = MessageReader::begin(event(row.seq), event(MessageReader::source(row)));
        assert_eq!(reader.unwrap().finish().body.kind(), row.kind);
    }
}

#[test]
fn any_game_keeps_the_invariants_and_can_be_finished() {
    let seen = RefCell::new(BTreeSet::new());
    for_all(800, game(120), |game| {
        let mut world = World::after(&game);
        world.finish();
        let logs = world.children.values().chain([&world]).flat_map(|it| &it.log);
        seen.borrow_mut().extend(logs.map(|event| event.body.kind()));
    });
    let missed: Vec<_> = E::KINDS.iter().filter(|kind| !seen.borrow().contains(*kind)).collect();
    assert!(missed.is_empty(), "no game led to {missed:?}");
}

#[test]
fn the_log_gives_the_live_state_and_rows() {
    for_all(300, game(100), |game| assert_replays(&World::after(&game)));
}

#[test]
fn a_log_cut_at_any_event_recovers_to_idle() {
    for_all(30, (game(70), any::<bool>()), |(game, claimed)| {
        let world = World::after(&game);
        for length in 1..=world.log.len() {
            World::replaying(&world.state().profile().id, &world.log[..length], claimed).finish();
        }
    });
}

#[test]
fn a_senseless_log_owes_nothing_once_it_is_imported() {
    let picks = vec((any::<Index>(), 1..6_usize, prop::option::weighted(0.2, 0..4_usize)), 0..40);
    for_all(300, (game(80), picks, any::<bool>()), |(game, picks, own)| {
        let source = World::after(&game).log;
        let (mut check, mut seq) = (LogCheck::default(), 0);
        let picked = picks.into_iter().flat_map(|(start, length, distortion)| {
            let run = source.iter().skip(start.index(source.len())).take(length);
            run.map(move |it| distortion.and_then(|n| distort(it, n)).unwrap_or(it.clone()))
        });
        for event in [source[0].clone()].into_iter().chain(picked) {
            seq += u64::from(check.feed(&amend!(event, seq).encode().unwrap()).is_ok());
        }

        let (id, log) = check.finish().unwrap();
        let mut world = World::empty(id);
        world.checker = None;
        let trust = if own { Trust::Own } else { Trust::Data };
        world.decide(|decision, now| decision.import(log, trust, now));
        world.assert_owes_nothing();
        assert_replays(&world);

        world.act(&admit("afterwards", Prompt::new("Go on"), Delivery::Steer, true));
        world.finish();
    });
}

/// The event with every number replaced, if it can still be read then.
fn distort(event: &Event, choice: usize) -> Option<Event> {
    fn replace(value: &mut Value, number: u64) {
        match value {
            Value::Number(_) => *value = number.into(),
            Value::Array(items) => items.iter_mut().for_each(|item| replace(item, number)),
            Value::Object(map) => map.values_mut().for_each(|item| replace(item, number)),
            _ => {}
        }
    }
    let mut body = serde_json::to_value(&event.body).unwrap();
    replace(&mut body, [0, 1, u32::MAX.into(), u64::MAX][choice]);
    Some(amend!(event.clone(), body: serde_json::from_value(body).ok()?))
}
