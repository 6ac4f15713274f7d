//! From a server's result to a tool's output.

use abide_domain::ports::{BoxError, Context, ToolError};
use abide_schema::ToolOutput;
use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

use crate::{capture::Capture, picture::Picture};

const MAX_IMAGES: usize = 8;

enum Piece {
    Text(String),
    /// In base64.
    Image(String),
}

pub(super) async fn output(
    context: &Context,
    result: CallToolResult,
) -> Result<ToolOutput, ToolError> {
    let is_new = |data: &Value| !result.content.iter().any(|block| repeats(block, data));
    let structured = result.structured_content.filter(is_new);
    let pieces = result.content.into_iter().map(piece);
    let pieces = pieces.chain(structured.map(|value| Piece::Text(value.to_string())));

    let mut output = ToolOutput::default();
    let mut text = Capture::new(ToolOutput::MAX_BYTES);
    for (index, piece) in pieces.enumerate() {
        let line = match piece {
            Piece::Text(text) => text,
            Piece::Image(_) if output.images.len() == MAX_IMAGES => {
                format!("[an image is left out: a result holds at most {MAX_IMAGES}]")
            }
            Piece::Image(data) => match tokio::task::spawn_blocking(move || decode(&data)).await? {
                Ok(picture) => {
                    let caption = format!("[{}]", picture.caption);
                    output.images.push(picture.store(context).await?);
                    caption
                }
                Err(error) => format!("[an image is left out: {error}]"),
            },
        };
        if index > 0 {
            text.push(b"\n");
        }
        text.push(line.as_bytes());
    }
    output.text = text.finish();
    if result.is_error == Some(true) { Err(ToolError::Failed(output.text)) } else { Ok(output) }
}

/// Whether `block` says all that `data` does. Server libraries wrap a plain result in an object of
/// one field.
fn repeats(block: &ContentBlock, data: &Value) -> bool {
    let ContentBlock::Text(content) = block else { return false };
    let only_field = data.as_object().filter(|it| it.len() == 1).and_then(|it| it.values().next());
    only_field.is_some_and(|value| *value == content.text)
        || serde_json::from_str::<Value>(&content.text).is_ok_and(|parsed| parsed == *data)
}

fn piece(block: ContentBlock) -> Piece {
    Piece::Text(match block {
        ContentBlock::Text(content) => content.text,
        ContentBlock::Image(image) => return Piece::Image(image.data),
        ContentBlock::ResourceLink(link) => format!("[{}: {}]", link.name, link.uri),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => format!("[{uri}]\n{text}"),
            ResourceContents::BlobResourceContents { mime_type: Some(kind), blob, .. }
                if kind.starts_with("image/") =>
            {
                return Piece::Image(blob);
            }
            ResourceContents::BlobResourceContents { uri, .. } => {
                format!("[{uri} is left out: it is binary]")
            }
            _ => "[a resource of an unknown kind is left out]".into(),
        },
        _ => "[content that is neither text nor an image is left out]".into(),
    })
}

fn decode(data: &str) -> Result<Picture, BoxError> {
    Ok(Picture::prepare(BASE64_STANDARD.decode(data)?)?)
}
