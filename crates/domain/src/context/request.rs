//! The request that a provider gets. Whatever is in the log, it is valid.

use std::{collections::BTreeSet, iter, ptr, sync::Arc};

use abide_schema::{
    Assistant, Call, CallState, Failure, Image, Message, MessageBody, Part, Pdf, Prompt, Seq,
    SessionId, ToolSpec,
};
use serde_json::{Map, Value};

use crate::{
    rules::structured,
    text::{is_blank, parse_arguments},
};

/// Messages that are shared between the state and its requests: a clone copies none of them.
pub(crate) type History = rpds::VectorSync<Message>;

/// The longest call id that every protocol accepts.
const MAX_CALL_ID_LENGTH: usize = 40;
const NO_OUTPUT: &str = "(no output)";
const NO_RESULT: &str = "The call has no recorded result.";

/// What to send to a model. Making and cloning one costs the same however long the history is.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ProviderRequest {
    /// The session, as a key for the provider's cache.
    pub session: SessionId,
    /// The agent's text, then the baseline. None is blank.
    pub system: Vec<Arc<str>>,
    /// The tools, in a stable order.
    pub tools: Arc<[ToolSpec]>,
    /// Whether the model is told to call no tool.
    pub forbid_tools: bool,
    /// The JSON Schema that the final answer must match. The conversation states it too, and the
    /// answer is validated, so a provider need not use this.
    pub output_schema: Option<Value>,
    /// Whether the last item is a paused response that the provider is to go on with.
    pub resumes_pause: bool,
    /// The error of the last attempt, if the runner may answer with it and not send this one.
    #[doc(hidden)]
    pub skippable_after: Option<Failure>,
    /// Which of the agent's models it is for. The first is 0.
    #[doc(hidden)]
    pub model_position: usize,
    /// The PDFs that notes stand for.
    #[doc(hidden)]
    pub left_out_pdfs: LeftOutPdfs,
    origin: Arc<str>,
    history: History,
}

/// The PDFs that a model is not sent.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum LeftOutPdfs {
    /// It is known to take none.
    All,
    /// It has refused those of these messages.
    Of(BTreeSet<Seq>),
}

impl LeftOutPdfs {
    pub(crate) fn contains(&self, message: Seq) -> bool {
        match self {
            Self::All => true,
            Self::Of(messages) => messages.contains(&message),
        }
    }
}

/// A place in a request's conversation, from which a later request of the same origin can go on. It
/// keeps that conversation in memory. Cloning it copies nothing.
#[derive(Debug, Clone, Default)]
pub struct ItemCursor {
    history: History,
    next: usize,
    ids: CallIds,
}

/// One entry of a request's conversation.
///
/// A provider that meets an item or a [`Block`] that it does not know must fail with
/// [`InvalidRequest`](abide_schema::FailureKind::InvalidRequest), and not leave it out.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Item {
    /// The user's turn.
    #[non_exhaustive]
    User {
        /// Never blank.
        text: String,
        /// Images that go with it.
        images: Vec<Image>,
        /// PDFs that go with it, if the provider [takes them](crate::ports::Provider::takes_pdfs).
        pdfs: Vec<Pdf>,
    },
    /// A change of context, never blank. A protocol with no place for it sends it as user text.
    System(String),
    /// The model's turn, with its results. It is not empty, and it does not end in reasoning.
    Assistant(Vec<Block>),
}

/// One part of the model's turn. Opaque data is there only if this same origin wrote it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Block {
    /// Text.
    #[non_exhaustive]
    Text {
        /// Never blank.
        text: String,
        /// What the provider needs back.
        opaque: Option<Value>,
    },
    /// Reasoning of this same origin.
    #[non_exhaustive]
    Reasoning {
        /// It may be empty.
        text: String,
        /// What the provider needs back. Absent if it gave none, or was cut off before it did.
        opaque: Option<Value>,
    },
    /// A call of a local tool, with its result.
    #[non_exhaustive]
    Call {
        /// Unique in the request, and 1 to 40 ASCII letters, digits, `_` or `-`.
        id: String,
        /// Valid for every provider.
        name: String,
        /// The arguments. Empty if the model's were not a JSON object.
        input: Map<String, Value>,
        /// What the provider needs back.
        opaque: Option<Value>,
        /// The result or the error, never blank.
        output: String,
        /// The result's images.
        images: Vec<Image>,
        /// The result's PDFs, if the provider [takes them](crate::ports::Provider::takes_pdfs).
        pdfs: Vec<Pdf>,
        /// Whether `output` is an error.
        is_error: bool,
    },
    /// A call that this same origin executed.
    #[non_exhaustive]
    Hosted {
        /// The provider's id.
        id: String,
        /// The tool.
        name: String,
        /// The arguments.
        input: Map<String, Value>,
        /// What the provider needs back with the call.
        opaque: Option<Value>,
        /// The provider's result. Absent only in a paused response.
        result: Option<Value>,
    },
    /// A block that only this origin understands.
    Opaque(Value),
}

