//! Connects the users of a session in this process with its driver.

use std::{
    sync::{Arc, Mutex, OnceLock},
    task::{Context, Poll},
};

use abide_domain::{Record, ports::Extent};
use abide_schema::{Delta, Seq, SessionId};
use tokio::sync::{broadcast, oneshot, watch};

use super::{
    hub::Hub,
    mailbox::{Command, DriverStatus, Mailbox, Message, Reply, Wake},
    slots::Slot,
};
use crate::{
    Error, driver,
    shared::{Shared, lock},
};

/// A subscriber that falls further behind loses deltas, and reads events from the log.
const BROADCAST_CAPACITY: usize = 256;

/// The runs of the session that have failed in this process.
#[derive(Debug, Clone, Default)]
pub(crate) struct RunFailures {
    pub(crate) count: u64,
    /// Why the last one failed, unless another run has begun since.
    pub(crate) last: Option<Error>,
}

/// What subscribers are sent, in order.
#[derive(Debug, Clone)]
pub(crate) enum Broadcast {
    Event(Arc<Record>),
    /// With the length of the log that it follows.
    Delta(Seq, Arc<Delta>),
    /// The log has this extent, and they must read what they lack. With no length, it is deleted.
    Grown(Extent),
}

/// What an idle driver is to do next.
pub(crate) enum WhenIdle {
    Serve(Message),
    LookForWork,
    Leave,
}

/// One session's mailbox, and the senders that reach its waiters and subscribers.
///
/// A process has at most one for a session, so it also has at most one driver. It lives as long as
/// a driver, a waiter or a subscriber holds it.
pub(crate) struct SessionChannel {
    pub(crate) session: SessionId,
    hub: Arc<Hub>,
    mailbox: Mutex<Mailbox>,
    /// Marked as changed whenever waiters should look at the session again.
    pub(crate) changes: watch::Sender<RunFailures>,
    broadcasts: OnceLock<broadcast::Sender<Broadcast>>,
}

/// The users' side.
impl SessionChannel {
    pub(crate) fn new(session: SessionId, hub: Arc<Hub>) -> Self {
        Self {
            session,
            hub,
            mailbox: Mutex::default(),
            changes: watch::Sender::default(),
            broadcasts: OnceLock::new(),
        }
    }

    /// Has the driver decide on `command` and commit it.
    pub(crate) async fn send(
        self: &Arc<Self>,
        shared: &Arc<Shared>,
        command: Command,
    ) -> Result<Reply, Error> {
        if shared.draining.is_cancelled() {
            return Err(Error::ShutDown);
        }
        self.send_from_call(shared, command).await
    }

    /// As [`send`](Self::send), for a running call, which may finish during a shutdown.
    pub(crate) async fn send_from_call(
        self: &Arc<Self>,
        shared: &Arc<Shared>,
        command: Command,
    ) -> Result<Reply, Error> {
        let (reply_to, reply) = oneshot::channel();
        self.post(shared, |mailbox| mailbox.push(command, reply_to))?;
        reply.await.unwrap_or(Err(Error::ShutDown))
    }

    /// Has the driver look for work. This only saves time, since the intent to run is in the log.
    pub(crate) fn wake(self: &Arc<Self>, shared: &Arc<Shared>) {
        self.post(shared, Mailbox::request_wake);
    }

    /// As [`wake`](Self::wake), for the scanner. Returns false if the driver was awake already.
    pub(crate) fn wake_with_slot(self: &Arc<Self>, shared: &Arc<Shared>, slot: Slot) -> bool {
        self.post(shared, |mailbox| mailbox.request_wake_with(slot))
    }

    /// Changes the mailbox, and starts a driver if there is none.
    fn post<T>(self: &Arc<Self>, shared: &Arc<Shared>, put: impl FnOnce(&mut Mailbox) -> T) -> T {
        let mut mailbox = lock(&self.mailbox);
        let result = put(&mut mailbox);
        if mailbox.status() == DriverStatus::Absent {
            mailbox.set_status(DriverStatus::Idle);
            drop(mailbox);
            driver::spawn(shared, self.clone());
        } else if let Some(waker) = mailbox.waker.take() {
            waker.wake();
        }
        result
    }

