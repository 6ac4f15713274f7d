//! Run slots. Tenants take turns for them, and in each the work that has waited longest goes first.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker},
};

use abide_domain::Rejection;
use abide_schema::{SessionId, Tenant, Timestamp};
use tokio::sync::Notify;

use super::limits::LimitsByTenant;
use crate::shared::lock;

/// Since when a request's work has waited, and then the order of the requests.
type Place = (Timestamp, u64);

/// A due session that has no driver here yet.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Queued {
    pub(crate) since: Timestamp,
    pub(crate) session: SessionId,
}

/// Limits how many sessions run at once.
///
/// Work waits in two places: drivers have asked for a slot, and the store has due sessions that no
/// driver has loaded. A free slot is never given to a driver while the store is known to have work
/// that comes first. The scanner is asked to bring that work instead.
pub(crate) struct Slots {
    count: usize,
    queues: Mutex<Queues>,
    /// Notified when a slot is free for the backlog.
    pub(crate) wanted_by_backlog: Notify,
}

struct Queues {
    free: usize,
    /// Numbers both requests and turns.
    counter: u64,
    /// Before the first scan, anything could be in the store.
    has_scanned: bool,
    limits: LimitsByTenant,
    /// Only the tenants that have work here.
    by_tenant: BTreeMap<Option<Tenant>, Queue>,
    /// When a slot was last given out.
    last_turn: u64,
}

/// One tenant's work.
struct Queue {
    running: usize,
    max_running: usize,
    /// When it last got a slot. A newcomer goes just before the tenant that got the last one.
    turn: u64,
    waiting: BTreeMap<Place, Option<Waker>>,
    /// The oldest of its due sessions in the store, as of the last scan.
    backlog: VecDeque<Queued>,
}

/// A request for a slot, and then the slot. Dropping it withdraws the one or frees the other.
pub(crate) struct Slot {
    slots: Arc<Slots>,
    tenant: Option<Tenant>,
    place: Place,
}

impl Slots {
    pub(crate) fn new(count: usize, limits: LimitsByTenant) -> Arc<Self> {
        let queues = Queues {
            free: count,
            counter: 0,
            has_scanned: false,
            limits,
            by_tenant: BTreeMap::new(),
            last_turn: 0,
        };
        Arc::new(Self { count, queues: Mutex::new(queues), wanted_by_backlog: Notify::new() })
    }

    /// Asks for a slot, for work that has waited since then.
    pub(crate) fn request(self: &Arc<Self>, tenant: Option<Tenant>, since: Timestamp) -> Slot {
        let mut queues = lock(&self.queues);
        let place = queues.enqueue(&tenant, since);
        self.grant(&mut queues);
        Slot { slots: self.clone(), tenant, place }
    }

    /// How many slots are free with nothing waiting for them.
    pub(crate) fn spare(&self) -> usize {
        lock(&self.queues).spare()
    }

    pub(crate) fn free(&self) -> usize {
        lock(&self.queues).free
    }

    pub(crate) fn running(&self) -> usize {
        self.count - self.free()
    }

    /// Whether a slot is free that `tenant` may have.
    pub(crate) fn has_free(&self, tenant: Option<&Tenant>) -> bool {
        let queues = lock(&self.queues);
        queues.free > 0 && queues.by_tenant.get(&tenant.cloned()).is_none_or(|it| it.room() > 0)
    }

    /// Refuses a tenant that is at its limit, or that has its even share of slots that are all in use.
    pub(crate) fn check_room(&self, tenant: Option<&Tenant>) -> Result<(), Rejection> {
        let queues = lock(&self.queues);
        let Some(own) = queues.by_tenant.get(&tenant.cloned()) else { return Ok(()) };
        let load = own.running + own.length();
        let why = if load >= own.max_running {
            format!(
                "the tenant is running as many sessions as it may, which is {}",
                own.max_running
            )
        } else if queues.spare() == 0 && load >= self.count.div_ceil(queues.by_tenant.len()) {
            "the server is running as many sessions as it can".to_owned()
        } else {
            return Ok(());
        };
        Err(Rejection::RunLimit(why))
    }