impl ProviderRequest {
    /// A request to `origin` with this conversation, and with no system text or tools.
    pub fn new(
        session: SessionId,
        origin: &str,
        messages: impl IntoIterator<Item = Message>,
    ) -> Self {
        Self::sharing(session, origin.into(), messages.into_iter().collect())
    }

    pub(crate) fn sharing(session: SessionId, origin: Arc<str>, history: History) -> Self {
        Self {
            session,
            system: Vec::new(),
            tools: Arc::default(),
            forbid_tools: false,
            output_schema: None,
            resumes_pause: false,
            skippable_after: None,
            model_position: 0,
            left_out_pdfs: LeftOutPdfs::Of(BTreeSet::new()),
            origin,
            history,
        }
    }

    /// The conversation, built as it is read. A longer history never changes an earlier item.
    pub fn items(&self) -> impl Iterator<Item = Item> {
        let mut cursor = ItemCursor::default();
        iter::from_fn(move || self.next_item(&mut cursor))
    }

    /// The item after `cursor`, which must be new or one that this request [continues](Self::continues).
    #[doc(hidden)]
    pub fn next_item(&self, cursor: &mut ItemCursor) -> Option<Item> {
        cursor.history.clone_from(&self.history);
        while let Some(message) = self.history.get(cursor.next) {
            cursor.next += 1;
            let item = match &message.body {
                MessageBody::Assistant(assistant) => {
                    let replay = Replay {
                        seq: message.seq,
                        native: assistant.origin == *self.origin,
                        paused: self.resumes_pause && cursor.next == self.history.len(),
                    };
                    replay.item(assistant, &mut cursor.ids)
                }
                other => spoken_item(other),
            };
            if let Some(mut item) = item {
                if self.left_out_pdfs.contains(message.seq) {
                    item.replace_pdfs_with_notes();
                }
                return Some(item);
            }
        }
        None
    }

    /// Whether it begins with the messages that `cursor` has passed in an earlier request.
    ///
    /// A history is only appended to, or else built anew of copies. So if two share a message in
    /// memory, they share all those before it.
    #[doc(hidden)]
    pub fn continues(&self, cursor: &ItemCursor) -> bool {
        let Some(last) = cursor.next.checked_sub(1) else { return true };
        let both = self.history.get(last).zip(cursor.history.get(last));
        both.is_some_and(|(ours, theirs)| ptr::eq(ours, theirs))
    }

    /// The protocol and model that it was made for.
    #[doc(hidden)]
    pub fn origin(&self) -> &Arc<str> {
        &self.origin
    }

    /// How many messages the active context has. Some may give no item.
    pub fn message_count(&self) -> usize {
        self.history.len()
    }
}

impl Item {
    fn replace_pdfs_with_notes(&mut self) {
        fn replace(pdfs: &mut Vec<Pdf>, text: &mut String) {
            let note = |pdf: Pdf| {
                format!("\n[The PDF {:?} is left out: this model cannot take it.]", pdf.name)
            };
            text.extend(pdfs.drain(..).map(note));
        }
        match self {
            Self::User { text, pdfs, .. } => replace(pdfs, text),
            Self::Assistant(blocks) => {
                for block in blocks {
                    if let Block::Call { output, pdfs, .. } = block {
                        replace(pdfs, output);
                    }
                }
            }
            Self::System(_) => {}
        }
    }
}

/// The item for any message but the model's own.
fn spoken_item(body: &MessageBody) -> Option<Item> {
    let (text, prompt) = match body {
        MessageBody::System { text } => {
            return (!is_blank(text)).then(|| Item::System(text.clone()));
        }
        MessageBody::User { prompt, .. } => (prompt_text(prompt), Some(prompt)),
        MessageBody::Synthetic { text } => (text.clone(), None),
        MessageBody::Shell { command, output, .. } => {
            (format!("I ran this shell command:\n$ {command}\n{output}"), None)
        }
        MessageBody::Summary { text } => {
            (format!("A summary of our conversation so far:\n\n{text}"), None)
        }
        _ => return None,
    };
    Some(Item::User {
        text: or_if_blank(&text, "(empty message)"),
        images: prompt.map(|prompt| prompt.images.clone()).unwrap_or_default(),
        pdfs: prompt.map(|prompt| prompt.pdfs.clone()).unwrap_or_default(),
    })
}

