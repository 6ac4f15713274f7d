//! What has been spent.

use abide_runner::{Timestamp, UsageBy, UsageQuery, UsageTotal};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Reply;
use crate::{auth::caller::Caller, extract::Params, json::Json, page::Page};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Filter {
    /// Begin with the day that this time is in. Totals are kept by whole days, in UTC.
    from: Option<Timestamp>,
    /// End with the last day that starts before this time.
    to: Option<Timestamp>,
    /// Default: `model`.
    by: Option<UsageBy>,
}

pub(crate) async fn get(
    caller: Caller,
    Params(Filter { from, to, by }): Params<Filter>,
) -> Reply<Page<UsageTotal>> {
    caller.require_reach(None)?;
    let query = UsageQuery::default().by(by.unwrap_or_default()).from(from).to(to);
    let totals = caller.runtime.usage(&query.directory(caller.server.directory_limit())).await?;
    Ok(Json(Page::whole(totals)))
}
