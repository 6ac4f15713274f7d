//! What the crash explorer plays: an agent, a store and a script of user actions.

use std::{
    any::Any, collections::BTreeSet, fmt, panic::AssertUnwindSafe, rc::Rc, sync::Arc,
    time::Duration,
};

use abide_runner::{
    Agent, Answer, BoxError, Delivery, EventStore, Provider, Request, Runtime, RuntimeBuilder,
    Session, Tool,
};
use futures_util::{FutureExt, future::LocalBoxFuture};

use crate::MemoryStore;

type Deed = dyn Fn(Runtime, Session) -> LocalBoxFuture<'static, Result<(), BoxError>>;
type Person = dyn Fn(&Request) -> Answer;
type Service = dyn Fn(&str) -> Option<Result<String, String>>;
type Configure = dyn Fn(RuntimeBuilder) -> RuntimeBuilder;

/// One thing that the user does.
pub(super) enum Action {
    Open(String),
    Prompt { text: String, delivery: Delivery, midway: bool },
    Interrupt,
    PassTime(Duration),
    Own(Box<Deed>),
}

impl Action {
    /// Whether it is done while a call runs, and not once the session is at rest.
    pub(super) fn is_midway(&self) -> bool {
        matches!(self, Self::Prompt { midway: true, .. } | Self::Interrupt)
    }
}

/// An agent, and a script of what its users do. A [`CrashExplorer`](crate::CrashExplorer) plays it.
///
/// After a crash the current work must finish unaided. The script then goes on, with the action
/// that the crash cut off, as a client that retries would.
#[must_use]
pub struct Scenario {
    pub(super) provider: Arc<dyn Provider>,
    pub(super) tools: Vec<Arc<dyn Tool>>,
    pub(super) agent: Option<Agent>,
    pub(super) configure: Vec<Box<Configure>>,
    pub(super) store: Arc<dyn EventStore>,
    pub(super) person: Option<Box<Person>>,
    pub(super) service: Option<Box<Service>>,
    pub(super) script: Vec<Action>,
    /// The places in the script of the actions that come while the sessions wait.
    pub(super) while_waiting: BTreeSet<usize>,
    /// Last, so that they are dropped after all that may use them.
    guards: Vec<Box<dyn Any>>,
}

/// The agent, and where it runs.
impl Scenario {
    /// An agent with this model, on a [`MemoryStore`]. The script begins in the session `main`.
    pub fn new(provider: impl Provider) -> Self {
        Self {
            provider: Arc::new(provider),
            tools: Vec::new(),
            agent: None,
            configure: Vec::new(),
            store: Arc::new(MemoryStore::new()),
            person: None,
            service: None,
            while_waiting: BTreeSet::new(),
            script: vec![Action::Open("main".into())],
            guards: Vec::new(),
        }
    }

    /// Adds a tool, which really runs. The explorer watches it: it holds each start to the log,
    /// and can act while a call is running.
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Runs every session as `agent`, with the scenario's model in place of its own and its sub-agents'.
    ///
    /// Its own tools replace those of [`tool`](Self::tool), and are watched in the same way.
    pub fn agent(self, agent: Agent) -> Self {
        Self { agent: Some(agent), ..self }
    }

    /// Sets up the rest of each runtime, such as its rules and policy. The clock and the lease are
    /// the explorer's, and a tool or model that is added here is not watched.
    pub fn configure(
        mut self,
        configure: impl Fn(RuntimeBuilder) -> RuntimeBuilder + 'static,
    ) -> Self {
        self.configure.push(Box::new(configure));
        self
    }

    /// Runs on `store`, which must be empty and judge leases by its caller's time.
    pub fn store(self, store: impl EventStore) -> Self {
        Self { store: Arc::new(store), ..self }
    }

    /// Keeps `guard`, such as a temporary folder, until the store and the tools are dropped.
    pub fn keep(mut self, guard: impl Any) -> Self {
        self.guards.push(Box::new(guard));
        self
    }
}

/// The script. An action waits until no session has unfinished work, unless it says otherwise.
/// Until then people answer, callbacks come, and if neither does, the clock moves to the end of the
/// first wait.
impl Scenario {
    /// Sends a prompt. Its id is `action-N`, where N is its place in the script, counted from 1.
    pub fn prompt(self, text: impl Into<String>) -> Self {
        self.then(Action::Prompt { text: text.into(), delivery: Delivery::Steer, midway: false })
    }

    /// Sends a prompt while a call of the action before is running, if it has one. The call is
    /// held until the prompt is on disk.
    pub fn prompt_midway(self, text: impl Into<String>, delivery: Delivery) -> Self {
        self.then(Action::Prompt { text: text.into(), delivery, midway: true })
    }

    /// Interrupts while a call of the action before is running, if it has one.
    pub fn interrupt(self) -> Self {
        self.then(Action::Interrupt)
    }

    /// Creates or adopts the session `id`, for the actions that follow.
    pub fn session(self, id: impl Into<String>) -> Self {
        self.then(Action::Open(id.into()))
    }

    /// Does or checks anything else. An error or a failed assertion fails the run. A crash can cut
    /// it off, so it must be safe to repeat.
    pub fn act(
        self,
        deed: impl AsyncFn(Runtime, Session) -> Result<(), BoxError> + 'static,
    ) -> Self {
        let deed = Rc::new(deed);
        self.then(Action::Own(Box::new(move |runtime, session| {
            let deed = deed.clone();
            let done = AssertUnwindSafe(async move { deed(runtime, session).await }).catch_unwind();
            done.map(|done| done.unwrap_or_else(|panic| Err(message(&*panic).into()))).boxed_local()
        })))
    }

    /// Answers every approval and question of the whole script, once a session waits for it.
    pub fn answering(self, person: impl Fn(&Request) -> Answer + 'static) -> Self {
        Self { person: Some(Box::new(person)), ..self }
    }

    /// Plays the service that deferring tools hand their work to. Once a call waits, `service` gets
    /// its key and gives its output or error. With `None` the call is left to its deadline, as one
    /// must be that a crash cut off before the service heard of it.
    pub fn calling_back(
        self,
        service: impl Fn(&str) -> Option<Result<String, String>> + 'static,
    ) -> Self {
        Self { service: Some(Box::new(service)), ..self }
    }

    /// Has the next action come as soon as nothing runs: before any answer, callback or deadline.
    pub fn while_waiting(mut self) -> Self {
        self.while_waiting.insert(self.script.len());
        self
    }

    /// Moves the clock on in one jump, as a schedule needs.
    pub fn pass_time(self, duration: Duration) -> Self {
        self.then(Action::PassTime(duration))
    }

    fn then(mut self, action: Action) -> Self {
        self.script.push(action);
        self
    }

    pub(crate) fn without_deferring_tools(mut self) -> Self {
        self.tools.retain(|tool| tool.spec().defers.is_none());
        self
    }

    /// Whether an action is to come during a call that the explorer could not hold.
    pub(super) fn has_midway_action_without_hold(&self) -> bool {
        let can_hold = self.agent.is_some() || !self.tools.is_empty();
        !can_hold && self.script.iter().any(Action::is_midway)
    }
}

fn message(panic: &dyn Any) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or_else(|| panic.downcast_ref().copied()).unwrap_or("it panicked")
}

impl fmt::Debug for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scenario").field("actions", &self.script.len()).finish_non_exhaustive()
    }
}
