//! Crashes an agent at every commit boundary.

mod hold;
mod trial;

use std::{any::Any, fmt, sync::Arc, time::Duration};

use abide_runner::{
    Answer, BoxError, Delivery, EventStore, Provider, Request, Runtime, RuntimeBuilder, Session,
    Tool,
};
use futures_util::{FutureExt, future::BoxFuture};

use self::trial::{Boundary, Trial};
use crate::{Counterexample, MemoryStore};

type Opened = (Arc<dyn EventStore>, Box<dyn Any + Send>);
type Deed = dyn Fn(Runtime, Session) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync;
type Person = dyn Fn(&Request) -> Answer + Send + Sync;

/// One thing that the user does.
enum Action {
    Open(String),
    Prompt { text: String, delivery: Delivery, midway: bool },
    Interrupt,
    Own(Box<Deed>),
}

impl Action {
    /// Whether it is done while a call runs, and not once the session is at rest.
    fn is_midway(&self) -> bool {
        matches!(self, Self::Prompt { midway: true, .. } | Self::Interrupt)
    }
}

/// Plays a script of user actions against your agent again and again, each time on a new store.
///
/// It crashes the runtime before and after each commit in turn, starts another, and crashes that
/// one too at each commit of its recovery. Every run is held to each [`Promise`](crate::Promise).
/// After a crash the work in hand must finish unaided. The script then goes on, with the action
/// that the crash cut off, as a client that retries would.
///
/// ```
/// use abide_runner::{Context, Item, ToolError, tool_fn};
/// use abide_testkit::{CrashExplorer, Reply, ScriptedProvider};
/// use serde_json::{Value, json};
///
/// async fn refund(_: Context, _: Value) -> Result<&'static str, ToolError> {
///     Ok("Refunded")
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// // A crash can repeat a request, so each reply is computed from its request.
/// let model = ScriptedProvider::responding(|request| {
///     match request.items().any(|item| matches!(item, Item::Assistant(_))) {
///         false => Reply::new().call("refund", json!({ "order": 7 })),
///         true => Reply::new().text("Done"),
///     }
/// });
/// let explored = CrashExplorer::new(model)
///     .tool(tool_fn("refund", "Refund an order", refund))
///     .prompt("Refund order 7")
///     .explore()
///     .await
///     .unwrap();
/// assert!(explored.runs > 2 * explored.commits);
/// # }
/// ```
#[must_use]
pub struct CrashExplorer {
    provider: Arc<dyn Provider>,
    tools: Vec<Arc<dyn Tool>>,
    configure: Box<dyn Fn(RuntimeBuilder) -> RuntimeBuilder + Send + Sync>,
    open_store: Box<dyn Fn() -> BoxFuture<'static, Opened> + Send + Sync>,
    person: Option<Box<Person>>,
    script: Vec<Action>,
    crashes: usize,
    patience: Duration,
}

/// What a [`CrashExplorer`] has been through.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Explored {
    /// How many commits the script has when nothing crashes.
    pub commits: usize,
    /// How many runs had all the crashes that were planned for them.
    pub runs: usize,
}

/// The agent, and where it runs.
impl CrashExplorer {
    /// An agent with this model. The script begins in the session `main`.
    pub fn new(provider: impl Provider) -> Self {
        Self {
            provider: Arc::new(provider),
            tools: Vec::new(),
            configure: Box::new(|builder| builder),
            open_store: Box::new(|| async { opened(MemoryStore::new(), ()) }.boxed()),
            person: None,
            script: vec![Action::Open("main".into())],
            crashes: 2,
            patience: Duration::from_secs(60),
        }
    }

    /// Adds a tool, whose runs are counted by idempotency key. It really runs, in every run.
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Sets up the rest of each runtime, such as its rules. The clock is the explorer's, and a
    /// tool or model that is added here is not watched.
    pub fn configure(
        self,
        configure: impl Fn(RuntimeBuilder) -> RuntimeBuilder + Send + Sync + 'static,
    ) -> Self {
        Self { configure: Box::new(configure), ..self }
    }

    /// Runs on the stores that `open` gives, in place of a [`MemoryStore`]. Each is empty, judges
    /// leases by its caller's time, and comes with a guard that is dropped after it.
    pub fn store<S: EventStore, Guard: Send + 'static, Fut>(
        self,
        open: impl Fn() -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = (S, Guard)> + Send + 'static,
    {
        let open = move || open().map(|(store, guard)| opened(store, guard)).boxed();
        Self { open_store: Box::new(open), ..self }
    }

    /// How many crashes a run has at most. Each after the first falls in the recovery from the one
    /// before, and multiplies the number of runs. Default: 2.
    pub fn crashes(self, crashes: usize) -> Self {
        Self { crashes, ..self }
    }

    /// After how much real time a run counts as stuck. Default: 60 s.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }
}

/// The script. An action waits until no session has work in hand, unless it says otherwise.
impl CrashExplorer {
    /// Sends a prompt.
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

    /// Does or checks anything else, and fails the run with an error. A crash can cut it off, so
    /// it must be safe to repeat.
    pub fn act<Fut>(self, deed: impl Fn(Runtime, Session) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.then(Action::Own(Box::new(move |runtime, session| deed(runtime, session).boxed())))
    }

    /// Answers every approval and question of the whole script, once a session waits for it.
    pub fn answering(self, person: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        Self { person: Some(Box::new(person)), ..self }
    }

    fn then(mut self, action: Action) -> Self {
        self.script.push(action);
        self
    }
}

impl CrashExplorer {
    /// Plays every run, and stops at the first that breaks a promise. It needs Tokio's timers.
    pub async fn explore(&self) -> Result<Explored, Box<Counterexample>> {
        let commits = Trial::play(self, &[]).await?.unwrap_or_default();
        let mut explored = Explored { commits, runs: 1 };
        // Depth first: a run that had all its crashes gains one more, and one that ended before
        // its last crash has no later boundary either.
        let mut crashes = vec![Boundary::FIRST; self.crashes.min(1)];
        while !crashes.is_empty() {
            if Trial::play(self, &crashes).await?.is_some() {
                explored.runs += 1;
                if crashes.len() < self.crashes {
                    crashes.push(Boundary::FIRST);
                    continue;
                }
            } else {
                crashes.pop();
            }
            if let Some(last) = crashes.last_mut() {
                *last = last.next();
            }
        }
        Ok(explored)
    }
}

fn opened(store: impl EventStore, guard: impl Any + Send) -> Opened {
    (Arc::new(store), Box::new(guard))
}

impl fmt::Debug for CrashExplorer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CrashExplorer").field("crashes", &self.crashes).finish_non_exhaustive()
    }
}
