//! Where the users of a session in this process meet its driver.

use std::{
    collections::VecDeque,
    mem,
    sync::{Arc, Mutex, OnceLock},
};

use abide_domain::{
    Action, Record,
    ports::{CommitHook, Extent},
};
use abide_schema::{Blob, Delta, Input, Seq, SessionId};
use tokio::sync::{Notify, broadcast, oneshot, watch};

use crate::{
    Error, driver,
    hub::Hub,
    shared::{Shared, lock},
};

const MAX_LETTERS: usize = 1024;
/// A subscriber that falls further behind loses deltas, and reads events from the log.
const FEED_CAPACITY: usize = 256;

/// A user's action on its way to the driver.
pub(crate) struct Letter {
    pub(crate) action: Action,
    pub(crate) blobs: Vec<Blob>,
    pub(crate) hook: Option<CommitHook>,
}

impl From<Action> for Letter {
    fn from(action: Action) -> Self {
        Self { action, blobs: Vec::new(), hook: None }
    }
}

pub(crate) struct Reply {
    pub(crate) input: Option<Input>,
    /// The log's length before the action.
    pub(crate) length_before: Seq,
}

impl Reply {
    /// Whether this very action admitted its input.
    pub(crate) fn admitted(&self) -> bool {
        self.input.as_ref().is_some_and(|input| input.admitted_seq >= self.length_before)
    }
}

pub(crate) type ReplyTo = oneshot::Sender<Result<Reply, Error>>;

/// What a driver is to do next.
pub(crate) enum Job {
    Deliver(Box<Letter>, ReplyTo),
    /// Another writer has appended.
    CatchUp,
    /// There may be work to run.
    Wake,
}

#[derive(Default)]
struct Mailbox {
    letters: VecDeque<(Box<Letter>, ReplyTo)>,
    wake_waits: bool,
    /// How many events the store has said that the log has, since the driver last looked.
    observed: Option<Seq>,
    /// How many have been announced here. Before the first announcement even 0, a deletion, is news.
    announced: Option<Seq>,
    driving: bool,
    /// The driver has taken a wake, and is not yet done with it.
    wake_in_hand: bool,
    owning: bool,
}

impl Mailbox {
    fn take_errand(&mut self) -> Option<Job> {
        if let Some((letter, reply)) = self.letters.pop_front() {
            return Some(Job::Deliver(letter, reply));
        }
        // A shorter log is a deletion or stale news. An owner hears of the first from its claim.
        let observed = self.observed.take()?;
        let announced = self.announced.unwrap_or(0);
        (observed > announced || (observed < announced && !self.owning)).then_some(Job::CatchUp)
    }
}

/// Tells those who await something of the session to look again.
#[derive(Debug, Clone, Default)]
pub(crate) struct News {
    /// How many runs have failed here, and why the last one did.
    pub(crate) failures: u64,
    pub(crate) failure: Option<Error>,
}

/// What subscribers are sent, in order.
#[derive(Debug, Clone)]
pub(crate) enum Feed {
    Event(Arc<Record>),
    /// With the length of the log that it follows.
    Delta(Seq, Arc<Delta>),
    /// The log has this extent, and they must read what they lack. With no length, it is deleted.
    Grown(Extent),
}

pub(crate) struct Channel {
    pub(crate) session: SessionId,
    hub: Arc<Hub>,
    mailbox: Mutex<Mailbox>,
    /// Rung for a driver whenever it has something to look at.
    pub(crate) bell: Notify,
    pub(crate) news: watch::Sender<News>,
    feed: OnceLock<broadcast::Sender<Feed>>,
}

impl Channel {
    pub(crate) fn new(session: SessionId, hub: Arc<Hub>) -> Self {
        let (mailbox, bell, news, feed) = Default::default();
        Self { session, hub, mailbox, bell, news, feed }
    }

