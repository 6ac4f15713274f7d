//! A store that fails on cue, around any other.

mod port;

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use abide_domain::ports::{Append, EventStore, Extent, StoreError, Token};
use abide_schema::{SessionId, Timestamp};
use async_trait::async_trait;
use futures_util::future::pending;
use tokio_util::sync::CancellationToken;

use crate::{Gate, lock};

/// Which appends a [`Fault`] strikes.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trigger {
    /// The append with this number, counting this store's from 0.
    Nth(usize),
    /// One that has an event of this name, such as `tool.success`.
    Event(&'static str),
    /// Any.
    Any,
}

/// What happens to an append.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Fault {
    /// It is refused, as by a constraint. Trying again is not expected to help.
    Refuse,
    /// It does not commit, and the store is reported unavailable.
    Unavailable,
    /// It commits, and the store is reported unavailable all the same.
    CommitThenFail,
    /// It waits at the gate, and then commits.
    Stall(Gate),
    /// It commits, and its answer waits at the gate.
    CommitThenStall(Gate),
    /// The process dies before it commits.
    CrashBefore,
    /// It commits, and the process dies before it learns of that. So a wake is lost, too.
    CrashAfter,
}

/// What lies between a process and its store.
#[async_trait]
pub(crate) trait Link: Send + Sync {
    /// Comes before each call. With an error the call is not made.
    async fn depart(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// Comes after each call.
    async fn arrive(&self) {}

    /// Takes the place of the store's own.
    async fn append(&self, append: Arc<Append>) -> Result<Option<Token>, StoreError>;

    /// Takes the place of the store's own.
    async fn delete(
        &self,
        session: &SessionId,
        expected: Extent,
        now: Timestamp,
    ) -> Result<(), StoreError>;
}

struct Direct(Arc<dyn EventStore>);

#[async_trait]
impl Link for Direct {
    async fn append(&self, append: Arc<Append>) -> Result<Option<Token>, StoreError> {
        self.0.append(append).await
    }

    async fn delete(
        &self,
        session: &SessionId,
        expected: Extent,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        self.0.delete(session, expected, now).await
    }
}

struct Injection {
    trigger: Trigger,
    fault: Fault,
    once: bool,
}

#[derive(Default)]
struct Plan {
    injections: Vec<Injection>,
    appends: usize,
    pause: Option<Gate>,
}

/// One process's view of a store, with faults. Clones share the faults.
///
/// After a crash no call on it ever returns, so the runtime above it can do nothing more. Abort
/// that runtime, and start another on the inner store.
///
/// ```
/// use abide_runner::Runtime;
/// use abide_testkit::{Fault, FaultStore, MemoryStore, Reply, ScriptedProvider, Trigger};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), abide_runner::Error> {
/// let store = FaultStore::new(MemoryStore::new());
/// store.once(Trigger::Event("prompt.admitted"), Fault::CommitThenFail);
/// let model = ScriptedProvider::new([Reply::new().text("Hello")]);
/// let runtime = Runtime::builder(store).provider(model).start().await?;
/// let session = runtime.session("s1").await?;
/// session.prompt("Hi").await?.outcome().await?;
/// assert_eq!(session.transcript().await?.len(), 2);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct FaultStore {
    inner: Arc<dyn EventStore>,
    link: Arc<dyn Link>,
    plan: Arc<Mutex<Plan>>,
    crash: CancellationToken,
    hints_lost: CancellationToken,
}

impl FaultStore {
    /// Passes everything on to `inner`, until a fault is injected.
    pub fn new(inner: impl EventStore) -> Self {
        Self::around(Arc::new(inner))
    }

    /// As [`new`](Self::new), for a store that is chosen at run time.
    pub fn around(inner: Arc<dyn EventStore>) -> Self {
        Self {
            link: Arc::new(Direct(inner.clone())),
            inner,
            plan: Default::default(),
            crash: Default::default(),
            hints_lost: Default::default(),
        }
    }

    pub(crate) fn through(self, link: Arc<dyn Link>) -> Self {
        Self { link, ..self }
    }

    /// Strikes the next append that matches.
    pub fn once(&self, trigger: Trigger, fault: Fault) {
        lock(&self.plan).injections.push(Injection { trigger, fault, once: true });
    }

    /// Strikes every append that matches, until [`heal`](Self::heal).
    pub fn always(&self, trigger: Trigger, fault: Fault) {
        lock(&self.plan).injections.push(Injection { trigger, fault, once: false });
    }

    /// Holds every call at the returned gate, renewals too, as if the process were suspended.
    pub fn pause(&self) -> Gate {
        lock(&self.plan).pause.get_or_insert_default().clone()
    }

    /// Drops every injected fault and ends a pause. A crash is for good.
    pub fn heal(&self) {
        let mut plan = lock(&self.plan);
        plan.injections.clear();
        if let Some(gate) = plan.pause.take() {
            gate.open();
        }
    }

    /// Loses all news of other processes' commits from now on, so that only polling finds them.
    pub fn lose_wakes(&self) {
        self.hints_lost.cancel();
    }

    /// Crashes now.
    pub fn crash(&self) {
        self.crash.cancel();
    }

    /// Waits for the crash.
    pub async fn crashed(&self) {
        self.crash.cancelled().await;
    }

    pub(crate) fn has_crashed(&self) -> bool {
        self.crash.is_cancelled()
    }

    /// How many appends it has been given.
    pub fn appends(&self) -> usize {
        lock(&self.plan).appends
    }

    /// Returns only in a process that is neither suspended nor dead.
    pub(crate) async fn alive(&self) {
        let pause = lock(&self.plan).pause.clone();
        if let Some(gate) = pause {
            gate.pass().await;
        }
        if self.has_crashed() {
            pending::<()>().await;
        }
    }

    async fn relay<T>(
        &self,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        self.alive().await;
        self.link.depart().await?;
        let result = call.await;
        self.link.arrive().await;
        self.alive().await;
        result
    }

    fn fault_for(&self, append: &Append) -> Option<Fault> {
        let mut plan = lock(&self.plan);
        let number = plan.appends;
        plan.appends += 1;
        let index = plan.injections.iter().position(|injection| match injection.trigger {
            Trigger::Nth(wanted) => wanted == number,
            Trigger::Event(name) => append.events.iter().any(|event| event.name() == name),
            Trigger::Any => true,
        })?;
        let Injection { fault, once, .. } = &plan.injections[index];
        Some(if *once { plan.injections.remove(index).fault } else { fault.clone() })
    }

    async fn strike(&self, append: Arc<Append>) -> Result<Option<Token>, StoreError> {
        let unavailable = || Err(StoreError::Unavailable("an injected fault".into()));
        let fault = self.fault_for(&append);
        match &fault {
            Some(Fault::Refuse) => return Err(StoreError::Refused("an injected fault".into())),
            Some(Fault::Unavailable) => return unavailable(),
            Some(Fault::Stall(gate)) => gate.pass().await,
            Some(Fault::CrashBefore) => self.crash(),
            _ => {}
        }
        self.alive().await;
        let result = self.link.append(append).await;
        match fault {
            Some(Fault::CommitThenFail) => return unavailable(),
            Some(Fault::CommitThenStall(gate)) => gate.pass().await,
            Some(Fault::CrashAfter) => self.crash(),
            _ => {}
        }
        result
    }
}

impl fmt::Debug for FaultStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FaultStore").field("appends", &self.appends()).finish_non_exhaustive()
    }
}
