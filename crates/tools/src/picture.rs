//! Images in a form that every provider accepts.
//!
//! An image stays in the history, so one that a provider refuses would fail every later request.
//! Each is therefore decoded in full before it is kept, and scaled down if need be.

use std::io::Cursor;

use abide_domain::ports::{Context, ToolError};
use abide_schema::{Blob, Image};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult, Limits};

/// Anthropic's limit for a request with more than 20 images.
const MAX_SIDE: u32 = 2000;
/// 5 MB once it is in base64.
const MAX_BYTES: usize = 3_750_000;
const MAX_DECODED_BYTES: u64 = 256 << 20;
/// The last bytes of a PNG and of a JPEG.
const END_MARKS: [&[u8]; 2] = [b"IEND\xae\x42\x60\x82", b"\xff\xd9"];

/// Bytes that are not a whole PNG or JPEG.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("it is not a readable PNG or JPEG ({0})")]
pub struct InvalidImage(String);

/// Checks a PNG or a JPEG and scales it down if need be, as `read` does, so that every provider
/// accepts it on a prompt. Returns its media type and its bytes. This blocks.
pub fn fit_image(bytes: Vec<u8>) -> Result<(&'static str, Blob), InvalidImage> {
    let picture = Picture::prepare(bytes).map_err(|error| InvalidImage(error.to_string()))?;
    Ok((picture.format.to_mime_type(), picture.blob))
}

pub(crate) struct Picture {
    blob: Blob,
    format: ImageFormat,
    /// Its size in pixels, and whether that is the original's.
    pub(crate) caption: String,
}

impl Picture {
    /// Whether `start` begins a PNG or a JPEG.
    pub(crate) fn begins(start: &[u8]) -> bool {
        matches!(image::guess_format(start), Ok(ImageFormat::Png | ImageFormat::Jpeg))
    }

    /// Checks the image and fits it to the limits. This blocks.
    pub(crate) fn prepare(bytes: Vec<u8>) -> ImageResult<Self> {
        let mut format = image::guess_format(&bytes)?;
        let original = decode(&bytes, format)?;
        let mut caption = format!("image of {}x{} pixels", original.width(), original.height());
        let longest = original.width().max(original.height());
        // Our decoders forgive a missing end, and a provider's may not.
        if !END_MARKS.iter().any(|mark| bytes.ends_with(mark)) {
            caption += ", from a file that may be cut off";
        } else if longest <= MAX_SIDE && bytes.len() <= MAX_BYTES {
            return Ok(Self { blob: Blob::new(bytes), format, caption });
        }
        let mut side = longest.min(MAX_SIDE);
        loop {
            let scaled = original.thumbnail(side, side);
            let mut encoded = Vec::new();
            scaled.write_to(Cursor::new(&mut encoded), format)?;
            if encoded.len() <= MAX_BYTES {
                caption += &format!(", shown at {}x{}", scaled.width(), scaled.height());
                return Ok(Self { blob: Blob::new(encoded), format, caption });
            }
            // What PNG cannot compress is a photograph, which loses less to JPEG than to scaling.
            match format {
                ImageFormat::Png if !scaled.has_alpha() => format = ImageFormat::Jpeg,
                _ => side = side * 2 / 3,
            }
        }
    }

    /// Stores it as a blob of the session.
    pub(crate) async fn store(self, context: &Context) -> Result<Image, ToolError> {
        let media_type = self.format.to_mime_type().to_owned();
        let image = Image::new(&self.blob, media_type);
        context.blobs().put(self.blob).await?;
        Ok(image)
    }
}

fn decode(bytes: &[u8], format: ImageFormat) -> ImageResult<DynamicImage> {
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder()?;
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    limits.reserve(decoder.total_bytes())?;
    // Encoding it again drops the tag that says which way is up.
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image)
}
