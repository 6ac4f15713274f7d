//! One run of the script, with its crashes.

use std::{fmt, future::ready, sync::Arc, time::Duration};

use abide_domain::ports::{Append, Extent, StoreError, Token};
use abide_runner::{BoxError, Clock, RequestQuery, Runtime, SessionId, Timestamp, Tool};
use async_trait::async_trait;

use super::{
    hold::{HeldTool, Hold},
    scenario::{Action, Scenario},
};
use crate::{
    Counterexample, Fault, FaultStore, ManualClock, Promise, Trigger, Violation,
    checks::{ProcessId, WatchedProvider, WatchedTool, Witness},
    fault::Link,
};

const LEASE: Duration = Duration::from_secs(30);
/// How often, in real time, the clock is moved on to a session's timer.
const TICK: Duration = Duration::from_millis(2);

/// Where a process dies: at one of its own commits, counted from 0.
#[derive(Clone, Copy)]
pub(super) struct Boundary {
    commit: usize,
    landed: bool,
}

impl Boundary {
    pub(super) const FIRST: Self = Self { commit: 0, landed: false };

    pub(super) fn next(self) -> Self {
        Self { commit: self.commit + usize::from(self.landed), landed: !self.landed }
    }
}

impl fmt::Display for Boundary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} its commit {}", if self.landed { "after" } else { "before" }, self.commit)
    }
}

pub(super) struct Trial<'a> {
    scenario: &'a Scenario,
    witness: Arc<Witness>,
    clock: ManualClock,
    /// The first action that has not been acknowledged.
    next: usize,
    /// Whether that action has begun, so that it may have taken effect.
    has_begun: bool,
    /// The crashes so far, in words.
    story: Vec<String>,
}

struct Process {
    runtime: Runtime,
    store: FaultStore,
    hold: Hold,
}

impl<'a> Trial<'a> {
    /// Returns how many commits the last process made, or `None` if a crash never came.
    pub(super) async fn play(
        scenario: &'a Scenario,
        crashes: &[Boundary],
        patience: Duration,
    ) -> Result<Option<usize>, Box<Counterexample>> {
        let witness = Witness::new(scenario.store.clone());
        let clock = ManualClock::new();
        let mut trial =
            Self { scenario, witness, clock, next: 0, has_begun: false, story: Vec::new() };
        let played = tokio::time::timeout(patience, trial.live(crashes)).await;
        let stuck = format!("the work has not finished in {patience:?}");
        let played = played.unwrap_or_else(|_| Err(Promise::Progress.broken(stuck)));
        let Self { witness, story, .. } = trial;
        match witness.verdict().and(played) {
            Ok(commits) => Ok((story.len() == crashes.len()).then_some(commits)),
            Err(violation) => {
                let circumstance =
                    if story.is_empty() { "no crash".into() } else { story.join("; ") };
                Err(Box::new(Counterexample { circumstance, violation, logs: witness.logs() }))
            }
        }
    }

    async fn live(&mut self, crashes: &[Boundary]) -> Result<usize, Violation> {
        let fault = "`prompt_midway` and `interrupt` need tools from `tool` or `agent`";
        Promise::Scenario.demand(!self.scenario.has_midway_action_without_hold(), fault)?;
        loop {
            let id = self.story.len();
            let crash = crashes.get(self.story.len()).copied();
            let process = self.start(id, crash).await.map_err(|it| Promise::Scenario.broken(it))?;
            let timers = keep_time(self.witness.clone(), self.clock.clone(), &process.runtime);
            let ended = tokio::select! {
                biased;
                () = process.store.crashed() => None,
                result = self.follow_script(&process) => Some(result),
                Err(error) = timers => Some(Err(failed(error))),
            };
            process.runtime.abort().await;
            if let Some(result) = ended {
                result?;
                return self.witness.check_replay().await.map(|()| process.store.appends());
            }
            let lengths = self.witness.logs().into_iter();
            let lengths: Vec<_> = lengths.map(|(id, log)| format!("{id}: {}", log.len())).collect();
            self.story.extend(crash.map(|boundary| {
                format!(
                    "process {id} crashed {boundary} (events on disk: [{}])",
                    lengths.join(", ")
                )
            }));
            // A store that cannot prove a death waits for the lease.
            self.clock.advance(LEASE);
        }
    }

    async fn start(&self, id: ProcessId, crash: Option<Boundary>) -> Result<Process, BoxError> {
        let scenario = self.scenario;
        let witness = &self.witness;
        let link = Arc::new(Watched { witness: witness.clone(), process: id });
        let store = FaultStore::around(scenario.store.clone()).through(link);
        if let Some(Boundary { commit, landed }) = crash {
            let fault = if landed { Fault::CrashAfter } else { Fault::CrashBefore };
            store.once(Trigger::Nth(commit), fault);
        }
        let hold = Hold::default();
        hold.set(self.is_midway(self.next));
        let provider =
            || WatchedProvider { provider: scenario.provider.clone(), witness: witness.clone() };
        let mut builder = Runtime::builder(store.clone()).provider(provider());
        let watched = |tool| -> Arc<dyn Tool> {
            let tool = HeldTool { tool, hold: hold.clone() };
            Arc::new(WatchedTool { tool, witness: witness.clone(), process: id })
        };
        builder = builder.tools(scenario.tools.iter().cloned().map(watched));
        if let Some(agent) = &scenario.agent {
            let agent = agent.clone().with_only_provider(provider()).map_tools(watched);
            builder = builder.resolver(move |_| ready(Ok(agent.clone())));
        }
        // Without a delay, events that could have shared a commit get boundaries of their own.
        let builder = builder.commit_delay(Duration::ZERO);
        let builder = scenario.configure.iter().fold(builder, |it, configure| configure(it));
        let runtime = builder.clock(self.clock.clone()).lease(LEASE).start().await?;
        Ok(Process { runtime, store, hold })
    }

