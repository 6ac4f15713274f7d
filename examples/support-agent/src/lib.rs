//! A support agent that refunds an order at most once, and a large one only if a person approves. It
//! can wait for the warehouse to inspect a return, and asks a sub-agent about the shop's terms.

mod payments;
mod policy;
mod warehouse;

use std::time::Duration;

use abide_runner::{Agent, Context, Error, Guard, Outcome, Runtime, Tool, ToolError, tool_fn};
pub use payments::{AlreadyRefunded, Payments, Refund};
pub use policy::{Complaint, Verdict};
pub use warehouse::inspect_tool;

/// The agent's name in the runtime.
pub const AGENT: &str = "support";
const SYSTEM: &str = "You answer mail for a shop. Refund an order if the terms cover its damage.";

/// The agent, with the model left to the runtime. A person decides on each refund over 20 EUR.
pub fn agent(refund: impl Tool, inspect: impl Tool) -> Agent {
    let agent = Agent::new().system(SYSTEM).tool(refund).tool(inspect);
    let agent = agent.guard(Guard::ask_if("refund", |refund: Refund| refund.cents > 2000));
    agent.subagent::<Complaint, Verdict>("terms", "Ask what the terms cover", policy::agent())
}

/// The refund tool. It passes its idempotency key on, so it is safe to run again after a crash.
/// If nobody approves a refund within two days, it is denied.
pub fn refund_tool(payments: Payments) -> impl Tool {
    let run = move |call, input| refund(payments.clone(), call, input);
    let tool = tool_fn("refund", "Pay a customer back for an order", run).repeatable();
    tool.approval_timeout(Duration::from_hours(48))
}

async fn refund(payments: Payments, call: Context, input: Refund) -> Result<String, ToolError> {
    if input.cents == 0 {
        return Err(ToolError::new("A refund must be at least one cent."));
    }
    payments.pay(call.idempotency_key(), input)?;
    Ok(format!("Order {} is refunded.", input.order))
}

/// A customer's message.
#[derive(Debug)]
pub struct Mail<'a> {
    /// The conversation that it belongs to.
    pub ticket: &'a str,
    /// The same each time that this mail is delivered.
    pub id: &'a str,
    /// What the customer wrote.
    pub text: &'a str,
}

/// Has the agent answer `mail`.
///
/// Call it again after a crash or a wait: it goes on where the work stopped, or gives the stored
/// outcome. It gives `None` while the session waits for a person or for the warehouse.
pub async fn handle(runtime: &Runtime, mail: &Mail<'_>) -> Result<Option<Outcome>, Error> {
    let session = runtime.session(mail.ticket).agent(AGENT).await?;
    session.prompt(mail.text).id(mail.id).await?.settled().await
}
