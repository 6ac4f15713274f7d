//! Scripts for the crash explorer that together use every kind of commit.

use abide_domain::ports::{Capability, EventStore};
use abide_runner::{
    Answer, Block, BoxError, Context, Delivery, ErrorKind, FailureKind, FnTool, Item, MessageBody,
    MessageKind, OutcomeStatus, ProviderRequest, Question, RequestBody, Runtime, Session,
    ToolError, Trust, tool_fn,
};
use serde_json::{Value, json};

use crate::{CrashExplorer, MemoryStore, Reply, Scenario, ScriptedProvider};

/// Generates tests that run the crash explorer on a store: with plain and repeatable tools,
/// steers, interrupts, approvals, retries, compaction, revert, fork, import, waits and children.
///
/// The arguments are those of [`store_conformance!`](crate::store_conformance). The store is
/// opened afresh some hundred times in each test.
///
/// ```
/// use abide_testkit::{MemoryStore, crash_conformance};
///
/// crash_conformance!(async { (MemoryStore::new(), ()) });
/// ```
#[macro_export]
macro_rules! crash_conformance {
    (@all $attributes:tt $open:expr; $crashes:literal $($case:ident)*) => {
        $($crate::crash_conformance!(@case $attributes $open; $crashes $case);)*
    };
    (@case [$($attribute:tt)*] $open:expr; $crashes:literal $case:ident) => {
        #[test]
        $($attribute)*
        fn $case() {
            use $crate::conformance::crashes;
            crashes::run($crashes, async || {
                let (store, guard) = $open.await;
                crashes::on_store(crashes::$case().await, store).keep(guard)
            });
        }
    };
    (@list $attributes:tt $open:expr) => {
        $crate::crash_conformance!(@all $attributes $open; 2
            an_unsafe_tool_survives_any_crash
            a_repeatable_tool_survives_any_crash
            steered_and_queued_prompts_survive_any_crash
            an_interrupt_survives_any_crash
            approvals_and_questions_survive_any_crash
            a_retry_survives_any_crash
            a_compaction_survives_any_crash
            revert_fork_and_import_survive_any_crash
            sleeps_and_expiries_survive_any_crash
            callbacks_survive_any_crash
            prompts_for_later_and_schedules_survive_any_crash
        );
        // A tree has so many commits that pairs of crashes would take minutes on a real store.
        $crate::crash_conformance!(@all $attributes $open; 1
            a_tree_survives_any_crash
            the_interrupt_of_a_tree_survives_any_crash
            the_deadline_of_a_child_survives_any_crash
        );
    };
    (#$attribute:tt $open:expr) => {
        $crate::crash_conformance!(@list [#$attribute] $open);
    };
    ($open:expr) => {
        $crate::crash_conformance!(@list [] $open);
    };
}

mod waits;

pub use waits::*;

pub fn run(crashes: usize, scenario: impl AsyncFn() -> Scenario) {
    let explored =
        super::block_on(CrashExplorer::new().crashes(crashes).explore(scenario)).unwrap();
    println!("{explored:?}");
}

/// A store that cannot find calls by their keys plays the scenario without its deferring tools.
pub fn on_store(mut scenario: Scenario, store: impl EventStore) -> Scenario {
    if !store.supports(Capability::CallKeys) {
        scenario = scenario.without_deferring_tools();
    }
    scenario.store(store)
}

/// Calls the tools that the prompts since its last turn name, and otherwise has no more to say.
fn reply(request: &ProviderRequest) -> Reply {
    let mut wanted = Vec::new();
    for item in request.items().filter(|_| !request.tools.is_empty()) {
        match item {
            Item::User { text, .. } => {
                let tools = text.strip_prefix("Use ").unwrap_or_default();
                wanted.extend(tools.split_whitespace().map(str::to_owned));
            }
            _ => wanted.clear(),
        }
    }
    let start = Reply::new().text(if wanted.is_empty() { "Done" } else { "At once" });
    wanted.iter().fold(start, |reply, tool| reply.call(tool, json!({})))
}

fn tool(name: &str) -> FnTool {
    tool_fn(name, "", |_, _: Value| async { Ok("Done") })
}

async fn ask(call: Context, _: Value) -> Result<String, ToolError> {
    call.ask(Question::new("Which one?")).map(str::to_owned)
}

fn agent(reply: fn(&ProviderRequest) -> Reply) -> Scenario {
    Scenario::new(ScriptedProvider::responding(reply))
        .tool(tool("charge").concurrency(1))
        .tool(tool("lookup").repeatable())
        .tool(tool("deploy").needs_approval())
        .tool(tool_fn("ask", "", ask))
}

fn ensure(holds: bool, otherwise: &str) -> Result<(), BoxError> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

async fn has_its_answer(_: Runtime, session: Session) -> Result<(), BoxError> {
    for message in session.transcript().await? {
        if let MessageBody::User { id, .. } = message.body {
            let outcome = session.outcome(id).await?;
            ensure(outcome.status == OutcomeStatus::Completed, "a prompt did not complete")?;
            ensure(outcome.text == "Done", "a prompt's answer is not the model's last word")?;
        }
    }
    Ok(())
}

/// Every call of `lookup` has its result, crash or no crash.
async fn has_looked_up(_: Runtime, session: Session) -> Result<(), BoxError> {
    let transcript = session.transcript().await?;
    let steps = transcript.iter().filter_map(|message| match &message.body {
        MessageBody::Assistant(step) => Some(step),
        _ => None,
    });
    let mut calls = steps.flat_map(|step| step.calls()).filter(|call| call.name == "lookup");
    let done = calls.all(|call| matches!(call.state, abide_runner::CallState::Completed { .. }));
    ensure(done, "a repeatable call was not run again")
}

pub async fn an_unsafe_tool_survives_any_crash() -> Scenario {
    agent(reply).prompt("Use charge charge").act(has_its_answer)
}

pub async fn a_repeatable_tool_survives_any_crash() -> Scenario {
    agent(reply).prompt("Use lookup charge").act(has_its_answer).act(has_looked_up)
}

pub async fn steered_and_queued_prompts_survive_any_crash() -> Scenario {
    agent(reply)
        .prompt("Use charge")
        .prompt_midway("And then this", Delivery::Queue)
        .prompt_midway("Mind this too", Delivery::Steer)
        .act(has_its_answer)
}

pub async fn an_interrupt_survives_any_crash() -> Scenario {
    agent(reply).prompt("Use lookup charge charge").interrupt().prompt("Go on")
}

pub async fn approvals_and_questions_survive_any_crash() -> Scenario {
    let person = |request: &abide_runner::Request| match request.body {
        RequestBody::Approval { .. } => Answer::Allow,
        _ => Answer::Text { text: "The first".into() },
    };
    agent(reply).answering(person).prompt("Use deploy ask charge").act(has_its_answer)
}

pub async fn a_retry_survives_any_crash() -> Scenario {
    let fails_once = |request: &ProviderRequest| {
        let is_partial =
            |block: &Block| matches!(block, Block::Text { text, .. } if text == "Part");
        if request
            .items()
            .any(|it| matches!(it, Item::Assistant(said) if said.iter().all(is_partial)))
        {
            reply(request)
        } else {
            Reply::new().text("Part").fail(FailureKind::Transient, "Overloaded")
        }
    };
    agent(fails_once).prompt("Hello").act(has_its_answer)
}

pub async fn a_compaction_survives_any_crash() -> Scenario {
    let overflows = |request: &ProviderRequest| {
        let is_long = |item| matches!(item, Item::User { text, .. } if text.starts_with("Long"));
        let answered = request.items().any(|item| matches!(item, Item::Assistant(_)));
        if answered && request.items().any(is_long) {
            Reply::new().fail(FailureKind::ContextOverflow, "Too long")
        } else {
            reply(request)
        }
    };
    let has_summary = |_, session: Session| async move {
        let transcript = session.transcript().await?;
        ensure(transcript.iter().any(|it| it.body.kind() == MessageKind::Summary), "no summary")
    };
    agent(overflows)
        .prompt("Long ".repeat(100))
        .prompt("Hello")
        .act(has_summary)
        .act(async |_, session| Ok(session.request_compaction().await?))
        .act(has_its_answer)
}

pub async fn revert_fork_and_import_survive_any_crash() -> Scenario {
    let log = log_cut_in_a_call().await.unwrap();
    let revert = |_, session: Session| async move {
        session.stage_revert(0).await?;
        session.commit_revert().await?;
        ensure(session.transcript().await?.is_empty(), "the revert left a message")
    };
    let fork = |_, session: Session| async move {
        match session.fork().id("fork").await {
            Err(error) if error.kind() != ErrorKind::Conflict => Err(error.into()),
            _ => Ok(()),
        }
    };
    let import = move |runtime: Runtime, _| {
        let log = log.clone();
        async move { Ok(runtime.import(&log, Vec::new(), Trust::Data).await.map(drop)?) }
    };
    let script = agent(reply).prompt("Hello").act(fork).act(revert).act(import);
    script.session("fork").prompt("Go on").act(has_its_answer).session("far").prompt("Go on")
}

async fn log_cut_in_a_call() -> Result<Vec<abide_runner::Record>, BoxError> {
    let builder = Runtime::builder(MemoryStore::new()).tool(tool("charge"));
    let runtime = builder.provider(ScriptedProvider::responding(reply)).start().await?;
    let session = runtime.session("far").await?;
    session.prompt("Use charge").await?.outcome().await?;
    let mut log = session.events(0, 100).await?;
    log.truncate(log.iter().take_while(|record| record.name() != "tool.success").count());
    Ok(log)
}
