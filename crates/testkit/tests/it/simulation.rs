//! The quick, fixed share of the simulation. `cargo xtask simulate` runs more.

use std::collections::BTreeSet;

use abide_domain::EventBody;
use abide_testkit::simulate;

#[test]
fn a_fixed_set_of_seeds_keeps_every_promise_and_writes_every_event() {
    let mut missed: BTreeSet<_> = EventBody::KINDS.iter().copied().collect();
    for seed in 0..200 {
        for record in simulate(seed).unwrap().logs.values().flatten() {
            missed.remove(&*record.kind);
        }
    }
    assert!(missed.is_empty(), "no seed led to {missed:?}");
}

#[test]
fn rare_orders_of_events_keep_every_promise() {
    // A refused write before a wait, a revert that holds a prompt for later back, and a callback
    // to a process that was replaced while its tool ran.
    for seed in [1737, 4808, 11103] {
        simulate(seed).unwrap();
    }
}

#[test]
fn a_session_can_be_created_again_after_it_was_deleted_while_being_loaded() {
    for seed in [195_231, 218_430] {
        simulate(seed).unwrap();
    }
}

#[test]
fn a_seed_reproduces_its_run() {
    for seed in 200..230 {
        assert!(simulate(seed).unwrap() == simulate(seed).unwrap(), "the seed {seed} varies");
    }
    assert!(simulate(0).unwrap().occurrences != simulate(1).unwrap().occurrences);
}

#[test]
fn simulated_workers_die_pause_and_lose_responses() {
    let runs = (0..100).filter(|seed| seed % 7 >= 5).map(|seed| simulate(seed).unwrap());
    let seen = BTreeSet::from_iter(runs.flat_map(|run| run.occurrences.into_keys()));
    for what in ["death", "proven dead", "pause", "response lost", "result taken", "result refused"]
    {
        assert!(seen.contains(format!("worker: {what}").as_str()), "no worker's {what}");
    }
}
