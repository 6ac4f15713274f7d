//! Answers one mail. Kill it while it asks for approval, and run it again: it asks again.
//!
//! ```sh
//! ANTHROPIC_API_KEY=... cargo run -p support-agent -- ticket-42 mail-913 "Order 7 came broken"
//! ```

use std::{io::stdin, time::Duration};

use abide_provider::Anthropic;
use abide_runner::{Answer, OutcomeStatus, Runtime};
use abide_store_sqlite::SqliteStore;
use anyhow::{Context, bail};
use support_agent::{Mail, Payments, Refund, SYSTEM, handle, refund_tool};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [ticket, id, text] = arguments.as_slice() else {
        bail!("usage: support-agent TICKET MAIL_ID TEXT");
    };
    let model = Anthropic::from_env()?;
    let runtime = Runtime::builder(SqliteStore::open("support.db").await?)
        .provider(model)
        .system(SYSTEM)
        .tool(refund_tool(Payments::default()))
        .start()
        .await?;
    let outcome = handle(&runtime, &Mail { ticket, id, text }, ask_on_terminal).await;
    runtime.shutdown(Duration::from_secs(5)).await;

    let outcome = outcome?.context("the ticket is parked, or the mail is on hold")?;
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
