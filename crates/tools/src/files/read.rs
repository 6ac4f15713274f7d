//! The `read` tool.

use std::{
    io::{self, BufRead, BufReader, Read as _},
    num::NonZeroU64,
};

use abide_domain::{
    check_pdf,
    ports::{Context, Tool, ToolError},
};
use abide_schema::{Blob, BlobId, Pdf, ToolOutput, ToolSpec};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{
    Roots,
    blocking::blocking,
    page::{Position, page},
    reading_spec,
    roots::{open_regular, read_whole},
};
use crate::{
    input::{invalid, parse},
    picture::Picture,
};

const DEFAULT_LINES: u64 = 2000;

const DESCRIPTION: &str = "Reads a text file a page at a time, or shows a PDF, PNG or JPEG. Each \
    line starts with its number and a tab, which are not part of the file.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Input {
    /// The file, or `blob:` and an id for a tool's long output.
    path: String,
    /// The first line to show. Default 1.
    offset: Option<u64>,
    /// The most lines to show. Default 2000.
    limit: Option<NonZeroU64>,
    /// Where to start within a very long line, as the previous page says.
    column: Option<u64>,
}

/// Reads a page of a file or of a blob, or a whole image or PDF.
#[derive(Debug)]
pub struct Read {
    spec: ToolSpec,
    roots: Roots,
}

impl Read {
    /// A reader that stays inside `roots`.
    pub fn new(roots: Roots) -> Self {
        Self { spec: reading_spec::<Input>("read", DESCRIPTION), roots }
    }
}

impl Default for Read {
    fn default() -> Self {
        Self::new(Roots::default())
    }
}

#[async_trait]
impl Tool for Read {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, context: Context, input: Value) -> Result<ToolOutput, ToolError> {
        let input: Input = parse(&self.spec, input)?;
        let content = match input.path.strip_prefix("blob:") {
            Some(id) => {
                let id =
                    id.parse().map_err(|error| invalid(format!("{error}. Copy it exactly.")))?;
                read_blob(&context, id, input).await?
            }
            None => read_file(&context, self.roots.clone(), input).await?,
        };
        match content {
            Content::Text(page) => Ok(page.into()),
            Content::Picture(picture) => {
                let output = ToolOutput::from(format!("[{}]", picture.caption));
                Ok(output.with_image(picture.store(&context).await?))
            }
            Content::Pdf(pdf, blob) => {
                let output = ToolOutput::from(format!("[PDF of {} bytes]", blob.bytes().len()));
                context.blobs().put(blob).await?;
                Ok(output.with_pdf(pdf))
            }
        }
    }
}

enum Content {
    Text(String),
    Picture(Picture),
    Pdf(Pdf, Blob),
}

async fn read_blob(context: &Context, id: BlobId, input: Input) -> Result<Content, ToolError> {
    let blob = context.blobs().get(&id).await?.ok_or_else(|| {
        ToolError::new(format!("This session has no blob {id}. Copy the id exactly."))
    })?;
    blocking(context.clone(), move |_| {
        content(blob.bytes(), &input).map_err(|error| ToolError::new(format!("the blob: {error}")))
    })
    .await
}

async fn read_file(context: &Context, roots: Roots, input: Input) -> Result<Content, ToolError> {
    blocking(context.clone(), move |call| {
        let place = roots.locate(&call.context, &input.path)?;
        let read = || {
            let mut file = BufReader::new(call.watch(open_regular(&place.dir, &place.relative)?));
            let start = file.fill_buf()?;
            if start.contains(&0) && !Picture::begins(start) && !Pdf::begins(start) {
                return Err(io::Error::other(
                    "it holds NUL bytes, so it is binary or UTF-16 rather than UTF-8 text. \
                     Inspect or convert it with `bash`.",
                ));
            }
            content(file, &input)
        };
        read().map_err(|error| place.error(error))
    })
    .await
}

fn content(mut bytes: impl BufRead, input: &Input) -> io::Result<Content> {
    if Picture::begins(bytes.fill_buf()?) {
        return Picture::prepare(read_whole(bytes)?)
            .map(Content::Picture)
            .map_err(|error| io::Error::other(format!("this image cannot be shown: {error}")));
    }
    if Pdf::begins(bytes.fill_buf()?) {
        let mut whole = Vec::new();
        bytes.take(Blob::MAX_BYTES as u64 + 1).read_to_end(&mut whole)?;
        check_pdf(&whole).map_err(io::Error::other)?;
        let blob = Blob::new(whole);
        let name = input.path.rsplit('/').next().unwrap_or_default();
        return Ok(Content::Pdf(Pdf::new(&blob, name), blob));
    }
    // Models often count from 0, and mean the start by it.
    let from_one = |number: Option<u64>| number.unwrap_or(1).max(1);
    let start = Position { line: from_one(input.offset), column: from_one(input.column) };
    page(bytes, start, input.limit.map_or(DEFAULT_LINES, NonZeroU64::get)).map(Content::Text)
}
