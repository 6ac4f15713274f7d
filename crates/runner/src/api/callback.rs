//! Giving a deferred call its result, from any process.

use abide_domain::{Action, Rejection, callback_result, ports::Capability};

use crate::{Error, Runtime, Session, dispatch::mailbox::Command};

/// No key is longer, so a longer text is not looked up or quoted.
const MAX_KEY_BYTES: usize = 64;

impl Runtime {
    /// Gives the call with this idempotency key its output, or with `Err` its error. Its tool must
    /// [defer](crate::FnTool::defers), and the call must have started.
    ///
    /// The first result wins. The same one again is harmless. A different one, or one that comes
    /// after the call has timed out or been interrupted, is [`Rejection::ResultConflict`].
    pub async fn resolve(&self, key: &str, result: Result<&str, &str>) -> Result<(), Error> {
        let (result, blob) = callback_result(result.map(Into::into).map_err(Into::into))?;
        let session = self.find_by_call(key).await?;
        let action = Action::Resolve { key: key.into(), result };
        let command = Command { action, blobs: Vec::from_iter(blob), hook: None };
        session.waiter().send(command).await.map(drop)
    }

    /// The session that made the call with this idempotency key, if the call's tool defers or runs
    /// in workers.
    pub async fn find_by_call(&self, key: &str) -> Result<Session, Error> {
        let store = &self.shared.store;
        let is_key = key.len() <= MAX_KEY_BYTES && key.bytes().all(|it| it.is_ascii_hexdigit());
        if is_key
            && store.inner.supports(Capability::CallKeys)
            && let Some((session, _)) = store.find_call(key).await?
        {
            return Ok(Session::new(self.clone(), session));
        }
        Err(Rejection::NoCall(key.chars().take(MAX_KEY_BYTES).collect()).into())
    }
}