fn prompt_text(prompt: &Prompt) -> String {
    match &prompt.output_schema {
        None => prompt.text.clone(),
        Some(schema) => format!("{}\n\n{}", prompt.text, structured::demand(schema)),
    }
}

/// How one assistant message goes back.
struct Replay {
    seq: Seq,
    /// It goes back to the origin that wrote it.
    native: bool,
    paused: bool,
}

impl Replay {
    fn item(&self, assistant: &Assistant, ids: &mut CallIds) -> Option<Item> {
        let mut blocks = Vec::new();
        for (index, part) in assistant.parts.iter().enumerate() {
            match self.block(index, part, ids) {
                Some(block) => blocks.push(block),
                None if matches!(part, Part::Call(_)) => drop_dangling_reasoning(&mut blocks),
                None => {}
            }
        }
        drop_dangling_reasoning(&mut blocks);
        (!blocks.is_empty()).then_some(Item::Assistant(blocks))
    }

    fn block(&self, index: usize, part: &Part, ids: &mut CallIds) -> Option<Block> {
        match part {
            Part::Text { text, opaque, .. } if !is_blank(text) => {
                Some(Block::Text { text: text.clone(), opaque: self.own(opaque) })
            }
            Part::Reasoning { text, opaque, .. } if self.native => (opaque.is_some()
                || !is_blank(text))
            .then(|| Block::Reasoning { text: text.clone(), opaque: self.own(opaque) }),
            Part::Call(call) if call.hosted => self.hosted(call, ids),
            Part::Call(call) => Some(self.local(ids.assign(&call.id, self.seq, index), call)),
            Part::Opaque { opaque } if self.native => Some(Block::Opaque((**opaque).clone())),
            _ => None,
        }
    }

    fn local(&self, id: String, call: &Call) -> Block {
        let (output, completed) = match &call.state {
            CallState::Completed { output } => (&*output.text, Some(output)),
            CallState::Failed { error } => (&*error.message, None),
            _ => (NO_RESULT, None),
        };
        let name = if ToolSpec::is_valid_name(&call.name) { &call.name } else { "invalid_tool" };
        Block::Call {
            id,
            name: name.to_owned(),
            input: parse_arguments(&call.arguments).unwrap_or_default(),
            opaque: self.own(&call.opaque),
            output: or_if_blank(output, NO_OUTPUT),
            images: completed.map(|output| output.images.clone()).unwrap_or_default(),
            pdfs: completed.map(|output| output.pdfs.clone()).unwrap_or_default(),
            is_error: completed.is_none(),
        }
    }

    /// A hosted call goes back only with the provider's own result, which names its id.
    fn hosted(&self, call: &Call, ids: &mut CallIds) -> Option<Block> {
        let whole = call.result_opaque.is_some() || (self.paused && !call.state.is_settled());
        (self.native && whole && ids.insert(&call.id)).then(|| Block::Hosted {
            id: call.id.clone(),
            name: call.name.clone(),
            input: parse_arguments(&call.arguments).unwrap_or_default(),
            opaque: self.own(&call.opaque),
            result: self.own(&call.result_opaque),
        })
    }

    fn own(&self, opaque: &Option<Box<Value>>) -> Option<Value> {
        opaque.as_deref().filter(|_| self.native).cloned()
    }
}

/// Providers refuse reasoning without the item that followed it.
fn drop_dangling_reasoning(blocks: &mut Vec<Block>) {
    while blocks.pop_if(|block| matches!(block, Block::Reasoning { .. })).is_some() {}
}

/// The call ids that a request has used so far.
#[derive(Debug, Clone, Default)]
struct CallIds(rpds::HashTrieSetSync<String>);

impl CallIds {
    /// Returns whether the id is new.
    fn insert(&mut self, id: &str) -> bool {
        let is_new = !self.0.contains(id);
        self.0.insert_mut(id.into());
        is_new
    }

    /// The provider's id if it is valid and new, or else one made from the call's position.
    fn assign(&mut self, given: &str, message: Seq, part: usize) -> String {
        let valid = given.len() <= MAX_CALL_ID_LENGTH && ToolSpec::is_valid_name(given);
        let mut id = if valid { given.to_owned() } else { format!("call_{message}_{part}") };
        let mut clashes = 0;
        while !self.insert(&id) {
            clashes += 1;
            id = format!("call_{message}_{part}_{clashes}");
        }
        id
    }
}

fn or_if_blank(text: &str, placeholder: &str) -> String {
    if is_blank(text) { placeholder } else { text }.to_owned()
}
