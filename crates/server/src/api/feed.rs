//! The notices of all sessions, as server-sent events.

use abide_runner::{FeedQuery, Notice, NoticeId, SessionId};
use futures_util::StreamExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    auth::caller::Caller,
    extract::Params,
    problem::Problem,
    sse::{EventStream, LastEventId, SseFrame},
};

/// The `data` of one server-sent event: a notice, or the error that ends the stream.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum FeedFrame {
    Notice(Notice),
    End(FeedEnd),
}

/// The last frame of a feed that has failed.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub(crate) enum FeedEnd {
    /// The stream ends because of this.
    Error { error: Problem },
}

impl SseFrame for FeedFrame {
    fn id(&self) -> Option<String> {
        match self {
            Self::Notice(notice) => Some(notice.id.to_string()),
            Self::End(_) => None,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Filter {
    /// Begin after this notice. `Last-Event-ID` overrides it. Default: at the oldest that is kept.
    after: Option<NoticeId>,
    /// Only the notices of this root session and its descendants.
    session: Option<SessionId>,
}

pub(crate) async fn stream(
    caller: Caller,
    LastEventId(last): LastEventId<NoticeId>,
    Params(Filter { after, session }): Params<Filter>,
) -> Result<EventStream<FeedFrame>, Problem> {
    let root = session.or_else(|| caller.only_session().cloned());
    caller.require_reach(root.as_ref())?;
    let permit = caller.stream_permit()?;
    let query = FeedQuery::default().after(last.or(after)).root(root);
    let feed = caller.runtime.feed(&query.directory(caller.server.directory_limit())).await?;
    let frames = feed.map(|notice| match notice {
        Ok(notice) => FeedFrame::Notice(notice),
        Err(error) => FeedFrame::End(FeedEnd::Error { error: error.into() }),
    });
    Ok(EventStream::new(frames, permit))
}
