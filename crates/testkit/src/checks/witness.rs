//! Sees every commit, tool run and acknowledgement of all processes, and keeps the first fault.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use abide_domain::{
    Event, EventBody as E, Record,
    ports::{Afterwards, Append, EventStore, Extent, Fence, Grip, StoreError, Token},
};
use abide_schema::{EffectClass, Outcome, PromptId, Seq, SessionId, Timestamp};
use tokio::sync::Notify;

use super::{
    LogChecker,
    Promise::{Delivery, Effects, Ownership, Replay, Settlement, Waits},
    Violation,
    log::Standing,
    tree,
};
use crate::lock;

/// Tells apart the runtimes on one store.
pub(crate) type ProcessId = usize;

pub(crate) struct Witness {
    pub(super) store: Arc<dyn EventStore>,
    sessions: Mutex<BTreeMap<SessionId, Seen>>,
    violation: Mutex<Option<Violation>>,
    /// Held through an append, so that commits are seen in their order, and none is in the store
    /// and not yet seen.
    pub(super) turn: tokio::sync::Mutex<()>,
    /// Rung after each commit, for the one task that leads the test.
    pub(crate) committed: Notify,
}

/// What has been seen of one session.
#[derive(Clone, Default)]
pub(super) struct Seen {
    pub(super) log: Vec<Record>,
    pub(super) checker: LogChecker,
    /// With the log's length from before the prompt was sent, if it was sent to run.
    pub(super) acknowledged: Vec<(PromptId, Option<Seq>)>,
    claim: Option<Token>,
    /// Whether the store has refused a write of the present run. The run then commits its results
    /// one by one, and releases its claim in a write of its own.
    was_refused: bool,
    calls: BTreeMap<String, Runs>,
    /// The logs that this id had, and that were deleted.
    deleted: Vec<LogChecker>,
}

/// The runs of one idempotency key.
#[derive(Clone, Default)]
struct Runs {
    begun: u32,
    /// Those that only asked a question, and so had no effect.
    asked: u32,
    running_in: Vec<ProcessId>,
}

impl Witness {
    pub(crate) fn new(store: Arc<dyn EventStore>) -> Arc<Self> {
        Arc::new(Self {
            store,
            sessions: Default::default(),
            violation: Default::default(),
            turn: Default::default(),
            committed: Default::default(),
        })
    }

    /// Keeps the first violation.
    pub(crate) fn note(&self, checked: Result<(), Violation>) {
        if let Err(violation) = checked {
            lock(&self.violation).get_or_insert(violation);
            self.committed.notify_one();
        }
    }

    pub(crate) fn verdict(&self) -> Result<(), Violation> {
        lock(&self.violation).clone().map_or(Ok(()), Err)
    }

    pub(crate) fn sessions(&self) -> Vec<SessionId> {
        let sessions = lock(&self.sessions);
        sessions.iter().filter(|(_, seen)| !seen.log.is_empty()).map(|(id, _)| id.clone()).collect()
    }

    pub(crate) fn logs(&self) -> BTreeMap<SessionId, Vec<Record>> {
        let log = |id: SessionId| (id.clone(), self.with(&id, |seen| seen.log.clone()));
        self.sessions().into_iter().map(log).collect()
    }

    pub(crate) fn length(&self, session: &SessionId) -> Seq {
        self.with(session, |seen| seen.checker.length())
    }

    /// Tells the session's present log from the others that its id has had, or will have.
    pub(crate) fn life(&self, session: &SessionId) -> usize {
        self.with(session, |seen| seen.deleted.len())
    }

    pub(crate) fn has_ended(&self, session: &SessionId, id: &PromptId) -> bool {
        matches!(self.standing(session, id), Some(Standing::Ended(_)))
    }

    pub(crate) fn note_refusal(&self, append: &Append) {
        if append.fence.as_ref().is_some_and(|fence| matches!(fence.grip, Grip::Hold(_))) {
            self.with(&append.session, |seen| seen.was_refused = true);
        }
    }