    /// Has the driver decide on `letter` and commit it.
    pub(crate) async fn send(
        self: &Arc<Self>,
        shared: &Arc<Shared>,
        letter: Letter,
    ) -> Result<Reply, Error> {
        if shared.draining.is_cancelled() {
            return Err(Error::ShutDown);
        }
        let (reply_to, reply) = oneshot::channel();
        self.post(shared, |mailbox| {
            if mailbox.letters.len() >= MAX_LETTERS {
                return Err(Error::Overloaded);
            }
            mailbox.letters.push_back((Box::new(letter), reply_to));
            Ok(())
        })?;
        reply.await.unwrap_or(Err(Error::ShutDown))
    }

    /// Only a hint: the intent to run is in the log.
    pub(crate) fn wake(self: &Arc<Self>, shared: &Arc<Shared>) {
        self.post(shared, |mailbox| mailbox.wake_waits = true);
    }

    fn post<T>(self: &Arc<Self>, shared: &Arc<Shared>, put: impl FnOnce(&mut Mailbox) -> T) -> T {
        let mut mailbox = lock(&self.mailbox);
        let result = put(&mut mailbox);
        let had_driver = mem::replace(&mut mailbox.driving, true);
        drop(mailbox);
        if had_driver {
            self.bell.notify_one()
        } else {
            driver::spawn(shared, self.clone())
        }
        result
    }

    /// The next job. With none, the driver must end: the next post starts another.
    pub(crate) fn next_job(&self) -> Option<Job> {
        let mut mailbox = lock(&self.mailbox);
        let job = mailbox
            .take_errand()
            .or_else(|| mem::take(&mut mailbox.wake_waits).then_some(Job::Wake));
        mailbox.driving = job.is_some();
        mailbox.wake_in_hand = matches!(job, Some(Job::Wake));
        job
    }

    /// The next job that cannot wait for the end of a run.
    pub(crate) fn next_errand(&self) -> Option<Job> {
        lock(&self.mailbox).take_errand()
    }

    /// The driver was dropped with jobs left. Their senders learn that the runtime has stopped.
    pub(crate) fn orphan(&self) {
        *lock(&self.mailbox) = Mailbox::default();
    }

    /// A driver that only delivers a letter is not awake: it may never look for work.
    pub(crate) fn is_awake(&self) -> bool {
        let mailbox = lock(&self.mailbox);
        mailbox.wake_waits || mailbox.wake_in_hand
    }

    pub(crate) fn is_owned(&self) -> bool {
        lock(&self.mailbox).owning
    }

    /// A wake that came before a run ended is answered by that run, or by the look that its driver
    /// takes afterwards.
    pub(crate) fn set_owned(&self, owning: bool) {
        let mut mailbox = lock(&self.mailbox);
        mailbox.owning = owning;
        mailbox.wake_waits = false;
        if owning {
            // A run that failed is no news once another has begun.
            self.news.send_if_modified(|news| news.failure.take().is_some());
        }
    }

    /// The store says that the log has this length.
    pub(crate) fn observe(&self, length: Seq) {
        let mut mailbox = lock(&self.mailbox);
        if Some(length) == mailbox.announced {
            return;
        }
        if mailbox.driving {
            mailbox.observed = Some(length);
            self.bell.notify_one();
        } else {
            mailbox.announced = Some(length);
            self.publish(|| Feed::Grown(length.into()));
            self.tell_waiters();
        }
    }

    pub(crate) fn set_announced(&self, length: Seq) {
        lock(&self.mailbox).announced = Some(length);
    }

    pub(crate) fn tell_waiters(&self) {
        self.news.send_modify(|_| {});
    }

    pub(crate) fn tell_failure(&self, error: Error) {
        self.news
            .send_modify(|news| *news = News { failures: news.failures + 1, failure: Some(error) });
    }

    pub(crate) fn subscribe(&self) -> broadcast::Receiver<Feed> {
        self.feed.get_or_init(|| broadcast::Sender::new(FEED_CAPACITY)).subscribe()
    }

    pub(crate) fn has_subscribers(&self) -> bool {
        self.feed.get().is_some_and(|feed| feed.receiver_count() > 0)
    }

    pub(crate) fn publish(&self, item: impl FnOnce() -> Feed) {
        if let Some(feed) = self.feed.get().filter(|feed| feed.receiver_count() > 0) {
            // It fails only if the last subscriber has just left.
            feed.send(item()).ok();
        }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.hub.forget(&self.session);
    }
}
