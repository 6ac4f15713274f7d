//! Some servers put an error in a stream on a line that is no field of server-sent events, which
//! a parser skips. This makes such a line an `error` event.

/// How each kind of line begins, and how the event's data then begins.
const KINDS: &[(&str, &str)] = &[("error:", ""), ("{\"error\":", "{\"error\":")];
const LONGEST_START: usize = 9;

#[derive(Default)]
pub(crate) struct ErrorLines {
    /// The first bytes of the current line.
    start: Vec<u8>,
    is_error: bool,
}

impl ErrorLines {
    /// The chunk as the parser should get it, if that differs.
    ///
    /// Nothing is held back: the start of an error line is passed on as a line of its own, which
    /// the parser skips, and the event begins after it.
    pub(crate) fn rewrite(&mut self, chunk: &[u8]) -> Option<Vec<u8>> {
        let mut rewritten = Vec::new();
        let mut copied = 0;
        for (index, &byte) in chunk.iter().enumerate() {
            if let Some(addition) = self.addition_after(byte) {
                rewritten.extend_from_slice(&chunk[copied..=index]);
                rewritten.extend_from_slice(addition.as_bytes());
                copied = index + 1;
            }
        }
        (copied > 0).then(|| [&rewritten, &chunk[copied..]].concat())
    }

    fn addition_after(&mut self, byte: u8) -> Option<String> {
        if matches!(byte, b'\n' | b'\r') {
            self.start.clear();
            // The server may close the stream without the blank line that ends an event.
            return std::mem::take(&mut self.is_error).then(|| "\n\n".to_owned());
        }
        if self.start.len() == LONGEST_START {
            return None;
        }
        self.start.push(byte);
        let (_, data) = KINDS.iter().find(|(start, _)| start.as_bytes() == self.start)?;
        self.is_error = true;
        Some(format!("\n\nevent: error\ndata:{data}"))
    }
}
