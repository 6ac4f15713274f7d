//! From the bytes that a terminal sends to keys and pastes.

use abide_runner::Prompt;

use crate::{error::Error, input};

const ESCAPE: u8 = 0x1b;
const CTRL_C: u8 = 0x03;
const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";
const MAX_SEQUENCE_BYTES: usize = 32;
/// A paste of this size is over the limit, so the rest need not be kept.
const KEPT_PASTE_BYTES: usize = Prompt::MAX_BYTES + 1;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Key {
    Char(char),
    /// All of one paste, or why it is refused.
    Paste(Result<String, Error>),
    Move(Motion),
    Delete(Motion),
    Older,
    Newer,
    Enter,
    ClearScreen,
    Interrupt,
    End,
}

/// A place in the text, as seen from the cursor.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Motion {
    Left,
    Right,
    WordLeft,
    WordRight,
    LineStart,
    LineEnd,
}

/// Gives the same keys wherever the reads divide the bytes.
#[derive(Debug, Default)]
pub(super) struct Decoder {
    state: State,
    /// The character, sequence or paste so far.
    bytes: Vec<u8>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
enum State {
    #[default]
    Text,
    /// A line feed now would be the second half of one line end.
    AfterReturn,
    Sequence,
    Paste,
}

impl Decoder {
    /// The keys that the bytes of one read complete.
    pub(super) fn decode(&mut self, read: &[u8]) -> Vec<Key> {
        // The way out of a paste whose end has been lost.
        if read == [CTRL_C] {
            *self = Self::default();
        }
        let step = |&byte| match self.state {
            State::Paste => self.paste(byte),
            State::Sequence if byte >= b' ' => self.sequence(byte),
            _ => self.text(byte),
        };
        read.iter().filter_map(step).collect()
    }

    fn text(&mut self, byte: u8) -> Option<Key> {
        let before = std::mem::take(&mut self.state);
        let continues_character = byte & 0xc0 == 0x80;
        if !continues_character || self.bytes.len() == char::MAX_LEN_UTF8 {
            self.bytes.clear();
        }
        self.bytes.push(byte);
        match byte {
            ESCAPE => self.state = State::Sequence,
            b'\r' => self.state = State::AfterReturn,
            b'\n' if before == State::AfterReturn => return None,
            _ => {}
        }
        match str::from_utf8(&self.bytes).ok()?.chars().next()? {
            c if c.is_control() => binding(&self.bytes),
            c => Some(Key::Char(c)),
        }
    }

    fn sequence(&mut self, byte: u8) -> Option<Key> {
        self.bytes.push(byte);
        match self.bytes[1..] {
            [b'[' | b'O'] => None,
            [b'[', .., b' '..=b'?'] if self.bytes.len() < MAX_SEQUENCE_BYTES => None,
            _ => {
                let sequence = std::mem::take(&mut self.bytes);
                self.state = if sequence == PASTE_START { State::Paste } else { State::Text };
                binding(&sequence)
            }
        }
    }

    fn paste(&mut self, byte: u8) -> Option<Key> {
        if self.bytes.len() == KEPT_PASTE_BYTES + PASTE_END.len() {
            self.bytes.remove(KEPT_PASTE_BYTES);
        }
        self.bytes.push(byte);
        let pasted = self.bytes.strip_suffix(PASTE_END)?;
        let text = input::text("the paste", pasted, Prompt::MAX_BYTES);
        *self = Self::default();
        Some(Key::Paste(text))
    }
}

/// The keys of Readline's default mode, as xterm, rxvt and the Linux console send them.
fn binding(bytes: &[u8]) -> Option<Key> {
    Some(match bytes {
        b"\r" | b"\n" => Key::Enter,
        b"\t" => Key::Char('\t'),
        [CTRL_C] => Key::Interrupt,
        b"\x04" => Key::End,
        b"\x0c" => Key::ClearScreen,
        b"\x10" | b"\x1b[A" | b"\x1bOA" => Key::Older,
        b"\x0e" | b"\x1b[B" | b"\x1bOB" => Key::Newer,
        b"\x02" | b"\x1b[D" | b"\x1bOD" => Key::Move(Motion::Left),
        b"\x06" | b"\x1b[C" | b"\x1bOC" => Key::Move(Motion::Right),
        b"\x1bb" | b"\x1b[1;5D" | b"\x1b[1;3D" | b"\x1bOd" => Key::Move(Motion::WordLeft),
        b"\x1bf" | b"\x1b[1;5C" | b"\x1b[1;3C" | b"\x1bOc" => Key::Move(Motion::WordRight),
        b"\x01" | b"\x1b[H" | b"\x1bOH" | b"\x1b[1~" | b"\x1b[7~" => Key::Move(Motion::LineStart),
        b"\x05" | b"\x1b[F" | b"\x1bOF" | b"\x1b[4~" | b"\x1b[8~" => Key::Move(Motion::LineEnd),
        b"\x7f" | b"\x08" => Key::Delete(Motion::Left),
        b"\x1b[3~" => Key::Delete(Motion::Right),
        b"\x17" | b"\x1b\x7f" => Key::Delete(Motion::WordLeft),
        b"\x1bd" => Key::Delete(Motion::WordRight),
        b"\x15" => Key::Delete(Motion::LineStart),
        b"\x0b" => Key::Delete(Motion::LineEnd),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_keys_are_the_same_however_the_bytes_are_divided() {
        let bytes =
            "é\r\n\x1b[1;5D\x1b[15~\x1b\x1b[200~\ta\r\nb\r\x1b[31m日\x1b[201~\t\n".as_bytes();
        let expected = [
            Key::Char('é'),
            Key::Enter,
            Key::Move(Motion::WordLeft),
            Key::Paste(Ok("\ta\nb\n\x1b[31m日".into())),
            Key::Char('\t'),
            Key::Enter,
        ];
        for size in 1..=bytes.len() {
            let mut decoder = Decoder::default();
            let keys = Vec::from_iter(bytes.chunks(size).flat_map(|read| decoder.decode(read)));
            assert_eq!(keys, expected, "in reads of {size}");
        }
    }

    #[test]
    fn bytes_that_are_no_character_are_skipped() {
        assert_eq!(Decoder::default().decode(b"a\x80\xe2\x82b"), [Key::Char('a'), Key::Char('b')]);
    }

    #[test]
    fn ctrl_c_ends_a_paste_that_has_no_end() {
        let mut decoder = Decoder::default();
        assert_eq!(decoder.decode(b"\x1b[200~a\x03b"), []);
        assert_eq!(decoder.decode(b"\x03"), [Key::Interrupt]);
    }
}
