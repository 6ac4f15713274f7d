//! A request's conversation in the shape that all protocols share: it starts and, but for a
//! pause, ends on the user's side, results follow their calls, and images are loaded.

use abide_domain::{Block, Item, ProviderRequest, ports::Blobs};
use abide_schema::FailureKind;

use crate::{
    fault::Fault,
    images::{ImageLimits, ImageLoader, Picture},
};

/// What the user says where a protocol needs a turn that the conversation does not have.
const FILLER: &str = "continue";

pub(crate) struct History {
    pub(crate) turns: Vec<Turn>,
}

pub(crate) enum Turn {
    User(Content),
    System(String),
    Assistant { blocks: Vec<Block>, results: Vec<CallResult> },
}

/// Text that is never blank, and the images that go with it.
pub(crate) struct Content {
    pub(crate) text: String,
    pub(crate) pictures: Vec<Picture>,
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

    /// Its images as the user's, for servers that take only text as a result.
    pub(crate) fn take_pictures(&mut self) -> Option<Content> {
        let pictures = std::mem::take(&mut self.content.pictures);
        (!pictures.is_empty()).then(|| Content {
            text: format!("The images in the result of tool call {}:", self.id),
            pictures,
        })
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self { text, pictures: Vec::new() }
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
}

impl History {
    /// Without `limits`, the model takes no image.
    pub(crate) async fn load(
        request: &ProviderRequest,
        blobs: &dyn Blobs,
        limits: Option<ImageLimits>,
    ) -> Result<Self, Fault> {
        let mut images = ImageLoader::new(blobs, limits);
        let mut history = Self { turns: Vec::new() };
        for item in request.items() {
            let turn = match item {
                Item::User { text, images: own, .. } => {
                    Turn::User(images.attach(text, &own).await?)
                }
                Item::System(text) => Turn::System(text),
                Item::Assistant(mut blocks) => {
                    history.invite_reply();
                    let results = take_results(&mut blocks, &mut images).await?;
                    Turn::Assistant { blocks, results }
                }
                _ => return Err(unknown()),
            };
            history.turns.push(turn);
        }
        if !(request.resumes_pause && history.turns.last().is_some_and(Turn::can_be_resumed)) {
            history.invite_reply();
        }
        Ok(history)
    }

    pub(crate) fn has_calls(&self) -> bool {
        let has_results =
            |turn: &Turn| matches!(turn, Turn::Assistant { results, .. } if !results.is_empty());
        self.turns.iter().any(has_results)
    }

    fn invite_reply(&mut self) {
        if !self.turns.last().is_some_and(Turn::invites_reply) {
            self.turns.push(Turn::User(FILLER.to_owned().into()));
        }
    }
}

async fn take_results(
    blocks: &mut [Block],
    loader: &mut ImageLoader<'_>,
) -> Result<Vec<CallResult>, Fault> {
    let mut results = Vec::new();
    for block in blocks {
        match block {
            Block::Call { id, output, images, is_error, .. } => {
                let content = loader.attach(std::mem::take(output), images).await?;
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
