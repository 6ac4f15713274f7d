//! Chooses a session's agent and reads its context sources.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use abide_domain::{Environment, Reading, State, ports::BoxError};
use abide_schema::Profile;
use futures_util::{
    FutureExt,
    future::{BoxFuture, join_all},
};

use super::panic::panic_message;
use crate::{Error, api::agent::BoundAgent, shared::Shared};

const RESOLVER_TIMEOUT: Duration = Duration::from_secs(120);
const SOURCE_TIMEOUT: Duration = Duration::from_secs(10);

/// An environment, and the adapters behind it.
pub(super) struct Prepared {
    pub(super) agent: Arc<BoundAgent>,
    pub(super) environment: Environment,
}

pub(super) type Preparing = BoxFuture<'static, Result<Prepared, Error>>;

/// The agent of `last` is kept unless the profile has changed since.
pub(super) fn prepare(shared: &Arc<Shared>, state: &State, last: Option<&Prepared>) -> Preparing {
    let shared = shared.clone();
    let profile = state.profile().clone();
    let revision = state.revision();
    let kept = last.filter(|last| last.environment.revision == revision);
    let kept = kept.map(|last| last.agent.clone());
    Box::pin(async move {
        let agent = match kept {
            Some(agent) => agent,
            None => Arc::new(resolve(&shared, &profile).await.map_err(Error::unrunnable)?),
        };
        let readings = agent.sources.iter().map(|source| async {
            let value = guarded(&shared, SOURCE_TIMEOUT, source.read(&profile)).await;
            Reading { key: source.key().to_owned(), value }
        });
        let readings = join_all(readings).await.into();
        let environment = Environment { revision, agent: agent.spec.clone(), readings };
        Ok(Prepared { agent, environment })
    })
}

async fn resolve(shared: &Shared, profile: &Arc<Profile>) -> Result<BoundAgent, String> {
    let agent = guarded(shared, RESOLVER_TIMEOUT, shared.resolver.resolve(profile.clone())).await?;
    let agent = agent.bind(&shared.defaults)?;
    shared.rule_warnings.check_resolved(&agent.spec);
    Ok(agent)
}

/// Runs the application's code, which may fail, panic or hang.
async fn guarded<T>(
    shared: &Shared,
    limit: Duration,
    call: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, String> {
    tokio::select! {
        biased;
        result = AssertUnwindSafe(call).catch_unwind() => match result {
            Ok(result) => result.map_err(|error| error.to_string()),
            Err(panic) => Err(format!("it panicked: {}", panic_message(&*panic))),
        },
        () = async { shared.sleep(limit).await } => Err(format!("it took longer than {limit:?}")),
    }
}
