//! From the blocks of an editor's prompt to a prompt with its files.

use abide_runner::Prompt;
use agent_client_protocol::v1::schema::{ContentBlock, EmbeddedResourceResource as Resource};
use base64::{Engine, engine::general_purpose::STANDARD};
use url::Url;

use crate::{
    draft::Draft,
    error::{Error, Result},
};

/// A prompt needs some text.
const ONLY_FILES: &str = "See the attachment.";

/// A link is passed on as its path. The model reads it with `read`, so the rules decide.
pub(super) fn draft(blocks: Vec<ContentBlock>) -> Result<Draft> {
    let text = String::from_iter(blocks.iter().map(words));
    let has_files = blocks.iter().any(|block| !matches!(block, ContentBlock::Text(_)));
    let text = if text.trim().is_empty() && has_files { ONLY_FILES } else { &text };
    let mut draft = Draft::new(Prompt::new(text))?;
    for block in blocks {
        match block {
            ContentBlock::Text(_) | ContentBlock::ResourceLink(_) => {}
            ContentBlock::Image(image) => {
                draft.attach_image_bytes("an image", decode(&image.data)?)?
            }
            ContentBlock::Resource(embedded) => attach(&mut draft, embedded.resource)?,
            _ => {
                return Err(Error::usage("a prompt can hold text, files and images, but no audio"));
            }
        }
    }
    Ok(draft)
}

/// What stands for `block` in the sentence that the user wrote.
fn words(block: &ContentBlock) -> String {
    let uri = match block {
        ContentBlock::Text(text) => return text.text.clone(),
        ContentBlock::ResourceLink(link) => &link.uri,
        ContentBlock::Resource(embedded) => match &embedded.resource {
            Resource::TextResourceContents(file) => &file.uri,
            Resource::BlobResourceContents(file) => &file.uri,
            _ => return String::new(),
        },
        _ => return String::new(),
    };
    format!("[{}]", name(uri))
}

fn attach(draft: &mut Draft, resource: Resource) -> Result<()> {
    let (name, bytes, media_type) = match resource {
        Resource::TextResourceContents(file) => (name(&file.uri), file.text.into_bytes(), None),
        Resource::BlobResourceContents(file) => {
            (name(&file.uri), decode(&file.blob)?, file.mime_type)
        }
        _ => return Err(Error::usage("a file must come as text or as Base64")),
    };
    if media_type.is_some_and(|it| it.starts_with("image/")) {
        draft.attach_image_bytes(&name, bytes)
    } else {
        draft.attach(&name, &format!("the file {name}"), bytes)
    }
}

/// A file's path, with the lines that are meant if it names some. Any other URI stays as it is.
fn name(uri: &str) -> String {
    let Some(url) = Url::parse(uri).ok().filter(|url| url.scheme() == "file") else {
        return uri.into();
    };
    let lines = url.fragment().map(|lines| format!("#{lines}")).unwrap_or_default();
    url.to_file_path().map_or_else(|()| uri.into(), |path| format!("{}{lines}", path.display()))
}

fn decode(data: &str) -> Result<Vec<u8>> {
    STANDARD
        .decode(data)
        .map_err(|error| Error::usage(format!("an attachment is not Base64: {error}")))
}
