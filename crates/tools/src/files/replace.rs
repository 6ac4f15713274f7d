//! Text replacement that sees a file as `read` shows it, and changes no byte beyond the edit.

use super::{BOM, MAX_FILE_BYTES, has_cr_line_ends, lookalike::NearMatch};

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Edited {
    pub(super) text: String,
    pub(super) count: usize,
    pub(super) first_line: usize,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Refusal {
    #[error("it is not UTF-8 text, so an edit could damage it. Convert or change it with `bash`.")]
    NotText,
    #[error("`old` is empty. Give the text to replace, or use `write` for a whole file.")]
    Empty,
    #[error("`old` and `new` are the same, line ends aside. Put the changed text in `new`.")]
    Same,
    #[error("`old` was not found. Read the file again and copy the text exactly, spaces included.")]
    Missing,
    #[error("`old` was not found, but nearly: {0}")]
    Differs(NearMatch),
    #[error(
        "`old` matches more than one place, first at lines {0} and {1}. \
         Add the text around the one you mean, or set `all` to true."
    )]
    Ambiguous(usize, usize),
    #[error("it would grow past {MAX_FILE_BYTES} bytes. Change it with `bash`.")]
    TooLarge,
}

pub(super) fn replace(file: &[u8], old: &str, new: &str, all: bool) -> Result<Edited, Refusal> {
    let file = str::from_utf8(file).ok().filter(|text| !text.contains('\0'));
    let file = file.ok_or(Refusal::NotText)?;
    if has_cr_line_ends(file.as_bytes()) {
        let edited = replace(file.replace('\r', "\n").as_bytes(), old, new, all)?;
        return Ok(Edited { text: edited.text.replace('\n', "\r"), ..edited });
    }
    let body = file.strip_prefix(BOM).unwrap_or(file);
    let [view, old, new] = [body, old, new].map(|text| text.replace("\r\n", "\n"));
    let Some(first_char) = old.chars().next() else { return Err(Refusal::Empty) };
    if old == new {
        return Err(Refusal::Same);
    }

    let line_at = |at: usize| view[..at].matches('\n').count() + 1;
    let first = view
        .find(&old)
        .ok_or_else(|| NearMatch::find(&view, &old).map_or(Refusal::Missing, Refusal::Differs))?;
    // A second match may overlap the first.
    let after = first + first_char.len_utf8();
    if !all && let Some(second) = view[after..].find(&old) {
        return Err(Refusal::Ambiguous(line_at(first), line_at(after + second)));
    }

    // The lines that only give context keep their own ends, in a file that mixes them.
    let prefix = shared_bytes(old.chars(), new.chars());
    let suffix = shared_bytes(old[prefix..].chars().rev(), new[prefix..].chars().rev());
    let inserted = &new[prefix..new.len() - suffix];

    let mut source = Source::new(body);
    let mut text = file[..file.len() - body.len()].to_owned();
    let mut count = 0;
    for (at, _) in view.match_indices(&old) {
        text.push_str(source.advance_to(at + prefix));
        source.advance_to(at + old.len() - suffix);
        text.push_str(&inserted.replace('\n', source.line_end));
        count += 1;
        if text.len() + source.rest.len() > MAX_FILE_BYTES {
            return Err(Refusal::TooLarge);
        }
    }
    text.push_str(source.rest);
    Ok(Edited { text, count, first_line: line_at(first) })
}

fn shared_bytes(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()
}

/// Walks the real text by the offsets of its view, in which CRLF is one byte.
struct Source<'a> {
    rest: &'a str,
    offset: usize,
    /// The last line end that was passed, and until then the first one ahead.
    line_end: &'static str,
}

impl<'a> Source<'a> {
    fn new(text: &'a str) -> Self {
        let crlf = text.split_once('\n').is_some_and(|(line, _)| line.ends_with('\r'));
        Self { rest: text, offset: 0, line_end: if crlf { "\r\n" } else { "\n" } }
    }

    /// Moves on, and returns the text passed.
    fn advance_to(&mut self, offset: usize) -> &'a str {
        let mut length = 0;
        for _ in self.offset..offset {
            match self.rest.as_bytes()[length..] {
                [b'\r', b'\n', ..] => {
                    self.line_end = "\r\n";
                    length += 2;
                }
                [b'\n', ..] => {
                    self.line_end = "\n";
                    length += 1;
                }
                _ => length += 1,
            }
        }
        let (passed, rest) = self.rest.split_at(length);
        self.rest = rest;
        self.offset = offset;
        passed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(file: &str, old: &str, new: &str) -> Result<String, Refusal> {
        replace(file.as_bytes(), old, new, false).map(|edited| edited.text)
    }

    #[test]
    fn line_ends_and_the_bom_are_kept() {
        for (file, old, new, expected) in [
            ("a\r\nb\r\n", "a\nb", "a\nx\ny", "a\r\nx\r\ny\r\n"),
            ("a\r\nb\r\n", "a\r\n", "x\r\n", "x\r\nb\r\n"),
            ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
            ("a\r\nb", "\nb", "", "a"),
            ("a\nb\n", "a", "a\r\nx", "a\nx\nb\n"),
            ("\u{feff}é\r\n", "é", "x\nè", "\u{feff}x\r\nè\r\n"),
            ("a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nb\nx\nd", "a\r\nb\nx\r\nd\n"),
            ("a\rb\r", "a\nb", "a\nx\nb", "a\rx\rb\r"),
            ("a\rb\r\r\nc", "c", "d", "a\rb\r\r\nd"),
        ] {
            assert_eq!(edit(file, old, new).as_deref(), Ok(expected), "{file:?}");
        }
    }

    #[test]
    fn an_unclear_edit_is_refused() {
        assert_eq!(edit("a\nb\na\n", "a", "x"), Err(Refusal::Ambiguous(1, 3)));
        assert_eq!(edit("ééé", "éé", "x"), Err(Refusal::Ambiguous(1, 1)));
        assert_eq!(edit("a", "b", "x"), Err(Refusal::Missing));
        assert_eq!(edit("a", "", "x"), Err(Refusal::Empty));
        assert_eq!(edit("a\n", "a\n", "a\r\n"), Err(Refusal::Same));
        assert_eq!(edit("a\0b\0", "a", "x"), Err(Refusal::NotText));
        assert_eq!(replace(b"a caf\xe9", "a", "x", false), Err(Refusal::NotText));
    }

    #[test]
    fn all_replaces_every_match_within_the_size_limit() {
        let edited = replace(b"x\r\na\r\na\r\n", "a", "b\nc", true).unwrap();
        let text = "x\r\nb\r\nc\r\nb\r\nc\r\n".into();
        assert_eq!(edited, Edited { text, count: 2, first_line: 2 });
        let grown = replace(&[b'a'; 1000], "a", &"b".repeat(1 << 20), true);
        assert_eq!(grown, Err(Refusal::TooLarge));
    }
}