    /// Since when the work that comes before more of `tenant`'s has waited, if it must wait for a
    /// run to end. Another tenant's work counts as older than any.
    pub(crate) fn contended_since(&self, tenant: Option<&Tenant>) -> Option<Timestamp> {
        let queues = lock(&self.queues);
        let own = queues.by_tenant.get(&tenant.cloned())?;
        let is_full = queues.free == 0;
        let is_rival = |(other, queue): (&Option<Tenant>, &Queue)| {
            other.as_ref() != tenant && queue.demand() > 0
        };
        if is_full && queues.by_tenant.iter().any(is_rival) {
            return Some(Timestamp(i64::MIN));
        }
        own.oldest().filter(|_| is_full || own.room() == 0)
    }

    /// Replaces the backlog with the result of a scan, oldest first.
    pub(crate) fn set_backlog(&self, backlog: impl IntoIterator<Item = Queued>) {
        let mut queues = lock(&self.queues);
        queues.has_scanned = true;
        queues.by_tenant.values_mut().for_each(|queue| queue.backlog.clear());
        for queued in backlog {
            queues.of(&queued.session.tenant()).backlog.push_back(queued);
        }
        self.grant(&mut queues);
    }

    /// Takes the sessions whose turn it is off the backlog, each with its slot.
    pub(crate) fn take_backlog(self: &Arc<Self>) -> Vec<(SessionId, Slot)> {
        let mut queues = lock(&self.queues);
        let mut taken = Vec::new();
        while let Some(tenant) = queues.grant_to_drivers()
            && let Some(Queued { since, session }) = queues.of(&tenant).backlog.pop_front()
        {
            let place = queues.enqueue(&tenant, since);
            taken.push((session, Slot { slots: self.clone(), tenant, place }));
        }
        taken
    }

    pub(crate) fn backlog_length(&self) -> usize {
        lock(&self.queues).by_tenant.values().map(|queue| queue.backlog.len()).sum()
    }

    fn grant(&self, queues: &mut Queues) {
        if queues.grant_to_drivers().is_some() {
            self.wanted_by_backlog.notify_one();
        }
        queues.by_tenant.retain(|_, queue| queue.running + queue.length() > 0);
    }
}

impl Queues {
    fn of(&mut self, tenant: &Option<Tenant>) -> &mut Queue {
        self.by_tenant.entry(tenant.clone()).or_insert_with(|| Queue {
            running: 0,
            max_running: self.limits.of(tenant.as_ref()).max_runs.unwrap_or(usize::MAX),
            turn: self.last_turn.saturating_sub(1),
            waiting: BTreeMap::new(),
            backlog: VecDeque::new(),
        })
    }

    fn enqueue(&mut self, tenant: &Option<Tenant>, since: Timestamp) -> Place {
        self.counter += 1;
        let place = (since, self.counter);
        self.of(tenant).waiting.insert(place, None);
        place
    }

    fn spare(&self) -> usize {
        self.free.saturating_sub(self.by_tenant.values().map(Queue::demand).sum())
    }

    /// Gives out slots until none can be, or until the next is for a session that is still in the
    /// store. It then returns that session's tenant.
    fn grant_to_drivers(&mut self) -> Option<Option<Tenant>> {
        while self.has_scanned && self.free > 0 {
            let candidates = self.by_tenant.iter_mut().filter(|(_, queue)| queue.demand() > 0);
            let (tenant, queue) =
                candidates.min_by_key(|(_, queue)| (queue.running, queue.turn))?;
            let oldest = queue.oldest();
            let Some(driver) = queue.waiting.first_entry().filter(|it| Some(it.key().0) == oldest)
            else {
                return Some(tenant.clone());
            };
            driver.remove().into_iter().for_each(Waker::wake);
            self.free -= 1;
            self.counter += 2;
            self.last_turn = self.counter;
            queue.turn = self.counter;
            queue.running += 1;
        }
        None
    }
}

impl Queue {
    fn length(&self) -> usize {
        self.waiting.len() + self.backlog.len()
    }

    fn room(&self) -> usize {
        self.max_running.saturating_sub(self.running)
    }

    /// How many more slots it would take now.
    fn demand(&self) -> usize {
        self.length().min(self.room())
    }

    fn oldest(&self) -> Option<Timestamp> {
        let waiting = self.waiting.first_key_value().map(|((since, _), _)| *since);
        waiting.into_iter().chain(self.backlog.front().map(|queued| queued.since)).min()
    }
}

