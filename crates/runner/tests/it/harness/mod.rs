//! The set-up that every scenario shares: one database, clock, model and set of tools, and the
//! session `s1`. Each [`Node`] stands for a process.

mod database;
mod jobs;
mod source;

use std::{sync::Arc, time::Duration};

use abide_domain::{
    Action, Effect, Lookup, Machine, Now, State, ports::Claim, projection::Projections,
};
pub use abide_runner::*;
pub use abide_testkit::{Fault, FaultStore, Gate, ManualClock, Reply, ScriptedProvider, Trigger};
pub use database::Database;
pub use jobs::Jobs;
pub use serde_json::{Value, json};
pub use source::Source;

pub const LEASE: Duration = Duration::from_secs(30);
pub const RESTART: &str = "Session execution interrupted by server restart";
/// Only so that a scenario that hangs fails with its log.
const HANG: Duration = Duration::from_secs(60);

/// Makes a test of each `async fn(&World)`, for each kind of database.
macro_rules! scenarios {
    ($($name:ident),* $(,)?) => {
        mod sqlite {
            $(#[tokio::test]
            async fn $name() {
                crate::harness::play(crate::harness::Database::sqlite().await, super::$name).await;
            })*
        }

        mod postgres {
            $(#[tokio::test]
            #[ignore = "needs a server: cargo xtask test-postgres"]
            async fn $name() {
                crate::harness::play(crate::harness::Database::postgres().await, super::$name).await;
            })*
        }
    };
}

/// Plays a scenario, and then checks that the log alone gives the same projections.
pub async fn play(database: Database, scenario: impl AsyncFnOnce(&World)) {
    let w = World::new(database).await;
    if tokio::time::timeout(HANG, scenario(&w)).await.is_err() {
        panic!("the scenario hangs after {:?}", w.names().await);
    }
    assert_eq!(w.observer.verify().await.unwrap().findings, []);
    assert_eq!(w.observer.rebuild().await.unwrap().findings, []);
    assert_eq!(w.observer.verify().await.unwrap().findings, []);
}

pub struct World {
    pub database: Database,
    pub clock: ManualClock,
    pub model: ScriptedProvider,
    pub jobs: Jobs,
    pub store: Arc<dyn EventStore>,
    /// A process that runs nothing.
    pub observer: Runtime,
    /// `s1`, as the observer sees it.
    pub session: Session,
}

pub struct Node {
    pub runtime: Runtime,
    pub store: FaultStore,
    /// `s1`, as this process sees it.
    pub session: Session,
}

impl World {
    async fn new(database: Database) -> Self {
        let (store, clock) = (database.open().await, ManualClock::new());
        let observer =
            RuntimeBuilder::new(store.clone()).clock(clock.clone()).scope(Scope::Nothing);
        let observer = observer.start().await.unwrap();
        let session = observer.session("s1").await.unwrap();
        let model = ScriptedProvider::responding(|_| "done".into());
        Self { database, clock, model, jobs: Jobs::default(), store, observer, session }
    }

    /// The model gives these replies, and after them `done`.
    pub fn script<const N: usize>(&self, replies: [Reply; N]) {
        replies.into_iter().for_each(|reply| self.model.push(reply));
    }

    pub async fn node(&self) -> Node {
        self.node_with(|builder| builder).await
    }

    pub async fn node_with(&self, set_up: impl FnOnce(RuntimeBuilder) -> RuntimeBuilder) -> Node {
        self.bare_node(|builder| set_up(builder.tools(self.jobs.tools()))).await
    }

    /// One with no tools. No node hears of others' commits unless it scans, or the clock moves.
    pub async fn bare_node(&self, set_up: impl FnOnce(RuntimeBuilder) -> RuntimeBuilder) -> Node {
        let store = FaultStore::around(self.database.open().await);
        store.lose_wakes();
        let builder = Runtime::builder(store.clone()).clock(self.clock.clone());
        let builder = builder.provider(self.model.clone()).commit_delay(Duration::ZERO);
        let runtime = set_up(builder).start().await.unwrap();
        Node { session: runtime.find("s1").await.unwrap(), runtime, store }
    }