    /// Reports that the store has a log of this length.
    pub(crate) fn observe(&self, length: Seq) {
        let mut mailbox = lock(&self.mailbox);
        if Some(length) == mailbox.announced {
            return;
        }
        if mailbox.status() == DriverStatus::Absent {
            mailbox.announced = Some(length);
            self.publish(|| Broadcast::Grown(length.into()));
            self.notify_waiters();
        } else {
            mailbox.observed = Some(length);
            if let Some(waker) = mailbox.waker.take() {
                waker.wake();
            }
        }
    }

    pub(crate) fn driver_status(&self) -> DriverStatus {
        lock(&self.mailbox).status()
    }

    /// Whether the driver is running the session, or is sure to look for work.
    pub(crate) fn is_awake(&self) -> bool {
        lock(&self.mailbox).is_awake()
    }

    pub(crate) fn subscribe(&self) -> broadcast::Receiver<Broadcast> {
        self.broadcasts.get_or_init(|| broadcast::Sender::new(BROADCAST_CAPACITY)).subscribe()
    }
}

/// The driver's side.
impl SessionChannel {
    pub(crate) fn poll_message(&self, cx: &Context<'_>) -> Poll<Message> {
        let mut mailbox = lock(&self.mailbox);
        match mailbox.next_message() {
            Some(message) => Poll::Ready(message),
            None => {
                mailbox.waker = Some(cx.waker().clone());
                Poll::Pending
            }
        }
    }

    pub(crate) fn next_when_idle(&self) -> WhenIdle {
        let mut mailbox = lock(&self.mailbox);
        match mailbox.next_message() {
            Some(message) => WhenIdle::Serve(message),
            None if mailbox.wake_or_leave() => WhenIdle::LookForWork,
            None => WhenIdle::Leave,
        }
    }

    /// Takes the wake that the driver is about to answer, if one was sent.
    pub(crate) fn take_wake(&self) -> Option<Wake> {
        lock(&self.mailbox).take_wake()
    }

    /// Answers the queued commands with `error`, for a driver that cannot serve them in time.
    pub(crate) fn refuse_commands(&self, error: &Error) {
        for reply_to in lock(&self.mailbox).drain_commands() {
            reply_to.send(Err(error.clone())).ok();
        }
    }

    pub(crate) fn set_driver_status(&self, status: DriverStatus) {
        lock(&self.mailbox).set_status(status);
    }

    /// Empties the mailbox of a driver that was dropped. Senders learn that the runtime has stopped.
    pub(crate) fn reset(&self) {
        *lock(&self.mailbox) = Mailbox::default();
    }

    pub(crate) fn set_announced(&self, length: Seq) {
        lock(&self.mailbox).announced = Some(length);
    }

    pub(crate) fn notify_waiters(&self) {
        self.changes.send_modify(|_| {});
    }

    pub(crate) fn report_failure(&self, error: Error) {
        self.changes.send_modify(|failures| {
            failures.count += 1;
            failures.last = Some(error);
        });
    }

    pub(crate) fn clear_failure(&self) {
        self.changes.send_if_modified(|failures| failures.last.take().is_some());
    }

    pub(crate) fn has_subscribers(&self) -> bool {
        self.broadcasts.get().is_some_and(|sender| sender.receiver_count() > 0)
    }

    pub(crate) fn publish(&self, item: impl FnOnce() -> Broadcast) {
        if let Some(sender) = self.broadcasts.get().filter(|sender| sender.receiver_count() > 0) {
            // It fails only if the last subscriber has just left.
            sender.send(item()).ok();
        }
    }
}

impl Drop for SessionChannel {
    fn drop(&mut self) {
        self.hub.forget(&self.session);
    }
}
