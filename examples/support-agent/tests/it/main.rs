//! The agent against a scripted model, with no network.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use std::future::ready;

use abide_runner::{Answer, Block, Context, Error, Item, Runtime, Tool, ToolError, tool_fn};
use abide_testkit::{CrashExplorer, MemoryStore, Reply, ScriptedProvider};
use serde_json::json;
use support_agent::{Mail, Payments, Refund, handle, refund_tool};

const MAIL: Mail = Mail { ticket: "ticket-42", id: "mail-913", text: "Order 7 arrived broken" };

/// A crash can repeat a request, so each reply is computed from its request.
fn model() -> ScriptedProvider {
    ScriptedProvider::responding(|request| {
        let blocks = request.items().flat_map(|item| match item {
            Item::Assistant(blocks) => blocks,
            _ => Vec::new(),
        });
        match blocks.filter(|block| matches!(block, Block::Call { .. })).last() {
            Some(Block::Call { is_error: false, .. }) => "You will get your money back".into(),
            Some(Block::Call { output, .. }) if output.contains("Too late") => "Sorry".into(),
            _ => Reply::new().call("refund", json!({ "order": 7, "cents": 1500 })),
        }
    })
}

/// Each run starts with an empty ledger, and must end with `refunds` entries in it.
fn explorer(tool: impl Tool, payments: Payments, answer: Answer, refunds: usize) -> CrashExplorer {
    let at_start = payments.clone();
    CrashExplorer::new(model())
        .tool(tool)
        .answering(move |_| answer.clone())
        .act(move |_, _| {
            at_start.ledger().clear();
            ready(Ok(()))
        })
        .prompt(MAIL.text)
        .act(move |_, _| match payments.ledger().len() {
            paid if paid == refunds => ready(Ok(())),
            paid => ready(Err(format!("{paid} refunds were paid").into())),
        })
}

#[tokio::test]
async fn an_approved_refund_is_paid_once_wherever_the_process_dies() {
    let payments = Payments::default();
    explorer(refund_tool(payments.clone()), payments, Answer::Allow, 1).explore().await.unwrap();
}

#[tokio::test]
async fn a_denied_refund_is_never_paid() {
    let payments = Payments::default();
    let no = Answer::Deny { reason: Some("Too late".into()) };
    explorer(refund_tool(payments.clone()), payments, no, 0).explore().await.unwrap();
}

#[tokio::test]
async fn the_explorer_catches_a_tool_that_ignores_its_key() {
    let payments = Payments::default();
    let service = payments.clone();
    let careless = tool_fn("refund", "Refund", move |_: Context, refund: Refund| {
        let new_key = service.ledger().len().to_string();
        service.pay(&new_key, refund);
        ready(Ok::<_, ToolError>("Refunded"))
    });
    let explored = explorer(careless.repeatable(), payments, Answer::Allow, 1).explore().await;
    let report = explored.unwrap_err().to_string();
    assert!(report.contains("2 refunds were paid"), "{report}");
}

#[tokio::test]
async fn a_mail_that_comes_twice_is_approved_and_refunded_once() -> Result<(), Error> {
    let payments = Payments::default();
    let runtime = Runtime::builder(MemoryStore::new())
        .provider(model())
        .tool(refund_tool(payments.clone()))
        .start()
        .await?;
    let first = handle(&runtime, &MAIL, async |_| Ok::<_, Error>(Answer::Allow)).await?;
    let second = handle::<Error>(&runtime, &MAIL, async |_| panic!("asked again")).await?;

    assert_eq!(first, second);
    assert_eq!(first.unwrap().text, "You will get your money back");
    assert_eq!(Vec::from_iter(payments.ledger().values()), [&Refund { order: 7, cents: 1500 }]);
    Ok(())
}