    /// Kills `node`, and lets its lease run out.
    pub async fn kill(&self, node: Node) {
        node.store.crash();
        node.runtime.abort().await;
        self.clock.advance(LEASE);
    }

    /// Sends `go` to a node that dies just after it has committed `event`.
    pub async fn crash_after(&self, event: &'static str) {
        let node = self.node().await;
        node.store.once(Trigger::Event(event), Fault::CrashAfter);
        tokio::select! {
            () = node.store.crashed() => {}
            () = async { node.send("go").await; node.store.crashed().await } => {}
        }
        self.kill(node).await;
    }

    /// Sends `go` to a node that dies while `job` runs.
    pub async fn crash_during(&self, job: &str) {
        let (node, running) = (self.node().await, self.jobs.hold(job));
        node.send("go").await;
        running.reached().await;
        self.kill(node).await;
    }

    /// Starts a node, asks nothing of it, and waits until `s1` is at rest.
    pub async fn recover(&self) -> Node {
        let node = self.node().await;
        self.until_at_rest().await;
        node
    }

    pub async fn until_at_rest(&self) {
        until(async || self.rows().await.session.unwrap().due_at.is_none()).await;
    }

    pub async fn until_logged(&self, name: &str, times: usize) {
        until(async || self.count(name).await >= times).await;
    }

    /// Moves the clock to the time of the pending retry.
    pub async fn reach_retry(&self) -> Duration {
        until(async || self.info().await.status == Status::Waiting).await;
        let wait = self.rows().await.session.unwrap().due_at.unwrap().since(self.clock.now());
        self.clock.advance(wait);
        wait
    }

    /// Appends these events to `s1`, as some other writer might have.
    pub async fn write(&self, bodies: impl IntoIterator<Item = EventBody>) {
        let mut log = self.log().await;
        for body in bodies {
            log.push(record(log.len(), self.clock.now(), body));
        }
        self.observer.replay(&log).await.unwrap();
    }

    /// Whether the domain would answer `action` with a wake.
    pub async fn wakes(&self, action: Action, prompt: &str) -> bool {
        let mut machine = Machine::new(State::new(self.session.id().clone()), Arc::default());
        self.log().await.iter().for_each(|record| machine.observe(&record.decode().unwrap()));
        let lookup = Lookup { input: Some(self.input(prompt).await), ..Lookup::default() };
        let mut decision = machine.decide();
        let _refused_or_not =
            decision.act(&action, &lookup, Now { time: self.clock.now(), entropy: 0 });
        decision.seal().unwrap().1.effects.iter().any(|effect| matches!(effect, Effect::Wake))
    }

    pub async fn log(&self) -> Vec<Record> {
        self.session.events(0, 100_000).await.unwrap()
    }

    pub async fn names(&self) -> Vec<String> {
        self.log().await.iter().map(|record| record.name().to_owned()).collect()
    }

    pub async fn count(&self, name: &str) -> usize {
        self.names().await.iter().filter(|logged| *logged == name).count()
    }

    pub async fn rows(&self) -> Projections {
        self.store.projections(self.session.id()).await.unwrap().1
    }

    pub async fn info(&self) -> SessionInfo {
        self.session.info().await.unwrap()
    }

    pub async fn input(&self, id: &str) -> Input {
        self.store.input(self.session.id(), &id.parse().unwrap()).await.unwrap().unwrap()
    }

    pub async fn claim(&self) -> Option<Claim> {
        self.store.claim(self.session.id(), self.clock.now()).await.unwrap()
    }

    pub async fn rebuild(&self) {
        let tables = ["session_input", "session_message", "session_request", "session_recovery"];
        for table in tables.into_iter().chain(["session_context_epoch", "session"]) {
            self.database.execute(&format!("DELETE FROM {table}")).await;
        }
        assert_eq!(self.observer.rebuild().await.unwrap().findings, []);
    }

    pub async fn assistants(&self) -> Vec<Assistant> {
        let bodies =
            self.session.transcript().await.unwrap().into_iter().map(|message| message.body);
        bodies
            .filter_map(
                |body| if let MessageBody::Assistant(step) = body { Some(step) } else { None },
            )
            .collect()
    }