    async fn follow_script(&mut self, process: &Process) -> Result<(), Violation> {
        if !self.story.is_empty() {
            self.await_rest(process).await?;
            process.store.heal();
            self.settle(process).await?;
        }
        while let Some(action) = self.scenario.script.get(self.next) {
            process.hold.set(action.is_midway() || self.is_midway(self.next + 1));
            self.has_begun = true;
            let performed = self.perform(action, &process.runtime).await;
            self.has_begun = false;
            let fault = |error| format!("action {} failed: {error}", self.next);
            performed.map_err(|error| Promise::Scenario.broken(fault(error)))?;
            self.next += 1;
            process.hold.set(self.is_midway(self.next));
            self.settle(process).await?;
        }
        Ok(())
    }

    fn is_midway(&self, index: usize) -> bool {
        self.scenario.script.get(index).is_some_and(Action::is_midway)
    }

    async fn perform(&self, action: &Action, runtime: &Runtime) -> Result<(), BoxError> {
        let id = self.scenario.script[..=self.next].iter().rev().find_map(|action| match action {
            Action::Open(id) => Some(id.as_str()),
            _ => None,
        });
        let session = runtime.session(id.unwrap_or_default()).await?;
        match action {
            Action::Open(_) => {}
            Action::Prompt { text, delivery, .. } => {
                let since = self.witness.length(session.id());
                let prompt = session.prompt(text).id(format!("action-{}", self.next));
                let receipt = prompt.delivery(*delivery).await?;
                self.witness.acknowledge(session.id(), receipt.id(), Some(since));
            }
            Action::Interrupt => session.interrupt().await?,
            Action::PassTime(duration) => self.clock.advance(*duration),
            Action::Own(deed) => deed(runtime.clone(), session).await?,
        }
        Ok(())
    }

    /// Waits for the moment of the next action, and ends every wait on the way.
    async fn settle(&self, process: &Process) -> Result<(), Violation> {
        let runtime = &process.runtime;
        while self.await_rest(process).await?
            && !self.scenario.while_waiting.contains(&self.next)
            && !(self.has_begun && self.scenario.while_waiting.contains(&(self.next + 1)))
            && (self.answer(runtime).await?
                || self.call_back(runtime).await?
                || self.pass_wait().await?)
        {}
        Ok(())
    }

    /// Returns whether the person had something to answer.
    async fn answer(&self, runtime: &Runtime) -> Result<bool, Violation> {
        let Some(person) = &self.scenario.person else { return Ok(false) };
        let requests = runtime.requests(&RequestQuery::default().limit(1)).await;
        let Some(request) = requests.map_err(failed)?.pop() else { return Ok(false) };
        let answered = runtime.answer(&request.id, person(&request), "person").await;
        answered.map(|_| true).map_err(|error| Promise::Scenario.broken(error))
    }

    /// Returns whether the service had a result to give.
    async fn call_back(&self, runtime: &Runtime) -> Result<bool, Violation> {
        let Some(service) = &self.scenario.service else { return Ok(false) };
        let mut keys = self.witness.awaited_callbacks().into_iter();
        let Some((result, key)) = keys.find_map(|key| Some((service(&key)?, key))) else {
            return Ok(false);
        };
        let resolved = runtime.resolve(&key, result.as_deref().map_err(String::as_str)).await;
        resolved.map(|()| true).map_err(|error| Promise::Waits.broken(error))
    }

    /// Returns whether a wait ends at some time.
    async fn pass_wait(&self) -> Result<bool, Violation> {
        let end = self.witness.next_end_of_wait().await.map_err(failed)?;
        Ok(end.inspect(|end| self.clock.set(self.clock.now().max(*end))).is_some())
    }

    /// Returns false if a call is held first.
    async fn await_rest(&self, process: &Process) -> Result<bool, Violation> {
        while self.witness.next_busy(self.clock.now()).await.map_err(failed)?.is_some() {
            self.witness.verdict()?;
            tokio::select! {
                biased;
                () = process.hold.reached() => return Ok(false),
                () = self.witness.committed.notified() => {}
            }
        }
        self.witness.check_rest().await.map(|()| true)
    }
}

/// Does what time would: it reaches each retry, and the runtime polls.
async fn keep_time(
    witness: Arc<Witness>,
    clock: ManualClock,
    runtime: &Runtime,
) -> Result<(), abide_runner::Error> {
    loop {
        tokio::time::sleep(TICK).await;
        if let Some(due) = witness.next_busy(clock.now()).await? {
            clock.set(due.max(clock.now()));
            runtime.scan().await?;
        }
    }
}

fn failed(error: impl ToString) -> Violation {
    Promise::Progress.broken(error)
}

struct Watched {
    witness: Arc<Witness>,
    process: ProcessId,
}

#[async_trait]
impl Link for Watched {
    async fn append(&self, append: Arc<Append>) -> Result<Option<Token>, StoreError> {
        // A commit takes time, in which whatever was started too early shows itself.
        tokio::task::yield_now().await;
        // A crash in another session's commit drops this future, and the witness must still see
        // what the store has done.
        let (witness, process) = (self.witness.clone(), self.process);
        let seen = tokio::spawn(async move { witness.append(process, append).await }).await;
        seen.unwrap_or_else(|panic| Err(StoreError::Refused(panic.to_string())))
    }

    async fn delete(
        &self,
        session: &SessionId,
        expected: Extent,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        self.witness.delete(session, expected, now).await
    }
}
