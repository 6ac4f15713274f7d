//! A support agent that refunds an order once a person has approved, and never twice. It can wait
//! for the warehouse to inspect a return, and asks a sub-agent about the shop's terms.

mod payments;
mod policy;
mod warehouse;

use std::time::Duration;

use abide_runner::{
    Agent, Answer, Context, Error, ErrorKind, Outcome, RequestBody, Runtime, Tool, ToolError,
    tool_fn,
};
pub use payments::{AlreadyRefunded, Payments, Refund};
pub use policy::{Complaint, Verdict};
use serde::Deserialize;
pub use warehouse::inspect_tool;

/// The agent's name in the runtime.
pub const AGENT: &str = "support";
const SYSTEM: &str = "You answer mail for a shop. Refund an order if the terms cover its damage.";

/// The agent, with the model left to the runtime.
pub fn agent(refund: impl Tool, inspect: impl Tool) -> Agent {
    let agent = Agent::new().system(SYSTEM).tool(refund).tool(inspect);
    agent.subagent::<Complaint, Verdict>("terms", "Ask what the terms cover", policy::agent())
}

/// The refund tool. It passes its idempotency key on, so it is safe to run again after a crash.
/// If nobody approves a refund within two days, it is denied.
pub fn refund_tool(payments: Payments) -> impl Tool {
    let run = move |call, input| refund(payments.clone(), call, input);
    let tool = tool_fn("refund", "Pay a customer back for an order", run).repeatable();
    tool.needs_approval().approval_timeout(Duration::from_hours(48))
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

/// Has the agent answer `mail`, and `supervisor` decide on each refund.
///
/// Call it again after a crash: it goes on where the work stopped, or gives the stored outcome.
/// It gives `None` if the session waits for the warehouse or is parked, or the mail is on hold.
pub async fn handle<E: From<Error>>(
    runtime: &Runtime,
    mail: &Mail<'_>,
    supervisor: impl AsyncFn(Refund) -> Result<Answer, E>,
) -> Result<Option<Outcome>, E> {
    let session = runtime.session(mail.ticket).agent(AGENT).await?;
    let receipt = session.prompt(mail.text).id(mail.id).await?;
    loop {
        if let Some(outcome) = receipt.settled().await? {
            return Ok(Some(outcome));
        }
        let Some(request) = session.requests().await?.into_iter().next() else { return Ok(None) };
        let answer = match refund_in(&request.body) {
            Ok(refund) => supervisor(refund).await?,
            Err(reason) => Answer::Deny { reason: Some(reason) },
        };
        match runtime.answer(&request.id, answer, "supervisor").await {
            // It has expired or someone else has answered, and the agent goes on with that.
            Err(error) if error.kind() == ErrorKind::Conflict => {}
            answered => drop(answered?),
        }
    }
}

/// An approval has the arguments as the model wrote them, so they may not fit the tool.
fn refund_in(request: &RequestBody) -> Result<Refund, String> {
    match request {
        RequestBody::Approval { tool, input, .. } if tool == "refund" => {
            Refund::deserialize(input).map_err(|error| error.to_string())
        }
        _ => Err("The supervisor decides only on refunds.".into()),
    }
}

/// Compiles the examples of the manual's page on the library.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/library.md")]
struct Library;

/// Compiles the examples of the manual's page on testing.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/testing.md")]
struct Testing;

/// Compiles the examples of the manual's page on waits and sub-agents.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/waits.md")]
struct Waits;
