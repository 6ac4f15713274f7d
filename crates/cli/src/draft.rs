//! A prompt with the files that go with it, checked before any session is made or changed.

use std::{io, path::Path};

use abide_runner::{Blob, Image, Pdf, Prompt, PromptBuilder, Session, check_pdf, check_prompt};
use abide_tools::fit_image;

use crate::{
    error::{Error, Result},
    input,
};

/// In place of a prompt or a file, this names standard input.
pub(crate) const STDIN: &str = "-";

/// A prompt that any session would accept, with the bytes of its images and PDFs.
pub(crate) struct Draft {
    pub(crate) prompt: Prompt,
    images: Vec<Blob>,
    pdfs: Vec<Blob>,
}

impl Draft {
    pub(crate) fn new(prompt: Prompt) -> Result<Self> {
        check_prompt(&prompt)?;
        Ok(Self { prompt, images: Vec::new(), pdfs: Vec::new() })
    }

    /// Attaches a PDF as it is, and any other file as text after the prompt's own.
    pub(crate) fn attach_file(&mut self, path: &Path) -> Result<()> {
        if path.as_os_str() == STDIN {
            let name = "standard input";
            return self.attach(name, name, input::bytes(name, io::stdin(), Blob::MAX_BYTES)?);
        }
        let bytes = input::file_bytes("the file", path, Blob::MAX_BYTES)?;
        self.attach(&path.to_string_lossy(), &format!("the file {}", path.display()), bytes)
    }

    /// As [`attach_file`](Self::attach_file), for a file's bytes. Errors call the file `what`.
    pub(crate) fn attach(&mut self, name: &str, what: &str, bytes: Vec<u8>) -> Result<()> {
        if Pdf::begins(&bytes)
            || Path::new(name).extension().is_some_and(|it| it.eq_ignore_ascii_case("pdf"))
        {
            check_pdf(&bytes)
                .map_err(|cause| Error::usage(format!("cannot attach {name}: {cause}")))?;
            let blob = Blob::new(bytes);
            self.prompt.pdfs.push(Pdf::new(&blob, name.rsplit('/').next().unwrap_or_default()));
            self.pdfs.push(blob);
        } else {
            let text = input::text(what, &bytes[..], Prompt::MAX_BYTES)?;
            if text.contains('\0') {
                return Err(Error::usage(format!("{name} is not UTF-8 text: it holds NUL bytes")));
            }
            // The file's text must not be able to pass for more of the user's.
            let text = text.strip_suffix('\n').unwrap_or(&text).replace("</file>", "<\\/file>");
            self.prompt.text +=
                &format!("\n\n<file name={}>\n{text}\n</file>", serde_json::Value::from(name));
        }
        Ok(check_prompt(&self.prompt)?)
    }

    pub(crate) fn attach_image(&mut self, path: &Path) -> Result<()> {
        let bytes = input::file_bytes("the image", path, Blob::MAX_BYTES)?;
        self.attach_image_bytes(&path.to_string_lossy(), bytes)
    }

    pub(crate) fn attach_image_bytes(&mut self, name: &str, bytes: Vec<u8>) -> Result<()> {
        let (media_type, blob) = fit_image(bytes)
            .map_err(|error| Error::usage(format!("cannot attach {name}: {error}")))?;
        self.prompt.images.push(Image::new(&blob, media_type));
        self.images.push(blob);
        Ok(check_prompt(&self.prompt)?)
    }

    pub(crate) fn into_builder(self, session: &Session) -> PromptBuilder {
        let Prompt { text, images, pdfs, output_schema, at, .. } = self.prompt;
        let mut builder = at.into_iter().fold(session.prompt(text), PromptBuilder::at);
        builder = output_schema.into_iter().fold(builder, PromptBuilder::output_schema);
        for (image, blob) in images.into_iter().zip(self.images) {
            builder = builder.image(image.media_type, blob.bytes());
        }
        for (pdf, blob) in pdfs.into_iter().zip(self.pdfs) {
            builder = builder.pdf(pdf.name, blob.bytes());
        }
        builder
    }
}
