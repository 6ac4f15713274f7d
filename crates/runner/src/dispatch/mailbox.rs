//! What waits for a session's driver.

use std::{collections::VecDeque, task::Waker};

use abide_domain::{Action, ports::CommitHook};
use abide_schema::{Blob, ClaimedCall, Input, Seq};
use tokio::sync::oneshot;

use super::slots::Slot;
use crate::Error;

const MAX_COMMANDS: usize = 1024;

/// A user's action, with what is to be stored beside it.
pub(crate) struct Command {
    pub(crate) action: Action,
    pub(crate) blobs: Vec<Blob>,
    pub(crate) hook: Option<CommitHook>,
}

impl From<Action> for Command {
    fn from(action: Action) -> Self {
        Self { action, blobs: Vec::new(), hook: None }
    }
}

/// The result of a [`Command`] that has committed.
#[derive(Default)]
pub(crate) struct Reply {
    /// The prompt that the action names, if it names one.
    pub(crate) input: Option<Input>,
    /// What a worker's request holds in the session, if the action is one.
    pub(crate) claimed: Vec<ClaimedCall>,
    /// The log's length before the action.
    pub(crate) length_before: Seq,
}

impl Reply {
    /// Whether this action admitted its input, and not an earlier one with the same id.
    pub(crate) fn admitted(&self) -> bool {
        self.input.as_ref().is_some_and(|input| input.admitted_seq >= self.length_before)
    }
}

pub(crate) type ReplyTo = oneshot::Sender<Result<Reply, Error>>;

/// What a driver serves in any stage.
pub(crate) enum Message {
    Command(Box<Command>, ReplyTo),
    /// Another writer has appended to the log, or deleted it.
    LogChanged,
}

/// What a session's driver is doing, as far as others need to know.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum DriverStatus {
    /// There is no driver task.
    #[default]
    Absent,
    /// It serves messages, and may end without looking for work.
    Idle,
    /// It will look for work, or waits for what a run needs.
    Starting,
    /// It holds the session's claim, or is taking it.
    Running,
}

/// A request that the driver look for work.
#[derive(Default)]
pub(crate) struct Wake {
    /// The slot that the scanner has asked for on the session's behalf.
    pub(crate) slot: Option<Slot>,
}

/// The queue of one session's driver.
///
/// Whenever it holds a command or a wake, there is a driver. That holds because one lock covers
/// both the queue and the status: a sender that finds no driver starts one, and a driver leaves
/// only when it finds nothing.
#[derive(Default)]
pub(super) struct Mailbox {
    commands: VecDeque<(Box<Command>, ReplyTo)>,
    /// Any number of wakes count as one.
    wake: Option<Wake>,
    /// The log's length as the store last reported it, until the driver has looked.
    pub(super) observed: Option<Seq>,
    /// The length that subscribers were last told. Until they have been told one, even 0 is news.
    pub(super) announced: Option<Seq>,
    status: DriverStatus,
    /// Wakes a driver that waits for a message.
    pub(super) waker: Option<Waker>,
}

impl Mailbox {
    pub(super) fn status(&self) -> DriverStatus {
        self.status
    }

    pub(super) fn set_status(&mut self, status: DriverStatus) {
        debug_assert!(status != DriverStatus::Absent, "a driver leaves through `wake_or_leave`");
        // A run answers the wakes before it, and the check that follows it answers those during it.
        if (self.status == DriverStatus::Running) != (status == DriverStatus::Running) {
            self.wake = None;
        }
        self.status = status;
    }

    /// Whether the driver is running the session, or is sure to look for work.
    pub(super) fn is_awake(&self) -> bool {
        self.wake.is_some() || matches!(self.status, DriverStatus::Starting | DriverStatus::Running)
    }

    pub(super) fn push(&mut self, command: Command, reply_to: ReplyTo) -> Result<(), Error> {
        if self.commands.len() >= MAX_COMMANDS {
            return Err(Error::Overloaded);
        }
        self.commands.push_back((Box::new(command), reply_to));
        Ok(())
    }

    pub(super) fn request_wake(&mut self) {
        self.wake.get_or_insert_default();
    }

    /// Returns false, and drops the slot, if the driver is awake: it may be waiting for that slot.
    pub(super) fn request_wake_with(&mut self, slot: Slot) -> bool {
        let is_asleep = !self.is_awake();
        if is_asleep {
            self.wake = Some(Wake { slot: Some(slot) });
        }
        is_asleep
    }

    pub(super) fn take_wake(&mut self) -> Option<Wake> {
        self.wake.take()
    }

    pub(super) fn drain_commands(&mut self) -> impl Iterator<Item = ReplyTo> {
        self.commands.drain(..).map(|(_, reply_to)| reply_to)
    }

    pub(super) fn next_message(&mut self) -> Option<Message> {
        debug_assert!(self.status != DriverStatus::Absent, "only a driver takes messages");
        if let Some((command, reply_to)) = self.commands.pop_front() {
            return Some(Message::Command(command, reply_to));
        }
        let observed = self.observed.take()?;
        let announced = self.announced.unwrap_or(0);
        // A shorter log is a deletion or a late report. A run learns of a deletion from its claim.
        let shrunk = observed < announced && self.status != DriverStatus::Running;
        (observed > announced || shrunk).then_some(Message::LogChanged)
    }

    /// For an idle driver that has no message. Returns whether it is to look for work. If not, it
    /// must end, because the next sender starts another.
    pub(super) fn wake_or_leave(&mut self) -> bool {
        debug_assert!(self.status == DriverStatus::Idle && self.commands.is_empty());
        let woken = self.wake.is_some();
        self.status = if woken { DriverStatus::Starting } else { DriverStatus::Absent };
        woken
    }
}