impl Slot {
    /// Ready once the slot has been granted.
    pub(crate) fn poll_granted(&self, cx: &Context<'_>) -> Poll<()> {
        match lock(&self.slots.queues).of(&self.tenant).waiting.get_mut(&self.place) {
            Some(waker) => {
                *waker = Some(cx.waker().clone());
                Poll::Pending
            }
            None => Poll::Ready(()),
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut queues = lock(&self.slots.queues);
        let queue = queues.of(&self.tenant);
        if queue.waiting.remove(&self.place).is_none() {
            queue.running -= 1;
            queues.free += 1;
        }
        self.slots.grant(&mut queues);
    }
}

#[cfg(test)]
mod tests {
    use abide_domain::TenantLimits;

    use super::*;

    fn is_granted(slot: &Slot) -> bool {
        slot.poll_granted(&Context::from_waker(Waker::noop())).is_ready()
    }

    fn queued(since: i64) -> Queued {
        Queued { since: Timestamp(since), session: format!("s{since}").parse().unwrap() }
    }

    #[test]
    fn nothing_is_granted_before_the_first_scan() {
        let slots = Slots::new(1, LimitsByTenant::default());
        let slot = slots.request(None, Timestamp(5));
        assert!(!is_granted(&slot));
        slots.set_backlog([]);
        assert!(is_granted(&slot));
    }

    #[test]
    fn a_freed_slot_goes_to_the_oldest_of_the_drivers_and_the_backlog() {
        let slots = Slots::new(1, LimitsByTenant::default());
        slots.set_backlog([]);
        let running = slots.request(None, Timestamp(9));
        slots.set_backlog([queued(2), queued(4)]);
        let [youngest, oldest, middle] =
            [5, 1, 3].map(|since| slots.request(None, Timestamp(since)));
        assert_eq!(slots.contended_since(None), Some(Timestamp(1)));

        drop(running);
        assert!(is_granted(&oldest) && slots.take_backlog().is_empty());
        drop(oldest);
        assert!(!is_granted(&middle));
        let (session, second) = slots.take_backlog().pop().unwrap();
        assert!(session.as_str() == "s2" && is_granted(&second));
        drop(second);
        assert!(is_granted(&middle) && !is_granted(&youngest));
    }

    #[test]
    fn a_withdrawn_request_frees_nothing() {
        let slots = Slots::new(1, LimitsByTenant::default());
        slots.set_backlog([]);
        let _running = slots.request(None, Timestamp(1));
        drop(slots.request(None, Timestamp(2)));
        assert_eq!((slots.free(), slots.contended_since(None)), (0, None));
    }

    fn tenant(name: &str) -> Option<Tenant> {
        Some(name.parse().unwrap())
    }

    #[test]
    fn a_tenant_with_a_long_queue_takes_turns_with_the_others() {
        let slots = Slots::new(1, LimitsByTenant::default());
        slots.set_backlog([]);
        let ask = |name, since| (name, slots.request(tenant(name), Timestamp(since)));
        let mut waiting = Vec::from_iter((0..4).map(|since| ask("busy", since)));
        waiting.extend([ask("quiet", 8), ask("quiet", 9)]);
        let mut order = Vec::new();
        while let Some(next) = waiting.iter().position(|(_, slot)| is_granted(slot)) {
            order.push(waiting.remove(next).0);
        }
        assert_eq!(order, ["busy", "quiet", "busy", "quiet", "busy", "busy"]);
    }

    #[test]
    fn only_a_tenant_at_its_limit_or_its_share_is_refused() {
        let mut limits = LimitsByTenant::default();
        limits.named.insert("small".parse().unwrap(), TenantLimits::default().max_runs(1));
        let slots = Slots::new(3, limits);
        slots.set_backlog([]);
        let ask = |name| slots.request(tenant(name), Timestamp(1));
        let has_room = |name| slots.check_room(tenant(name).as_ref()).is_ok();
        let small = [ask("small"), ask("small")];
        assert_eq!(small.each_ref().map(is_granted), [true, false]);
        assert!(!has_room("small") && has_room("busy"));

        let busy = [ask("busy"), ask("busy")];
        assert!(busy.iter().all(is_granted) && !has_room("busy") && has_room("quiet"));
    }
}
