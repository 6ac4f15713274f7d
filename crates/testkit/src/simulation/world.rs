//! What all processes of a simulation share: chance, time and the store.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use abide_schema::SessionId;

use super::deploys::Hold;
use crate::{ManualClock, MemoryStore, checks::Witness, lock};

pub(super) const DELETED: &str = "store: session deleted";

pub(super) struct World {
    pub(super) seed: u64,
    pub(super) clock: ManualClock,
    pub(super) store: MemoryStore,
    pub(super) witness: Arc<Witness>,
    /// Multiplies the odds of every fault. Calm runs get further, and rough ones pile faults up.
    roughness: u64,
    healed: AtomicBool,
    hold: Mutex<Option<Arc<Hold>>>,
    /// The calls that have handed work to the outside service, oldest first.
    pub(super) jobs: Mutex<Vec<(SessionId, String)>>,
    chance: Mutex<fastrand::Rng>,
    occurrences: Mutex<BTreeMap<&'static str, u64>>,
}

impl World {
    pub(super) fn new(seed: u64) -> Arc<Self> {
        let store = MemoryStore::new();
        let mut chance = fastrand::Rng::with_seed(seed);
        Arc::new(Self {
            seed,
            clock: ManualClock::new(),
            witness: Witness::new(Arc::new(store.clone())),
            store,
            roughness: chance.u64(0..4),
            healed: AtomicBool::new(false),
            hold: Mutex::default(),
            jobs: Mutex::default(),
            chance: Mutex::new(chance),
            occurrences: Mutex::default(),
        })
    }

    /// Whether tools sleep, defer and delegate. The other seeds spend all their moves on plain work.
    pub(super) fn has_waits(&self) -> bool {
        self.seed % 5 >= 2
    }

    /// Whether sessions have definitions, whose calls go to workers.
    pub(super) fn has_workers(&self) -> bool {
        self.seed % 7 >= 5
    }

    pub(super) fn number(&self, range: Range<u64>) -> u64 {
        lock(&self.chance).u64(range)
    }

    pub(super) fn bits(&self) -> u128 {
        lock(&self.chance).u128(..)
    }

    pub(super) fn millis(&self, range: Range<u64>) -> Duration {
        Duration::from_millis(self.number(range))
    }

    pub(super) fn one_in(&self, odds: u64) -> bool {
        self.number(0..odds) == 0
    }

    pub(super) fn pick<T: Clone>(&self, items: &[T]) -> Option<T> {
        items.get(self.number(0..items.len().max(1) as u64) as usize).cloned()
    }

    /// The time between two moves: mostly within a step, and sometimes past a lease.
    pub(super) fn gap(&self) -> Duration {
        self.millis(0..[2, 30, 30, 200, 200, 200, 600, 2500][self.number(0..8) as usize])
    }

    /// Whether the fault `name` strikes now, which in mild weather it does one time in `odds`.
    pub(super) fn strikes(&self, name: &'static str, odds: u64) -> bool {
        let strikes = !self.is_healed() && self.number(0..odds) < self.roughness;
        if strikes {
            self.count(name);
        }
        strikes
    }

    pub(super) fn heal(&self) {
        self.healed.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_healed(&self) -> bool {
        self.healed.load(Ordering::Relaxed)
    }

    /// What new requests and calls must wait for, if anything.
    pub(super) fn hold(&self) -> Option<Arc<Hold>> {
        lock(&self.hold).clone()
    }

    pub(super) fn replace_hold(&self, next: Option<Arc<Hold>>) -> Option<Arc<Hold>> {
        std::mem::replace(&mut lock(&self.hold), next)
    }

    /// Returns how often it has now occurred.
    pub(super) fn count(&self, name: &'static str) -> u64 {
        let mut occurrences = lock(&self.occurrences);
        let count = occurrences.entry(name).or_default();
        *count += 1;
        *count
    }

    pub(super) fn times(&self, name: &str) -> u64 {
        lock(&self.occurrences).get(name).copied().unwrap_or_default()
    }

    pub(super) fn occurrences(&self) -> BTreeMap<&'static str, u64> {
        lock(&self.occurrences).clone()
    }
}
