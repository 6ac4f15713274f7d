//! A support agent that refunds orders once a person has approved, and never twice.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use abide_runner::{Answer, Context, Error, Outcome, Request, Runtime, Tool, ToolError, tool_fn};

/// The agent's instructions.
pub const SYSTEM: &str = "You answer mail for a shop. Refund an order if it arrived broken.";

/// What the model must give to make a refund. It reads these comments.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
pub struct Refund {
    /// The order's number.
    pub order: u32,
    /// How much to pay back, in cents.
    pub cents: u32,
}

/// Stands in for a payment service, which pays once for each idempotency key.
#[derive(Debug, Clone, Default)]
pub struct Payments(Arc<Mutex<BTreeMap<String, Refund>>>);

impl Payments {
    /// Pays `refund`, unless `key` has been paid.
    pub fn pay(&self, key: &str, refund: Refund) {
        self.ledger().entry(key.to_owned()).or_insert(refund);
    }

    /// What has been paid, by key.
    pub fn ledger(&self) -> MutexGuard<'_, BTreeMap<String, Refund>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The refund tool. It passes its idempotency key on, so it is safe to run again after a crash.
pub fn refund_tool(payments: Payments) -> impl Tool {
    let run = move |call, input| refund(payments.clone(), call, input);
    tool_fn("refund", "Pay a customer back for an order", run).needs_approval().repeatable()
}

async fn refund(payments: Payments, call: Context, input: Refund) -> Result<String, ToolError> {
    if input.cents == 0 {
        return Err(ToolError::new("A refund must be at least one cent."));
    }
    payments.pay(call.idempotency_key(), input);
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
    supervisor: impl AsyncFn(&Request) -> Result<Answer, E>,
) -> Result<Option<Outcome>, E> {
    let session = runtime.session(mail.ticket).await?;
    let receipt = session.prompt(mail.text).id(mail.id).await?;
    loop {
        if let Some(outcome) = receipt.settled().await? {
            return Ok(Some(outcome));
        }
        let Some(request) = session.requests().await?.into_iter().next() else { return Ok(None) };
        runtime.answer(&request.id, supervisor(&request).await?, "supervisor").await?;
    }
}

/// Compiles the examples of the library's manual.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/library.md")]
struct Manual;
