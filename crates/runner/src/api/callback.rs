//! Giving a deferred call its result, from any process.

use abide_domain::{
    Action, EventBody, Rejection, callback_result,
    ports::{CallResult, Capability, GuardedCall, MessageQuery},
    stored_call_key,
};
use abide_schema::{
    Blob, Call, CallState, Failure, MessageBody, MessageKind, Part, PartIndex, Seq, ToolOutput,
};

use crate::{Error, Runtime, Session, dispatch::mailbox::Command, driver::prepare};

/// No key is longer, so a longer text is not looked up or quoted.
const MAX_KEY_BYTES: usize = 64;

impl Runtime {
    /// Gives the call with this idempotency key its output, or with `Err` its error. Its tool must
    /// [defer](crate::FnTool::defers), and the call must have started.
    ///
    /// The first result wins. The same one again is harmless. A different one, or one that comes
    /// after the call has timed out or been interrupted, is [`Rejection::ResultConflict`].
    pub async fn resolve(&self, key: &str, result: Result<&str, &str>) -> Result<(), Error> {
        let (session, accepted) = self.locate_call(key).await?;
        let (result, blob) = session.storable_result(accepted, result).await?;
        let action = Action::Resolve { key: key.into(), result };
        let command = Command { action, blobs: Vec::from_iter(blob), hook: None };
        session.waiter().send(command).await.map(drop)
    }

    /// The session that made the call with this idempotency key, if the call's tool defers or runs
    /// in workers.
    #[doc(hidden)]
    pub async fn find_by_call(&self, key: &str) -> Result<Session, Error> {
        Ok(self.locate_call(key).await?.0)
    }

    /// Also gives the event that accepted the call.
    pub(super) async fn locate_call(&self, key: &str) -> Result<(Session, Seq), Error> {
        let store = &self.shared.store;
        let is_key = key.len() <= MAX_KEY_BYTES && key.bytes().all(|it| it.is_ascii_hexdigit());
        if is_key
            && store.inner.supports(Capability::CallKeys)
            && let Some((session, accepted)) =
                store.find_call(&stored_call_key(self.tenant_name(), key)).await?
        {
            return Ok((Session::at(self, session), accepted));
        }
        Err(Rejection::NoCall(key.chars().take(MAX_KEY_BYTES).collect()).into())
    }
}

impl Session {
    /// A result from outside as the log is to hold it, and the blob for a long one. The call that the
    /// event `accepted` has accepted says whether guards must rewrite it first.
    pub(super) async fn storable_result(
        &self,
        accepted: Seq,
        result: Result<&str, &str>,
    ) -> Result<(Result<ToolOutput, Failure>, Option<Blob>), Error> {
        let as_given = callback_result(result.map(Into::into).map_err(Into::into))?;
        let event = self.store().events(self.key(), accepted, 1).await?.pop();
        let event =
            self.log().decode(&event.ok_or_else(|| Error::NoSession(self.key().clone()))?)?;
        let EventBody::ToolCalled { result_guarded: true, part, key, .. } = event.body else {
            return Ok(as_given);
        };
        let call = self.call_accepted_by(accepted, part).await?;
        // The text that the guards replaced is gone, so a repeat cannot be compared with it. The
        // rules still refuse it if the call ended in another way.
        match call.state {
            CallState::Completed { output } => return Ok((Ok(output), None)),
            CallState::Failed { error } => return Ok((Err(error), None)),
            _ => {}
        }
        let given = result.map_or_else(CallResult::error, CallResult::output);
        let CallResult { text, is_error, .. } = Box::pin(self.rewrite(call, key, given)).await?;
        Ok(callback_result(if is_error { Err(text) } else { Ok(text) })?)
    }

    async fn rewrite(
        &self,
        call: Call,
        key: String,
        result: CallResult,
    ) -> Result<CallResult, Error> {
        let shared = &self.runtime.shared;
        let state = self.log().state().await?;
        let profile = state.profile();
        let agent = prepare::resolve(shared, profile, state.definition().map(|it| &**it)).await?;
        // Only a runtime that runs the session can tell that its guards are gone on purpose.
        if !agent.spec.guarded.has_after(&call.name) && !shared.serves(&profile.pool) {
            return Err(Error::unrunnable(
                "guards must see this call's result, and this runtime lacks them; give it the \
                 guards, or send the result to a runtime that runs the session",
            ));
        }
        let input = abide_domain::parse_arguments(&call.arguments).unwrap_or_default();
        let call = GuardedCall::new(profile.clone(), call.name, input.into(), key);
        Ok(agent.guards.rewrite(shared, &call, result).await)
    }

    async fn call_accepted_by(&self, accepted: Seq, part: PartIndex) -> Result<Call, Error> {
        let before =
            MessageQuery::default().kind(MessageKind::Assistant).newest_first(true).after(accepted);
        let step = self.messages(&before.limit(1)).await?.pop().map(|message| message.body);
        match step {
            Some(MessageBody::Assistant(step)) => match step.parts.into_iter().nth(part) {
                Some(Part::Call(call)) => Some(call),
                _ => None,
            },
            _ => None,
        }
        .ok_or_else(|| Rejection::Conflict("the call has been reverted".into()).into())
    }
}
