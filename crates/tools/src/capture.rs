//! Output of any length, held in bounded memory as its head and its tail.

/// Room for the note on what was dropped.
const NOTE_BYTES: usize = 64;
const LONGEST_CHAR: usize = 4;

#[derive(Debug)]
pub(crate) struct Capture {
    /// The most that each end keeps.
    half: usize,
    head: String,
    tail: String,
    dropped: u64,
    /// Bytes that the next chunk may complete to a character.
    undecoded: Vec<u8>,
}

impl Capture {
    /// A capture whose text is never longer than `limit` bytes.
    pub(crate) fn new(limit: usize) -> Self {
        let half = limit.saturating_sub(NOTE_BYTES) / 2;
        Self { half, head: String::new(), tail: String::new(), dropped: 0, undecoded: Vec::new() }
    }

    /// Adds a chunk that may end inside a character. Invalid UTF-8 becomes U+FFFD.
    pub(crate) fn push(&mut self, chunk: &[u8]) {
        let mut bytes = std::mem::take(&mut self.undecoded);
        bytes.extend_from_slice(chunk);
        let end = &bytes[bytes.len().saturating_sub(LONGEST_CHAR)..];
        let unfinished = end.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        self.undecoded = bytes.split_off(bytes.len() - unfinished);
        self.push_str(&String::from_utf8_lossy(&bytes));
    }

    /// The last line so far that is not blank, in at most `limit` bytes.
    pub(crate) fn last_line(&self, limit: usize) -> Option<&str> {
        let text = if self.tail.is_empty() { &self.head } else { &self.tail };
        let end = &text[text.ceil_char_boundary(text.len().saturating_sub(limit))..];
        end.rsplit(['\n', '\r']).map(str::trim).find(|line| !line.is_empty())
    }

    pub(crate) fn finish(mut self) -> String {
        let rest = std::mem::take(&mut self.undecoded);
        self.push_str(&String::from_utf8_lossy(&rest));
        self.trim_tail();
        match self.dropped {
            0 => self.head + &self.tail,
            dropped => format!("{}\n[{dropped} bytes dropped]\n{}", self.head, self.tail),
        }
    }

    fn push_str(&mut self, text: &str) {
        let head_is_open = self.tail.is_empty() && self.dropped == 0;
        let room = if head_is_open { self.half - self.head.len() } else { 0 };
        let (head, tail) = text.split_at(text.floor_char_boundary(room));
        self.head.push_str(head);
        self.tail.push_str(tail);
        // Trimming moves the whole tail, so it waits until that pays.
        if self.tail.len() > 2 * self.half {
            self.trim_tail();
        }
    }

    fn trim_tail(&mut self) {
        let excess = self.tail.ceil_char_boundary(self.tail.len().saturating_sub(self.half));
        self.tail.drain(..excess);
        self.dropped += excess as u64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn captured(bytes: &[u8], limit: usize, chunk: usize) -> String {
        let mut capture = Capture::new(limit);
        bytes.chunks(chunk).for_each(|chunk| capture.push(chunk));
        capture.finish()
    }

    #[test]
    fn chunk_boundaries_never_change_the_text() {
        let bytes = ["aé€😀".as_bytes(), b"\xff\xe2\x82", "😀😀".as_bytes(), b"\xf0\x9f"].concat();
        for chunk in 1..=bytes.len() {
            assert_eq!(captured(&bytes, 1000, chunk), String::from_utf8_lossy(&bytes));
        }
    }

    #[test]
    fn long_text_keeps_whole_characters_at_both_ends() {
        let text = format!("a{}z", "€".repeat(100));
        for chunk in [1, 2, 7, 1000] {
            let kept = captured(text.as_bytes(), NOTE_BYTES + 16, chunk);
            assert_eq!(kept, "a€€\n[288 bytes dropped]\n€€z");
        }
    }

    #[test]
    fn memory_stays_bounded_when_invalid_bytes_grow_threefold() {
        let mut capture = Capture::new(1000);
        for _ in 0..1000 {
            capture.push(&[0xff; 100]);
            assert!(capture.head.len() + capture.tail.len() + capture.undecoded.len() <= 1500);
        }
        assert!(capture.finish().len() <= 1000);
    }
}
