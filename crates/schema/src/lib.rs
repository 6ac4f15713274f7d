//! The value types of Abide, with their JSON form.
//!
//! This crate knows no rule about sessions. It only says what the values look like and which of
//! them are well formed.

mod blob;
mod definition;
mod delta;
mod failure;
mod file;
mod history;
mod id;
mod message;
mod notice;
mod outcome;
mod prompt;
mod request;
mod rule;
mod session;
mod stream;
mod time;
mod tool;
mod usage;
mod wait;
mod worker;

pub use blob::{Blob, BlobId, Image, InvalidBlobId, Pdf};
pub use definition::{Definition, RemoteTool, SubagentDefinition};
pub use delta::{Delta, DeltaKind};
pub use failure::{Failure, FailureKind};
pub use file::{FileChange, FileContent, FileRestore, FileVersion, UnrestoredFile};
pub use history::{PastCall, PastMessage};
pub use id::{InvalidId, MAX_ID_LENGTH, PromptId, RequestId, SessionId, Tenant};
pub use message::{Assistant, Call, CallState, Finish, Message, MessageBody, MessageKind, Part};
pub use notice::{Notice, NoticeBody, NoticeId, RequestEnd, RequestKind};
pub use outcome::{NoAnswer, Outcome, OutcomeStatus, Verdict};
pub use prompt::{Delivery, Input, Prompt};
pub use request::{Answer, Question, Request, RequestBody, Resolution};
pub use rule::{Permission, Rule};
pub use session::{Lineage, Phase, Profile, Reason, SessionInfo, Setup, Status};
pub use stream::{ProviderError, StreamItem};
pub use time::Timestamp;
#[doc(hidden)]
pub use tool::Remote;
pub use tool::{EffectClass, Subject, Todo, TodoStatus, ToolOutput, ToolSpec};
pub use usage::{Dollars, ReportedUsage, Usage, UsageBy, UsageTotal};
pub use wait::{Caller, ResolvedBy, Schedule, Wait};
pub use worker::{CallStage, ClaimedCall};

/// An event's position in its session's log. It starts at 0 and has no gaps.
///
/// A message is identified by the position of the event that began it.
pub type Seq = u64;

/// A part's position in its assistant message.
pub type PartIndex = usize;

/// Whether a field holds its default, so that stored JSON can leave it out.
#[doc(hidden)]
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
