//! The agent against a scripted model, with no network.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod waits;

use std::future::ready;

use abide_runner::{Answer, Error, Outcome, Runtime, Tool, tool_fn};
use abide_testkit::{CrashExplorer, MemoryStore, Reply, Scenario, ScriptedProvider, last_result};
use serde_json::json;
use support_agent::{AGENT, Mail, Payments, Refund, agent, handle, inspect_tool, refund_tool};

const MAIL: Mail = Mail { ticket: "ticket-42", id: "mail-913", text: "Order 7 arrived broken" };
const REFUND: Refund = Refund { order: 7, cents: 4500 };
const PAID: &str = "You will get your money back";
const SORRY: &str = "Sorry";

fn call_refund() -> Reply {
    Reply::new().call("refund", json!({ "order": REFUND.order, "cents": REFUND.cents }))
}

/// A crash can repeat a request, so each reply is computed from its request.
fn model() -> ScriptedProvider {
    ScriptedProvider::responding(|request| match last_result(request, "refund") {
        Some(Ok(_)) => PAID.into(),
        Some(Err(error)) if error.contains("Too late") || error.contains("already") => SORRY.into(),
        // There is no call yet, or a crash cut it off before it could start.
        _ => call_refund(),
    })
}

/// The mail comes, the supervisor gives `answer`, and the customer must be told `reply`.
fn scenario(tool: impl Tool, answer: Answer, reply: &'static str) -> Scenario {
    let scenario = Scenario::new(model())
        .agent(agent(tool, inspect_tool(|_, _| ())))
        .answering(move |_| answer.clone());
    scenario.prompt(MAIL.text).act(async move |_, session| {
        assert_eq!(session.outcome("action-1").await?.text, reply);
        Ok(())
    })
}

async fn start(model: ScriptedProvider, payments: &Payments) -> Result<Runtime, Error> {
    let builder = Runtime::builder(MemoryStore::new()).provider(model);
    builder
        .agent(AGENT, agent(refund_tool(payments.clone()), inspect_tool(|_, _| ())))
        .start()
        .await
}

/// Handles `mail`, with a supervisor who allows the one refund that needs a decision.
async fn handle_and_allow(runtime: &Runtime, mail: &Mail<'_>) -> Result<Outcome, Error> {
    assert_eq!(handle(runtime, mail).await?, None);
    let [request] = runtime.find(mail.ticket).await?.requests().await?.try_into().unwrap();
    runtime.answer(&request.id, Answer::Allow, "supervisor").await?;
    Ok(handle(runtime, mail).await?.unwrap())
}

#[tokio::test]
async fn a_small_refund_needs_nobody() -> Result<(), Error> {
    let (model, payments) = (model(), Payments::default());
    model.push(Reply::new().call("refund", json!({ "order": 7, "cents": 2000 })));
    assert_eq!(handle(&start(model, &payments).await?, &MAIL).await?.unwrap().text, PAID);
    assert_eq!(payments.paid(), [Refund { order: 7, cents: 2000 }]);
    Ok(())
}

#[tokio::test]
async fn an_approved_refund_is_paid_once_wherever_the_process_dies() {
    let set_up = async || {
        let payments = Payments::default();
        scenario(refund_tool(payments.clone()), Answer::Allow, PAID).act(async move |_, _| {
            assert_eq!(payments.paid(), [REFUND]);
            Ok(())
        })
    };
    CrashExplorer::new().explore(set_up).await.unwrap();
}

#[tokio::test]
async fn a_denied_refund_is_never_paid_wherever_the_process_dies() {
    let set_up = async || {
        let payments = Payments::default();
        let no = Answer::Deny { reason: Some("Too late".into()) };
        scenario(refund_tool(payments.clone()), no, SORRY).act(async move |_, _| {
            assert_eq!(payments.paid(), []);
            Ok(())
        })
    };
    CrashExplorer::new().explore(set_up).await.unwrap();
}

/// Its second run is refused, so a customer who has been paid is told otherwise.
#[tokio::test]
async fn the_explorer_catches_a_repeatable_tool_that_ignores_its_key() {
    let set_up = async || {
        let payments = Payments::default();
        let careless = tool_fn("refund", "Refund", move |_, refund: Refund| {
            let new_key = payments.paid().len().to_string();
            ready(payments.pay(&new_key, refund).map(|()| "Refunded").map_err(Into::into))
        });
        scenario(careless.repeatable(), Answer::Allow, PAID)
    };
    let failure = CrashExplorer::new().explore(set_up).await.unwrap_err();
    assert!(failure.violation.detail.contains(SORRY), "{failure}");
}

#[tokio::test]
async fn a_mail_that_comes_twice_is_approved_and_refunded_once() -> Result<(), Error> {
    let payments = Payments::default();
    let runtime = start(model(), &payments).await?;
    let first = handle_and_allow(&runtime, &MAIL).await?;
    let second = handle(&runtime, &MAIL).await?.unwrap();

    assert_eq!(first, second);
    assert_eq!(first.text, PAID);
    assert_eq!(payments.paid(), [REFUND]);
    Ok(())
}

#[tokio::test]
async fn a_second_ticket_for_an_order_is_refused_by_the_service() -> Result<(), Error> {
    let runtime = start(model(), &Payments::default()).await?;
    handle_and_allow(&runtime, &MAIL).await?;
    let second = handle_and_allow(&runtime, &Mail { ticket: "ticket-43", ..MAIL }).await?;

    assert_eq!(second.text, SORRY);
    Ok(())
}

#[tokio::test]
async fn arguments_that_do_not_fit_go_back_to_the_model() -> Result<(), Error> {
    let (model, payments) = (model(), Payments::default());
    model.push(Reply::new().call("refund", json!({ "order": 7 })));
    handle_and_allow(&start(model.clone(), &payments).await?, &MAIL).await?;

    let told = last_result(&model.requests()[1], "refund").unwrap().unwrap_err();
    assert!(told.contains("cents"), "{told}");
    assert_eq!(payments.paid(), [REFUND]);
    Ok(())
}
