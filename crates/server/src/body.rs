//! Reads request bodies, within limits on each one and on all together.

use std::{sync::Arc, time::Duration};

use axum::{
    body::{Body, HttpBody},
    extract::{Request, State},
    middleware::Next,
    response::Response,
};
use futures_util::StreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::problem::{Code, Problem};

/// Room for the longest prompt together with the largest image.
const MAX_BYTES: usize = 32 << 20;
const MAX_TOTAL_BYTES: usize = 4 * MAX_BYTES;
/// This much of each body is not counted, so that large uploads never hold up ordinary requests.
const FREE_BYTES: usize = 64 << 10;
const MAX_SILENCE: Duration = Duration::from_secs(30);

/// The bytes that all requests under way may hold together.
#[derive(Clone)]
pub(crate) struct Budget(Arc<Semaphore>);

impl Default for Budget {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MAX_TOTAL_BYTES)))
    }
}

/// Middleware that has the whole body in memory before the handler runs. It counts until the handler
/// returns, since what was parsed from it lives that long.
pub(crate) async fn buffer(
    State(Budget(budget)): State<Budget>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let (parts, body) = request.into_parts();
    let (bytes, _counted) = read(body, &budget).await?;
    Ok(next.run(Request::from_parts(parts, bytes.into())).await)
}

async fn read(body: Body, budget: &Semaphore) -> Result<(Vec<u8>, SemaphorePermit<'_>), Problem> {
    let count = |bytes: usize| {
        let permit = u32::try_from(bytes).ok().and_then(|it| budget.try_acquire_many(it).ok());
        let detail = "too many large requests are under way; try again shortly";
        permit.ok_or_else(|| Problem::new(Code::Overloaded, detail))
    };
    check_size(usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX))?;
    let mut counted = count(0)?;
    let mut bytes = Vec::new();
    let mut chunks = body.into_data_stream();
    while let Some(chunk) =
        tokio::time::timeout(MAX_SILENCE, chunks.next()).await.map_err(stalled)?
    {
        let chunk =
            chunk.map_err(|cause| Problem::invalid(format!("cannot read the body: {cause}")))?;
        let size = bytes.len() + chunk.len();
        check_size(size)?;
        counted.merge(count(size.saturating_sub(FREE_BYTES) - counted.num_permits())?);
        bytes.extend_from_slice(&chunk);
    }
    Ok((bytes, counted))
}

fn check_size(bytes: usize) -> Result<(), Problem> {
    if bytes > MAX_BYTES {
        let detail = format!("the body is larger than the limit of {MAX_BYTES} bytes");
        return Err(Problem::new(Code::TooLarge, detail));
    }
    Ok(())
}

fn stalled(_: tokio::time::error::Elapsed) -> Problem {
    Problem::new(Code::RequestTimeout, format!("no more of the body came for {MAX_SILENCE:?}"))
}
