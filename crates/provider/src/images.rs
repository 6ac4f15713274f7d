//! Loads a request's images. One that the server would refuse becomes a note, because it would
//! otherwise fail every later request too.

use abide_domain::ports::{Blobs, StoreError};
use abide_schema::{FailureKind, Image};
use base64::{Engine, engine::general_purpose::STANDARD};
use imagesize::ImageType;

use crate::{fault::Fault, history::Content};

/// More than any server takes in one request.
const MAX_REQUEST_IMAGE_BYTES: usize = 64 << 20;

/// The largest image that a protocol takes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ImageLimits {
    /// In base64.
    pub(crate) encoded_bytes: usize,
    /// In pixels.
    pub(crate) side: usize,
}

/// An image that is ready to send.
pub(crate) struct Picture {
    pub(crate) media_type: &'static str,
    pub(crate) base64: String,
}

impl Picture {
    /// The type is read from the bytes: servers refuse an image that is labelled wrongly.
    fn new(bytes: &[u8], limits: ImageLimits) -> Result<Self, &'static str> {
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
        Ok(Self { media_type, base64: STANDARD.encode(bytes) })
    }

    pub(crate) fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

pub(crate) struct ImageLoader<'a> {
    blobs: &'a dyn Blobs,
    limits: Option<ImageLimits>,
    /// In base64, with those of the turns before.
    pub(crate) loaded_bytes: usize,
}

impl<'a> ImageLoader<'a> {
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
    ) -> Result<Content, Fault> {
        let mut content = Content::from(text);
        for image in images {
            match self.load(image).await? {
                Ok(picture) => {
                    self.loaded_bytes += picture.base64.len();
                    content.pictures.push(picture);
                }
                Err(why) => content.text += &format!("\n[An image was left out: {why}.]"),
            }
            if self.loaded_bytes > MAX_REQUEST_IMAGE_BYTES {
                let what = "was not asked: the conversation's images are too large for one request";
                return Err(Fault::new(FailureKind::ContextOverflow, what));
            }
        }
        Ok(content)
    }

    /// The picture, or why it will never be sent.
    async fn load(&self, image: &Image) -> Result<Result<Picture, &'static str>, Fault> {
        let Some(limits) = self.limits else { return Ok(Err("this model takes no images")) };
        match self.blobs.get(&image.blob).await {
            Ok(Some(blob)) => Ok(Picture::new(blob.bytes(), limits)),
            Ok(None) => Ok(Err("it is no longer stored")),
            Err(StoreError::Damaged(_)) => Ok(Err("it is damaged")),
            Err(error) => {
                let what = "was not asked, because an image could not be read";
                Err(Fault::new(FailureKind::Transient, what).detail(error.to_string()))
            }
        }
    }
}
