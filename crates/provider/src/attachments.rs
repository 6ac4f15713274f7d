//! Loads a request's images and PDFs. An image that the server would refuse becomes a note, because it would
//! otherwise fail every later request too.

use abide_domain::ports::{Blobs, StoreError};
use abide_schema::{Blob, BlobId, FailureKind, Image, Pdf};
use base64::{Engine, engine::general_purpose::STANDARD};
use imagesize::ImageType;

use crate::{fault::Fault, history::Content};

/// More than any server takes in one request.
const MAX_REQUEST_BYTES: usize = 64 << 20;

/// The largest image that a protocol takes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ImageLimits {
    /// In base64.
    pub(crate) encoded_bytes: usize,
    /// In pixels.
    pub(crate) side: usize,
}

/// An image or a PDF that is ready to send.
pub(crate) struct Attachment {
    pub(crate) media_type: &'static str,
    pub(crate) base64: String,
    /// Present if it is a PDF.
    pub(crate) file_name: Option<String>,
}

impl Attachment {
    /// The type is read from the bytes: servers refuse an image that is labelled wrongly.
    fn image(bytes: &[u8], limits: ImageLimits) -> Result<Self, &'static str> {
        let media_type = match imagesize::image_type(bytes) {
            Ok(ImageType::Png) => "image/png",
            Ok(ImageType::Jpeg) => "image/jpeg",
            Ok(ImageType::Gif) => "image/gif",
            Ok(ImageType::Webp) => "image/webp",
            _ => return Err("it is not a PNG, JPEG, GIF or WebP image"),
        };
        let size = imagesize::blob_size(bytes).map_err(|_| "it is damaged")?;
        let encoded_bytes = bytes.len().div_ceil(3) * 4;
        if encoded_bytes > limits.encoded_bytes || size.width.max(size.height) > limits.side {
            return Err("it is too large for this model");
        }
        Ok(Self { media_type, base64: STANDARD.encode(bytes), file_name: None })
    }

    fn pdf(bytes: &[u8], name: &str) -> Self {
        Self {
            media_type: "application/pdf",
            base64: STANDARD.encode(bytes),
            file_name: Some(name.into()),
        }
    }

    pub(crate) fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

pub(crate) struct AttachmentLoader<'a> {
    blobs: &'a dyn Blobs,
    limits: Option<ImageLimits>,
    /// In base64, with those of the turns before.
    pub(crate) loaded_bytes: usize,
}

impl<'a> AttachmentLoader<'a> {
    pub(crate) fn new(
        blobs: &'a dyn Blobs,
        limits: Option<ImageLimits>,
        loaded_bytes: usize,
    ) -> Self {
        Self { blobs, limits, loaded_bytes }
    }

    pub(crate) async fn attach(
        &mut self,
        text: String,
        images: &[Image],
        pdfs: &[Pdf],
    ) -> Result<Content, Fault> {
        let mut content = Content::from(text);
        for image in images {
            let loaded = match self.limits {
                Some(limits) => self
                    .read(&image.blob)
                    .await?
                    .and_then(|it| Attachment::image(it.bytes(), limits)),
                None => Err("this model takes no images"),
            };
            self.add(&mut content, "An image", loaded)?;
        }
        for pdf in pdfs {
            let loaded =
                self.read(&pdf.blob).await?.map(|it| Attachment::pdf(it.bytes(), &pdf.name));
            self.add(&mut content, "A PDF", loaded)?;
        }
        Ok(content)
    }

    fn add(
        &mut self,
        content: &mut Content,
        what: &str,
        loaded: Result<Attachment, &str>,
    ) -> Result<(), Fault> {
        match loaded {
            Ok(attachment) => {
                self.loaded_bytes += attachment.base64.len();
                content.attachments.push(attachment);
            }
            Err(why) => content.text += &format!("\n[{what} was left out: {why}.]"),
        }
        if self.loaded_bytes > MAX_REQUEST_BYTES {
            let what =
                "was not asked: the conversation's images and PDFs are too large for one request";
            return Err(Fault::new(FailureKind::ContextOverflow, what));
        }
        Ok(())
    }

    /// The bytes, or why they will never be sent.
    async fn read(&self, id: &BlobId) -> Result<Result<Blob, &'static str>, Fault> {
        match self.blobs.get(id).await {
            Ok(blob) => Ok(blob.ok_or("it is no longer stored")),
            Err(StoreError::Damaged(_)) => Ok(Err("it is damaged")),
            Err(error) => {
                let what = "was not asked, because an image or a PDF could not be read";
                Err(Fault::new(FailureKind::Transient, what).detail(error.to_string()))
            }
        }
    }
}
