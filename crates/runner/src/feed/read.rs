//! Following the feed from a cursor.

use std::{
    collections::VecDeque,
    fmt,
    path::PathBuf,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use abide_domain::ports::{Capability, LocationFilter, NoticePage, NoticeQuery};
use abide_schema::{Notice, NoticeId, SessionId};
use futures_util::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::{Error, Runtime, shared::Shared};

const PAGE: usize = 256;

/// Which notices to follow. The default is all that are kept.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct FeedQuery {
    after: Option<NoticeId>,
    root: Option<SessionId>,
    directory: Option<PathBuf>,
}

impl FeedQuery {
    /// Goes on after the notice with this id.
    pub fn after(self, cursor: impl Into<Option<NoticeId>>) -> Self {
        Self { after: cursor.into(), ..self }
    }

    /// Only those of this root session and its descendants.
    pub fn root(self, session: impl Into<Option<SessionId>>) -> Self {
        Self { root: session.into(), ..self }
    }

    /// Leaves out the sessions that have a directory outside this one.
    pub fn directory(self, directory: impl Into<Option<PathBuf>>) -> Self {
        Self { directory: directory.into(), ..self }
    }
}

impl Runtime {
    /// Every request, outcome and parking, whichever process commits it: once, and in one order.
    ///
    /// Keep the id of the last notice that you have handled, and go on [after](FeedQuery::after) it.
    /// If that would leave a gap, it fails with [`Error::CursorExpired`].
    ///
    /// ```
    /// # use abide_runner::{Error, FeedQuery, NoticeBody, Runtime};
    /// # async fn follow(runtime: Runtime) -> Result<(), Error> {
    /// let mut feed = runtime.feed(&FeedQuery::default()).await?;
    /// while let Some(notice) = feed.next().await.transpose()? {
    ///     if let NoticeBody::RequestOpened { request, .. } = notice.body {
    ///         println!("{} asks: {request}", notice.session);
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn feed(&self, query: &FeedQuery) -> Result<Feed, Error> {
        let shared = self.shared.clone();
        shared.store.require(Capability::Feed)?;
        let tenants = if query.root.is_some() { self.own_tenant() } else { self.tenants.clone() };
        let mut reader = Reader {
            changes: shared.feed_end.subscribe(),
            shared,
            locations: LocationFilter::new(tenants, query.directory.as_deref()),
            root: query.root.clone(),
            cursor: query.after,
            ready: VecDeque::new(),
            is_behind: true,
        };
        reader.read_page().await?;
        let notices = stream::try_unfold(reader, |mut reader| async move {
            Ok(reader.next().await?.map(|notice| (notice, reader)))
        });
        Ok(Feed(notices.boxed().fuse()))
    }
}

/// Notices from some point on, and then live. It is also a [`Stream`].
///
/// A reader that stops holds up nothing. It ends after an error, and when the runtime has shut down.
#[must_use]
pub struct Feed(stream::Fuse<BoxStream<'static, Result<Notice, Error>>>);

impl Feed {
    /// The next notice. Dropping this future loses nothing.
    pub async fn next(&mut self) -> Option<Result<Notice, Error>> {
        self.0.next().await
    }
}

impl Stream for Feed {
    type Item = Result<Notice, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feed").finish_non_exhaustive()
    }
}

struct Reader {
    shared: Arc<Shared>,
    changes: watch::Receiver<NoticeId>,
    locations: LocationFilter,
    root: Option<SessionId>,
    /// All up to here is delivered or in `ready`. Absent to start at the oldest notice that is kept.
    cursor: Option<NoticeId>,
    ready: VecDeque<Notice>,
    is_behind: bool,
}

impl Reader {
    async fn next(&mut self) -> Result<Option<Notice>, Error> {
        while self.ready.is_empty() {
            let stopped = &self.shared.stopped;
            if !self.is_behind
                && stopped.run_until_cancelled(self.changes.changed()).await.is_none()
            {
                return Ok(None);
            }
            self.read_page().await?;
        }
        Ok(self.ready.pop_front())
    }

    async fn read_page(&mut self) -> Result<(), Error> {
        self.changes.mark_unchanged();
        let query = NoticeQuery {
            locations: self.locations.clone(),
            root: self.root.clone(),
            after: self.cursor.unwrap_or_default(),
            limit: PAGE,
        };
        let page = read_in_turn(self.shared.clone(), query).await?;
        if let Some(cursor) =
            self.cursor.filter(|it| !(page.forgotten_through..=page.last).contains(it))
        {
            return Err(Error::CursorExpired(cursor));
        }
        self.cursor = Some(page.read_through(PAGE));
        self.is_behind = page.notices.len() == PAGE;
        self.ready.extend(page.notices);
        Ok(())
    }
}

/// Reads in a task, because a reader that is no longer polled would keep its turn for ever.
async fn read_in_turn(shared: Arc<Shared>, query: NoticeQuery) -> Result<NoticePage, Error> {
    let read = AbortOnDropHandle::new(tokio::spawn(async move {
        let _turn = shared.feed_reads.lock().await;
        shared.store.notices(&query).await
    }));
    Ok(read.await.map_err(|_| Error::ShutDown)??)
}
