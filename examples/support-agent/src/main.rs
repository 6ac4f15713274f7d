//! Answers one mail. Kill it while it asks for approval, and run it again: it asks again.
//!
//! ```sh
//! ANTHROPIC_API_KEY=... cargo run -p support-agent -- ticket-42 mail-913 "Order 7 came broken"
//! cargo run -p support-agent -- KEY "The screen is cracked"   # the warehouse's report
//! ```

use std::{io::stdin, time::Duration};

use abide_provider::Anthropic;
use abide_runner::{Answer, OutcomeStatus, Runtime, Scope};
use abide_store_sqlite::SqliteStore;
use anyhow::{Context, bail};
use support_agent::{AGENT, Mail, Payments, Refund, agent, handle, inspect_tool, refund_tool};

const DATABASE: &str = "support.db";

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.as_slice() {
        [ticket, id, text] => answer(Mail { ticket, id, text }).await,
        [key, report] => record_report(key, report).await,
        _ => bail!("usage: support-agent TICKET MAIL_ID TEXT, or support-agent KEY REPORT"),
    }
}

/// The warehouse's side. It needs no model, since it runs no session.
async fn record_report(key: &str, report: &str) -> anyhow::Result<()> {
    let builder = Runtime::builder(SqliteStore::open(DATABASE).await?);
    Ok(builder.scope(Scope::Nothing).start().await?.resolve(key, Ok(report)).await?)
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
    let outcome = handle(&runtime, &mail, ask_on_terminal).await;
    runtime.shutdown(Duration::from_secs(5)).await;

    let outcome = outcome?.context("there is no answer yet; run this again after the report")?;
    match (outcome.status, outcome.error) {
        // Quoted, so that the model cannot send commands to the terminal.
        (OutcomeStatus::Completed, _) => println!("{:?}", outcome.text),
        (_, Some(failure)) => return Err(failure.into()),
        (status, None) => bail!("the mail has no answer: {status:?}"),
    }
    Ok(())
}

async fn ask_on_terminal(Refund { order, cents }: Refund) -> anyhow::Result<Answer> {
    eprintln!("Refund {}.{:02} for order {order}? [y/N]", cents / 100, cents % 100);
    let line = tokio::task::spawn_blocking(|| stdin().lines().next()).await?;
    Ok(match line.context("no answer was given; the request stays open")??.trim() {
        "y" => Answer::Allow,
        _ => Answer::Deny { reason: None },
    })
}
