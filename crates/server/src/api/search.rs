//! Listing and searching sessions.

use abide_runner::{
    Error, Session, SessionId, SessionInfo, SessionOrder, SessionQuery, Status, Timestamp,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Reply, sessions::SessionView};
use crate::{
    auth::caller::Caller,
    extract::{Params, Readable},
    json::Json,
    page::{Limit, Page, cursor_error},
    problem::Problem,
    state::Access,
};

/// How many rows to read at a time, since the list leaves out other directories' sessions.
const SCAN_ROWS: usize = 256;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Filter {
    /// Only sessions that have this text in their id or title, in any case.
    q: Option<String>,
    /// Only sessions of this status.
    status: Option<Status>,
    /// Only the children that this session's calls have begun. Without a `sort` they come oldest first.
    parent: Option<SessionId>,
    /// Only sessions with this attribute, as `KEY:VALUE`. The key ends at the first colon.
    attribute: Option<String>,
    /// Default: the newest session comes first.
    sort: Option<Sort>,
    /// The `next` of the page before.
    cursor: Option<String>,
    #[serde(default)]
    limit: Limit,
}

/// With `updated`, the session with the latest event comes first.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Sort {
    Updated,
}

pub(crate) async fn list(
    caller: Caller,
    Params(filter): Params<Filter>,
) -> Reply<Page<SessionView>> {
    let limit = filter.limit.get()?;
    let query = filter.query(&caller).await?.limit(limit + 1);
    let cursor = if filter.sort.is_some() { updated_cursor } else { created_cursor };
    let found = match (filter.parent, caller.only_session()) {
        (Some(id), _) => {
            let Readable(parent, _) = Readable::find(&caller, id.as_str(), Access::Read).await?;
            children(&caller, &parent, &query).await?
        }
        (None, Some(only)) => only_session(&caller, only, &query).await?,
        (None, None) => of_tenant(&caller, query).await?,
    };
    let views = found.into_iter().map(|info| SessionView::new(&caller, info)).collect();
    Ok(Json(Page::cut(views, limit, cursor)))
}

fn created_cursor(view: &SessionView) -> String {
    view.info.profile.id.to_string()
}

/// It has the time, because the session may have moved to the top before the next page is read.
fn updated_cursor(view: &SessionView) -> String {
    format!("{}:{}", view.info.time_updated.0, view.info.profile.id)
}

fn parse_updated_cursor(cursor: &str) -> Option<(SessionId, Timestamp)> {
    let (time, id) = cursor.split_once(':')?;
    Some((id.parse().ok()?, Timestamp(time.parse().ok()?)))
}

impl Filter {
    async fn query(&self, caller: &Caller) -> Result<SessionQuery, Problem> {
        let mut query = SessionQuery::default().status(self.status);
        query.text.clone_from(&self.q);
        if let Some(attribute) = &self.attribute {
            let malformed = || Problem::invalid("write `attribute` as KEY:VALUE");
            let (key, value) = attribute.split_once(':').ok_or_else(malformed)?;
            query = query.attribute(key, value);
        }
        if self.sort.is_some() {
            query = query.order(SessionOrder::Updated);
        }
        let Some(cursor) = &self.cursor else { return Ok(query) };
        let foreign = || Problem::invalid("`cursor` must be the `next` of a page with this `sort`");
        if self.sort.is_some() {
            let (id, time) = parse_updated_cursor(cursor).ok_or_else(foreign)?;
            return Ok(query.after_updated(id, time));
        }
        let id: SessionId = cursor.parse().ok().ok_or_else(foreign)?;
        if !caller.profile(&id).await?.is_some_and(|last| caller.reaches(&last)) {
            return Err(cursor_error(Error::NoSession(id)));
        }
        Ok(query.after(id))
    }
}

async fn of_tenant(caller: &Caller, mut query: SessionQuery) -> Result<Vec<SessionInfo>, Error> {
    let wanted = query.limit;
    let mut found = Vec::new();
    loop {
        let page = caller.runtime.sessions(&query).await?;
        let last = page.get(query.limit - 1).map(place);
        found.extend(page.into_iter().filter(|it| caller.access(&it.profile) >= Access::Read));
        match last {
            Some((time, id)) if found.len() < wanted => {
                query = query.after_updated(id, time).limit(SCAN_ROWS);
            }
            _ => return Ok(found),
        }
    }
}

/// The store has children only in the order of their ids, so another order takes reading them all.
async fn children(
    caller: &Caller,
    parent: &Session,
    query: &SessionQuery,
) -> Result<Vec<SessionInfo>, Error> {
    let is_by_update = query.order == SessionOrder::Updated;
    let mut after = query.after.clone().filter(|_| !is_by_update);
    let mut found = Vec::new();
    loop {
        let page = parent.children(after.as_ref(), query.limit).await?;
        after = page.get(query.limit - 1).map(|last| last.profile.id.clone());
        found.extend(page.into_iter().filter(|child| is_wanted(caller, query, child)));
        if is_by_update {
            query.keep_latest(&mut found, place);
        }
        if after.is_none() || (!is_by_update && found.len() >= query.limit) {
            return Ok(found);
        }
    }
}

async fn only_session(
    caller: &Caller,
    id: &SessionId,
    query: &SessionQuery,
) -> Result<Vec<SessionInfo>, Error> {
    if query.after.is_some() || caller.profile(id).await?.is_none() {
        return Ok(Vec::new());
    }
    let info = caller.runtime.find(id).await?.info().await?;
    Ok(Vec::from_iter(is_wanted(caller, query, &info).then_some(info)))
}

fn is_wanted(caller: &Caller, query: &SessionQuery, info: &SessionInfo) -> bool {
    query.status.is_none_or(|status| info.status == status)
        && query.matches(&info.profile, info.title.as_deref())
        && caller.access(&info.profile) >= Access::Read
}

fn place(info: &SessionInfo) -> (Timestamp, SessionId) {
    (info.time_updated, info.profile.id.clone())
}
