//! Answers one mail. If the agent waits, give it what it waits for, and run this again.
//!
//! ```sh
//! ANTHROPIC_API_KEY=... cargo run -p support-agent -- ticket-42 mail-913 "Order 7 came broken"
//! cargo run -p support-agent -- allow REQUEST                        # or deny
//! cargo run -p support-agent -- report KEY "The screen is cracked"   # from the warehouse
//! ```

use std::time::Duration;

use abide_provider::Anthropic;
use abide_runner::{Answer, OutcomeStatus, Runtime, Scope};
use abide_store_sqlite::SqliteStore;
use anyhow::{Context, bail};
use support_agent::{AGENT, Mail, Payments, agent, handle, inspect_tool, refund_tool};

const DATABASE: &str = "support.db";

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["allow", request] => decide(request, Answer::Allow).await,
        ["deny", request] => decide(request, Answer::Deny { reason: None }).await,
        ["report", key, report] => Ok(office().await?.resolve(key, Ok(report)).await?),
        [ticket, id, text] => answer(Mail { ticket, id, text }).await,
        _ => bail!(
            "usage: support-agent TICKET MAIL_ID TEXT, allow|deny REQUEST, or report KEY TEXT"
        ),
    }
}

/// The runtime of the supervisor and the warehouse. It needs no model, since it runs no session.
async fn office() -> anyhow::Result<Runtime> {
    Ok(Runtime::builder(SqliteStore::open(DATABASE).await?).scope(Scope::Nothing).start().await?)
}

async fn decide(request: &str, answer: Answer) -> anyhow::Result<()> {
    office().await?.answer(request, answer, "supervisor").await?;
    Ok(())
}

async fn answer(mail: Mail<'_>) -> anyhow::Result<()> {
    let model = Anthropic::from_env()?;
    let inspect =
        inspect_tool(|order, key| eprintln!("Report on order {order} with the key {key}"));
    let runtime = Runtime::builder(SqliteStore::open(DATABASE).await?)
        .provider(model)
        .agent(AGENT, agent(refund_tool(Payments::default()), inspect))
        .start()
        .await?;
    let outcome = handle(&runtime, &mail).await?;
    for request in runtime.find(mail.ticket).await?.requests().await? {
        eprintln!("The request {} needs a decision: {:?}", request.id, request.body);
    }
    runtime.shutdown(Duration::from_secs(5)).await;

    let outcome = outcome
        .context("there is no answer yet; run this again after the decision or the report")?;
    match (outcome.status, outcome.error) {
        // Quoted, so that the model cannot send commands to the terminal.
        (OutcomeStatus::Completed, _) => println!("{:?}", outcome.text),
        (_, Some(failure)) => return Err(failure.into()),
        (status, None) => bail!("the mail has no answer: {status:?}"),
    }
    Ok(())
}
