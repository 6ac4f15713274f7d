//! A request's conversation in the shape that all protocols share: it starts and, but for a
//! pause, ends on the user's side, results follow their calls, and attachments are loaded.

use abide_domain::{Block, Item, ItemCursor, ProviderRequest, ports::Blobs};
use abide_schema::FailureKind;

use crate::{
    attachments::{Attachment, AttachmentLoader, ImageLimits},
    fault::Fault,
};

/// What the user says where a protocol needs a turn that the conversation does not have.
const FILLER: &str = "continue";

/// A stretch of a conversation.
pub(crate) struct History {
    pub(crate) turns: Vec<Turn>,
    /// Whether the turn before it has results.
    pub(crate) follows_results: bool,
    /// Whether the request ends with it.
    pub(crate) is_last: bool,
}

/// How far a conversation has been read, with all that its next turns depend on.
#[derive(Debug, Clone, Default)]
pub(crate) struct Position {
    pub(crate) cursor: ItemCursor,
    attached_bytes: usize,
    follows_results: bool,
    /// Whether any call so far has a result.
    has_calls: bool,
}

/// The rest of a conversation from some position, in two stretches.
pub(crate) struct Rest {
    /// The turns whose bytes no later turn can change.
    pub(crate) settled: History,
    /// Where those end.
    pub(crate) position: Position,
    pub(crate) open: History,
    pub(crate) has_calls: bool,
}

/// The ids that a protocol has given out in a request so far. A clone copies none.
#[derive(Debug, Clone, Default)]
pub(crate) struct UsedIds(rpds::HashTrieSetSync<String>);

impl UsedIds {
    /// Returns whether the id is new.
    pub(crate) fn insert(&mut self, id: &str) -> bool {
        let before = self.0.size();
        self.0.insert_mut(id.into());
        self.0.size() > before
    }
}

pub(crate) enum Turn {
    User(Content),
    System(String),
    Assistant { blocks: Vec<Block>, results: Vec<CallResult> },
}

/// Text that is never blank, and the images and PDFs that go with it.
pub(crate) struct Content {
    pub(crate) text: String,
    pub(crate) attachments: Vec<Attachment>,
}

/// The result of a [`Block::Call`], moved out of it.
pub(crate) struct CallResult {
    pub(crate) id: String,
    pub(crate) content: Content,
    pub(crate) is_error: bool,
}

impl CallResult {
    /// The id and the text, for a protocol that has no flag for errors.
    pub(crate) fn into_marked_text(self) -> (String, String) {
        let text = self.content.text;
        (self.id, if self.is_error { format!("Error: {text}") } else { text })
    }

    /// Its attachments as the user's, for servers that take only text as a result.
    pub(crate) fn take_attachments(&mut self) -> Option<Content> {
        let attachments = std::mem::take(&mut self.content.attachments);
        let what =
            if attachments.iter().any(|it| it.file_name.is_some()) { "files" } else { "images" };
        (!attachments.is_empty()).then(|| Content {
            text: format!("The {what} in the result of tool call {}:", self.id),
            attachments,
        })
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self { text, attachments: Vec::new() }
    }
}

impl Turn {
    pub(crate) fn blocks(&self) -> &[Block] {
        match self {
            Self::Assistant { blocks, .. } => blocks,
            Self::User(_) | Self::System(_) => &[],
        }
    }

    /// Only hosted tools pause, and only their own origin gets them back.
    fn can_be_resumed(&self) -> bool {
        let is_hosted = |block: &Block| matches!(block, Block::Hosted { .. });
        self.blocks().iter().any(is_hosted)
    }

    /// Whether the model can speak next.
    fn invites_reply(&self) -> bool {
        !matches!(self, Self::Assistant { results, .. } if results.is_empty())
    }

    /// Whether it and all before it are written the same way whatever follows. A hosted call is sent
    /// only if its result follows, and a server with `strict_roles` gets consecutive user messages,
    /// such as a result's images, as one.
    fn settles(&self, strict_roles: bool) -> bool {
        let Self::Assistant { blocks, results } = self else { return false };
        let speaks = blocks.iter().any(|it| matches!(it, Block::Text { .. } | Block::Call { .. }));
        let has_attachments = results.iter().any(|result| !result.content.attachments.is_empty());
        speaks && !self.can_be_resumed() && !(strict_roles && has_attachments)
    }
}

impl Rest {
    /// Without `limits`, the model takes no image.
    pub(crate) async fn load(
        request: &ProviderRequest,
        from: Position,
        blobs: &dyn Blobs,
        limits: Option<ImageLimits>,
        strict_roles: bool,
    ) -> Result<Self, Fault> {
        let Position { mut cursor, attached_bytes, follows_results, mut has_calls } = from.clone();
        let mut loader = AttachmentLoader::new(blobs, limits, attached_bytes);
        let mut settled = History { turns: Vec::new(), follows_results, is_last: false };
        let mut open = History { turns: Vec::new(), follows_results, is_last: true };
        let mut position = from;
        while let Some(item) = request.next_item(&mut cursor) {
            let turn = match item {
                Item::User { text, images, pdfs, .. } => {
                    Turn::User(loader.attach(text, &images, &pdfs).await?)
                }
                Item::System(text) => Turn::System(text),
                Item::Assistant(mut blocks) => {
                    open.invite_reply();
                    let results = take_results(&mut blocks, &mut loader).await?;
                    has_calls |= !results.is_empty();
                    Turn::Assistant { blocks, results }
                }
                _ => return Err(unknown()),
            };
            let settles = turn.settles(strict_roles);
            let follows_results = turn.invites_reply();
            open.turns.push(turn);
            if settles {
                settled.turns.append(&mut open.turns);
                open.follows_results = follows_results;
                let attached_bytes = loader.loaded_bytes;
                position =
                    Position { cursor: cursor.clone(), attached_bytes, follows_results, has_calls };
            }
        }
        if !(request.resumes_pause && open.turns.last().is_some_and(Turn::can_be_resumed)) {
            open.invite_reply();
        }
        Ok(Self { settled, position, open, has_calls })
    }
}

impl History {
    fn invite_reply(&mut self) {
        if !self.turns.last().map_or(self.follows_results, Turn::invites_reply) {
            self.turns.push(Turn::User(FILLER.to_owned().into()));
        }
    }
}

async fn take_results(
    blocks: &mut [Block],
    loader: &mut AttachmentLoader<'_>,
) -> Result<Vec<CallResult>, Fault> {
    let mut results = Vec::new();
    for block in blocks {
        match block {
            Block::Call { id, output, images, pdfs, is_error, .. } => {
                let content = loader.attach(std::mem::take(output), images, pdfs).await?;
                results.push(CallResult { id: id.clone(), content, is_error: *is_error });
            }
            Block::Text { .. }
            | Block::Reasoning { .. }
            | Block::Hosted { .. }
            | Block::Opaque(_) => {}
            _ => return Err(unknown()),
        }
    }
    Ok(results)
}

/// A change of context as user text, since many models take a system message only at the start.
pub(crate) fn system_note(text: &str) -> String {
    format!("<system-update>\n{text}\n</system-update>")
}

/// Refused here, so that no protocol meets a kind of item or block that it has no arm for.
fn unknown() -> Fault {
    Fault::new(FailureKind::InvalidRequest, "cannot be sent a part of this conversation")
}
