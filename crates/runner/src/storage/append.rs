//! An append that lands at most once. Unless the store stays unavailable, the caller learns whether
//! it did.

use std::sync::Arc;

use abide_domain::ports::{Afterwards, Append, Fence, Grip, StoreError, Token};
use futures_util::future::BoxFuture;

use crate::shared::Shared;

/// Returns the token of a claim that the append took and kept. Each time that the store has been
/// unavailable for as long as a call waits, `keep_trying` says whether to go on.
pub(crate) async fn append_once(
    shared: &Shared,
    append: Arc<Append>,
    keep_trying: impl Fn(&StoreError) -> bool,
) -> Result<Option<Token>, StoreError> {
    let mut attempts = 0;
    let mut failing = None;
    let mut attempt = || {
        attempts += 1;
        if attempts == 2 {
            failing = Some(shared.store.health.write_is_failing());
        }
        let append = &append;
        let uncertain = attempts > 1;
        async move {
            if uncertain && let Some(Landed(token)) = look_up(shared, append).await? {
                return Ok(token);
            }
            match shared.store.inner.append(append.clone()).await {
                // An earlier attempt can land late, and then it is what is in the way.
                Err(
                    refusal @ (StoreError::Conflict | StoreError::Fenced | StoreError::Claimed),
                ) if uncertain => {
                    look_up(shared, append).await?.map(|Landed(token)| token).ok_or(refusal)
                }
                result => result,
            }
        }
    };
    let result = loop {
        match shared.store.retry(&mut attempt).await {
            Err(error @ StoreError::Unavailable(_)) if keep_trying(&error) => {}
            result => break result,
        }
    };
    drop(failing);
    match result {
        // Such a refusal says nothing of an earlier attempt, which may yet land. To decide again on
        // the same signals could then record them twice.
        Err(error @ (StoreError::Refused(_) | StoreError::Hook(_))) if attempts > 1 => Err(
            StoreError::Unavailable(format!("an append's outcome is unknown, and then {error}")),
        ),
        result => result,
    }
}

/// An append has committed, and would have returned this.
struct Landed(Option<Token>);

/// Boxed, since it is rare, and every append would have room for it.
fn look_up<'a>(
    shared: &'a Shared,
    append: &'a Append,
) -> BoxFuture<'a, Result<Option<Landed>, StoreError>> {
    Box::pin(read_outcome(shared, append))
}

async fn read_outcome(shared: &Shared, append: &Append) -> Result<Option<Landed>, StoreError> {
    let Append { session, next, events, fence, .. } = append;
    if !events.is_empty()
        && shared.store.inner.events(session, *next, events.len()).await? != *events
    {
        return Ok(None);
    }
    match fence {
        // Another runtime can decide on the very same events, so only the claim proves whose they are.
        Some(Fence { grip: Grip::Take { owner, replacing, .. }, afterwards: Afterwards::Keep }) => {
            let claim = shared.store.inner.claim(session, shared.clock.now()).await?;
            let ours =
                claim.filter(|claim| claim.owner == *owner && Some(claim.token) != *replacing);
            Ok(ours.map(|claim| Landed(Some(claim.token))))
        }
        // The owner is about to act, and may have been replaced while it waited.
        Some(Fence { grip: grip @ Grip::Hold(_), afterwards: Afterwards::Keep })
            if !events.is_empty() =>
        {
            let claim = shared.store.inner.claim(session, shared.clock.now()).await?;
            grip.check(claim.as_ref()).map(|()| Some(Landed(None)))
        }
        // An append without events is safe to repeat.
        _ => Ok((!events.is_empty()).then_some(Landed(None))),
    }
}