    /// Commits `append` for a process, and judges what the store has let through.
    pub(crate) async fn append(
        &self,
        process: ProcessId,
        append: Arc<Append>,
    ) -> Result<Option<Token>, StoreError> {
        let _turn = self.turn.lock().await;
        let session = &append.session;
        let result = self.store.append(append.clone()).await;
        let tail = self.store.events(session, self.length(session), i32::MAX as usize).await?;
        let children = self.with(session, |seen| seen.checker.children());
        self.judge(session, |seen| {
            let running = seen.unsettled_calls_of(process);
            let had_worker = seen.checker.awaits_worker();
            seen.read(tail)?;
            let Ok(token) = &result else { return Ok(()) };
            seen.check_fence(&append, *token, had_worker)?;
            // A callback needs no claim, and can reach a process whose run has been replaced.
            let Some(fence) = &append.fence else { return Ok(()) };
            let early = running.iter().any(|key| seen.checker.is_settled(key));
            Settlement.demand(!early, "a call was settled while its tool was still running")?;
            seen.was_refused &= matches!(fence.grip, Grip::Hold(_));
            let keeps = fence.afterwards == Afterwards::Keep && !append.events.is_empty();
            Waits.demand(
                !(keeps && !seen.was_refused && seen.checker.only_waits()),
                "a run keeps its claim while it only waits",
            )
        });
        if result.is_ok() {
            let checked = tree::check_commit(&lock(&self.sessions), &append, &children);
            self.note(checked.map_err(|violation| violation.within(session)));
        }
        self.committed.notify_one();
        result
    }

    /// Deletes a session for a process. Its id can then begin a new log.
    pub(crate) async fn delete(
        &self,
        session: &SessionId,
        expected: Extent,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        let _turn = self.turn.lock().await;
        self.store.delete(session, expected, now).await?;
        self.with(session, Seen::forget);
        self.committed.notify_one();
        Ok(())
    }

    /// A user has a receipt. `to_run_since` is the log's length from before a prompt that is to run.
    pub(crate) fn acknowledge(
        &self,
        session: &SessionId,
        id: &PromptId,
        to_run_since: Option<Seq>,
    ) {
        self.judge(session, |seen| {
            seen.acknowledged.push((id.clone(), to_run_since));
            let stored = seen.checker.prompts().contains_key(id);
            Delivery.demand(stored, format_args!("{id} was acknowledged and is not in the log"))
        });
    }

    /// A user has been told this outcome.
    pub(crate) fn conclude(&self, session: &SessionId, id: &PromptId, outcome: &Outcome) {
        let logged = self.standing(session, id);
        let told = outcome.status;
        let fault = format_args!("{id} of {session} was reported as {told:?}, but is {logged:?}");
        self.note(Delivery.demand(logged == Some(Standing::Ended(told)), fault));
    }

    /// A callback or a worker has been told that `output` is the result of the call with this key.
    pub(crate) fn acknowledge_result(&self, session: &SessionId, key: &str, output: &str) {
        self.judge(session, |seen| {
            let logged = seen.checker.callback(key);
            let fault = format_args!("{output:?} was acknowledged for {key}, which has {logged:?}");
            Waits.demand(logged == Some(output), fault)
        });
    }

    /// The keys of all calls that wait for a callback.
    pub(crate) fn awaited_callbacks(&self) -> Vec<String> {
        lock(&self.sessions).values().flat_map(|seen| seen.checker.awaited_callbacks()).collect()
    }

    /// Whether any call is on offer, or with a worker.
    pub(crate) fn awaits_worker(&self) -> bool {
        lock(&self.sessions).values().any(|seen| seen.checker.awaits_worker())
    }

    pub(crate) fn schedules(&self, session: &SessionId) -> Vec<String> {
        self.with(session, |seen| seen.checker.schedules().iter().cloned().collect())
    }

    /// A subscriber has been given `record`, having had `count` events before it.
    pub(crate) fn deliver(&self, session: &SessionId, count: usize, record: &Record) {
        self.judge(session, |seen| {
            let fault = format_args!("a subscriber got {record:?} in place of event {count}");
            Replay.demand(seen.log.get(count) == Some(record), fault)
        });
    }

    pub(crate) fn begin_call(
        &self,
        process: ProcessId,
        session: &SessionId,
        key: &str,
        effect: EffectClass,
    ) {
        self.judge(session, |seen| {
            let runs = seen.calls.entry(key.into()).or_default();
            runs.begun += 1;
            runs.running_in.push(process);
            // An owner that was paused past its lease can begin a call after the deletion.
            let mut logs = seen.deleted.iter().chain([&seen.checker]);
            let on_disk = logs.any(|log| runs.begun <= log.starts(key));
            Effects.demand(on_disk, format_args!("the call {key} began before its event"))?;
            let safe = effect == EffectClass::Repeatable || runs.begun - runs.asked == 1;
            Effects.demand(safe, format_args!("the unsafe call {key} ran again"))
        });
    }

