//! A support agent that refunds an order once a person has approved, and never twice.

mod payments;

use abide_runner::{
    Answer, Context, Error, Outcome, RequestBody, Runtime, Tool, ToolError, tool_fn,
};
pub use payments::{AlreadyRefunded, Payments, Refund};
use serde::Deserialize;

/// The agent's instructions.
pub const SYSTEM: &str = "You answer mail for a shop. Refund an order if it arrived broken.";

/// The refund tool. It passes its idempotency key on, so it is safe to run again after a crash.
pub fn refund_tool(payments: Payments) -> impl Tool {
    let run = move |call, input| refund(payments.clone(), call, input);
    tool_fn("refund", "Pay a customer back for an order", run).needs_approval().repeatable()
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
/// It gives `None` if the session is parked or the mail is on hold.
pub async fn handle<E: From<Error>>(
    runtime: &Runtime,
    mail: &Mail<'_>,
    supervisor: impl AsyncFn(Refund) -> Result<Answer, E>,
) -> Result<Option<Outcome>, E> {
    let session = runtime.session(mail.ticket).await?;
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
        runtime.answer(&request.id, answer, "supervisor").await?;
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
