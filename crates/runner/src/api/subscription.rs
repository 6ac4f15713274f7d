//! Following a session: each durable event once and in order, with live deltas in between.

use std::{
    collections::VecDeque,
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use abide_domain::{Record, ports::Extent};
use abide_schema::{Delta, Seq, SessionId};
use futures_util::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use tokio::sync::broadcast;

use crate::{
    Error,
    dispatch::channel::{Broadcast, SessionChannel},
    shared::Shared,
    storage::log::{Log, READ_AHEAD_BYTES},
};

const PAGE: usize = 128;

/// What a [`Subscription`] yields.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Update {
    /// The next durable event. [`Record::decode`] gives its typed form.
    Event(Arc<Record>),
    /// Live output. It comes only from a run in this process, and a slow reader loses some.
    Delta(Arc<Delta>),
    /// All that was in the log when the subscription began has been delivered. It comes once.
    CaughtUp,
}

/// A session's events from some point on, and then live. It is also a [`Stream`].
///
/// A reader that stops holds up nothing. The subscription ends after an error, and when the
/// runtime has shut down.
#[must_use]
pub struct Subscription(stream::Fuse<BoxStream<'static, Result<Update, Error>>>);

impl Subscription {
    pub(crate) fn new(shared: &Arc<Shared>, session: &SessionId, from: Seq) -> Self {
        let channel = shared.hub.channel(session);
        let follower = Follower {
            shared: shared.clone(),
            broadcasts: channel.subscribe(),
            channel,
            extent: None,
            next: from,
            ready: VecDeque::new(),
            behind: true,
            caught_up: false,
        };
        let updates = stream::try_unfold(follower, |mut follower| async move {
            Ok(follower.next().await?.map(|update| (update, follower)))
        });
        Self(updates.boxed().fuse())
    }

    /// The next update. Dropping this future loses nothing.
    pub async fn next(&mut self) -> Option<Result<Update, Error>> {
        self.0.next().await
    }
}

impl Stream for Subscription {
    type Item = Result<Update, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").finish_non_exhaustive()
    }
}

struct Follower {
    shared: Arc<Shared>,
    channel: Arc<SessionChannel>,
    broadcasts: broadcast::Receiver<Broadcast>,
    /// The log that it follows, from its first read on.
    extent: Option<Extent>,
    /// The first event that is neither delivered nor in `ready`.
    next: Seq,
    ready: VecDeque<Update>,
    /// The log may have events that no broadcast will bring.
    behind: bool,
    caught_up: bool,
}

impl Follower {
    async fn next(&mut self) -> Result<Option<Update>, Error> {
        loop {
            if let Some(update) = self.ready.pop_front() {
                return Ok(Some(update));
            }
            if self.behind {
                self.read_page().await?;
                continue;
            }
            let item = tokio::select! {
                biased;
                item = self.broadcasts.recv() => item,
                () = self.shared.stopped.cancelled() => return Ok(None),
            };
            match item {
                Ok(Broadcast::Event(record)) if record.seq == self.next => {
                    self.next += 1;
                    return Ok(Some(Update::Event(record)));
                }
                Ok(Broadcast::Delta(length, delta)) if length == self.next => {
                    return Ok(Some(Update::Delta(delta)));
                }
                Ok(Broadcast::Event(record)) if record.seq < self.next => {}
                Ok(Broadcast::Delta(length, _)) if length < self.next => {}
                Ok(Broadcast::Grown(extent)) if self.has_all_of(extent) => {}
                _ => self.behind = true,
            }
        }
    }

    fn has_all_of(&self, told: Extent) -> bool {
        let read = self.extent.map(|extent| Extent { length: self.next, ..extent });
        told.length > 0 && read.is_some_and(|read| told.check(read).is_ok())
    }

    async fn read_page(&mut self) -> Result<(), Error> {
        let log = Log { shared: &self.shared, session: &self.channel.session };
        let extent = match self.extent {
            Some(extent) => extent,
            None => *self.extent.insert(log.extent().await?),
        };
        let page = log.page(self.next, PAGE, READ_AHEAD_BYTES).await?;
        log.confirm(extent).await?;
        self.behind = !page.is_last;
        self.next += page.records.len() as Seq;
        self.ready.extend(page.records.into_iter().map(|record| Update::Event(Arc::new(record))));
        if !self.behind && !std::mem::replace(&mut self.caught_up, true) {
            self.ready.push_back(Update::CaughtUp);
        }
        Ok(())
    }
}