    /// How each call in the transcript stands: its output, the class of its error, or its state.
    pub async fn calls(&self) -> Vec<String> {
        let steps = self.assistants().await;
        let describe = |call: &Call| match &call.state {
            CallState::Completed { output } => output.text.clone(),
            CallState::Failed { error } => format!("{:?}", error.kind),
            open => format!("{open:?}"),
        };
        steps.iter().flat_map(Assistant::calls).map(describe).collect()
    }

    pub fn requests(&self) -> usize {
        self.model.requests().len()
    }

    pub fn last_request(&self) -> ProviderRequest {
        self.model.requests().pop().unwrap()
    }

    /// The user texts of each request so far.
    pub fn heard(&self) -> Vec<Vec<String>> {
        self.model.requests().iter().map(user_texts).collect()
    }
}

impl Node {
    /// Sends `text` with itself as its id.
    pub async fn send(&self, text: &str) -> Receipt {
        self.session.prompt(text).id(text).await.unwrap()
    }

    pub async fn queue(&self, text: &str) -> Receipt {
        self.session.prompt(text).id(text).queue().await.unwrap()
    }

    pub async fn run(&self, text: &str) -> Outcome {
        self.send(text).await.outcome().await.unwrap()
    }

    /// Returns how many sessions the scan woke.
    pub async fn scan(&self) -> usize {
        self.runtime.scan().await.unwrap()
    }
}

/// Waits for a condition that nothing announces.
pub async fn until(condition: impl AsyncFn() -> bool) {
    while !condition().await {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

/// A reply that calls these tools, each for its job.
pub fn calls<const N: usize>(calls: [(&str, &str); N]) -> Reply {
    calls
        .into_iter()
        .fold(Reply::new(), |reply, (tool, job)| reply.call(tool, json!({ "job": job })))
}

pub fn work(job: &str) -> Reply {
    calls([("work", job)])
}

pub fn user_texts(request: &ProviderRequest) -> Vec<String> {
    request
        .items()
        .filter_map(|item| if let Item::User { text, .. } = item { Some(text) } else { None })
        .collect()
}

pub fn blocks(request: &ProviderRequest) -> Vec<Block> {
    request
        .items()
        .flat_map(|item| if let Item::Assistant(blocks) = item { blocks } else { Vec::new() })
        .collect()
}

/// What the request tells the model of each local call.
pub fn results(request: &ProviderRequest) -> Vec<String> {
    let output = |block| if let Block::Call { output, .. } = block { Some(output) } else { None };
    blocks(request).into_iter().filter_map(output).collect()
}

pub fn admission(text: &str, resume: bool) -> Action {
    let (id, prompt) = (text.parse().unwrap(), Arc::new(Prompt::new(text)));
    Action::Admit(abide_domain::Admission { id, prompt, delivery: Delivery::Steer, resume })
}

pub fn failure_kind(outcome: &Outcome) -> Option<FailureKind> {
    outcome.error.as_ref().map(|error| error.kind)
}

pub fn system(request: &ProviderRequest) -> Vec<&str> {
    request.system.iter().map(AsRef::as_ref).collect()
}

/// An event, from its name and its stored data.
pub fn body(name: &str, data: Value) -> EventBody {
    serde_json::from_value(json!({ format!("session.next.{name}.1"): data })).unwrap()
}

pub fn record(seq: usize, time: Timestamp, body: EventBody) -> Record {
    let data = json!(body)[body.kind()].to_string();
    Record { seq: seq as Seq, kind: body.kind().into(), time, data }
}

/// The request's text, reasoning and hosted calls, each as its kind and its fields in order.
pub fn said(request: &ProviderRequest) -> Vec<Value> {
    let fields = |block| match block {
        Block::Text { text, opaque, .. } => json!(["text", text, opaque]),
        Block::Reasoning { text, opaque, .. } => json!(["reasoning", text, opaque]),
        Block::Hosted { id, name, input, opaque, result, .. } => {
            json!(["hosted", id, name, input, opaque, result])
        }
        other => json!(format!("{other:?}")),
    };
    blocks(request).into_iter().map(fields).collect()
}
