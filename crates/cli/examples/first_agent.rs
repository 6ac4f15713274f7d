//! A first agent. Run it twice: the second run gives the stored answer, and refunds nothing.
//!
//! ```sh
//! ANTHROPIC_API_KEY=... cargo run --example first_agent
//! ```

use std::time::Duration;

use abide_provider::Anthropic;
use abide_runner::{Context, Runtime, ToolError, tool_fn};
use abide_store_sqlite::SqliteStore;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Refund {
    /// The order's number.
    order: u32,
}

async fn refund(call: Context, input: Refund) -> Result<String, ToolError> {
    println!("refunding order {} under the key {}", input.order, call.idempotency_key());
    Ok(format!("Order {} is refunded.", input.order))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let runtime = Runtime::builder(SqliteStore::open("agents.db").await?)
        .provider(Anthropic::from_env()?)
        .tool(tool_fn("refund", "Refund an order", refund))
        .start() // This also recovers unfinished work.
        .await?;
    let session = runtime.session("ticket-42").await?;
    let outcome = session.prompt("Refund order 7").id("mail-913").await?.outcome().await?;
    runtime.shutdown(Duration::from_secs(5)).await;

    println!("{}", outcome.answer()?);
    Ok(())
}
