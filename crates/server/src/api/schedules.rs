//! Prompts that a session sends itself at recurring times.

use abide_runner::Schedule;
use axum::response::NoContent;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Reply;
use crate::{
    extract::{Body, Ids, Readable, Writable},
    json::Json,
    page::Page,
    problem::Problem,
};

/// A schedule to set.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewSchedule {
    /// When it fires, such as `0 9 * * MON-FRI`.
    cron: String,
    /// The IANA time zone that `cron` is read in, such as `Europe/Paris`. Default: `UTC`.
    timezone: Option<String>,
    /// The text of each prompt.
    #[schemars(length(min = 1))]
    text: String,
}

pub(crate) async fn set(
    Writable(session): Writable,
    ids: Ids,
    Body(NewSchedule { cron, timezone, text }): Body<NewSchedule>,
) -> Reply<Schedule> {
    let timezone = timezone.as_deref().unwrap_or("UTC");
    Ok(Json(session.set_schedule(&ids.get::<String>("name")?, &cron, timezone, text).await?))
}

pub(crate) async fn list(Readable(session, _): Readable) -> Reply<Page<Schedule>> {
    Ok(Json(Page::whole(session.schedules().await?)))
}

pub(crate) async fn get(Readable(session, _): Readable, ids: Ids) -> Reply<Schedule> {
    Ok(Json(session.schedule(&ids.get::<String>("name")?).await?))
}

pub(crate) async fn remove(Writable(session): Writable, ids: Ids) -> Result<NoContent, Problem> {
    session.remove_schedule(&ids.get::<String>("name")?).await?;
    Ok(NoContent)
}
