//! Finding sessions.

use std::{cmp::Reverse, path::Path};

use abide_runner::{Runtime, SessionInfo, SessionQuery};

use crate::{database::POOL, error::Result};

const PAGE: usize = 500;

/// Up to `limit` sessions, newest first.
pub(crate) async fn list(
    runtime: &Runtime,
    query: SessionQuery,
    limit: usize,
) -> Result<Vec<SessionInfo>> {
    list_where(runtime, query, limit, |_| true).await
}

/// The command line's sessions that have had a prompt and are no sub-agents, last active first.
pub(crate) async fn roots(runtime: &Runtime, directory: Option<&Path>) -> Result<Vec<SessionInfo>> {
    let is_wanted = |info: &SessionInfo| {
        let profile = &info.profile;
        let is_near = directory.is_none() || profile.setup.directory.as_deref() == directory;
        is_near && profile.pool == POOL && profile.caller.is_none() && info.title.is_some()
    };
    let mut sessions = list_where(runtime, SessionQuery::default(), usize::MAX, is_wanted).await?;
    sessions.sort_by_key(|info| Reverse(info.time_updated));
    Ok(sessions)
}

async fn list_where(
    runtime: &Runtime,
    query: SessionQuery,
    limit: usize,
    is_wanted: impl Fn(&SessionInfo) -> bool,
) -> Result<Vec<SessionInfo>> {
    let mut sessions = Vec::new();
    let mut after = None;
    while sessions.len() < limit {
        let limit = PAGE.min(limit - sessions.len());
        let page = runtime.sessions(&query.clone().after(after).limit(limit)).await?;
        let Some(last) = page.last() else { break };
        after = Some(last.profile.id.clone());
        sessions.extend(page.into_iter().filter(&is_wanted));
    }
    Ok(sessions)
}
