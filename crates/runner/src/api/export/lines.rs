//! The lines of a file, within limits.

use abide_domain::Rejection;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

/// Room for the largest blob in base64, and for the largest prompt with every byte escaped.
const MAX_LINE_BYTES: usize = 64 << 20;
/// Parsing takes about 100 bytes for each, however short it is.
const MAX_LINE_VALUES: usize = 1_000_000;
const MAX_FILE_BYTES: usize = crate::Runtime::MAX_IMPORT_BYTES;

pub(super) struct Lines<R> {
    reader: BufReader<R>,
    number: usize,
    bytes: usize,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub(super) fn new(reader: R) -> Self {
        Self { reader: BufReader::with_capacity(64 << 10, reader), number: 0, bytes: 0 }
    }

    /// The number, from 1, of the line that was asked for last.
    pub(super) fn number(&self) -> usize {
        self.number
    }

    /// The next line that is not blank.
    pub(super) async fn next(&mut self) -> Result<Option<String>, Rejection> {
        loop {
            self.number += 1;
            let mut line = Vec::new();
            let mut bounded = (&mut self.reader).take(MAX_LINE_BYTES as u64 + 1);
            let length = bounded.read_until(b'\n', &mut line).await.map_err(unreadable)?;
            self.bytes += length;
            match length {
                0 => return Ok(None),
                _ if length > MAX_LINE_BYTES => {
                    return Err(Rejection::TooLarge { what: "line", limit: MAX_LINE_BYTES });
                }
                _ if self.bytes > MAX_FILE_BYTES => {
                    return Err(Rejection::TooLarge { what: "file", limit: MAX_FILE_BYTES });
                }
                _ => {}
            }
            if abide_domain::count_json_values(&line) > MAX_LINE_VALUES {
                let message = format!("the line has more than {MAX_LINE_VALUES} JSON values");
                return Err(Rejection::Invalid(message));
            }
            let line = String::from_utf8(line).map_err(|_| {
                let message = "this is not UTF-8 text; the file was cut off here, or needs to be \
                               saved as UTF-8";
                Rejection::Invalid(message.into())
            })?;
            let line = line.trim_start_matches('\u{feff}').trim();
            if !line.is_empty() {
                return Ok(Some(line.to_owned()));
            }
        }
    }
}

fn unreadable(error: std::io::Error) -> Rejection {
    Rejection::Invalid(format!("the file cannot be read: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_file_is_refused_at_the_line_that_passes_its_limit() {
        let mut lines = Lines::new(&b"one\ntwo\n"[..]);
        lines.bytes = MAX_FILE_BYTES - 4;
        assert_eq!(lines.next().await, Ok(Some("one".into())));
        let too_large = Rejection::TooLarge { what: "file", limit: MAX_FILE_BYTES };
        assert_eq!((lines.next().await, lines.number()), (Err(too_large), 2));
    }
}
