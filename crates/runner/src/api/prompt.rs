//! Sending a prompt, and awaiting its outcome.

use std::{fmt, sync::Arc, time::Duration};

use abide_domain::{Action, Admission, Rejection, ports::CommitHook};
use abide_schema::{Blob, Delivery, Image, Input, Outcome, Pdf, Prompt, PromptId, Timestamp};
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde_json::Value;

use crate::{
    Error, Session,
    dispatch::{mailbox::Command, waiter::Waiter},
};

/// A prompt about to be sent. Await it for its [`Receipt`], which means that it is on disk.
#[derive(Debug)]
#[must_use = "the prompt is sent only when this is awaited"]
pub struct PromptBuilder {
    session: Session,
    id: Option<String>,
    prompt: Prompt,
    delivery: Delivery,
    resume: bool,
    blobs: Vec<Blob>,
    hook: Option<CommitHook>,
}

impl PromptBuilder {
    pub(crate) fn new(session: Session, text: String) -> Self {
        Self {
            session,
            id: Default::default(),
            prompt: Prompt::new(text),
            delivery: Default::default(),
            resume: true,
            blobs: Default::default(),
            hook: Default::default(),
        }
    }

    /// Its idempotency key. The same prompt under the same id is admitted once, however often it
    /// is sent. A different one is [`Rejection::PromptConflict`].
    pub fn id(mut self, id: impl AsRef<str>) -> Self {
        self.id = Some(id.as_ref().to_owned());
        self
    }

    /// When it enters the conversation. Default: [`Delivery::Steer`].
    pub fn delivery(mut self, delivery: Delivery) -> Self {
        self.delivery = delivery;
        self
    }

    /// Has it wait until the current work has its answer.
    pub fn queue(self) -> Self {
        self.delivery(Delivery::Queue)
    }

    /// With `false` it is only recorded, and runs once the session is resumed.
    pub fn resume(mut self, resume: bool) -> Self {
        self.resume = resume;
        self
    }

    /// Has it wait in the inbox until `time`. If it is sent again under its id with another time,
    /// the first one stands.
    pub fn at(mut self, time: Timestamp) -> Self {
        self.prompt.at = Some(time);
        self
    }

    /// As [`at`](Self::at), this long from now.
    pub fn after(self, delay: Duration) -> Self {
        let now = self.session.runtime.shared.clock.now();
        self.at(now + delay)
    }

    /// Attaches an image, of a type such as `image/png`.
    pub fn image(mut self, media_type: impl Into<String>, bytes: impl Into<Arc<[u8]>>) -> Self {
        let blob = Blob::new(bytes);
        self.prompt.images.push(Image::new(&blob, media_type));
        self.blobs.push(blob);
        self
    }

    /// Attaches a PDF. A model that cannot take it gets a note with its `name`.
    pub fn pdf(mut self, name: impl Into<String>, bytes: impl Into<Arc<[u8]>>) -> Self {
        let blob = Blob::new(bytes);
        self.prompt.pdfs.push(Pdf::new(&blob, name));
        self.blobs.push(blob);
        self
    }

    /// Demands an answer that matches this JSON Schema. It is then the outcome's `value`.
    pub fn output_schema(mut self, schema: Value) -> Self {
        self.prompt.output_schema = Some(schema);
        self
    }

    /// Demands an answer that is a `T`, to be read with [`Outcome::parse`].
    pub fn output<T: JsonSchema>(self) -> Self {
        self.output_schema(schemars::schema_for!(T).to_value())
    }

    /// Has the work for it continue this W3C trace, also after a crash and in its children. One that
    /// is not valid is ignored, as that standard asks. Default: the trace of the current span.
    pub fn traceparent(mut self, traceparent: impl Into<String>) -> Self {
        self.prompt.traceparent =
            Some(traceparent.into()).filter(|it| abide_domain::is_traceparent(it));
        self
    }

    /// Runs your own SQL in the transaction that admits the prompt. It does not run on a retry.
    pub fn hook(mut self, hook: CommitHook) -> Self {
        self.hook = Some(hook);
        self
    }