    pub(super) fn end_call(&self, process: ProcessId, session: &SessionId, key: &str, asked: bool) {
        self.with(session, |seen| {
            let runs = seen.calls.entry(key.into()).or_default();
            runs.asked += u32::from(asked);
            runs.running_in.retain(|other| *other != process);
        });
    }

    pub(super) fn with<T>(&self, session: &SessionId, look: impl FnOnce(&mut Seen) -> T) -> T {
        look(lock(&self.sessions).entry(session.clone()).or_default())
    }

    fn judge(&self, session: &SessionId, check: impl FnOnce(&mut Seen) -> Result<(), Violation>) {
        self.note(self.with(session, check).map_err(|violation| violation.within(session)));
    }

    fn standing(&self, session: &SessionId, id: &PromptId) -> Option<Standing> {
        self.with(session, |seen| seen.checker.prompts().get(id).copied())
    }
}

impl Seen {
    fn forget(&mut self) {
        let Self { checker, calls, mut deleted, .. } = std::mem::take(self);
        deleted.push(checker);
        *self = Self { calls, deleted, ..Self::default() };
    }

    /// Takes all of `tail`, whatever is wrong with it, so that a report shows the whole log.
    fn read(&mut self, tail: Vec<Record>) -> Result<(), Violation> {
        let mut checked = Ok(());
        for record in tail {
            let event = record.decode().map_err(|error| Replay.broken(error));
            checked = checked.and(event.and_then(|event| self.checker.feed(&event)));
            self.log.push(record);
        }
        checked
    }

    fn unsettled_calls_of(&self, process: ProcessId) -> Vec<String> {
        let running = self.calls.iter().filter(|(_, runs)| runs.running_in.contains(&process));
        let unsettled =
            |key: &&String| self.checker.starts(key) > 0 && !self.checker.is_settled(key);
        running.map(|(key, _)| key).filter(unsettled).cloned().collect()
    }

    fn check_fence(
        &mut self,
        append: &Append,
        taken: Option<Token>,
        had_worker: bool,
    ) -> Result<(), Violation> {
        let Some(Fence { grip, afterwards }) = &append.fence else {
            return check_needs_no_claim(append, had_worker);
        };
        let (needed, held) = match grip {
            Grip::Hold(token) => (Some(*token), Some(*token)),
            Grip::Take { replacing, .. } => (*replacing, taken),
        };
        let stood =
            std::mem::replace(&mut self.claim, held.filter(|_| *afterwards != Afterwards::Release));
        let next = append.next;
        let fault = format_args!("a writer that knew {needed:?} wrote at {next}, past {stood:?}");
        Ownership.demand(needed == stood, fault)
    }
}

/// Without a claim, only what a user asks is written, what ends a wait, what a worker
/// reports, or a log that is copied in.
fn check_needs_no_claim(append: &Append, had_worker: bool) -> Result<(), Violation> {
    let is_owners = |record: &&Record| {
        let name = record.name();
        let resolves = |event: Event| {
            matches!(
                event.body,
                E::ToolSuccess { by: Some(_), .. } | E::ToolFailed { by: Some(_), .. }
            )
        };
        let prefixes = ["prompted", "step.", "tool.", "turn.", "recovery.", "child.requested"];
        let reports = ["claimed", "guarded", "offered", "progress", "retried", "suspended"];
        let is_report = name.strip_prefix("tool.").is_some_and(|it| reports.contains(&it));
        prefixes.iter().any(|it| name.starts_with(it))
            && !(had_worker && is_report)
            && !record.decode().is_ok_and(resolves)
    };
    let detaches =
        |record: &Record| record.decode().is_ok_and(|it| matches!(it.body, E::Detached { .. }));
    match append.events.iter().find(is_owners) {
        Some(record) if append.next > 0 && !append.events.iter().any(detaches) => {
            Err(Ownership.broken(format_args!("event {} was written with no claim", record.seq)))
        }
        _ => Ok(()),
    }
}