    async fn send(self) -> Result<Receipt, Error> {
        let Self { session, id, mut prompt, delivery, resume, blobs, hook } = self;
        let shared = &session.runtime.shared;
        let id =
            id.map_or_else(|| Ok(PromptId::from_bits((shared.entropy)())), TryInto::try_into)?;
        for blob in &blobs {
            if prompt.pdfs.iter().any(|pdf| pdf.blob == *blob.id()) {
                abide_domain::check_pdf(blob.bytes())?;
            }
            abide_domain::check_blob("image", blob)?;
        }
        prompt.traceparent = shared.trace_of_prompt(prompt.traceparent.take());
        let admission = Admission { id: id.clone(), prompt: Arc::new(prompt), delivery, resume };
        Receipt::admit(session, id, Command { action: Action::Admit(admission), blobs, hook }).await
    }
}

impl IntoFuture for PromptBuilder {
    type Output = Result<Receipt, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.send())
    }
}

/// Proof that a prompt is on disk, and the way to its outcome.
#[derive(Clone)]
pub struct Receipt {
    session: Session,
    waiter: Waiter,
    input: Input,
    new: bool,
}

impl Receipt {
    /// Sends a command that admits the input `id`.
    pub(super) async fn admit(
        session: Session,
        id: PromptId,
        command: Command,
    ) -> Result<Self, Error> {
        session.check_spending(Some(&id)).await?;
        let waiter = session.waiter();
        let reply = waiter.send(command).await?;
        let new = reply.admitted();
        Ok(Self { new, input: reply.input.ok_or(Rejection::NoPrompt(id))?, session, waiter })
    }

    pub(crate) async fn find(session: &Session, id: PromptId) -> Result<Self, Error> {
        let waiter = session.waiter();
        let input = read_input(session, &id).await?;
        if input.verdict.is_none() && (input.wake_pending || !input.is_pending()) {
            waiter.wake();
        }
        Ok(Self { session: session.clone(), waiter, input, new: false })
    }

    /// The prompt's id.
    pub fn id(&self) -> &PromptId {
        &self.input.id
    }

    /// The prompt as it stood when this receipt was made.
    pub fn input(&self) -> &Input {
        &self.input
    }

    /// Whether this call admitted it, and not an earlier one with the same id.
    pub fn is_new(&self) -> bool {
        self.new
    }

    /// Waits for the prompt's outcome, whichever process runs it, and for as long as it takes:
    /// through retries, approvals, sleeps, callbacks, children and parking.
    ///
    /// A prompt that fails has an outcome. An error means that this runtime could not run or read
    /// the session; the prompt is still there, and can be awaited again by its id.
    pub async fn outcome(&self) -> Result<Outcome, Error> {
        self.waiter.until(|| self.try_outcome()).await
    }

    /// As [`outcome`](Self::outcome), but returns `None` once nothing runs in the session or its
    /// descendants: it waits for a person, a callback or a time, or it is parked, or the prompt has
    /// no intent to run. [`Session::info`] says which.
    pub async fn settled(&self) -> Result<Option<Outcome>, Error> {
        let has_ended =
            || async { Ok(read_input(&self.session, self.id()).await?.verdict.is_some()) };
        self.session.until_at_rest(&self.waiter, has_ended).await?;
        self.try_outcome().await
    }

    /// The outcome, if there is one yet.
    pub async fn try_outcome(&self) -> Result<Option<Outcome>, Error> {
        let input = read_input(&self.session, self.id()).await?;
        let Some(verdict) = &input.verdict else { return Ok(None) };
        let answer = match verdict.message {
            Some(seq) => Some(self.session.log().assistant(seq).await?),
            None => None,
        };
        Ok(Some(abide_domain::outcome(&input.prompt, verdict, answer.as_ref())))
    }
}

async fn read_input(session: &Session, id: &PromptId) -> Result<Input, Error> {
    let input = session.store().input(session.key(), id).await?;
    Ok(input.ok_or_else(|| Rejection::NoPrompt(id.clone()))?)
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt").field("input", &self.input).finish_non_exhaustive()
    }
}
